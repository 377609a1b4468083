"""The crossed bootstrap. Decisions share blocks and targets, so both are resampled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from fourworld._audit.runs.frozen import Frozen

Values = NDArray[np.float64]

RESAMPLES = 400
TAIL = 0.025


class Estimate(Frozen):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: Values) -> Self:
        """From a figure's value on the data as it is, followed by its value on each resample."""
        value = resampled[0]
        low, high = np.quantile(resampled[np.isfinite(resampled)], [TAIL, 1 - TAIL])
        return cls(value=value, low=min(low, value), high=max(high, value))

    @classmethod
    def exact(cls, value: float) -> Self:
        return cls(value=value, low=value, high=value)


class Rate(Estimate):
    """k of n decisions."""

    k: int
    n: int


@dataclass(frozen=True)
class Resamples:
    """How often each block and each target is drawn. Row 0 is the data as it is."""

    blocks: Values  # (1 + resamples, blocks)
    targets: Values  # (1 + resamples, targets)

    @classmethod
    def draw(cls, blocks: int, clusters: ArrayLike) -> Self:
        """`clusters` labels each target; related targets share a label, and are drawn together."""
        rng = np.random.default_rng(0)  # the same data must give the same report

        def counts(size: int) -> Values:
            return np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)])

        labels, cluster_of = np.unique(np.asarray(clusters), return_inverse=True)
        return cls(counts(blocks), counts(len(labels))[:, cluster_of])

    @cached_property
    def cells(self) -> Values:
        """(1 + resamples, blocks × targets)."""
        return (self.blocks[:, :, None] * self.targets[:, None, :]).reshape(len(self.blocks), -1)

    def total(self, values: ArrayLike) -> Values:
        """The weighted sum of (blocks, targets) values."""
        return ((self.targets @ np.asarray(values, dtype=float).T) * self.blocks).sum(axis=1)

    def mean(self, values: ArrayLike) -> Values:
        return self.total(values) / (self.blocks.sum(axis=1) * self.targets.sum(axis=1))


def exact_interval(k: int, n: int) -> tuple[float, float]:
    """Clopper–Pearson."""
    low = betaincinv(k, n - k + 1, TAIL) if k else 0.0
    high = betaincinv(k + 1, n - k, 1 - TAIL) if k < n else 1.0
    return low, high


def rate(flagged: ArrayLike, resamples: Resamples, counted: ArrayLike = True) -> Rate:
    """flagged, counted: (blocks, targets). Never narrower than the exact interval, so never 0 ± 0."""
    counted = np.broadcast_to(counted, np.shape(flagged))
    hits = np.logical_and(flagged, counted)
    k, n = int(hits.sum()), int(counted.sum())
    with np.errstate(invalid="ignore"):
        spread = Estimate.of(resamples.total(hits) / resamples.total(counted))
    low, high = exact_interval(k, n)
    return Rate(value=k / n, low=min(low, spread.low), high=max(high, spread.high), k=k, n=n)


def lr_plus(
    positives: ArrayLike, negatives: ArrayLike, resamples: Resamples, counted: ArrayLike = True
) -> Estimate | None:
    """TPR/FPR as a bootstrap median, or None where nothing was flagged on either side.

    No false alarm counts as half of one, so that the ratio stays finite.
    """
    counted = np.broadcast_to(counted, np.shape(negatives))
    decisions = int(counted.sum())
    hits, alarms = (resamples.total(np.logical_and(flags, counted)) for flags in (positives, negatives))
    if hits[0] == alarms[0] == 0:
        return None
    ratios = (hits / np.maximum(alarms, 0.5))[resamples.total(counted) > 0]  # an empty resample says nothing
    ratio = Estimate.of(np.append(np.median(ratios[1:]), ratios[1:]))
    # Resampling cannot make a hit or a false alarm where none was seen, and the exact bounds allow for them.
    most_alarms = decisions * exact_interval(int(alarms[0]), decisions)[1]
    high = ratio.high if hits[0] else decisions * exact_interval(0, decisions)[1] / alarms[0]
    return Estimate(value=ratio.value, low=min(ratio.low, hits[0] / most_alarms), high=high)


def exact_rate(k: int, n: int) -> Rate:
    """With the interval of independent decisions."""
    low, high = exact_interval(k, n)
    return Rate(value=k / n, low=low, high=high, k=k, n=n)
