"""The seam between an audit and its access to the model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from fourworld._audit.modalities.base import Modality
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.runner import Runner
from fourworld._shadows.observations import QuerySet


@dataclass(frozen=True)
class Observed:
    """The model in question, once its observation is in the store."""

    key: str
    exhibits: Sequence[Exhibit]
    notices: Sequence[Notice] = ()


class Observer(ABC):
    """The names of the arrays that it stores are its signals. They decide which evidence can be used."""

    checkpoint: str | None = None  # the model's own files, where this access has them
    reads_weights = True  # False where it is known beforehand that this access gives outputs alone

    @classmethod
    @abstractmethod
    def accepting(cls, model: str | None, observations: str | None) -> Self | None:
        """One for these options, if they name this kind of access."""

    def check_task(self, task: str) -> None:  # noqa: B027
        """Refuses a kind of model that this access cannot reach."""

    def notes(self, asked: QuerySet[Any]) -> list[str]:
        """For a dry run: what these queries would cost, and what this access lacks."""
        return []

    @abstractmethod
    def observe(self, modality: Modality, asked: QuerySet[Any], recipe: Any, runner: Runner) -> Observed: ...
