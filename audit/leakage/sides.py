"""Figures that compare the members with the non-members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.leakage.directions import DIRECTIONS, Direction, oriented
from fourworld._audit.leakage.results import Accuracy, Separation
from fourworld._audit.metrics.bootstrap import TAIL, Estimate, exact_interval
from fourworld._audit.metrics.separation import FPRS, weighted_auc, weighted_tprs

CHANCE = 0.5
LIMITED_FPR = 0.01  # at which the share of members found may have a limit
# Each fold is also the others' training data. That about doubles the variance that resampling the records shows.
FOLD_WIDENING = math.sqrt(2)


def _widened(share: Estimate, side: np.ndarray) -> Estimate:
    count = int(side.sum())
    low, high = exact_interval(round(share.value * count), count)  # never 0 ± 0
    return Estimate(value=share.value, low=min(low, share.low), high=max(high, share.high))


def best_of(estimates: Sequence[Estimate]) -> Estimate:
    """The highest of several figures, whose lower ends have already paid for the choice among them.

    The upper end needs no such correction: it is too low only if that of the truly highest figure is.
    """
    return Estimate(
        value=max(one.value for one in estimates),
        low=max(one.low for one in estimates),
        high=max(one.high for one in estimates),
    )


def _lowered(figure: Estimate, choices: int) -> Estimate:
    """With the lower end that holds for so many figures at once (Bonferroni), so that the best may be picked."""
    widening = ndtri(TAIL / choices) / ndtri(TAIL)
    return figure.model_copy(update={"low": max(0.0, figure.value - widening * (figure.value - figure.low))})


def _wilson_end(area: float, variance_at_chance: float, z: float) -> float:
    """The AUC θ that lies z standard errors from `area`, where its variance goes as θ(1 − θ). Negative z is below."""
    shrinking = 4 * variance_at_chance * z**2
    reach = math.sqrt(shrinking * area * (1 - area) + shrinking**2 / 4)
    return (area + shrinking / 2 + math.copysign(reach, z)) / (1 + shrinking)


def _mirrored(area: Estimate) -> Estimate:
    return Estimate(value=1 - area.value, low=1 - area.high, high=1 - area.low)


@dataclass(frozen=True)
class Sides:
    """Members against non-members. Families are resampled whole."""

    members: np.ndarray
    others: np.ndarray
    weights: Values  # (1 + resamples, records)

    def _given(self, values: Values) -> tuple[Values, Values, Values, Values]:
        return values[self.members], values[self.others], self.weights[:, self.members], self.weights[:, self.others]

    def auc(self, values: Values, *, folded: bool = False) -> Estimate:
        area = weighted_auc(*self._given(values))
        widening = FOLD_WIDENING if folded else 1
        low, high = (area.value + widening * (end - area.value) for end in (area.low, area.high))
        return Estimate(value=area.value, low=max(0, low), high=min(1, high))

    def _variance_at_chance(self, values: Values) -> float:
        """Of the AUC, were membership drawn at random: that of the Mann-Whitney test, with ties."""
        ranks = rankdata(values[self.members | self.others])
        return float(ranks.var(ddof=1) / (len(ranks) * self.members.sum() * self.others.sum()))

    def _strength(self, area: Estimate, values: Values, choices: int) -> Estimate:
        """Resampling few records gives too narrow an interval, and none at an AUC of 1. Wilson's does not."""
        variance = self._variance_at_chance(values)
        low = min(_lowered(area, choices).low, _wilson_end(area.value, variance, ndtri(TAIL / choices)))
        high = max(area.high, _wilson_end(area.value, variance, -ndtri(TAIL)))
        return Estimate(value=area.value, low=low, high=min(1.0, high))

    def separation(self, values: Values, *, folded: bool, rivals: int) -> Separation:
        """In the direction that parts the sides best. It may be picked as the best of `rivals` such figures."""
        by_direction = oriented(values)
        level, spread = (self.auc(by_direction[direction], folded=folded) for direction in ("high", "extreme"))
        areas: dict[Direction, Estimate] = {
            "high": level,
            "low": _mirrored(level),
            "extreme": spread,
            "middling": _mirrored(spread),
        }
        choices = rivals * len(DIRECTIONS)
        strengths = [self._strength(area, by_direction[direction], choices) for direction, area in areas.items()]
        # A score with two values parts the sides equally well in two directions. The first is the plainer.
        best = max(areas, key=lambda direction: round(areas[direction].value, 9))
        tprs = {
            fpr: _lowered(_widened(tpr, self.members), len(DIRECTIONS))
            for fpr, tpr in weighted_tprs(*self._given(by_direction[best])).items()
        }
        return Separation(
            auc=level,
            direction=best,
            strength=best_of([*strengths, Estimate.exact(CHANCE)]),
            tpr={f"{fpr:g}": tprs.get(fpr) for fpr in FPRS},
        )

    def highest_tpr(self, values: Values, rivals: int) -> Estimate:
        """In any direction, since the best at a low FPR need not be that with the best AUC."""
        tprs = [weighted_tprs(*self._given(one), [LIMITED_FPR])[LIMITED_FPR] for one in oriented(values).values()]
        return best_of([_lowered(_widened(tpr, self.members), rivals * len(DIRECTIONS)) for tpr in tprs])

    def _resampled_means(self, values: Values) -> list[Values]:
        with np.errstate(invalid="ignore"):  # a resample may hold no record of one side, and is then left out
            sides = self.members, self.others
            return [self.weights[:, side] @ values[side] / self.weights[:, side].sum(1) for side in sides]

    def means(self, values: Values) -> dict[str, Estimate]:
        return dict(zip(("members", "nonmembers"), map(Estimate.of, self._resampled_means(values)), strict=True))

    def accuracy(self, is_correct: Values) -> Accuracy:
        inside, outside = self._resampled_means(is_correct)
        return Accuracy(
            members=_widened(Estimate.of(inside), self.members),
            nonmembers=_widened(Estimate.of(outside), self.others),
            gap=Estimate.of(inside - outside),
        )

    def within(self, places: np.ndarray) -> Self:
        """Of these records alone."""
        return type(self)(self.members[places], self.others[places], self.weights[:, places])
