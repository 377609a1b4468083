"""File formats, as rows of named fields."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from families.errors import InputError
from families.files import MAX_FILE_BYTES, read_bytes, read_text

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]  # each with its place in the file; none if the file is the record

SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 30


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def fold(name: str) -> str:
    return name.strip().casefold()


def _parse_json(text: str, path: Path, first_line: int, remedy: str) -> Any:
    def no_repeats(pairs: list[tuple[str, Any]]) -> Row:
        row = dict(pairs)
        if len(row) < len(pairs):
            raise ValueError(f"an object repeats a key, among {[key for key, _ in pairs][:12]}")
        return row

    try:
        return json.loads(text, object_pairs_hook=no_repeats)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON ({error.msg}). {remedy}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, from line {first_line}: unusable JSON ({error}). {remedy}") from error


def _json_row(value: Any, path: Path, place: str, text_field: str) -> tuple[str, Row]:
    if isinstance(value, str):
        return place, {text_field: value}
    if not isinstance(value, dict):
        raise InputError(f'{path}, {place}: not a record. Write each as an object, such as {{"{text_field}": "..."}}.')
    return place, value


def _read_json_lines(path: Path, text_field: str) -> Rows:
    remedy = "Put one JSON object on each line, or name the file .json if it is one document."
    # Not splitlines(), which also cuts at U+2028 inside a string.
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        if line.strip():
            yield _json_row(_parse_json(line.strip(), path, number, remedy), path, f"line {number}", text_field)


def _read_json(path: Path, text_field: str) -> Rows:
    text = read_text(path)
    if not text.strip():
        return
    value = _parse_json(text, path, 1, "Correct it, or name the file .jsonl if it holds one object on each line.")
    if isinstance(value, dict) and fold(text_field) not in map(fold, value):
        lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
        if len(lists) == 1:
            value = lists[0]
    for number, item in enumerate(value if isinstance(value, list) else [value], start=1):
        yield _json_row(item, path, f"record {number}", text_field)


def _find_header(text: str, path: Path, text_field: str, usual: str) -> tuple[str, int]:
    """The separator and the index of the header: the first row that names the text field."""
    found = []
    for separator in usual + SEPARATORS.replace(usual, ""):
        rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), HEADER_SEARCH_ROWS)
        found += [(i, -len(row), separator) for i, row in enumerate(rows) if fold(text_field) in map(fold, row)][:1]
    if not found:
        first = text.strip().partition("\n")[0].strip()[:120]
        raise InputError(
            f"{path}: no {text_field!r} column in the first {HEADER_SEARCH_ROWS} rows; the file begins {first!r}. "
            "Add a header row, or name the column that holds the text with --text-field."
        )
    index, _, separator = min(found, key=lambda candidate: candidate[:2])
    return separator, index


def _read_table(path: Path, text_field: str, *, usual: str) -> Rows:
    text = read_text(path)
    if not text.strip():
        return
    csv.field_size_limit(MAX_FILE_BYTES - 1)  # the default refuses a field of 131,072 characters
    separator, index = _find_header(text, path, text_field, usual)
    cells = next(islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), index, None))
    # A model sees a leading space, so one is dropped only where the header shows that it belongs to the separator.
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True)
    remedy = 'Put "quotes" around a text that holds the separator, a quote or a line break, and double its own quotes.'
    line = 1
    try:
        header = [name.strip() for name in next(islice(reader, index, None))]
        line = reader.line_num + 1
        names = [name for name in header if name]
        if len(set(names)) < len(names):
            raise InputError(f"{path}, line {line - 1}: two columns have the same name. Rename one.")
        width = max(i for i, name in enumerate(header) if name) + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(f"{path}, line {line}: has more cells than the header's {width} columns. {remedy}")
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
                row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
                if fold(text_field) not in map(fold, row):
                    raise InputError(f"{path}, line {line}: ends before the {text_field!r} column. Mend or delete it.")
                yield f"line {line}", row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: broken quoting ({error}). {remedy}") from error


def _read_parquet(path: Path, text_field: str) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        rows = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read().to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a whole Parquet file ({error}). Export it again.") from error
    for number, row in enumerate(rows, start=1):
        yield f"row {number}", row


def _read_document(path: Path, text_field: str) -> Rows:
    # Editors choose the line ends and add a last one; neither is the author's text.
    yield "", {text_field: re.sub(r"\r\n?", "\n", read_text(path)).strip()}


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def json_lines(rows: Sequence[Row]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows).encode()


def _write_json(rows: Sequence[Row]) -> bytes:
    return json.dumps(rows, ensure_ascii=False, default=str, indent=1).encode()


def _write_table(rows: Sequence[Row], *, separator: str) -> bytes:
    out = io.StringIO()
    writer = csv.DictWriter(out, _columns(rows), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue().encode()


def _write_parquet(rows: Sequence[Row]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pa.table({name: [row.get(name) for row in rows] for name in _columns(rows)})
    except pa.ArrowException as error:
        raise InputError(f"--out: a field mixes types, which Parquet forbids ({error}). Write .jsonl.") from error
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


READERS: dict[str, Callable[[Path, str], Rows]] = {
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json,
    ".csv": partial(_read_table, usual=","),
    ".tsv": partial(_read_table, usual="\t"),
    ".parquet": _read_parquet,
    ".txt": _read_document,
}

WRITERS: dict[str, Callable[[Sequence[Row]], bytes]] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": _write_json,
    ".csv": partial(_write_table, separator=","),
    ".tsv": partial(_write_table, separator="\t"),
    ".parquet": _write_parquet,
}
