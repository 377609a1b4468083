"""Collections of text records: reading them, giving each an id, and writing them."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.files import encoding_of, writing
from fourworld._families.records.chat import (
    Parts,
    is_message_list,
    kind_of,
    names_parts,
    parts_of,
    row_of,
    with_chosen_turns,
)
from fourworld._families.records.folders import data_files
from fourworld._families.records.formats import BINARY, READERS, format_of
from fourworld._families.records.memory import RecordsInMemory, RecordSource, located
from fourworld._families.records.rows import DEFAULT_FIELDS, MAX_RECORD_CHARACTERS, Fields, Reading, Row, Rows, fold
from fourworld._families.records.skipped import Tally
from fourworld._families.records.trained import check_nothing_dropped
from fourworld._families.records.writers import WRITERS

MAX_ID_CHARACTERS = 4096
MAX_RECORDS = 20_000_000
MAX_HELD_RECORDS, MAX_HELD_CHARACTERS = 2_000_000, 4_000_000_000  # of a collection that is kept in memory
BATCH_CHARACTERS = 2**18

File = Path | RecordsInMemory


@dataclass(frozen=True)
class Record:
    id: str
    text: str
    row: Row = field(default_factory=dict, compare=False, repr=False)  # as read, so that writing loses no column
    # If the row held `messages`, or `prompt` and `completion`. `text` is then theirs.
    parts: Parts | None = field(default=None, hash=False)


class _NoText(InputError):
    """A row's text is null, or its list of messages is empty."""


class Collection:
    """The records of a file, a folder or an object, read afresh each time that they are walked, and never held.

    A corpus may have rows without a text, and shards whose ids restart. Records that each get a result, such as
    claims, are read with `is_corpus=False`, which refuses both.
    """

    def __init__(self, path: RecordSource, fields: Fields = DEFAULT_FIELDS, *, is_corpus: bool = True) -> None:
        self._path, self._fields, self._is_corpus = located(path), fields, is_corpus

    def __iter__(self) -> Iterator[Record]:
        reading = Reading(self._fields, Tally(self._path))
        file_of_id: dict[str, File] = {}
        has_text = False
        for file, place, record in self._placed(reading):
            if self._is_corpus and file_of_id.get(record.id, file) is not file:
                record = self._with_its_file(record, file)
                reading.skipped.add("ids that an earlier file had used were given their file's name", record.id)
            if record.id in file_of_id:
                raise InputError(
                    f"{_where(file, place)}: duplicate id {record.id!r}, already used at {self._first(record.id)}. "
                    "Results are reported by id, so give each record its own."
                )
            if len(file_of_id) == MAX_RECORDS:
                raise InputError(
                    f"{_where(file, place)}: is past the limit of {MAX_RECORDS:,} records. Split the collection."
                )
            file_of_id[record.id] = file
            has_text = has_text or self._holds_text(record)
            yield record
        reading.skipped.tell()
        if not has_text:
            raise InputError(f"{self._path}: is empty: it holds no record with text. Give at least one.")

    def _placed(self, reading: Reading) -> Iterator[tuple[File, str, Record]]:
        if isinstance(self._path, RecordsInMemory):
            yield from ((self._path, place, record) for place, record in self._in_file(self._path, reading))
            return
        for file in record_files(self._path, reading.skipped):
            is_empty = True
            for place, record in self._in_file(file, reading):
                is_empty = False
                yield file, place, record
            if is_empty and file != self._path:
                reading.note("files without a record were skipped", file)

    def _in_file(self, file: File, reading: Reading) -> Iterator[tuple[str, Record]]:
        """A record without an id is named by its position."""
        name = self._name(file)
        prefix = f"{name}:" if file != self._path else ""
        for number, (place, row) in enumerate(file_rows(file, reading), start=1):
            record = None
            if not all(map(_is_blank, row.values())):
                try:
                    record = self._record(row, _where(file, place), f"{prefix}{number}" if place else name)
                except _NoText:
                    if not self._is_corpus:
                        raise
            if record is not None:
                if record.parts and self._fields.text != DEFAULT_FIELDS.text and not reading.names_text(row):
                    reading.note(f"rows without a {self._fields.text!r} field were read by their parts", file, place)
                yield place, record
            elif place:
                reading.note("rows without a text were skipped", file, place)

    def _record(self, row: Row, where: str, position: str) -> Record:
        return record_of(row, *_content(row, self._fields, where), self._fields, where, position)

    def _holds_text(self, record: Record) -> bool:
        return bool(record.text.strip())

    def _name(self, file: File) -> str:
        name = file.name if file == self._path else Path(str(file)).relative_to(str(self._path)).as_posix()
        return name.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8

    def _with_its_file(self, record: Record, file: File) -> Record:
        new_id = f"{self._name(file)}#{record.id}"
        id_key = field_key(record.row, self._fields.id, str(file)) or self._fields.id
        return replace(record, id=new_id, row=record.row | {id_key: new_id})

    def _first(self, record_id: str) -> str:
        for file, place, record in self._placed(Reading(self._fields, Tally(self._path))):
            if record_id in (record.id, self._with_its_file(record, file).id):
                return _where(file, place)
        return str(self._path)


