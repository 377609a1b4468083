"""From a study's observations to its scores, arranged by world."""

from collections.abc import Mapping, Sequence

import numpy as np

from audit.calibrators.catalogue import Scores
from audit.scores.text import Answer, Score
from audit.study.manifest import Point, StudyArm, Subject
from audit.study.spec import Role
from families.errors import InputError
from shadows.design import by_world
from shadows.observations import Observation


def _answer(subject: Subject, model: Observation, base: Observation) -> Answer:
    def log_probs(query: int | None) -> np.ndarray:
        return np.empty(0) if query is None else model[query].log_probs.astype(float)

    own = model[subject.query]
    moments = {name: values.astype(float) for name, values in own.arrays().items() if name in ("mu", "sigma")}
    return Answer(
        text=subject.text,
        log_probs=own.log_probs.astype(float),
        base_log_probs=base[subject.query].log_probs.astype(float),
        is_top=own.is_top,
        lowercase_log_probs=log_probs(subject.lowercase),
        neighbour_log_probs=[log_probs(query) for query in subject.neighbours],
        **moments,
    )


class ArmScores:
    """One arm's scores in all of its blocks."""

    def __init__(
        self, point: Point, arm: StudyArm, observations: Mapping[str, Observation], scores: Mapping[str, Score]
    ) -> None:
        self._roles = np.array([block.role for block in arm.blocks])
        self._worlds = np.array([block.worlds for block in arm.blocks])
        self.has_relatives = np.array([bool(own) for own in arm.jaccards])
        self.closest = np.array([max(own, default=np.nan) for own in arm.jaccards])

        def answers(subjects: Sequence[Subject]) -> list[Answer]:
            models = (observations[key] for block in arm.blocks for key in block.observations)
            return [_answer(subject, model, observations[point.base]) for model in models for subject in subjects]

        subjects, population = answers(point.subjects), answers(point.population)
        shape = (*self._worlds.shape[:2], -1)
        self._scores = {}
        for name, score in scores.items():
            values = np.array([score(answer) for answer in subjects], dtype=float)
            if not np.isfinite(values).all():
                text = subjects[np.flatnonzero(~np.isfinite(values))[0]].text
                raise InputError(f"The score {name!r} is not finite for {text[:60]!r}. It must always give a number.")
            # Only RMIA reads the population, and only as log-probabilities.
            others = [score(answer) for answer in population] if name in ("loss", "suffix_loss") else []
            self._scores[name] = by_world(values.reshape(shape), self._worlds), np.reshape(others, shape)

    def of(self, score: str, role: Role, subjects: np.ndarray) -> Scores:
        targets, population = self._scores[score]
        return Scores(targets[..., subjects], population, self._worlds.argsort(axis=1)[..., subjects])[
            self._roles == role
        ]
