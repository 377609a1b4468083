"""Tails that claim no more than the number of null scores allows."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr
from scipy.stats import median_abs_deviation

Values = NDArray[np.float64]

MIN_SPREAD = 1e-6


def rank_p(observed: ArrayLike, null: ArrayLike) -> Values:
    """(1 + #{null ≥ s}) / (m + 1), against one pooled null."""
    ordered = np.sort(np.asarray(null), axis=None)
    return (1 + ordered.size - np.searchsorted(ordered, np.asarray(observed), side="left")) / (ordered.size + 1)


def predictive_p(observed: ArrayLike, null: ArrayLike) -> Values:
    """The Student-t tail of a new draw. null: (m, ...); observed broadcasts against the rest."""
    s, null = np.asarray(observed, dtype=float), np.asarray(null, dtype=float)
    m, spread = len(null), null.std(axis=0, ddof=1)
    t = (s - null.mean(axis=0)) / (np.maximum(spread, MIN_SPREAD) * math.sqrt(1 + 1 / m))
    ranked = (1 + sum(row >= s for row in null)) / (m + 1)
    return np.where(spread < MIN_SPREAD, ranked, stdtr(m - 1, -t))


def null_size(alpha: float) -> int:
    """The fewest null scores among which a rank can reach α."""
    return math.ceil(round(1 / alpha, 9)) - 1


def holm(p_values: ArrayLike) -> Values:
    """Adjusted so that rejecting at α makes any false rejection among them at most α likely (Holm 1979)."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def standardised(values: Values, of_controls: Values) -> Values:
    """The tails are heavy, so they are drawn in. A signal that never moves gives 0."""
    spread = median_abs_deviation(of_controls, scale="normal")
    return np.arcsinh((values - np.median(of_controls)) / spread) if spread > 0 else np.zeros_like(values)
