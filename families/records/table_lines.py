"""The reader of every table that holds something else than texts: labelled rows, probabilities and sites."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.records import Record, field_key, field_of, file_rows, record_files
from fourworld._families.records.formats import format_of
from fourworld._families.records.memory import RecordsInMemory, RecordSource, located
from fourworld._families.records.rows import Fields, Reading, Row
from fourworld._families.records.skipped import Tally
from fourworld._families.tables import Value, whole

UNTYPED = (".csv", ".tsv", ".xlsx")  # their readers give every cell as text
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"}  # as pandas reads them
_TRUTHS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class TableLine:
    where: str
    row: Row
    is_untyped: bool

    def has(self, name: str) -> bool:
        return field_key(self.row, name, self.where) is not None

    def text(self, name: str) -> str:
        """Of the column with this name in any letter case; empty if there is none."""
        return field_of(Record(self.where, "", self.row), name)

    def value(self, name: str) -> Value | None:
        """As its source has it. A text of an untyped file may yet be a number."""
        value = self.row.get(name)
        if type(value) is float and math.isfinite(value):
            return int(value) if value.is_integer() else value
        if isinstance(value, str):
            value = value.strip() if self.is_untyped else value
            return None if self.is_untyped and value in MISSING else value
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        if isinstance(value, int | float | Decimal):
            return self._finite(value, name)
        raise InputError(
            f"{self.where}: {name!r} is of type {type(value).__name__}. Give a number or a category's name, or drop "
            "the column."
        )

    def number(self, name: str) -> Value | None:
        """Text stays text if it is no number, or if its source could have given a number."""
        value = self.value(name)
        if not isinstance(value, str) or not self.is_untyped:
            return value
        return self._finite(value, name) if _NUMBER.fullmatch(value) else _TRUTHS.get(value.lower(), value)

    def _finite(self, value: Any, name: str) -> int | float:
        if not math.isfinite(number := float(Decimal(value) if isinstance(value, int) else value)):
            raise InputError(f"{self.where}: {name!r} is infinite. Give a finite number, or leave the cell empty.")
        return whole(number)


def table_lines(source: RecordSource, fields: Fields) -> Iterator[TableLine]:
    """The rows that hold anything. A file's header is the row that names the column `fields.label`."""
    place = located(source)
    reading = Reading(replace(fields, text=fields.label), Tally(place), content="label")
    for file in [place] if isinstance(place, RecordsInMemory) else record_files(place, reading.skipped):
        is_untyped = not isinstance(file, RecordsInMemory) and format_of(file) in UNTYPED
        for position, row in file_rows(file, reading):
            if any(value is not None and str(value).strip() for value in row.values()):
                yield TableLine(f"{file}, {position}" if position else str(file), row, is_untyped)
    reading.skipped.tell()
