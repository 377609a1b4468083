"""Collections of text records: reading them, giving each an id, and writing them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from families.errors import InputError
from families.files import visible_files, write_bytes
from families.records.formats import READERS, WRITERS, Row, fold, format_of

MAX_RECORD_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Record:
    id: str
    text: str
    row: Row = field(default_factory=dict, compare=False, repr=False)  # as read, so that writing loses no column


@dataclass(frozen=True)
class Fields:
    """The names of a record's fields in the user's files. Letter case and surrounding spaces do not matter."""

    text: str = "text"
    id: str = "id"
    label: str = "label"


DEFAULT_FIELDS = Fields()


def read_records(path: Path, fields: Fields = DEFAULT_FIELDS) -> list[Record]:
    """Every record of a file or folder, in order. A record without an id is named by its position."""
    records: list[Record] = []
    seen: dict[str, str] = {}
    for file in _files(path):
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        for number, (place, row) in enumerate(READERS[format_of(file)](file, fields.text), start=1):
            where = f"{file}, {place}" if place else str(file)
            if all(value is None or not str(value).strip() for value in row.values()):
                continue
            position = name if not place else f"{name}:{number}" if path.is_dir() else str(number)
            record = _record(row, fields, where, position)
            if record.id in seen:
                raise InputError(
                    f"{where}: duplicate id {record.id!r}, already used at {seen[record.id]}. "
                    "Results are reported by id, so give each record its own."
                )
            seen[record.id] = where
            records.append(record)
    if not any(record.text.strip() for record in records):
        raise InputError(f"{path}: is empty: it holds no record with text. Give a file with at least one.")
    return records


def write_records(path: Path, records: Sequence[Record]) -> None:
    """Write in the format that the file's name asks for, with every field that was read."""
    check_writable(path)
    rows = [record.row or {"id": record.id, "text": record.text} for record in records]
    write_bytes(path, WRITERS[format_of(path)](rows))


def check_writable(path: Path) -> None:
    if format_of(path) not in WRITERS:
        raise InputError(f"{path}: records cannot be written in this format. End the name in {', '.join(WRITERS)}.")


def records_sha256(records: Sequence[Record]) -> str:
    """Identifies ids and texts, whatever format held them."""
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps([record.id, record.text]).encode() + b"\n")
    return digest.hexdigest()


def field_of(record: Record, name: str) -> str:
    """Another of the record's fields, read as an id is; empty if it has none."""
    where = f"Record {record.id!r}"
    key = _key(record.row, name, where)
    return _id(None if key is None else record.row[key], where)


def labels_of(records: Sequence[Record], fields: Fields, source: str) -> list[tuple[str, str]]:
    """Each record's label, and its place for messages."""
    labels = [(field_of(record, fields.label), f"{source}, record {record.id!r}") for record in records]
    if not any(label for label, _ in labels):
        raise InputError(f"{source}: has no {fields.label!r} field. Name the one with the labels as the label field.")
    return labels


def _files(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    for file in visible_files(path) if path.is_dir() else [path]:
        if format_of(file) not in READERS:
            raise InputError(
                f"{file}: not a format that holds records. Use {', '.join(READERS)} (each may be gzipped)"
                + (", or move this file out of the folder." if path.is_dir() else ".")
            )
        yield file


def _record(row: Row, fields: Fields, where: str, position: str) -> Record:
    text_key, id_key = _key(row, fields.text, where), _key(row, fields.id, where)
    if text_key is None:
        raise InputError(
            f"{where}: no {fields.text!r} field; it has {', '.join(map(repr, list(row)[:12]))}. "
            "Name the field that holds the text with --text-field."
        )
    if id_key is None and fields.id != DEFAULT_FIELDS.id:
        raise InputError(f"{where}: no {fields.id!r} field. Correct --id-field, or leave it out.")
    text = row[text_key]
    if not isinstance(text, str):
        found = "null" if text is None else f"of type {type(text).__name__}"
        raise InputError(f"{where}: {text_key!r} is {found}, not text. Give the record's text as one string.")
    if len(text) > MAX_RECORD_CHARACTERS:
        raise InputError(f"{where}: the text is too long: the limit is {MAX_RECORD_CHARACTERS:,} characters. Split it.")
    record_id = _id(None if id_key is None else row[id_key], where)
    try:
        (record_id + text).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{where}: holds half of a surrogate pair, which is no character. Remove it.") from error
    return Record(record_id or position, text, row if record_id else {**row, id_key or fields.id: position})


def _key(row: Row, name: str, where: str) -> str | None:
    if name in row:
        return name
    keys = [key for key in row if fold(key) == fold(name)]
    if len(keys) > 1:
        raise InputError(f"{where}: both {keys[0]!r} and {keys[1]!r} could be the {name!r} field. Rename one.")
    return keys[0] if keys else None


def _id(value: Any, where: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{where}: the id is a {type(value).__name__}. Give a string or a number.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
