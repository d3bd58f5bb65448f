"""Reads Parquet files, data frames and lists of texts."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from .._extras import require
from .columns import Header
from .containers import Allowance
from .document import MAX_PACKING_RATIO, MAX_UNPACKED_BYTES
from .source import Findings, Row, Source

_BATCH_ROWS = 256
LIST_NAME, FRAME_NAME = "the list", "the data frame"


def read_parquet(source: Source, *, as_stored: bool = False) -> Iterator[Row]:
    """Yield the rows, a batch at a time."""
    arrow = require("pyarrow", extra="parquet")
    parquet = require("pyarrow.parquet", extra="parquet")
    # Repeated values take almost no room in Parquet, so honest files pack very tightly too.
    allowance = Allowance(source, max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * source.size))
    try:
        with parquet.ParquetFile(source.open(), buffer_size=1 << 20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            Allowance(source).spend(sum(group.total_byte_size for group in groups))
            allowance.spend(64 * file.metadata.num_rows)
            if "[ns" in str(file.schema_arrow):
                source.found.former_rows = partial(read_parquet, source, as_stored=True)
            number = 0
            for batch in file.iter_batches(batch_size=_BATCH_ROWS, use_threads=False):
                allowance.spend(batch.nbytes)
                for record in (batch if as_stored else _in_microseconds(batch)).to_pylist():
                    number += 1
                    yield Row(record, f"{source.name}, row {number}")
    except (arrow.ArrowException, OSError, OverflowError) as error:
        raise ValueError(
            f"{source.name} is not a readable Parquet file ({error}). Export it again."
        ) from error


def _in_microseconds(batch: Any) -> Any:
    """Drop nanoseconds, which Python's own times cannot hold."""
    arrow = sys.modules["pyarrow"]

    def coarser(kind: Any) -> Any:
        if "[ns" not in str(kind):
            return kind
        if arrow.types.is_timestamp(kind):
            return arrow.timestamp("us", kind.tz)
        if arrow.types.is_struct(kind):
            return arrow.struct([field.with_type(coarser(field.type)) for field in kind])
        if arrow.types.is_map(kind):
            return arrow.map_(coarser(kind.key_type), coarser(kind.item_type))
        if arrow.types.is_dictionary(kind):
            return coarser(kind.value_type)
        if hasattr(kind, "value_type"):
            return arrow.large_list(coarser(kind.value_type))
        return arrow.time64("us") if arrow.types.is_time(kind) else arrow.duration("us")

    columns = [column.cast(coarser(column.type), safe=False) for column in batch.columns]
    return arrow.RecordBatch.from_arrays(columns, batch.schema.names)


def read_memory(source: Any, found: Findings) -> tuple[str, list[str], Iterator[Row]]:
    """Return the name, the columns and the rows of a data frame or of a list of texts."""
    rows: Iterable[Any]
    if _is(source, "pandas", "DataFrame"):
        named = [name for name in source.index.names if name is not None and name not in source]
        source = source.reset_index(named) if named else source
        names = [" ".join(map(str, n)) if isinstance(n, tuple) else n for n in source.columns]
        rows = source.itertuples(index=False, name=None)
    elif _is(source, "polars", "DataFrame"):
        names, rows = source.columns, source.iter_rows()
    elif _is(source, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        if _is(source, "pyarrow", "Table"):
            source = source.to_reader(_BATCH_ROWS)
        batches = [source] if _is(source, "pyarrow", "RecordBatch") else source
        names = source.schema.names
        rows = chain.from_iterable(
            zip(*(column.to_pylist() for column in _in_microseconds(batch).columns), strict=True)
            for batch in batches
        )
    else:
        return LIST_NAME, ["text"], _read_texts(_as_texts(source))
    header = Header(names)
    header.report(found)
    places = (
        Row(header.name_cells(row), f"{FRAME_NAME}, row {n}") for n, row in enumerate(rows, 1)
    )
    return FRAME_NAME, list(header.names.values()), places


def _is(value: object, library: str, *classes: str) -> bool:
    """Tell a value's class without an import: the user has none of a library that is not loaded."""
    module = sys.modules.get(library)
    return isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def _as_texts(source: Any) -> Iterable[Any]:
    if _is(source, "pyarrow", "Array", "ChunkedArray"):
        return (item.as_py() for item in source)
    if _is(source, "polars", "LazyFrame"):
        raise TypeError("The source is a LazyFrame. Pass its .collect().")
    is_unordered = isinstance(source, Mapping | set | frozenset)
    if is_unordered or isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(
            "The source must be a path, a data frame or a list of strings, "
            f"not {type(source).__name__}."
        )
    return source


def _read_texts(texts: Iterable[Any]) -> Iterator[Row]:
    for position, text in enumerate(texts):
        place = f"source[{position}]"
        if not isinstance(text, str):
            is_nan = isinstance(text, float) and text != text
            if text is None or is_nan or type(text).__name__ == "NAType":
                raise ValueError(f'{place} is {text}, not a text. Remove it, or put "" there.')
            raise TypeError(f"{place} must be a string, not {type(text).__name__}.")
        yield Row({"text": text}, place)
