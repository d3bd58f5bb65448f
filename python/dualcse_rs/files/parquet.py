"""Reads Parquet files."""

from collections.abc import Iterator

from .._extras import require
from .source import Row, Source


def read_parquet(source: Source) -> Iterator[Row]:
    """Yield the rows, a batch at a time."""
    arrow = require("pyarrow", extra="parquet")
    parquet = require("pyarrow.parquet", extra="parquet")
    try:
        with parquet.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as file:
            batches = file.iter_batches(batch_size=1024, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield Row(record, f"{source.name}, row {number}")
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(
            f"{source.name} is not a readable Parquet file ({error}). Export it again."
        ) from error
