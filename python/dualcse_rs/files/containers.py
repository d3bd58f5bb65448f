"""Opens the files inside a compressed file, a zip archive or a folder, within a limit."""

import bz2
import gzip
import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple

from .document import FREELY_UNPACKED_BYTES, MAX_PACKING_RATIO, MAX_UNPACKED_BYTES
from .source import Source

_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY&SY": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_INDEX_DATABASE = "dualcse.sqlite"
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|(readme|licen[cs]e)(\.\w+)?$|thumbs\.db$|desktop\.ini$)", re.IGNORECASE
)
_SLACK_DAY = re.compile(r".+/\d{4}-\d\d-\d\d\.json")
# zipfile raises RuntimeError for a password, and for a method that it lacks.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


class Allowance:
    """The bytes that a file may still unpack to."""

    def __init__(self, source: Source, free: int | None = None) -> None:
        self._name = source.name
        in_proportion = min(MAX_PACKING_RATIO * source.size, MAX_UNPACKED_BYTES)
        self.limit = self._left = max(free or FREELY_UNPACKED_BYTES, in_proportion)

    def spend(self, size: int) -> None:
        """Count bytes, and refuse the file once they are past the limit."""
        self._left -= size
        if self._left < 0:
            raise ValueError(
                f"{self._name} unpacks to more than {self.limit >> 20:,} MiB, the limit for a "
                "file of its size. Unpack it yourself, or save it as CSV."
            )


class Member(NamedTuple):
    """A file in a folder or an archive, under its path from there."""

    name: str
    open: Callable[[], Any]


def decompressed(source: Source, allowance: Allowance) -> Source | None:
    """Return what a .gz, .bz2 or .xz file holds, or None for any other file."""
    start = source.open().read(10)
    for signature, unpack in _COMPRESSED.items():
        if re.match(signature, start):
            is_named = source.suffix in COMPRESSED_SUFFIXES
            path = source.path.with_suffix("") if is_named else source.path
            file = _copy(partial(unpack, source.open()), source.name, allowance)
            return source.inner(file, source.name, path)
    return None


def open_archive(source: Source, allowance: Allowance) -> zipfile.ZipFile:
    """Open a zip archive whose members, none of which can outgrow its stated size, are allowed."""
    with unpacking(source.name):
        archive = zipfile.ZipFile(source.open())
    allowance.spend(sum(member.file_size for member in archive.infolist()))
    return archive


def archive_members(source: Source, archive: zipfile.ZipFile) -> list[Member]:
    """Return the files of an archive that may hold data, in the order of their names."""
    return _data_files(
        Member(name, partial(_copy, partial(archive.open, entry), f"{source.name}/{name}"))
        for entry in archive.infolist()
        if not entry.is_dir()
        and (name := PurePosixPath(entry.filename.replace("\\", "/")).as_posix())
    )


def folder_members(source: Source) -> list[Member]:
    """Return the files under a folder that may hold data, in the order of their names."""
    root = Path(source.path)

    def refuse(error: OSError) -> None:
        raise error

    def members() -> Iterator[Member]:
        for folder, folders, names in os.walk(root, onerror=refuse):
            is_index = _INDEX_DATABASE in names
            folders[:] = [name for name in folders if not is_index and not name.startswith(".")]
            for path in (Path(folder, name) for name in names if not is_index):
                if path.is_file():
                    yield Member(path.relative_to(root).as_posix(), partial(path.open, "rb"))

    return _data_files(members())


def _data_files(members: Iterator[Member]) -> list[Member]:
    def in_reading_order(member: Member) -> list[str]:
        return [part.rjust(20, "0") if part.isdigit() else part for part in _parts(member.name)]

    files = sorted((m for m in members if not _NOT_DATA.search(m.name)), key=in_reading_order)
    # Beside its messages, Slack exports lists of users and channels.
    if any(PurePath(file.name).name in ("channels.json", "users.json") for file in files):
        return [file for file in files if _SLACK_DAY.fullmatch(file.name)] or files
    return files


_parts = re.compile(r"(\d+)").split


def _copy(open_stream: Callable[[], Any], name: str, allowance: Allowance | None = None) -> Any:
    """Unpack a stream to a file that has no name."""
    copy = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
    try:
        with unpacking(name), open_stream() as stream:
            while block := stream.read(1 << 20):
                if allowance:
                    allowance.spend(len(block))
                copy.write(block)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Turn the many errors of a damaged archive into one."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(
            f"{name} cannot be unpacked ({error}). Fetch or export it again, without a password."
        ) from error
