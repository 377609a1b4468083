"""What a classifier is trained on, and the numbers of its classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import regex

from fourworld._families.errors import InputError

T = TypeVar("T")

MAX_CLASSES, STRAY_LABELS = 100_000, 2
_NUMBER = regex.compile(r"[-+]?\d{1,18}(\.0*)?")  # a spreadsheet may save 3 as 3.0


class Labelled(NamedTuple, Generic[T]):
    content: T
    label: int


def _number(label: str) -> int | None:
    return int(label.partition(".")[0]) if _NUMBER.fullmatch(label) else None


@dataclass(frozen=True)
class Classes:
    """Labels that are all whole numbers stand for themselves. Names are numbered in sorted order, as in torchvision."""

    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, labels: Iterable[str], count: int | None, source: object) -> Self:
        """`count` is the number of classes, where a recipe or a model states it."""
        names = sorted(set(labels) - {""})
        numbers = {number for name in names if (number := _number(name)) is not None}
        if words := [name for name in names if _number(name) is None]:
            if count is None and numbers and len(words) <= STRAY_LABELS:  # it would renumber every class
                raise InputError(
                    f"{source}: the label {words[0]!r} stands among labels that are numbers. Correct it, or set "
                    "`classes` in the recipe if it is a class."
                )
            if count not in (None, len(names)):
                raise InputError(f"{source}: names {len(names)} classes, and the model has {count}. Give all of them.")
        elif count is None and numbers and max(numbers) >= len(numbers):
            missing = min(set(range(len(numbers) + 1)) - numbers)
            raise InputError(
                f"{source}: the label {max(numbers)} is out of range, since no record has the label {missing}. "
                "Number the classes from 0, or set `classes` in the recipe."
            )
        else:
            names = [str(number) for number in range(count or max(numbers, default=0) + 1)]
        if not 2 <= len(names) <= MAX_CLASSES:
            raise InputError(
                f"{source}: a classifier needs 2 to {MAX_CLASSES:,} classes, and this has {len(names)}. Give each "
                "record a label; for images, a folder for each class."
            )
        return cls(tuple(names))

    def columns_of_folders(self, folders: Iterable[str]) -> tuple[int, ...] | None:
        """Each class's number under torchvision's ImageFolder, where that is not its own: "10" sorts before "2"."""
        digits = min(map(len, folders), default=0)
        if not digits or not all(map(str.isdecimal, self.names)):
            return None
        names = [name.zfill(digits) for name in self.names]
        column_of = {name: column for column, name in enumerate(sorted(names))}
        return None if names == sorted(names) else tuple(column_of[name] for name in names)

    def numbers(self, labels: Iterable[tuple[str, str]]) -> list[int]:
        """Of (label, place) pairs. A class may be given by its name, in any letter case, or by its number."""
        exact = {name: number for number, name in enumerate(self.names)}
        caseless = {name.casefold(): number for name, number in exact.items()}
        numbers = []
        for label, place in labels:
            if not label:
                raise InputError(f"{place}: has no label. Give it one; for an image, put it in its class's folder.")
            number = exact.get(label, caseless.get(label.casefold(), _number(label)))
            if number is None or not 0 <= number < len(self):
                raise InputError(
                    f"{place}: the label {label!r} is out of range. Give a number from 0 to {len(self) - 1}, or a "
                    f"class's name, such as {self.names[0]!r}."
                )
            numbers.append(number)
        return numbers
