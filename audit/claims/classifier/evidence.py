"""From a classifier's logit margins to a p-value against each rival proposition."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from audit.calibrators.tails import Values, predictive_p, rank_p
from audit.claims.arms import MADE_UP_COUNTS, Arm
from audit.claims.evidence.calibration import GAP_MARGIN, PValues, largest_of, own_tail
from audit.claims.evidence.group import Decisions, folds_of
from shadows.design import World


@dataclass(frozen=True)
class Margins:
    """Logit margins, less the model's mean on the controls. Shadows' are (blocks, 4 worlds, targets, ...)."""

    own: Values
    views: Values  # with a last axis of views
    known: Values  # the mean over the known relatives; the record's own where there are none

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.own[index], self.views[index], self.known[index])

    @property
    def lead(self) -> Values:
        return self.own - self.known


class Calibration:
    def __init__(self, shadows: Margins, arms: NDArray[np.str_], has_known: NDArray[np.bool_]) -> None:
        """`arms` is (blocks, targets)."""
        self.shadows, self.arms, self._has_known = shadows, arms, has_known
        blocks = np.arange(len(arms))
        # Each block under levels that never saw it.
        self.null_peak = np.array([_peak(shadows[block], shadows[blocks != block]) for block in blocks])

    def peak(self, margins: Margins) -> Values:
        return _peak(margins, self.shadows)

    def test(self, margins: Margins) -> PValues:
        only_relatives, peak = self.shadows[:, World.H01], self.peak(margins)
        arms = {Arm.KNOWN: own_tail(margins.lead, only_relatives.lead, self.arms == Arm.KNOWN) * self._has_known}
        for arm in MADE_UP_COUNTS:
            p = rank_p(peak, self.null_peak[:, World.H01][self.arms == arm])
            arms[arm] = np.minimum(1, p * (GAP_MARGIN if arm is Arm.SINGLE else 1))
        nothing = predictive_p(margins.own, self.shadows.own[:, World.H00])
        everywhere = np.ones(self.arms.shape, dtype=bool)
        return PValues(
            nothing, arms, nothing, np.maximum(nothing, own_tail(margins.own, only_relatives.own, everywhere))
        )


def _peak(margins: Margins, shadows: Margins) -> Values:
    """How far training lifted the record above its views. Training on a relative lifts some view as much."""
    untaught = shadows[:, World.H00]
    return margins.own - untaught.own.mean(axis=0) - (margins.views - untaught.views.mean(axis=0)).mean(axis=-1)


class Group:
    """Targets that share shadows, with a calibration for each recipe that the controls allow."""

    def __init__(
        self, shadows: Sequence[tuple[Margins, NDArray[np.str_]]], has_known: Any, alpha: float, arms: Sequence[Arm]
    ) -> None:
        self.has_known, self.alpha, self._arms = has_known, alpha, arms
        self.calibrations = [Calibration(*own, has_known) for own in shadows]

    def test(self, margins: Margins, calibrations: Sequence[Calibration] = ()) -> PValues:
        p = largest_of([own.test(margins) for own in calibrations or self.calibrations])
        return PValues(p.nothing, {arm: p.arms[arm] for arm in self._arms}, p.ordinary, p.worst_case)

    @cached_property
    def held_out(self) -> Decisions:
        """Rule 7: each shadow is audited as the model is, by a calibration on the other folds."""
        parts = []
        for held in folds_of([len(own.arms) for own in self.calibrations]):
            pairs = list(zip(self.calibrations, held, strict=True))
            others = [Calibration(own.shadows[~fold], own.arms[~fold], self.has_known) for own, fold in pairs]
            for own, fold in pairs:
                parts.append((*self.test(own.shadows[fold], others).flags(self.alpha), own.arms[fold]))
        return Decisions(*map(np.concatenate, zip(*parts, strict=True)))
