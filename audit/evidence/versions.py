"""A claim against a named version of it, in both directions.

If one text alone was trained on, the tokens that only it has are lifted as far as its others, and those that only the
other text has are lifted less than half as far. The model's own lift of the text sets that expectation, so it holds
for a version that was repeated, too. Stock wording is left out, since other texts teach it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fourworld._audit.calibrators.tails import Values, null_size
from fourworld._audit.design.arms import Arm
from fourworld._audit.evidence.examined import Examined, Shadows, Works
from fourworld._audit.evidence.layout import Flags, Layout, Numbers
from fourworld._audit.evidence.ranks import p_value
from fourworld._families.passages import Passages
from fourworld._families.shingles import novel_tokens
from fourworld._shadows.design import World


def lacked_by(text: Passages, others: Passages) -> Flags:
    """For each scored token of the text: with the token before it, does it make a pair that the others lack?"""
    return np.concatenate([novel_tokens(passage, others) for passage in text])


@dataclass(frozen=True)
class SoleSource:
    """The proposition that only some text was trained on. Its fields are places in the layout."""

    target: int
    holds: Numbers  # that text's tokens
    alone: Numbers  # those of them that the other text lacks
    lacks: Numbers  # the other text's tokens that it lacks
    world: World  # in which it is true,
    arm: Arm | None  # if the block has this arm. None stands for any
    is_in_shadows: bool = True  # false for a version that no shadow held by itself

    def _score(self, lacked: Any, alone: Any, held: Any, squares: Any) -> Values:
        """From the mean lifts of the three kinds of token, and the mean square of those that it holds."""
        surplus = len(self.lacks) * (lacked - np.maximum(held, 0) / 2)
        shortfall = len(self.alone) * (held - alone)
        variance = np.maximum(1, squares - held**2) * max(1, len(self.lacks) + len(self.alone))
        return (surplus + shortfall) / np.sqrt(variance)

    def score(self, lifts: Values) -> Values:
        """Of (..., tokens). Higher speaks against the proposition."""

        def mean(places: Numbers, power: int = 1) -> Values:
            return (lifts[..., places] ** power).sum(axis=-1) / max(1, len(places))

        return self._score(mean(self.lacks), mean(self.alone), mean(self.holds), mean(self.holds, 2))

    def scores_of_controls(self, controls: Works) -> Values:
        """Of pairs of controls that differ as the two texts do, but in runs, which are noisier than lone tokens."""

        def middle(count: Numbers, length: Numbers) -> Values:
            return controls.totals((length - count) // 2, count) / count

        holds, alone = max(1, len(self.holds)), max(1, len(self.alone))
        length = np.minimum(holds, controls.sizes)
        held, squares = controls.totals(0, length) / length, controls.squared.totals(0, length) / length
        # In a shorter control, the run whose mean strays as far from the whole's.
        run = np.maximum(1, np.rint(1 / (1 / alone - 1 / holds + 1 / length))).astype(int)
        lacked = middle(np.clip(len(self.lacks), 1, controls.sizes), controls.sizes)
        return self._score(np.roll(lacked, 1), middle(run, length), held, squares)

    def is_true(self, shadows: Shadows) -> Flags:
        """For each block, whether its shadow of `world` makes it so."""
        arms = shadows.arms[:, self.target]
        return (arms == (self.arm or arms)) & self.is_in_shadows


class _Compared(NamedTuple):
    """One text of a pair, as places in the layout."""

    own: Numbers  # the tokens that the other text lacks
    holds: Numbers  # those that training on it must have lifted
    alone: Numbers  # its own among those

    @classmethod
    def of(cls, layout: Layout, work: int, is_own: Flags) -> Self:
        tokens = layout.tokens(work)
        is_counted = ~layout.is_stock[tokens]
        is_lifted = is_counted.copy()
        if not (layout.manifest.rests_on_shadows or is_own.all()):
            # With no recipe, a trainer may have cut off whatever follows the last shared token.
            is_lifted[np.flatnonzero(~is_own)[-1] + 1 :] = False
        return cls(tokens[is_counted & is_own], tokens[is_lifted], tokens[is_lifted & is_own])


def of_versions(layout: Layout) -> tuple[list[SoleSource], list[SoleSource]]:
    """For each pair of a claim and a version that the models were asked about: only the version, and only the claim."""
    only_versions, only_claims = [], []
    for place, target in enumerate(layout.targets):
        for number, (work, relative) in enumerate(zip(layout.companions(place), target.relatives, strict=False)):
            claim = _Compared.of(layout, place, lacked_by(target.passages, relative.passages))
            version = _Compared.of(layout, work, lacked_by(relative.passages, target.passages))
            is_alone = number == 0 and len(target.closest_relatives) == 1
            only_versions.append(
                SoleSource(place, version.holds, version.alone, claim.own, World.H01, Arm.KNOWN, is_alone)
            )
            only_claims.append(SoleSource(place, claim.holds, claim.alone, version.own, World.H10, None))
    return only_versions, only_claims


def of_families(layout: Layout) -> list[SoleSource]:
    """For each target with known relatives: only those, all together. They teach the claim's other tokens."""
    sources = []
    for place, target in enumerate(layout.targets):
        if target.relatives:
            claim, is_novel = layout.tokens(place), lacked_by(target.passages, target.version_passages(None))
            sources.append(SoleSource(place, claim[~is_novel], claim[:0], claim[is_novel], World.H01, Arm.KNOWN))
    return sources


class SoleSourceTest:
    """Of propositions of one kind. Their scores have one scale, so they pool the shadows in which they are true."""

    def __init__(self, sources: Sequence[SoleSource], shadows: Shadows | None) -> None:
        self._sources, self._of_shadows = sources, []
        if shadows and sources:
            lifts = shadows.readings.lifts
            null = np.concatenate([source.score(lifts[:, source.world])[source.is_true(shadows)] for source in sources])
            if len(null) >= null_size(shadows.layout.manifest.alpha):  # a smaller one could reject nothing
                self._of_shadows = [null]

    def p_values(self, examined: Examined) -> Values:
        scores = (source.score(examined.readings.lifts) for source in self._sources)
        nulls = ([source.scores_of_controls(examined.control_lifts), *self._of_shadows] for source in self._sources)
        return np.array(list(map(p_value, scores, nulls)))
