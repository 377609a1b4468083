"""From a study's observations to its scores, arranged by world."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fourworld._audit.calibrators.catalogue import Scores
from fourworld._audit.calibrators.tails import Values
from fourworld._audit.metrics.divergence import diverged
from fourworld._audit.observers.questions import Access, checked_scores
from fourworld._audit.scores.readers import LogitReader, Subject, TokenReader
from fourworld._audit.study.manifest import Point, StudyArm
from fourworld._audit.study.spec import Role
from fourworld._shadows.design import by_world
from fourworld._shadows.observations import Arrays


class ArmReaders:
    """One arm's shadows, read for each set of records."""

    def __init__(self, point: Point, arm: StudyArm, observations: Mapping[str, Arrays]) -> None:
        models = [observations[key] for block in arm.blocks for key in block.observations]

        def read(subjects: Sequence[Subject]) -> LogitReader | TokenReader:
            return point.spec.catalogue.reader(subjects, models, observations[point.base] if point.base else None)

        self.subjects, self.population = read(point.subjects), read(point.population)
        family = [*arm.family, *[()] * (len(point.subjects) - len(arm.family))]  # controls have none
        views = [[subject.model_copy(update={"query": view}) for view in subject.views] for subject in point.subjects]
        self._beside = {
            part: (read(list(chain(*rows))), list(map(len, rows)))
            for part, rows in (("views", views), ("family", family))
            if part in point.spec.CALIBRATOR_INPUTS
        }

    def values(self, scores: Mapping[str, Any], access: Access | None = None) -> dict[str, dict[str, Values]]:
        """Of the targets, and of their views and families where a calibrator reads those. Each has a row a shadow."""
        values = {name: {"targets": one} for name, one in checked_scores(scores, self.subjects, access).items()}
        for part, (reader, sizes) in self._beside.items():
            for name, score in scores.items():
                values[name][part] = _padded(reader.score(score), sizes)
        return values


class ArmScores:
    """One arm's scores in all of its blocks."""

    def __init__(
        self,
        point: Point,
        arm: StudyArm,
        observations: Mapping[str, Arrays],
        scores: Mapping[str, Any],
        stored_values: Mapping[str, Mapping[str, Values]] | None = None,
    ) -> None:
        """`scores` are functions, and `stored_values` what `ArmReaders.values` gave for others."""
        self._roles = np.array([block.role for block in arm.blocks])
        self._worlds = np.array([block.worlds for block in arm.blocks])
        self.closest = np.array([max(family, default=np.nan) for family in arm.similarities])
        has_relatives = ~np.isnan(self.closest)
        self.counted = has_relatives | ~has_relatives.any()  # where nothing is added, every target counts

        readers = ArmReaders(point, arm, observations)
        subjects, population = readers.subjects, readers.population
        is_evaluated = self._roles == "evaluation"
        features, gaps = subjects.features(), subjects.memorisation()
        features = None if features is None else self._by_world(features)
        self.memorisation = None if gaps is None else self._by_world(gaps)[is_evaluated]
        self._scores = {}
        for name, values in {**readers.values(scores), **(stored_values or {})}.items():
            # Only RMIA reads the population, and only as log-probabilities.
            is_read = name in ("loss", "suffix_loss")
            self._scores[name] = Scores(
                population=self._by_block(population.score(scores[name]) if is_read else values["targets"][:, :0]),
                shadow_of=self._worlds.argsort(axis=1),
                features=features,
                **{part: self._by_world(of_part) for part, of_part in values.items()},
            )
        losses = -population.score(point.spec.catalogue.functions["loss"])
        self.diverged = diverged(losses.mean(axis=1))
        self.utility = {  # each (evaluation blocks, population)
            name: self._by_block(values).mean(axis=1)[is_evaluated]
            for name, values in (("accuracy", population.accuracy()), ("held_out_loss", losses))
        }

    def _by_block(self, values: Values) -> Values:
        return values.reshape(*self._worlds.shape[:2], *values.shape[1:])

    def _by_world(self, values: Values) -> Values:
        return by_world(self._by_block(values), self._worlds)

    def of(self, score: str, role: Role, subjects: np.ndarray) -> Scores:
        return self._scores[score][self._roles == role].of_targets(subjects)


def _padded(values: Values, sizes: Sequence[int]) -> Values:
    """(models, all rows' records) to (models, rows, the longest row), with NaN where a row is shorter."""
    padded = np.full((len(values), len(sizes), max(sizes)), np.nan)
    padded[:, np.arange(max(sizes)) < np.array(sizes)[:, None]] = values
    return padded
