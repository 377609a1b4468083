"""A lower bound on a text's covered share: the largest share at which every kind of relative is still rejected."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import rankdata

from fourworld._audit.calibrators.tails import Values, null_size
from fourworld._audit.evidence.examined import Shadows
from fourworld._audit.evidence.group import ShadowGroup
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.evidence.profile import Readings
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.evidence.verbatim.covered import RUN, covered_shares, in_runs
from fourworld._audit.evidence.verbatim.estimate import estimated_cover
from fourworld._audit.evidence.verbatim.splices import (
    Change,
    cut_sentences,
    excerpts,
    kept_lift,
    scattered_edits,
    spliced,
)
from fourworld._shadows.design import World, generator

SHARES = np.arange(1, 20) / 20  # the bounds that can be stated
# Each kind of relative, and the world that lends it its strength. H11 stands for one that was trained on repeatedly.
KINDS: Sequence[tuple[Change, World]] = (
    (scattered_edits, World.H10),
    (scattered_edits, World.H11),
    (cut_sentences, World.H10),
    (excerpts, World.H10),
)
MIN_SPLICES, MAX_SPLICES, SPLICED_TOKENS = 400, 2000, 400_000  # of each kind; long texts get fewer
PARTS = 6  # one part in so many of the splices makes the null of a share: those whose covered share is nearest to it
MIN_CASES = 32  # passages times blocks, for texts of one length to need no other null than their own
MIN_DOUBT = 0.3  # is added to each estimate's own spread, as its model is rough

Nulls = list[list[Values]]  # for each share and each kind


def _lead(estimates: Values, share: float) -> Values:
    """The statistic: how far an estimate lies above this share, for its spread."""
    mean, variance = estimates
    return (mean - share) / np.sqrt(variance + MIN_DOUBT**2)


class Verbatim:
    """Under one recipe."""

    def __init__(self, shadows: Shadows) -> None:
        self._layout = layout = shadows.layout
        self._sizes, self._passages = layout.real.sum(axis=-1), np.bincount(layout.target_of_row)
        # (blocks, 4 worlds, rows, width)
        self._readings, self._effects = layout.rows(shadows.readings.lifts), layout.rows(shadows.readings.effects)

        self._nulls: list[tuple[list[int], Nulls]] = []  # each with the targets that must stand out from it
        passages = np.flatnonzero(self._passages == 1).tolist()
        with_few_cases = []
        for targets in self._by_length():
            self._nulls.append((targets, self._null(targets)))
            if self._passages[targets].sum() * len(shadows) < MIN_CASES and targets != passages:
                with_few_cases += targets
        if with_few_cases and passages:
            self._nulls.append((with_few_cases, self._null(passages)))

    def _by_length(self) -> list[list[int]]:
        """Passages within a factor of two go together, and each document stands alone."""
        classes = defaultdict(list)
        for place, target in enumerate(self._layout.targets):
            classes[-1 - place if target.is_document else int(self._layout.sizes[place]).bit_length()].append(place)
        return list(classes.values())

    def _splices(self, targets: Sequence[int], count: int, kind: int) -> tuple[Values, Values]:
        """The covered shares and the estimates of some relatives of one kind, of targets that have as many rows."""
        layout, (change, world) = self._layout, KINDS[kind]
        rng, passages = generator(0, "splices", kind), self._passages[targets[0]]
        rows = rng.choice(layout.target_of_row.searchsorted(targets), count)[:, None] + np.arange(passages)
        width = self._sizes[rows].max()
        is_real = np.pad(layout.real[rows, :width], ((0, 0), (0, 0), (1, 0)), constant_values=True)

        distances = (np.arange(count)[:, None] + 0.5) / count
        is_changed = change(distances, is_real[0].size, rng).reshape(is_real.shape) | ~is_real
        is_covered = in_runs(sliding_window_view(~is_changed, RUN, axis=-1).min(axis=-1))
        kept = kept_lift(is_changed.reshape(-1, width + 1))[:, 1:]

        # Each passage had its own place in training, and so its own strength.
        blocks, rows = rng.integers(len(self._readings), size=rows.size), rows.ravel()
        trained_on, left_out = (self._readings[blocks, donor, rows, :width] for donor in (world, World.H00))
        estimates = estimated_cover(spliced(trained_on, left_out, kept), self._effects[blocks, world, rows, :width])
        sizes = self._sizes[rows].reshape(count, -1)
        of_targets = (estimates.reshape(2, count, -1) * sizes).sum(axis=-1) / sizes.sum(axis=-1)
        return is_covered.sum(axis=(1, 2)) / is_real.sum(axis=(1, 2)), of_targets

    def _null(self, targets: Sequence[int]) -> Nulls:
        for_alpha = min(PARTS * null_size(self._layout.manifest.alpha), MAX_SPLICES)
        count = int(
            np.clip(SPLICED_TOKENS // self._layout.sizes[targets].max(), max(MIN_SPLICES, for_alpha), MAX_SPLICES)
        )
        nulls: Nulls = [[] for _ in SHARES]
        for kind in range(len(KINDS)):
            covered, estimates = self._splices(targets, count, kind)
            for of_share, share in zip(nulls, SHARES, strict=True):
                nearest = np.abs(covered - share).argsort(kind="stable")[: count // PARTS]
                of_share.append(_lead(estimates[:, nearest], share))
        return nulls

    def bounds(self, readings: Readings, alpha: float) -> Values:
        """(..., targets). The shares are tested from the lowest up, and the first that stands ends the test."""
        layout = self._layout
        lifts, effects = layout.rows(readings.lifts), layout.rows(readings.effects)
        of_rows = estimated_cover(*(values.reshape(-1, layout.real.shape[1]) for values in (lifts, effects)))
        covered_tokens = of_rows.reshape(2, *lifts.shape[:-1]) * self._sizes
        estimates = layout.over_rows(np.add, covered_tokens) / layout.over_rows(np.add, self._sizes)
        is_rejected = np.ones((len(SHARES), *estimates.shape[1:]), bool)
        for targets, nulls in self._nulls:
            for share, at_share, kinds in zip(SHARES, is_rejected, nulls, strict=True):
                at_share[..., targets] &= p_value(_lead(estimates[..., targets], share), kinds) <= alpha
        return np.append(0, SHARES)[is_rejected.cumprod(axis=0).sum(axis=0)]


class GroupBounds:
    """Under every recipe that the controls allow. Nothing is stated unless "nothing related" is rejected too."""

    def __init__(self, group: ShadowGroup, is_exposed: Flags, alpha: float) -> None:
        """`is_exposed` is (blocks, 4 worlds, targets): where a held-out shadow's trace was found."""
        of_model, with_relatives, with_record, covered = [], [], [], []
        for recipe in group.recipes:
            verbatim, shadows = Verbatim(recipe.shadows), recipe.shadows.readings
            of_model.append(verbatim.bounds(recipe.model.readings, alpha))
            with_relatives.append(verbatim.bounds(shadows[:, World.H01], alpha))
            with_record.append(verbatim.bounds(shadows[:, World.H10], alpha))
            for block, _ in recipe.blocks:
                pairs = zip(group.layout.targets, block.placements, strict=True)
                covered.append([covered_shares([target.tokens], placed.relatives)[0] for target, placed in pairs])
        self.of_model = np.min(of_model, axis=0) * (group.p_values.nothing <= alpha)

        too_high = np.concatenate(with_relatives) * is_exposed[:, World.H01] > covered
        # Whether it is too high in each shadow with relatives alone, and what it is with the record alone.
        self.held_out = (
            too_high.ravel().tolist(),
            (np.concatenate(with_record) * is_exposed[:, World.H10]).ravel().tolist(),
        )


def best_supported(evidence: Values, share: float) -> Flags:
    """This share of a text's tokens: those in the runs whose weakest token has the most evidence."""
    weakest = sliding_window_view(evidence, RUN).min(axis=-1)
    support = sliding_window_view(np.pad(weakest, RUN - 1, constant_values=-np.inf), RUN).max(axis=-1)
    ranks = rankdata(-support, method="ordinal")
    return ranks <= np.ceil(round(share * len(support), 6))
