"""A text against relatives. One relative leaves a gap in the tokens that were taught, and several teach too well."""

from functools import cached_property
from typing import Any

import numpy as np

from fourworld._audit.calibrators.tails import MIN_SPREAD, Values
from fourworld._audit.design.arms import MANY_RELATIVES, Arm
from fourworld._audit.evidence.examined import Examined
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.evidence.profile import Readings
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.evidence.relatives import RelativesTest
from fourworld._audit.evidence.versions import SoleSource, SoleSourceTest, of_families
from fourworld._shadows.design import World

# The statistic's model of a relative. It bears on power only, since every threshold is a rank.
SPILL = 0.2  # the share of its effect that a token gets from a relative that lacks it
GAP_LENGTHS = (0.2, 0.45, 0.2, 0.15)  # of 1, 2, 3 and 4 tokens
GAP_RATE = 1.5 / 64  # gaps for each token of a relative
DEGREES = 8  # of the Student-t noise
MIN_STRENGTH = 0.5  # so that a passage that was not learned at all reads as one long gap
GATE = 0.05  # the level of a test that is one step of a statistic. It is fixed, so that no p-value depends on α.

# Under three tokens, the known relative's test rests on one changed token and its successor.
RESOLUTIONS = (3, 4, 5, 6, 8, 12, 16, 24, 32, 48, *(2**power for power in range(6, 16)))
PLACES = 16  # in a passage, at which a gap is tried
LEVELS = np.array([0.001, 0.01, 0.05])  # a resolution must hold at each of these, so that it does not depend on α


def student_log_kernel(squares: Values, degrees: int) -> Values:
    """The log density of Student's t at these squared deviations, up to a constant."""
    return -(degrees + 1) / 2 * np.log1p(squares / degrees)


# These three take (..., rows, width), in which padding has no effect.
def strengths(lifts: Values, effects: Values) -> Values:
    """For each row, by least squares: 0 where it was not learned, and 1 where it was trained on once."""
    return (effects * lifts).sum(axis=-1) / np.maximum((effects**2).sum(axis=-1), MIN_SPREAD)


def token_evidence(lifts: Values, effects: Values) -> Values:
    """The log likelihood ratio of taught, as strongly as the rest of its row, against left out."""
    taught = np.maximum(strengths(lifts, effects), MIN_STRENGTH)[..., None] * effects
    left_out = SPILL * taught
    return student_log_kernel((lifts - taught) ** 2, DEGREES) - student_log_kernel((lifts - left_out) ** 2, DEGREES)


def unbroken(lifts: Values, effects: Values, real: Flags) -> Values:
    """For each row, the log Bayes factor of "every token was taught" against "some run was not"."""
    against = np.exp(-token_evidence(lifts, effects).clip(-30, 30))
    gap = GAP_LENGTHS[-1] * against  # the odds of a gap that begins at each token
    for share in GAP_LENGTHS[-2::-1]:
        gap = against * (share + np.concatenate([gap[..., 1:], np.ones_like(gap[..., :1])], axis=-1))

    def at_least_one(odds: Any) -> Values:
        """log(Π(1 + odds) − 1). A relative is no copy, so it has some gap."""
        total = (np.log1p(GAP_RATE * odds) * real).sum(axis=-1)
        return total + np.log(-np.expm1(-np.maximum(total, 1e-300)))

    return at_least_one(1) - at_least_one(gap)


class GapTest(RelativesTest):
    """A document counts as its worst passage, since a relative may differ from it in that one alone."""

    def scores(self, readings: Readings) -> dict[str, Values]:
        layout = self.layout
        lifts, effects = layout.rows(readings.lifts), layout.rows(readings.effects)
        return super().scores(readings) | {
            "unbroken": layout.over_rows(np.minimum, unbroken(lifts, effects, layout.real)),
            "strength": layout.over_rows(np.maximum, strengths(lifts, effects)),
        }

    def _in_arm(self, null: Values, arm: Arm) -> Values:
        is_passage = np.array([not target.is_document for target in self.layout.targets])
        return null[:, World.H01][(self.shadows.arms == arm) & is_passage]

    def _against_one(self, unbroken: Values) -> Values:
        return p_value(unbroken, [self._in_arm(self.null["unbroken"], Arm.SINGLE)])

    def _likeness_to_one_exposure(self, scores: dict[str, Values]) -> Values:
        """Texts with no gap rank above all others. Within each kind, the weaker rank higher."""
        has_no_gap = self._against_one(scores["unbroken"]) <= GATE
        weakness = -np.arctan(scores["strength"])  # bounded, so that it cannot outweigh a gap
        return np.where(has_no_gap, weakness + 2 * np.pi, weakness)

    @cached_property
    def _families(self) -> list[SoleSource]:
        return of_families(self.layout)

    @cached_property
    def _family_test(self) -> SoleSourceTest:
        return SoleSourceTest(self._families, self.shadows)

    def p_values(self, examined: Examined, scores: dict[str, Values]) -> dict[Arm, Values]:
        known = np.zeros(len(self.has_known))
        known[self.has_known] = self._family_test.p_values(examined)
        likeness, null = self._likeness_to_one_exposure(scores), self._likeness_to_one_exposure(self.null)
        many = {arm: p_value(likeness, [self._in_arm(null, arm)]) for arm in MANY_RELATIVES}
        return {Arm.KNOWN: known, Arm.SINGLE: self._against_one(scores["unbroken"])} | many

    def _excludes(self, rows: Flags, size: int) -> Flags:
        """For each of these rows, whether a relative that lacks a run of `size` tokens seldom passes the test.

        Such a relative is spliced: the shadow that held the record, with that run as the shadow without it read it.
        """
        layout, real, p_values = self.layout, self.layout.real[rows], []
        starts = np.linspace(0, real.sum(axis=-1) - size, PLACES).round()[..., None]
        in_gap = (starts <= np.arange(real.shape[1])) & (np.arange(real.shape[1]) < starts + size)
        for block in range(len(self.shadows)):
            readings = self.shadows.readings[block]
            lifts, effects = layout.rows(readings.lifts)[:, rows], layout.rows(readings.effects[World.H10])[rows]
            spliced = np.where(in_gap, lifts[World.H00] + SPILL * effects, lifts[World.H10])
            p_values.append(self._against_one(unbroken(spliced, effects, real)))
        passing = (np.array(p_values)[..., None] <= LEVELS).mean(axis=(0, 1))
        return (passing <= LEVELS).all(axis=-1)

    def resolutions(self) -> Values:
        """Infinite where no difference is excluded."""
        tokens = self.layout.real.sum(axis=-1)
        smallest = np.full(len(tokens), np.inf)
        for size in RESOLUTIONS:
            if (rows := np.isinf(smallest) & (tokens >= size)).any():
                smallest[rows] = np.where(self._excludes(rows, size), size, np.inf)
        return self.layout.over_rows(np.maximum, smallest)

    def barred(self, resolutions: Values) -> dict[Arm, Flags]:
        """No p-value is given against a relative that lies within the resolution."""
        too_close = np.zeros_like(self.has_known)
        too_close[self.has_known] = [len(family.lacks) < resolutions[family.target] for family in self._families]
        return {Arm.KNOWN: too_close, Arm.SINGLE: np.isinf(resolutions)}