class Hashed:
    """Passes records on, and identifies their ids, texts and parts, whatever format held them."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._records, self._digest, self.count = records, hashlib.sha256(), 0

    def __iter__(self) -> Iterator[Record]:
        for record in self._records:
            identity: list[Any] = [record.id, record.text]
            if record.parts is not None:
                identity.append(row_of(record.parts))
            self._digest.update(json.dumps(identity, default=str).encode() + b"\n")
            self.count += 1
            yield record

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()


def read_records(
    path: RecordSource, fields: Fields = DEFAULT_FIELDS, limit: int = MAX_HELD_RECORDS, *, is_corpus: bool = False
) -> list[Record]:
    """Every record of a collection, in order and in memory. `is_corpus` is as in `Collection`."""
    records, characters = [], 0
    for record in Collection(path, fields, is_corpus=is_corpus):
        records.append(record)
        characters += len(record.text)
        if len(records) > limit:
            raise InputError(f"{path}: has too many records: the limit is {limit:,}. Split it, or give a sample.")
        if characters > MAX_HELD_CHARACTERS:
            raise InputError(f"{path}: has more than the limit of {MAX_HELD_CHARACTERS:,} characters. Give a sample.")
    return records


def batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Large enough for arrays to pay, and small enough for the cache."""
    batch, characters = [], 0
    for record in records:
        batch.append(record)
        characters += 16 + len(record.text)  # an empty record costs something too
        if characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def write_records(path: Path, records: Iterable[Record], writer: Callable[[Path], Any] = writing) -> None:
    """In the format that the file's name asks for, with every field that was read. `records` may be walked twice."""
    check_writable(path)
    with writer(path) as file:
        WRITERS[format_of(path)](lambda: map(_written_row, records), file)


def _written_row(record: Record) -> Row:
    if record.row:
        return record.row
    return {"id": record.id} | ({"text": record.text} if record.parts is None else row_of(record.parts))


def check_writable(path: Path) -> None:
    if format_of(path) not in WRITERS:
        raise InputError(f"{path}: records cannot be written in this format. End the name in {', '.join(WRITERS)}.")


def records_sha256(records: Iterable[Record]) -> str:
    hashed = Hashed(records)
    deque(hashed, maxlen=0)
    return hashed.sha256


def field_of(record: Record, name: str) -> str:
    """Another of the record's fields, read as an id is; empty if it has none."""
    where = f"Record {record.id!r}"
    key = field_key(record.row, name, where)
    return _id(None if key is None else record.row[key], where)


def labels_of(records: Sequence[Record], fields: Fields, source: RecordSource) -> list[tuple[str, str]]:
    """Each record's label, and its place for messages."""
    labels = [(field_of(record, fields.label), f"{source}, record {record.id!r}") for record in records]
    if not any(label for label, _ in labels):
        raise InputError(f"{source}: has no {fields.label!r} field. Name the one with the labels as the label field.")
    return labels


