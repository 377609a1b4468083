"""The published scores of a classifier. z: logits; p = softmax z; y: the record's label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Prediction:
    """What models said of records. A score gives one value for each row of logits."""

    logits: Values  # (..., records, classes)
    labels: NDArray[np.int64]  # (records,)
    readings: Values | None = None  # (..., records): of the weights, where they were read

    @cached_property
    def is_label(self) -> NDArray[np.bool_]:
        return np.arange(self.logits.shape[-1]) == self.labels[..., None]

    @cached_property
    def log_probs(self) -> Values:
        return log_softmax(self.logits, axis=-1)

    @cached_property
    def log_complements(self) -> Values:
        """log(1 − p). Only the top class's p can round to 1, so only that one is summed from the others."""
        top = np.arange(self.logits.shape[-1]) == self.logits.argmax(axis=-1, keepdims=True)
        others = np.where(top, -np.inf, self.log_probs)
        return np.where(top, logsumexp(others, axis=-1, keepdims=True), np.log1p(-np.exp(others)))

    def at_label(self, values: Values) -> Values:
        return np.where(self.is_label, values, 0).sum(axis=-1)


ClassifierScore = Callable[[Prediction], Values]


def loss(prediction: Prediction) -> Values:
    """log p_y (Yeom et al. 2018)."""
    return prediction.at_label(prediction.log_probs)


def stable_logit(prediction: Prediction) -> Values:
    """The logit margin log(p_y/(1 − p_y)) (Carlini et al. 2022), which unlike their code's never saturates."""
    return prediction.at_label(prediction.log_probs - prediction.log_complements)


def confidence(prediction: Prediction) -> Values:
    """p_y."""
    return np.exp(loss(prediction))


def entropy(prediction: Prediction) -> Values:
    """Σ p log p."""
    return (np.exp(prediction.log_probs) * prediction.log_probs).sum(axis=-1)


def modified_entropy(prediction: Prediction) -> Values:
    """(1 − p_y) log p_y + Σ p_j log(1 − p_j) over the other classes (Song and Mittal 2021)."""
    log_p, log_q = prediction.log_probs, prediction.log_complements
    return np.where(prediction.is_label, np.exp(log_q) * log_p, np.exp(log_p) * log_q).sum(axis=-1)


def probe(prediction: Prediction) -> Values:
    """The weight reader's reading of the record."""
    assert prediction.readings is not None
    return prediction.readings


def features(prediction: Prediction, top: int = 10) -> Values:
    """What the meta-classifier reads: the highest probabilities, p_y and the logit margin."""
    highest = np.exp(np.sort(prediction.log_probs, axis=-1)[..., : -top - 1 : -1])
    return np.concatenate([highest, confidence(prediction)[..., None], stable_logit(prediction)[..., None]], axis=-1)


CLASSIFIER_SCORES: dict[str, ClassifierScore] = {
    "stable_logit": stable_logit,
    "loss": loss,
    "confidence": confidence,
    "entropy": entropy,
    "modified_entropy": modified_entropy,
}
