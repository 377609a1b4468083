"""JSON and JSON Lines, as rows."""

import json
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.files import BOM, each_line, first_bytes, read_text
from fourworld._families.records.chat import PART_FIELDS
from fourworld._families.records.rows import Aside, Reading, Row, Rows, fold

MAX_JSON_BYTES = 512 * 2**20  # it cannot be read a record at a time
MAX_NESTING = 100
FIRST_LINE_BYTES = 2**22
WRAPPERS = ("data", "records", "rows", "items", "examples", "documents")  # keys that hold a file's records
_TOO_DEEP = f"is nested past the limit of {MAX_NESTING} levels. Flatten the record."


def read_json_lines(path: Path, reading: Reading) -> Rows:
    remedy = "Put one JSON object on each line, or name the file .json if it is one document."
    for number, line in enumerate(each_line(path, reading.fields.encoding), start=1):
        if source := line.removeprefix(BOM).strip():  # files that were joined keep their marks
            yield _row(_parse(source, path, number, remedy), path, f"line {number}", reading)


def read_json(path: Path, reading: Reading) -> Rows:
    if _holds_lines(path, reading.fields.encoding):
        yield from read_json_lines(path, reading)
        return
    text = read_text(path, MAX_JSON_BYTES, reading.fields.encoding)
    if not text.strip():
        return
    value = _parse(text, path, 1, "Correct it, or name the file .jsonl if it holds one object on each line.")
    if isinstance(value, dict):
        document = value
        value = _from_columns(document, reading) or _from_object(document, path, reading)
        beside = {key: inner for key, inner in document.items() if inner is not value}
        if reading.is_whole and 0 < len(beside) < len(document):  # the records are one of the object's lists
            yield "beside the records", Aside(_row(beside, path, "beside the records", reading)[1])
    for number, item in enumerate(value if isinstance(value, list) else [value], start=1):
        yield _row(item, path, f"record {number}", reading)


def _holds_lines(path: Path, encoding: str) -> bool:
    """Whether the first line is a whole object and more follows, which one JSON document never has."""
    head = first_bytes(path, FIRST_LINE_BYTES).decode(encoding, errors="replace").removeprefix(BOM)
    first_line, _, rest = head.strip().partition("\n")
    try:
        return bool(rest) and isinstance(json.loads(first_line), dict)
    except (ValueError, RecursionError):
        return False


def _from_columns(document: Row, reading: Reading) -> list[Row] | None:
    """The rows of a table, as pandas writes it by default or with orient "index" or "split"."""
    columns = list(document.values())
    if columns and all(isinstance(column, dict) for column in columns):
        is_numbered = reading.is_whole and all(map(str.isdigit, columns[0]))
        names_columns = reading.names_content(document) or is_numbered
        if names_columns and all(column.keys() == columns[0].keys() for column in columns):
            rows = {index: {name: column[index] for name, column in document.items()} for index in columns[0]}
            return _with_index(rows, reading)
        if all(map(reading.names_content, columns)):
            return _with_index(document, reading)
    if document.keys() - {"index"} == {"columns", "data"} and all(isinstance(column, list) for column in columns):
        names, data = list(map(str, document["columns"])), document["data"]
        if all(isinstance(cells, list) and len(cells) == len(names) == len(set(names)) for cells in data):
            return [dict(zip(names, cells, strict=True)) for cells in data]
    return None


def _with_index(rows: dict[str, Row], reading: Reading) -> list[Row]:
    """An index that does more than count the rows gives them their ids."""
    if list(rows) == list(map(str, range(len(rows)))):
        return list(rows.values())
    return [row if reading.names_id(row) else {reading.fields.id: index} | row for index, row in rows.items()]


def _from_object(document: Row, path: Path, reading: Reading) -> list[Any]:
    """The object is either one record, or a wrapper around a list of them."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    of_objects = [key for key, value in lists.items() if isinstance(value[0], dict)]
    of_records = [key for key in of_objects if reading.names_content(lists[key][0])]
    if not reading.names_content(document):
        return lists[of_objects[0]] if len(of_objects) == 1 else [document]
    if not reading.names_text(document) and len(of_records) == 1:  # such as a chat program's export of `messages`
        return lists[of_records[0]]

    wrapped = [key for key, value in lists.items() if fold(key) in WRAPPERS and isinstance(value[0], str | dict)]
    inner = wrapped or [key for key in of_records if fold(key) not in PART_FIELDS]
    if not inner:
        return [document]
    is_post = reading.names_id(document) and not wrapped  # such as one with its annotations
    if reading.is_whole:
        return [document] if is_post else lists[inner[0]]
    if is_post:
        reading.note("an object with an id was read as one record, and a list in it was skipped", path, repr(inner[0]))
        return [document]
    raise InputError(
        f"{path}: could be one record, or a title with the records under {inner[0]!r}. Save only that list if it "
        "holds the records; otherwise put the object in [brackets]."
    )


def _no_repeats(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise ValueError(f"an object repeats a key, among {[key for key, _ in pairs][:12]}")
    return row


_JSON = json.JSONDecoder(object_pairs_hook=_no_repeats)


def _parse(text: str, path: Path, first_line: int, remedy: str) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON ({error.msg}). {remedy}") from error
    except RecursionError as error:
        raise InputError(f"{path}, from line {first_line}: {_TOO_DEEP}") from error
    except ValueError as error:
        raise InputError(f"{path}, from line {first_line}: unusable JSON ({error}). {remedy}") from error


def _row(value: Any, path: Path, place: str, reading: Reading) -> tuple[str, Row]:
    text_field = reading.fields.text
    if isinstance(value, str) or (reading.is_whole and not isinstance(value, dict)):
        value = {text_field: value}
    if not isinstance(value, dict):
        raise InputError(f'{path}, {place}: not a record. Write each as an object, such as {{"{text_field}": "..."}}.')
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        contents = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for children in contents for child in children if isinstance(child, dict | list)]
        if not level:
            return place, value
    raise InputError(f"{path}, {place}: {_TOO_DEEP}")
