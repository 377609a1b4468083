"""Tables for a classifier: rows of numbers and categories, each with a label."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fourworld._families.errors import InputError
from fourworld._families.labelled import MAX_CLASSES, Labelled
from fourworld._families.records import field_key
from fourworld._families.records.memory import PAIR_LABEL, RecordsInMemory, RecordSource
from fourworld._families.records.rows import DEFAULT_FIELDS, Fields, fold
from fourworld._families.records.skipped import note
from fourworld._families.records.table_lines import table_lines
from fourworld._families.tables import Column, Layout, TableRow, Value, whole

MAX_CELLS = 10_000_000
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+,[\d,.]+")


@dataclass(frozen=True)
class RowRecord:
    id: str
    example: Labelled[TableRow]
    claim: str  # the id of the claim that a supplied sibling names


class _Table:
    """One collection, before its columns have types."""

    def __init__(self, source: RecordSource, fields: Fields) -> None:
        self.source, self.lines, cells = source, [], 0
        for line in table_lines(source, fields):
            self.lines.append(line)
            if (cells := cells + len(line.row)) > MAX_CELLS:
                raise InputError(f"{source}: has more than the limit of {MAX_CELLS:,} cells. Give a sample.")
        if not self.lines:
            raise InputError(f"{source}: is empty. Give at least one row.")
        self._names = dict.fromkeys(chain.from_iterable(line.row for line in self.lines))
        is_pair = isinstance(source, RecordsInMemory) and source.is_pair
        self.label = self.key(PAIR_LABEL if is_pair else fields.label, "Name the labels' column as the label field")
        self._id = field_key(self._names, fields.id, str(source))
        if self._id is None and fields.id != DEFAULT_FIELDS.id:
            raise InputError(f"{source}: no {fields.id!r} column. Correct the id field, or leave it out.")
        self.features = [name for name in self._names if name not in (self.label, self._id)]

    def key(self, name: str, remedy: str) -> str:
        if (key := field_key(self._names, name, str(self.source))) is None:
            shown = ", ".join(map(repr, list(self._names)[:12]))
            raise InputError(f"{self.source}: no {name!r} column; it has {shown}. {remedy}.")
        return key

    def ids(self) -> list[str]:
        """A row without an id is named by its position."""
        first_place: dict[str, str] = {}
        for position, line in enumerate(self.lines, start=1):
            row_id = (self._id and line.text(self._id)) or str(position)
            if row_id in first_place:
                raise InputError(
                    f"{line.where}: duplicate id {row_id!r}, already used at {first_place[row_id]}. Results are "
                    "reported by id, so give each row its own."
                )
            first_place[row_id] = line.where
        return list(first_place)

    def holds_numbers(self, name: str) -> bool:
        if not any(isinstance(line.row.get(name), str) for line in self.lines):
            return True
        values = [line.number(name) for line in self.lines]
        texts = [(line, value) for line, value in zip(self.lines, values, strict=True) if isinstance(value, str)]
        if texts and all(line.is_untyped and _COMMA_NUMBER.fullmatch(text) for line, text in texts):
            raise InputError(
                f"{texts[0][0].where}: {name!r} is {texts[0][1]!r}, a number with a comma. Save the table with a "
                "decimal point and no thousands separator, or as Parquet."
            )
        if 0 < len(texts) < (len(values) - values.count(None)) / 2:
            note(
                f"In {self.source}, the column {name!r} holds mostly numbers, and was read as categories because of "
                f"{texts[0][1]!r}. If that stands for a missing number, leave such cells empty."
            )
        return not texts

    def values(self, name: str, *, as_numbers: bool) -> list[Value | None]:
        key = self.key(name, "Give every table the same columns")
        if not as_numbers:
            return [None if (value := line.value(key)) is None else str(value) for line in self.lines]
        values = [line.number(key) for line in self.lines]
        for line, value in zip(self.lines, values, strict=True):
            if isinstance(value, str):
                raise InputError(f"{line.where}: {key!r} is {value!r}, where the other rows have numbers. Correct it.")
        return values


def _distinct(values: Iterable[Value | None]) -> list[Value]:
    return sorted({value for value in values if value is not None})


def _column(name: str, main: _Table, tables: Sequence[_Table]) -> tuple[Column, list[np.ndarray]]:
    """With its cells in each table."""
    declared = main.source.categories(name) if isinstance(main.source, RecordsInMemory) else None
    as_numbers = main.holds_numbers(name)
    values = [table.values(name, as_numbers=as_numbers) for table in tables]
    if as_numbers and declared is None:
        return Column(name), [np.array(of_table, dtype=float) for of_table in values]
    # A model may know a category by its place, so a frame's own order is kept.
    known = [whole(value) if as_numbers else str(value) for value in declared or ()]
    categories = tuple(dict.fromkeys([*known, *_distinct(chain(*values))]))
    codes: dict[Value | None, int] = {category: code for code, category in enumerate(categories)}
    cells = [np.array([codes.get(value) for value in of_table], dtype=float) for of_table in values]
    return Column(name, categories, has_category_dtype=declared is not None), cells


def _class_numbers(table: _Table, labels: Sequence[Value]) -> list[int]:
    numbers: dict[Value | None, int] = {label: number for number, label in enumerate(labels)}
    values = table.values(table.label, as_numbers=not isinstance(labels[0], str))
    for line, label in zip(table.lines, values, strict=True):
        if label is None:
            raise InputError(f"{line.where}: has no label. Give it one, or delete the row.")
        if label not in numbers:
            raise InputError(f"{line.where}: the label {label!r} is no class of the corpus, such as {labels[0]!r}.")
    return [numbers[label] for label in values]


def _labels(main: _Table) -> tuple[Value, ...]:
    labels = _distinct(main.values(main.label, as_numbers=main.holds_numbers(main.label)))
    if not 2 <= len(labels) <= MAX_CLASSES or any(isinstance(label, float) for label in labels):
        raise InputError(
            f"{main.source}: {main.label!r} has {len(labels)} distinct values, and a classifier needs 2 to "
            f"{MAX_CLASSES:,} names or whole numbers. Name the classes' column as the label field."
        )
    return tuple(labels)


def read_tables(
    sources: Mapping[str, RecordSource], main_role: str, fields: Fields
) -> tuple[Layout, dict[str, list[RowRecord]]]:
    """Each role's rows. The main role's table gives the classes, and the columns: all but the label and the id."""
    tables = {role: _Table(source, fields) for role, source in sources.items()}
    main = tables[main_role]
    labels = _labels(main)
    if not main.features:
        raise InputError(f"{main.source}: has no column but its labels. Give the model's inputs too.")
    columns, cells = zip(*(_column(name, main, list(tables.values())) for name in main.features), strict=True)

    used, by_role = {"claim", *map(fold, main.features)}, {}
    for place, (role, table) in enumerate(tables.items()):
        if unused := [repr(name) for name in table.features if fold(name) not in used]:
            note(f"In {table.source}, columns that the {main_role} lacks were left out: {', '.join(unused[:5])}.")
        rows = map(TableRow.of, np.column_stack([of_column[place] for of_column in cells]))
        examples = map(Labelled, rows, _class_numbers(table, labels))
        claims = [line.text("claim") if role == "siblings" else "" for line in table.lines]
        by_role[role] = list(map(RowRecord, table.ids(), examples, claims))
    return Layout(columns, labels), by_role


def rows_sha256(records: Iterable[RowRecord], layout: Layout) -> str:
    total = hashlib.sha256(repr(layout).encode())
    for record in records:
        total.update(repr((record.id, record.example)).encode())
    return total.hexdigest()
