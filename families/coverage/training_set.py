"""Reading a disclosed training set whole, a piece at a time, with the file and place of each record."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fourworld._families.chunks import chunks_by_weight
from fourworld._families.coverage.scanning import weight
from fourworld._families.coverage.strings import Layout, Unread, searched_text
from fourworld._families.errors import InputError
from fourworld._families.records import MAX_ID_CHARACTERS, File, field_key, file_rows, record_files
from fourworld._families.records.documents import DOCUMENTS
from fourworld._families.records.folders import data_files
from fourworld._families.records.formats import READERS, format_of
from fourworld._families.records.memory import RecordsInMemory, RecordSource, located
from fourworld._families.records.rows import MAX_RECORD_CHARACTERS, Aside, Fields, Reading, Row
from fourworld._families.records.skipped import Tally

PIECE_CHARACTERS = 2**22
NAMED_FIELDS = 5  # of each kind that was not searched
# A table's header is searched once, and not again as every row's keys. A document's keys are the reader's own.
WITHOUT_KEYS = (".csv", ".tsv", ".xlsx", *DOCUMENTS)


class Source(NamedTuple):
    id: str
    file: str
    place: str  # such as "line 12"; empty if the file is the record
    layout: Layout


@dataclass(frozen=True)
class Piece:
    first: int  # the number of its first text in the whole set
    texts: list[str]
    sources: list[Source]


def searched_files(path: Path, skipped: Tally) -> list[Path]:
    """Hidden ones too. Tools keep files of their own in hidden folders, so there an unknown format is no error."""
    if not path.is_dir():
        return record_files(path)
    files = []
    for file in data_files(path, skipped, with_hidden=True):
        is_hidden = any(name.startswith(".") for name in file.relative_to(path).parts)
        if not file.stat().st_size:
            skipped.add_file("files without a record were skipped", file)
        elif is_hidden and format_of(file) not in READERS:
            skipped.add_file("hidden files of unknown formats were skipped", file)
        else:
            files += record_files(file)
    return files


def _storable(text: str) -> str:
    """Of the same length. A crawl may hold half of a surrogate pair, which is no character."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class TrainingSet:
    """It is an exhibit, which nobody may edit. So its rows may have any fields, and its ids may repeat."""

    def __init__(self, source: RecordSource, fields: Fields) -> None:
        self._path, self._fields = located(source), fields
        self.records = 0  # that have been read
        self.asides = 0  # such as a table's title, which is searched too
        self._has_text = False
        self.unread_fields: dict[Unread, set[str]] = defaultdict(set)

    def pieces(self, characters: int = PIECE_CHARACTERS) -> Iterator[Piece]:
        first = 0
        for chunk in chunks_by_weight(self._sourced(), lambda sourced: weight(sourced[0]), characters):
            yield Piece(first, [text for text, _ in chunk], [source for _, source in chunk])
            first += len(chunk)

    def _sourced(self) -> Iterator[tuple[str, Source]]:
        reading = Reading(self._fields, Tally(self._path), is_whole=True)
        if isinstance(self._path, RecordsInMemory):
            yield from self._in_file(self._path, reading)
        else:
            for file in searched_files(self._path, reading.skipped):
                yield from self._in_file(file, reading)
        reading.skipped.tell()
        if not self._has_text and self.unread_fields:
            raise InputError(f"{self._path}: holds only numbers or bytes. Decode its texts, and search those.")
        if not self._has_text:
            raise InputError(f"{self._path}: is empty: it holds no record with text. Give at least one.")

    def _in_file(self, file: File, reading: Reading) -> Iterator[tuple[str, Source]]:
        name = file.name if file == self._path else Path(str(file)).relative_to(str(self._path)).as_posix()
        name = name.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
        prefix = "" if file == self._path else f"{name}:"
        with_keys = isinstance(file, RecordsInMemory) or format_of(file) not in WITHOUT_KEYS
        number = 0
        for place, row in file_rows(file, reading):
            where = f"{file}, {place}" if place else str(file)
            text, layout = searched_text(row, self._note_unread, with_keys=with_keys)
            if len(text) > MAX_RECORD_CHARACTERS:
                raise InputError(f"{where}: is too long: the limit is {MAX_RECORD_CHARACTERS:,} characters. Split it.")
            if isinstance(row, Aside):
                self.asides += 1
                record_id = name
            else:
                number += 1
                self.records += bool(text) or any(value not in (None, "") for value in row.values())
                record_id = self._id(row, where) or (f"{prefix}{number}" if place else name)
            if text:
                self._has_text = True
                layout = Layout(tuple(map(_storable, layout.fields)), layout.starts, layout.stops)
                yield _storable(text), Source(_storable(record_id), name, place, layout)

    def _id(self, row: Row, where: str) -> str:
        """Empty if the row has none that can name it."""
        key = field_key(row, self._fields.id, where)
        value = None if key is None else row[key]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return "" if isinstance(value, list | dict | None) else str(value).strip()[:MAX_ID_CHARACTERS]

    def _note_unread(self, kind: Unread, field: str) -> None:
        if len(self.unread_fields[kind]) < NAMED_FIELDS:
            self.unread_fields[kind].add(_storable(field))
