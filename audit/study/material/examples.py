"""A study's images or rows: labelled examples whose relatives are made up, or borrowed from the rest of the corpus."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._audit.study.material.base import Material
from fourworld._audit.study.origin import Origin
from fourworld._families.errors import InputError
from fourworld._families.labelled import Labelled
from fourworld._shadows.design import digest, generator
from fourworld._shadows.observations import QuerySet

Example = Labelled[Any]


class ExampleMaterial(Material[Example]):
    NOUNS: ClassVar[str]

    def __init__(self, spec: Any, origin: Origin, runner: Runner) -> None:
        super().__init__(spec, origin, runner)
        needed = spec.drawn + spec.controls + spec.population
        pool = self._unrelated(needed)
        if len(pool) < needed + spec.recipe.train_size:
            raise InputError(
                f"{origin}: the corpus {spec.corpus} is too small. It has {len(pool)} unrelated {self.NOUNS}, and the "
                f"study needs {needed + spec.recipe.train_size}. Lower train_size or population."
            )
        self.candidates, self.controls = pool[: spec.drawn], pool[spec.drawn :][: spec.controls]
        self.population = pool[spec.drawn + spec.controls : needed]
        self.background, self._unused = pool[needed:][: spec.recipe.train_size], pool[needed + spec.recipe.train_size :]

    def _unrelated(self, scored: int) -> list[Example]:
        """The first `scored` of them resemble no other, since a relative in the background would spoil H00."""
        labels = dict(item.example for item in self.modality.items["corpus"])
        contents = sorted(labels, key=lambda content: digest(self.spec.seed, content))
        examined = 2 * scored
        while True:
            pairs = self.modality.near(contents[:examined], contents)
            related = {record for target, record in pairs if record > target}
            kept = [number for number in range(len(contents)) if number not in related]
            if kept[:scored][-1] < examined:
                return [Labelled(contents[number], labels[contents[number]]) for number in kept]
            examined *= 2

    @abstractmethod
    def made_up(self, content: Any, arm: Any, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def distances(self, target: Any, others: Sequence[Any]) -> Any:
        """By which the arm `density` chooses."""

    def relatives(self, arm: Any) -> list[tuple[Example, ...]]:
        if arm.source in ("density", "random"):
            return self._borrowed(arm)
        if arm.source == "copies":
            return [(target,) * arm.count for target in self.candidates]
        return [self._made_up_family(target, arm) for target in self.candidates]

    def _made_up_family(self, target: Example, arm: Any) -> tuple[Example, ...]:
        rng = generator(self.spec.seed, "relatives", target.content)
        label = self.wrong_label(target) if arm.source == "conflict" else target.label
        return tuple(Labelled(self.made_up(target.content, arm, rng), label) for _ in range(arm.count))

    @cached_property
    def _nearest(self) -> list[list[int]]:
        """For each candidate, the unused examples of its class, the closest first."""

        def by_distance(target: Example) -> list[int]:
            alike = [number for number, other in enumerate(self._unused) if other.label == target.label]
            others = [self._unused[number].content for number in alike]
            distances = self.distances(target.content, others) if others else []
            return [alike[place] for place in np.argsort(distances, kind="stable")]

        return list(map(by_distance, self.candidates))

    def _borrowed(self, arm: Any) -> list[tuple[Example, ...]]:
        """Other examples of the corpus. Candidates take turns, and no example serves two."""
        orders = self._nearest if arm.source == "density" else [range(len(self._unused))] * len(self.candidates)
        queues, taken = list(map(iter, orders)), set()
        families: list[list[Example]] = [[] for _ in queues]
        for _ in range(arm.count):
            for family, queue in zip(families, queues, strict=True):
                number = next((number for number in queue if number not in taken), None)
                if number is None:
                    raise InputError(
                        f"{self.origin}: the corpus has too few {self.NOUNS} for {arm.name!r}. Lower its count."
                    )
                taken.add(number)
                family.append(self._unused[number])
        return list(map(tuple, families))

    def _views(self, record: Example) -> list[Example]:
        if "views" not in self.spec.CALIBRATOR_INPUTS:
            return []
        return [Labelled(view, record.label) for view in self.modality.views(record.content)]

    def ask(self, records: Sequence[Example]) -> tuple[QuerySet[Example], list[Subject], list[Subject]]:
        views = list(map(self._views, records))
        queries = QuerySet.of([*records, *self.population, *chain(*views)])
        if self.modality.has_base_weights:
            queries = self.modality.with_weights(queries, self.background)

        def subject(record: Example, its_views: Sequence[Example] = ()) -> Subject:
            places = tuple(queries.index[view] for view in its_views)
            return Subject(query=queries.index[record], label=record.label, views=places)

        return queries, list(map(subject, records, views)), list(map(subject, self.population))
