"""What a study needs of a task's records."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic

from fourworld._audit.modalities.base import Inputs
from fourworld._audit.runs.frozen import Exhibit
from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._audit.study.origin import SPEECHES, Origin
from fourworld._audit.study.spec import Spec
from fourworld._audit.tasks import task_named
from fourworld._families.labelled import Labelled
from fourworld._families.records.memory import RecordsInMemory
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.design import Shadow, T, digest
from fourworld._shadows.models.source import Source
from fourworld._shadows.observations import QuerySet


class Material(ABC, Generic[T]):
    """The task's modality reads the corpus and checks the base. A subclass casts the records in a study's roles."""

    SPEC: ClassVar[type[Spec]]

    candidates: list[T]  # the records that may become targets
    controls: list[T]  # they take all four worlds, and have no relatives
    population: list[T]  # no shadow holds them
    background: list[T]

    def __init__(self, spec: Any, origin: Origin, runner: Runner) -> None:
        self.spec, self.origin = spec, origin

        corpus = origin.corpus(spec.corpus) or spec.corpus
        if corpus == SPEECHES:
            speeches = state_of_the_union()
            corpus = RecordsInMemory([{"id": speech.id, "text": speech.text} for speech in speeches], "corpus")
        recipes = [spec.recipe_of(arm) for arm in spec.arms]
        inputs = Inputs(spec.task, {"corpus": corpus}, spec.base_name(origin), None, recipes, spec.fields, runner.trust)
        inputs = replace(inputs, objects=origin.objects, own_training=bool(origin.functions))
        self.modality: Any = task_named(spec.task).modality(inputs)
        if spec.corpus == SPEECHES:
            self.modality.exhibits[-1] = Exhibit.of("corpus", SPEECHES, speeches)

    @cached_property
    def source(self) -> Source:
        """Of the shadows."""
        if not self.origin.functions:
            return self.modality.base
        classes, layout = getattr(self.modality, "classes", ()), getattr(self.modality, "layout", None)
        return replace(self.origin.functions, classes=len(classes), layout=layout)

    @property
    def exhibits(self) -> list[Exhibit]:
        return list(self.modality.exhibits)

    @cached_property
    def ids(self) -> dict[T, str]:
        """Of labelled records in the corpus. A passage is known by its text."""
        items = getattr(self.modality, "items", {}).get("corpus", [])
        return {item.example: item.id for item in reversed(items)}

    @abstractmethod
    def relatives(self, arm: Any) -> list[tuple[T, ...]]:
        """For each candidate, without repeats. A smaller count takes the first of a larger one's relatives."""

    def similarity(self, target: Any, relative: Any) -> float:
        return float(self.modality.similarity(target.content, relative.content))

    @abstractmethod
    def ask(self, records: Sequence[T]) -> tuple[QuerySet[T], list[Subject], list[Subject]]:
        """What every shadow is asked, and where in that these records and the population stand."""

    def query_set(self, records: Iterable[T]) -> QuerySet[T]:
        return QuerySet.of(records)

    def lay_out(self, shadow: Shadow[T], recipe: Any) -> Shadow[T]:
        return shadow

    def wrong_label(self, target: Labelled[Any]) -> int:
        """Any class but the target's, drawn from its content."""
        classes = len(self.modality.classes)
        draw = int(digest(self.spec.seed, target.content), 16)
        return (target.label + 1 + draw % (classes - 1)) % classes
