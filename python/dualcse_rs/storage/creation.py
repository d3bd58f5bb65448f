"""Makes a new index in a folder, and never over anything else."""

import os
import shutil
from contextlib import closing
from pathlib import Path

from ..files.document import MAX_DIMENSIONS
from ..model import Model
from ..text import CLEANING
from .checksums import Checksums, sync_folder
from .database import FILE_NAME, Database
from .documents import Documents

MODEL_FOLDER = "model"
_LEFT_BY_SYSTEMS = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


def as_folder(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path, which a change of working directory cannot affect."""
    return Path(path).expanduser().absolute()


def holds_index(folder: Path) -> bool:
    """Tell whether an index was created in a folder, and not merely begun."""
    if not (folder / FILE_NAME).is_file():
        return False
    with closing(Database(folder)) as database, database.transaction():
        return database.version() != 0 or (folder / "segments").exists()


def check_vacant(folder: Path) -> None:
    """Refuse a folder unless it is new, empty, or left by an interrupted `create_index`."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. Name a new or empty folder for the index.")
    if holds_index(folder):
        raise FileExistsError(f"{folder} already holds an index. Open it with Index.open.")
    names = {entry.name for entry in folder.iterdir()}.difference(_LEFT_BY_SYSTEMS)
    if FILE_NAME in names:
        names = {name for name in names if not name.startswith(FILE_NAME)} - {MODEL_FOLDER}
    if names:
        raise FileExistsError(
            f"{folder} is not an index, and holds other files, such as {min(names)!r}. "
            "Name a new or empty folder."
        )


def create_index(folder: Path, model: Model) -> None:
    """Write an empty index with a copy of the model."""
    if model.dim > MAX_DIMENSIONS:
        raise ValueError(
            f"The model has {model.dim:,} dimensions, past the limit of {MAX_DIMENSIONS:,}."
        )
    folder.mkdir(parents=True, exist_ok=True)
    sync_folder(folder.parent)
    with closing(Database(folder, create=True)) as database:
        database.run("PRAGMA journal_mode = WAL")
        with database.transaction(write=True) as connection:
            if database.version():
                raise FileExistsError(f"Another process has just created an index in {folder}.")
            database.create_schema()
            documents = Documents(connection, database.path)
            documents.create_schema()
            documents.store_words()
            settings = {
                "model": model.name,
                "fingerprint": model.fingerprint,
                "dim": model.dim,
                "views": 2 if model.dual else 1,
                "cleaning": CLEANING,
                "generation": 0,
                "next_key": 0,
                "next_segment": 1,
            }
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
            shutil.rmtree(folder / MODEL_FOLDER, ignore_errors=True)
            model.save(folder / MODEL_FOLDER)
            names = (f"{MODEL_FOLDER}/{path.name}" for path in (folder / MODEL_FOLDER).iterdir())
            Checksums(connection, folder).record(*sorted(names))
            sync_folder(folder)
