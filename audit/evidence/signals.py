"""What a model shows of a record. A task lists its signals, the outputs first and the strongest last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.plan import Place
from fourworld._audit.findings.results import Access
from fourworld._audit.scores.classifier import Prediction, stable_logit
from fourworld._shadows.observations import Arrays


@dataclass(frozen=True)
class Signal:
    """A value for each token of a text, or for each record of a classifier. Higher is more like trained."""

    array: str  # that an observation must hold
    access: Access
    read: Callable[[Arrays, Sequence[Place]], Values]  # the values of these queries, end to end
    scale: Callable[[Values], Values] = np.asarray  # on which training moves all values about alike

    @classmethod
    def of_tokens(cls, array: str, access: Access, scale: Callable[[Values], Values] = np.asarray) -> Self:
        """For an array that holds the values as they are."""

        def read(observation: Arrays, places: Sequence[Place]) -> Values:
            offsets, values = observation["offsets"], observation[array]
            return np.concatenate([[], *(values[offsets[query] : offsets[query + 1]] for query, _ in places)])

        return cls(array, access, read, scale)


def _log_odds(log_probs: Values) -> Values:
    """LiRA's scale. Unlike a log-probability, it keeps rising as a likely token is taught again."""
    capped = np.minimum(log_probs, -1e-6)
    return capped - np.log(-np.expm1(capped))


def _margins(observation: Arrays, places: Sequence[Place]) -> Values:
    queries, labels = np.array(places, dtype=int).reshape(-1, 2).T
    return stable_logit(Prediction(observation["logits"][queries].astype(float), labels))


def _readings(observation: Arrays, places: Sequence[Place]) -> Values:
    return observation["reading"][[query for query, _ in places]].astype(float)


LOG_PROBS = Signal.of_tokens("log_probs", "outputs", _log_odds)
MARGINS = Signal("logits", "outputs", _margins)
WEIGHTS = Signal.of_tokens("reading", "weights")
WEIGHTS_OF_RECORDS = Signal("reading", "weights", _readings)
