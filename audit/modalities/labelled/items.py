"""What the plan of a classifier's audit needs to know of its records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol

import numpy as np

from fourworld._families.labelled import Classes, Labelled
from fourworld._shadows.design import T


@dataclass(frozen=True)
class Item(Generic[T]):
    id: str
    example: Labelled[T]
    rest: object = None  # what the model does not read of it
    claim: str = ""  # the id of the claim that a supplied sibling says it belongs to
    text: str = ""  # as it was written, if it is one


class Items(Protocol[T]):
    classes: Classes
    items: dict[str, list[Item[T]]]  # by role

    def near(self, targets: Sequence[T], records: Sequence[T]) -> Iterator[tuple[int, int]]:
        """Each target and record that are copies or relatives."""

    def similarity(self, first: T, second: T) -> float: ...

    def made_up(self, content: T, rng: np.random.Generator) -> T: ...

    def views(self, content: T) -> list[T]:
        """Made-up relatives that every model is asked about."""

    def show(self, content: T) -> dict[str, Any]:
        """Its "text" or its "thumbnail"."""

    def quote(self, item: Item[T]) -> dict[str, Any]:
        """The same of a record that was given."""
        return self.show(item.example.content)

    def is_testable(self, content: T) -> bool:
        return True
