"""Parquet and Arrow files, as rows."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.files import check_inflation, compression_of, first_bytes, last_bytes, read_bytes
from fourworld._families.records.chat import PART_FIELDS
from fourworld._families.records.rows import Reading, Rows, fold

BATCH_ROWS = 16  # a dictionary's entry is stored once, and unpacked for each row
ARROW_FILE_MAGIC, PARQUET_MAGIC = b"ARROW1", b"PAR1"
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_parquet(path: Path, reading: Reading) -> Rows:
    return _rows(path, reading, _parquet_batches, "Parquet")


def read_arrow(path: Path, reading: Reading) -> Rows:
    yield from _rows(path, reading, _arrow_batches, "Arrow")
    if not reading.is_whole and not has_closing_mark(path):  # a search has its own check, which its user may waive
        raise InputError(f"{path}: not a whole Arrow file (it lacks the closing mark). Export it again.")


def has_closing_mark(path: Path) -> bool:
    """pyarrow reads a stream that was cut between two batches without an error."""
    return last_bytes(path, len(END_OF_STREAM)).endswith((ARROW_FILE_MAGIC, END_OF_STREAM))


def _parquet_batches(source: Any, path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_inflation(path, sum(group.total_byte_size for group in groups))
    return file.iter_batches(BATCH_ROWS)


def _arrow_batches(source: Any, path: Path) -> Iterator[Any]:
    import pyarrow as pa

    if first_bytes(path, len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC:
        file = pa.ipc.open_file(source)
        yield from map(file.get_batch, range(file.num_record_batches))
        return
    yield from pa.ipc.open_stream(source)
    while source.tell() < source.size():  # streams that were joined: a reader stops at the first one's closing mark
        yield from pa.ipc.open_stream(source)


def _is_wrapped(path: Path) -> bool:
    """A name such as x.parquet.gzip most often tells of the codec inside the file."""
    with path.open("rb") as file:
        return bool(compression_of(path)) and file.read(len(PARQUET_MAGIC)) != PARQUET_MAGIC


def _rows(path: Path, reading: Reading, batches_of: Callable[[Any, Path], Iterator[Any]], kind: str) -> Rows:
    import pyarrow as pa

    content_fields = {fold(reading.fields.text), fold(reading.fields.id), *PART_FIELDS}
    number, size = 0, 0
    try:
        with pa.BufferReader(read_bytes(path)) if _is_wrapped(path) else pa.OSFile(bytes(path)) as source:
            for batch in batches_of(source, path):
                size += batch.nbytes
                check_inflation(path, size)
                batch.validate(full=True)  # pyarrow trusts the offsets in a file, and a damaged one would crash it
                if len(set(batch.schema.names)) < batch.num_columns:  # a row would keep only the last
                    raise InputError(f"{path}: two columns have the same name. Rename one.")
                columns = [column for column in batch.schema if fold(column.name) in content_fields]
                for start in range(0, batch.num_rows, BATCH_ROWS):
                    for row in batch.slice(start, BATCH_ROWS).to_pylist():
                        number += 1
                        content = {column.name: _as_written(row[column.name], column.type) for column in columns}
                        yield f"row {number}", row | content
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a whole {kind} file ({error}). Export it again.") from error


def _as_written(value: Any, arrow_type: Any) -> Any:
    """Arrow gives each object of a column the keys of all the others, as nulls, or else holds it as JSON text."""
    if isinstance(value, dict):
        filled = [field for field in arrow_type if value[field.name] is not None]
        return {field.name: _as_written(value[field.name], field.type) for field in filled}
    if isinstance(value, list) and hasattr(arrow_type, "value_type"):
        return [_as_written(item, arrow_type.value_type) for item in value]
    if isinstance(value, bytes):  # Impala and older writers do not mark their strings as text
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, str) and getattr(arrow_type, "extension_name", "") == "arrow.json":
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
