"""Writing rows in each file format. Rows are walked more than once, and never held."""

import codecs
import csv
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from families.errors import InputError
from families.records.formats import Row

PARQUET_BATCH_ROWS = 4096

EachRow = Callable[[], Iterator[Row]]


def _json(row: Row) -> bytes:
    # Half of a surrogate pair, in a field that is only passed on, goes back to the escape that it came from.
    return json.dumps(row, ensure_ascii=False, default=str).encode(errors="backslashreplace")


def _columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _write_json_lines(rows: EachRow, file: Any) -> None:
    file.writelines(_json(row) + b"\n" for row in rows())


def _write_json(rows: EachRow, file: Any) -> None:
    file.write(b"[\n")
    file.writelines(b",\n" * bool(number) + _json(row) for number, row in enumerate(rows()))
    file.write(b"\n]\n")


def _write_table(rows: EachRow, file: Any, *, separator: str) -> None:
    writer = csv.DictWriter(codecs.getwriter("utf-8")(file, "backslashreplace"), _columns(rows()), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows())


def _write_parquet(rows: EachRow, file: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = _columns(rows())

    def tables(schema: Any = None) -> Iterator[Any]:
        each = rows()
        while batch := list(islice(each, PARQUET_BATCH_ROWS)):
            yield pa.table({name: [row.get(name) for row in batch] for name in columns}, schema)

    try:
        schema = pa.unify_schemas([table.schema for table in tables()], promote_options="permissive")
        with pq.ParquetWriter(file, schema) as writer:
            for table in tables(schema):
                writer.write_table(table)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"--out: a field has values that Parquet cannot hold ({error}). Write .jsonl.") from error


WRITERS: dict[str, Callable[[EachRow, Any], None]] = {
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
    ".csv": partial(_write_table, separator=","),
    ".tsv": partial(_write_table, separator="\t"),
    ".parquet": _write_parquet,
}
