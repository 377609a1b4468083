"""The published scores of a causal LM. l: log-probabilities under the model; r: under its base; L = −mean l."""

import math
import zlib as deflate
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

MIN_LOSS = 1e-8
MIN_SIGMA = 1e-6
WINDOWS = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)


def _none() -> Values:
    return np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """All that one model said of one record. Arrays hold one value for each token that has a predecessor."""

    log_probs: Values
    text: str = ""
    tokens: tuple[int, ...] = ()  # of the text, with the first
    base_log_probs: Values = field(default_factory=_none)
    is_top: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, dtype=bool))
    # The likeliest token other than the text's own.
    rival_tokens: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    mu: Values = field(default_factory=_none)  # mean and spread of log-probability over the vocabulary
    sigma: Values = field(default_factory=_none)
    lowercase_log_probs: Values = field(default_factory=_none)
    neighbour_log_probs: Sequence[Values] = ()
    reading: Values = field(default_factory=_none)  # of the weights
    readings: Mapping[str, Values] = field(default_factory=dict)  # of a diffusion LM's further passes
    base_readings: Mapping[str, Values] = field(default_factory=dict)

    @property
    def gains(self) -> Values:
        return self.log_probs - self.base_log_probs


Score = Callable[[Answer], float]
# A user's own may yield new texts, as strings or as token ids, and is then sent the model's answer on each.
OwnScore = Score | Callable[[Answer], Generator[Sequence[str | Sequence[int]], list[Answer], float]]


def loss(answer: Answer) -> float:
    """−L (Yeom et al. 2018)."""
    return float(answer.log_probs.mean())


def suffix_loss(answer: Answer) -> float:
    """−L of the last ⌈n/2⌉ tokens (Liu et al.; the length is our choice)."""
    return float(answer.log_probs[len(answer.log_probs) // 2 :].mean())


def difference(answer: Answer) -> float:
    """The base model's loss less L (Watson et al. 2022)."""
    return float(answer.gains.mean())


def ratio(answer: Answer) -> float:
    """−L over the base model's loss (Carlini et al. 2021)."""
    return loss(answer) / max(-float(answer.base_log_probs.mean()), MIN_LOSS)


def zlib(answer: Answer) -> float:
    """−L over the size of the compressed text in bytes (Carlini et al. 2021)."""
    return loss(answer) / len(deflate.compress(answer.text.encode()))


def lowercase(answer: Answer) -> float:
    """−L over the loss of the lower-cased text (Carlini et al. 2021)."""
    return loss(answer) / max(-float(answer.lowercase_log_probs.mean()), MIN_LOSS)


def _mean_of_lowest(values: Values, k: float) -> float:
    # Rounded first, since 0.29 × 100 is just under 29 in binary. One is kept, so that a short record has a score.
    return float(np.sort(values)[: max(1, math.floor(round(k * len(values), 9)))].mean())


def min_k(answer: Answer, *, k: float = 0.2) -> float:
    """Min-K% (Shi et al. 2024): the mean of the ⌊kn⌋ lowest l."""
    return _mean_of_lowest(answer.log_probs, k)


def min_k_plus_plus(answer: Answer, *, k: float = 0.2) -> float:
    """Min-K%++ (Zhang et al. 2025): the same of (l − μ)/σ."""
    return _mean_of_lowest((answer.log_probs - answer.mu) / np.maximum(answer.sigma, MIN_SIGMA), k)


def ez_mia(answer: Answer) -> float:
    """EZ-MIA (Ilić et al.): where the top prediction is wrong, the upward share of all movement in l − r.

    The paper's P/N has the same order, but is not finite.
    """
    gains = answer.gains[~answer.is_top]
    if not gains.size:
        return 1.0
    movement = np.abs(gains).sum()
    return float(gains.clip(min=0).sum() / movement) if movement else 0.5


def neighbourhood(answer: Answer) -> float:
    """The mean loss of texts that differ by one token, less L (Mattern et al. 2023)."""
    return loss(answer) - float(np.mean([neighbour.mean() for neighbour in answer.neighbour_log_probs]))


def _window_votes(answer: Answer, windows: Sequence[int]) -> tuple[Values, Values]:
    """For each width, the share of windows in which l − r sums to more than 0, and the number of windows."""
    gains = answer.gains
    sums = [np.convolve(gains, np.ones(min(width, len(gains))), "valid") for width in windows]
    counts = np.array([len(of_width) for of_width in sums], dtype=float)
    return np.array([np.count_nonzero(of_width > 0) for of_width in sums]) / counts, counts


def wbc(answer: Answer, *, windows: Sequence[int] = WINDOWS) -> float:
    """Window-based comparison (Chen et al.), with the widths of the authors' code."""
    return float(_window_votes(answer, windows)[0].mean())


def wbc_pro(answer: Answer, *, windows: Sequence[int] = WINDOWS, z: float = 1.96) -> float:
    """WBC on Wilson upper bounds, weighted by 1/√width. It favours short records: compare at equal length."""
    q, m = _window_votes(answer, windows)
    upper = (q + z**2 / (2 * m) + z * np.sqrt(q * (1 - q) / m + z**2 / (4 * m**2))) / (1 + z**2 / m)
    return float(np.average(upper, weights=1 / np.sqrt(windows)))


def probe(answer: Answer) -> float:
    """The mean of the weight reader's reading of each token."""
    return float(answer.reading.mean())


SCORES: dict[str, Score] = {
    "loss": loss,
    "suffix_loss": suffix_loss,
    "ratio": ratio,
    "difference": difference,
    "zlib": zlib,
    "lowercase": lowercase,
    "min_k": min_k,
    "min_k_plus_plus": min_k_plus_plus,
    "ez_mia": ez_mia,
    "neighbourhood": neighbourhood,
    "wbc": wbc,
    "wbc_pro": wbc_pro,
    "probe": probe,
}
