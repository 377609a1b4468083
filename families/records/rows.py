"""What the readers of all formats share: a row of named fields, and the names to look for."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fourworld._families.files import check_encoding
from fourworld._families.memory import InMemory
from fourworld._families.records.chat import names_parts
from fourworld._families.records.skipped import Tally

MAX_RECORD_CHARACTERS = 10_000_000
MAX_DOCUMENT_BYTES = 512 * 2**20

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]  # each with its place in the file; none if the file is the record


class Aside(dict[str, Any]):
    """What a file holds beside its records, such as a table's title. Only a whole reading gives it."""


def fold(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True)
class Fields:
    """The names of a record's fields in the user's files. Letter case and surrounding spaces do not matter."""

    text: str = "text"
    id: str = "id"
    label: str = "label"
    encoding: str = "utf-8"  # of the text files that are not UTF-8

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


DEFAULT_FIELDS = Fields()


@dataclass(frozen=True)
class Reading:
    """One walk over a collection."""

    fields: Fields
    skipped: Tally
    content: str = "text"  # what the field `fields.text` holds, for messages
    is_whole: bool = False  # every string is wanted, so no text field is needed and nothing is left out
    left_out: list[str] = field(default_factory=list)  # what the document at hand holds beside its running text

    def note(self, kind: str, file: Path | InMemory, place: str = "") -> None:
        self.skipped.add_file(kind, file, place)

    def names_id(self, names: Iterable[str]) -> bool:
        return fold(self.fields.id) in map(fold, names)

    def names_text(self, names: Iterable[str]) -> bool:
        return fold(self.fields.text) in map(fold, names)

    def names_content(self, names: Iterable[str]) -> bool:
        """Whether the names include the text field, or parts that stand in its place."""
        folded = set(map(fold, names))
        return fold(self.fields.text) in folded or names_parts(folded)
