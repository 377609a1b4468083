"""How far apart two worlds lie. Statistics are (blocks, targets); with all four worlds, (blocks, 4, targets)."""

from collections.abc import Sequence

import numpy as np

from fourworld._audit.metrics.bootstrap import Estimate, Resamples, Values
from fourworld._shadows.design import World

FPRS = (0.1, 0.01, 0.001)


def _below(negative: Values, weights: Values) -> tuple[Values, Values]:
    """The sorted negatives, and for each resample the weight of those that lie before each place."""
    order, running = negative.argsort(axis=None), np.zeros((len(weights), negative.size + 1))
    weights.take(order, axis=1).cumsum(axis=1, out=running[:, 1:])
    return negative.ravel()[order], running


def _average(values: np.ndarray, weights: Values, unit: np.ndarray) -> Estimate:
    with np.errstate(invalid="ignore"):  # a resample may hold no record of one side, and is then left out
        return Estimate.of(np.einsum("rv,rv->r", values, weights) / (weights.sum(axis=1) * unit))


def weighted_auc(positive: Values, negative: Values, of_positive: Values, of_negative: Values) -> Estimate:
    """Weights are (1 + resamples, values). A tie counts half."""
    ordered, below = _below(negative, of_negative)
    wins = below.take(ordered.searchsorted(positive.ravel(), "left"), axis=1)
    wins += below.take(ordered.searchsorted(positive.ravel(), "right"), axis=1)
    return _average(wins, of_positive, 2 * below[:, -1])


def weighted_tprs(
    positive: Values, negative: Values, of_positive: Values, of_negative: Values, fprs: Sequence[float] = FPRS
) -> dict[float, Estimate]:
    """The best TPR at each of `fprs` at which one false alarm in n would be allowed."""
    ordered, below = _below(negative, of_negative)
    alarms = below[:, -1:] - below.take(ordered.searchsorted(positive.ravel(), "left"), axis=1)
    return {
        fpr: _average((alarms <= (fpr + 1e-12) * below[:, -1:]) & (below[:, -1:] > 0), of_positive, below[:, -1] > 0)
        for fpr in fprs
        if round(negative.size * fpr, 9) >= 1
    }


def auc(positive: Values, negative: Values, resamples: Resamples) -> Estimate:
    """Pooled over targets."""
    return weighted_auc(positive, negative, resamples.cells, resamples.cells)


def tprs(positive: Values, negative: Values, resamples: Resamples) -> dict[float, Estimate]:
    return weighted_tprs(positive, negative, resamples.cells, resamples.cells)


def _per_target(positive: Values, negative: Values, resamples: Resamples) -> Values:
    """(1 + resamples, targets): 2·AUC − 1."""
    signs = np.sign(positive[:, None] - negative[None, :])
    shares = resamples.blocks / len(positive)
    return np.einsum("ra,rb,abt->rt", shares, shares, signs, optimize=True)


def signed_advantage(positive: Values, negative: Values, resamples: Resamples) -> Values:
    """The mean over targets of 2·AUC − 1, for each resample. It is 0 on average where the worlds are alike."""
    return np.average(_per_target(positive, negative, resamples), axis=1, weights=resamples.targets)


def advantage(positive: Values, negative: Values, resamples: Resamples) -> Estimate:
    """The mean over targets of 2·|AUC − 0.5|.

    With few blocks the absolute value inflates it, so the interval's lower end is that of the signed mean.
    """
    signed = _per_target(positive, negative, resamples)
    unsigned = Estimate.of(np.average(np.abs(signed), axis=1, weights=resamples.targets))
    bound = Estimate.of(np.average(signed, axis=1, weights=resamples.targets))
    return Estimate(value=unsigned.value, low=max(0.0, bound.low, -bound.high), high=unsigned.high)


def effects(worlds: Values, resamples: Resamples) -> dict[str, Estimate]:
    """δ, d, I and Rexact, pooled over targets. Rexact is left out where the interval of d⁰ holds 0."""
    worlds = worlds - worlds.mean()
    n = worlds[:, 0].size
    means = np.array([resamples.mean(worlds[:, world]) for world in World])
    squares = np.array([resamples.mean(worlds[:, world] ** 2) for world in World])
    variances = (squares - means**2) * n / (n - 1)
    delta = means[2:] - means[:2]
    with np.errstate(divide="ignore", invalid="ignore"):
        d = delta / np.sqrt((variances[2:] + variances[:2]) / 2)
        figures = {"delta0": delta[0], "delta1": delta[1], "d0": d[0], "d1": d[1], "rexact": d[1] / d[0]}
    figures["interaction"] = delta[1] - delta[0]
    estimates = {name: Estimate.of(values) for name, values in figures.items() if np.isfinite(values[0])}
    if "d0" not in estimates or estimates["d0"].low <= 0 <= estimates["d0"].high:
        estimates.pop("rexact", None)
    return estimates
