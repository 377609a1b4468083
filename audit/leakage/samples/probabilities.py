"""Tables of labels and of the probabilities that a classifier gave. They need no model, and so no pickle."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import regex
from scipy.stats import binom

from fourworld._audit.leakage.attacks import ANY_CLASSIFIER, LABEL_ONLY
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.leakage.samples.features import families_of_copies, one_hot
from fourworld._audit.runs.exhibits import records_exhibit
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.scores.readers import Subject
from fourworld._families.errors import InputError
from fourworld._families.records import MAX_HELD_RECORDS, Fields
from fourworld._families.records.documents import DOCUMENTS
from fourworld._families.records.formats import format_of
from fourworld._families.records.memory import RecordSource, located
from fourworld._families.records.rows import fold
from fourworld._families.records.table_lines import TableLine, table_lines
from fourworld._families.records.tables import NoHeader
from fourworld._shadows.store import checksum

LEAST_PROBABILITY = 1e-30  # a forest gives exact zeros
ROUNDING = 0.005  # of one probability, as a spreadsheet may have saved it
MAX_SUM_ERROR = 0.1
COPIES_LEVEL = 0.001  # at which equal rows on the two sides are too many for chance
REMEDY = (
    "Without --model, each row holds its label and a column for each class, such as p_cat and p_dog. "
    "If these are records to ask a model about, give --model."
)
UNSEEN = Notice(
    kind="records-unseen",
    message="Only labels and probabilities were given. So no near-duplicates of members were sought among the "
    "non-members, and only the labels of the two sets were compared.",
)
_CLASS_COLUMN = regex.compile(r"(?i)(?:p|prob|proba|probability)(?:[ _.-]+(.+)|(\d+))")
_WHOLE_NUMBER = regex.compile(r"([-+]?\d+)[.,]0*")


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY)).astype(np.float32)


def first_improper(probabilities: np.ndarray) -> int | None:
    """The first row that is no distribution."""
    tolerance = min(MAX_SUM_ERROR, ROUNDING * probabilities.shape[1]) + 1e-9
    is_proper = (probabilities >= -1e-6).all(axis=1) & (np.abs(probabilities.sum(axis=1) - 1) <= tolerance)
    return None if is_proper.all() else int(is_proper.argmin())


def _name(value: Any) -> str:
    """Of a class or a record. A spreadsheet may save 3 as 3.0."""
    text = "" if value is None else str(value).strip()
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


@dataclass(frozen=True)
class _Prediction:
    id: str
    label: str
    probabilities: dict[str, float]  # by class
    where: str

    @property
    def answer(self) -> Hashable:
        return fold(self.label), frozenset((fold(name), value) for name, value in self.probabilities.items())


def _lines(source: RecordSource, fields: Fields) -> Iterator[TableLine]:
    table = located(source)
    if isinstance(table, Path) and (table.is_dir() or format_of(table) in DOCUMENTS):
        raise InputError(f"{source}: is not one table. {REMEDY}")
    try:
        yield from table_lines(source, fields)
    except NoHeader as error:
        raise InputError(f"{source}: has no {fields.label!r} column. Name it with --label-field. {REMEDY}") from error


def _probability(value: Any, column: str, where: str) -> float:
    """None is over 1, so a comma can only be a decimal one."""
    text = str(value).strip().replace(",", ".")
    try:
        probability = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        probability = np.nan
    if not 0 <= probability <= 1 + 1e-6:
        raise InputError(
            f"{where}: {column!r} is {str(value)[:40]!r}, which is no probability from 0 to 1. Correct it."
        )
    return probability


def _predictions(source: RecordSource, fields: Fields) -> Iterator[_Prediction]:
    number, place_of_id = 0, dict[str, str]()
    for number, line in enumerate(_lines(source, fields), start=1):
        row, where = line.row, line.where
        matches = {name: _CLASS_COLUMN.fullmatch(name.strip()) for name in row if fold(name) != fold(fields.label)}
        columns = {name: _name(match[1] or match[2]) for name, match in matches.items() if match}
        if not columns:
            raise InputError(f"{where}: has no probabilities, only {', '.join(map(repr, list(row)[:12]))}. {REMEDY}")
        if len(set(map(fold, columns.values()))) < len(columns):
            raise InputError(f"{where}: two of {', '.join(map(repr, columns))} name one class. Remove one.")
        if not (label := _name(line.text(fields.label))):
            raise InputError(f"{where}: has no {fields.label!r}. Give its true class, or correct --label-field.")
        name = _name(line.text(fields.id)) or str(number)
        if place_of_id.setdefault(name, where) != where:
            raise InputError(f"{where}: duplicate id {name!r}, already used at {place_of_id[name]}. Give each its own.")
        if number > MAX_HELD_RECORDS:
            raise InputError(f"{source}: has too many records: the limit is {MAX_HELD_RECORDS:,}. Give a part of it.")
        probabilities = {kind: _probability(row[column], column, where) for column, kind in columns.items()}
        yield _Prediction(name, label, probabilities, where)
    if not number:
        raise InputError(f"{source}: is empty. {REMEDY}")


def _classes(predictions: Sequence[_Prediction]) -> list[str]:
    """With two classes, one column is enough, and the labels name the other class."""
    first = predictions[0]
    classes = list(first.probabilities)
    if len(classes) > 1:
        return classes
    others = {fold(one.label): one.label for one in predictions if fold(one.label) != fold(classes[0])}
    if len(others) != 1:
        raise InputError(
            f"{first.where}: has a probability only for {classes[0]!r}, and the other labels are "
            f"{sorted(others.values())[:8]}. Give a column for each class, named p_ and then its label."
        )
    return [*others.values(), *classes]


def _table(predictions: Sequence[_Prediction], classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each record's class, and its (records, classes) probabilities."""
    number_of = {fold(name): number for number, name in enumerate(classes)}
    columns = set(map(fold, predictions[0].probabilities))
    probabilities = np.zeros((len(predictions), len(classes)))
    for row, one in zip(probabilities, predictions, strict=True):
        if set(map(fold, one.probabilities)) != columns:
            raise InputError(f"{one.where}: has other classes than {predictions[0].where}. Give all the same columns.")
        if fold(one.label) not in number_of:
            raise InputError(
                f"{one.where}: the label {one.label!r} has no column. Correct it, or add one named p_ and the label."
            )
        for name, probability in one.probabilities.items():
            row[number_of[fold(name)]] = probability
    if len(columns) == 1:
        probabilities[:, 0] = 1 - probabilities[:, 1]
    if (place := first_improper(probabilities)) is not None:
        raise InputError(
            f"{predictions[place].where}: the probabilities sum to {probabilities[place].sum():.3g}, and not to 1. "
            "Give a column for every class, and no other whose name begins as theirs do."
        )
    return np.array([number_of[fold(one.label)] for one in predictions]), probabilities