def record_files(source: RecordSource, skipped: Tally | None = None) -> list[Path]:
    if isinstance(source, RecordsInMemory):
        return []
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    skipped = skipped or Tally(path)
    files = []
    for file in data_files(path, skipped) if path.is_dir() else [path]:
        if file != path and not file.stat().st_size:
            skipped.add_file("files without a record were skipped", file)
        elif format_of(file) in READERS:
            files.append(file)
        else:
            remedy = "Use one of these" if file == path else "Move it out of the folder, or use one of these"
            raise InputError(
                f"{file}: not a format that holds records. {remedy}: {', '.join(READERS)}. Each may end in .gz or .zst."
            )
    return files


def file_rows(file: File, reading: Reading) -> Rows:
    if isinstance(file, RecordsInMemory):
        return file.rows(reading.fields.text)
    if not reading.fields.is_utf8 and format_of(file) not in BINARY:
        fields = replace(reading.fields, encoding=encoding_of(file, reading.fields.encoding))
        reading = replace(reading, fields=fields)
    return READERS[format_of(file)](file, reading)


def _where(file: File, place: str) -> str:
    return f"{file}, {place}" if place else str(file)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def record_of(row: Row, text: str, parts: Parts | None, fields: Fields, where: str, position: str) -> Record:
    id_key = field_key(row, fields.id, where)
    if id_key is None and fields.id != DEFAULT_FIELDS.id:
        raise InputError(f"{where}: no {fields.id!r} field. Correct --id-field, or leave it out.")
    record_id = _id(None if id_key is None else row[id_key], where)
    everything = text if parts is None else json.dumps(row_of(parts), ensure_ascii=False, default=str)
    if len(everything) > MAX_RECORD_CHARACTERS:
        raise InputError(f"{where}: the text is too long: the limit is {MAX_RECORD_CHARACTERS:,} characters. Split it.")
    if len(record_id) > MAX_ID_CHARACTERS:
        raise InputError(f"{where}: the id is past the limit of {MAX_ID_CHARACTERS:,} characters. Check --id-field.")
    try:
        (record_id + everything).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{where}: holds half of a surrogate pair, which is no character. Remove it.") from error
    if not record_id:
        record_id, row = position, row | {id_key or fields.id: position}
    return Record(record_id, text, row, parts)


def _content(row: Row, fields: Fields, where: str) -> tuple[str, Parts | None]:
    """The text field where it is filled, and otherwise the row's parts."""
    text_key = field_key(row, fields.text, where)
    text = None if text_key is None else row[text_key]
    named = {fold(name): value for name, value in row.items()}
    if fields.label != DEFAULT_FIELDS.label:  # a classifier reads it, even if it is called `output`
        named.pop(fold(fields.label), None)
    is_chosen = fields.text != DEFAULT_FIELDS.text  # the user has said what was trained on
    if isinstance(text, str) and text:
        if not is_chosen:
            check_nothing_dropped(named, text, where)
        return text, None
    if is_message_list(text) or (isinstance(text, dict) and is_chosen):
        named = with_chosen_turns(named, fold(fields.text), where)
    parts = parts_of(named, where)
    check_nothing_dropped(named, parts or "", where)
    if parts:
        return parts.text, parts
    if text_key is None and names_parts(named):
        raise _NoText(f"{where}: its messages, or its prompt and completion, are empty. Fill or delete the row.")
    if text_key is None:
        raise InputError(
            f"{where}: no {fields.text!r} field; it has {', '.join(map(repr, list(row)[:12]))}. Name the field that "
            "holds the text with --text-field, or give 'messages', or 'prompt' and 'completion'."
        )
    if text is None or text != text:  # pandas writes a missing text as NaN
        raise _NoText(f"{where}: {text_key!r} is null, not text. Give the record's text, or delete the row.")
    if not isinstance(text, str):
        raise InputError(f"{where}: {text_key!r} is {kind_of(text)}, not text. Give the record's text as one string.")
    return text, None


def field_key(row: Row, name: str, where: str) -> str | None:
    """The row's own spelling of a field's name."""
    if name in row:
        return name
    keys = [key for key in row if fold(key) == fold(name)]
    if len(keys) > 1:
        raise InputError(f"{where}: both {keys[0]!r} and {keys[1]!r} could be the {name!r} field. Rename one.")
    return keys[0] if keys else None


def _id(value: Any, where: str) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        raise InputError(f"{where}: the id is a {type(value).__name__}. Give a string or a number.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