def _share_records(members: Sequence[_Prediction], others: Sequence[_Prediction]) -> bool:
    """Whether equal rows are one record on both sides. Different records get equal rows too, as from a forest.

    Of two such rows, chance puts one on each side at most half the time.
    """
    inside, outside = (Counter(one.answer for one in side) for side in (members, others))
    pairs = [answer for answer, count in (inside + outside).items() if count == 2]
    parted = sum(inside[answer] == 1 for answer in pairs)
    return inside == outside or bool(binom.sf(parted - 1, len(pairs), 0.5) <= COPIES_LEVEL)


def from_tables(given: Given) -> Sample:
    given.refuse("without --model", "base", "tokenizer", "corpus", "recipe")
    impossible = {LABEL_ONLY: "asks the model about changed records. Give the model, or take `correctness`."}
    scores, files = given.attacks(ANY_CLASSIFIER, impossible), given.files
    given.check_count((file, _predictions(file, given.fields)) for file in files.values())
    by_role = {role: list(_predictions(file, given.fields)) for role, file in files.items()}
    classes = _classes([*by_role["members"], *by_role["nonmembers"]])
    are_shared = _share_records(by_role["members"], by_role["nonmembers"])

    def content(prediction: _Prediction) -> Hashable:
        return prediction.answer if are_shared else id(prediction)

    predictions, members, sampling = given.joined(by_role, content)
    labels, probabilities = _table(predictions, classes)
    arrays = {"logits": as_logits(probabilities)}
    name = "not seen; the tables state its probabilities"
    model = Exhibit(role="audited model", name=name, sha256=checksum("stated", arrays))
    return Sample(
        task=ANY_CLASSIFIER,
        scores=scores,
        ids=[one.id for one in predictions],
        members=members,
        subjects=[Subject(query=place, label=label) for place, label in enumerate(labels.tolist())],
        families=families_of_copies(map(content, predictions)),
        appearance=one_hot(labels),
        model=Direct(lambda _: (arrays, model)),
        classes=tuple(classes),
        exhibits=[records_exhibit(role, file, "", len(by_role[role])) for role, file in files.items()],
        notices=[*sampling, UNSEEN],
    )
