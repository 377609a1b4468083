"""Where each token of one group's works stands in the arrays that all the evidence is computed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.plan import Block
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.observations import Arrays

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Blocks = list[tuple[Block, Sequence[str]]]  # each with the keys of its four shadows

STOCK_WORKS, STOCK_SHARE = 3, 0.01  # a stock pair of tokens stands in more works than both


@dataclass(frozen=True)
class Stored:
    """All that an audit's findings are made from."""

    manifest: Any  # an `AuditManifest` of the task's modality
    observations: Mapping[str, Arrays]

    def blocks(self, recipe: int, group: tuple[int, ...] | None = None) -> Blocks:
        pairs = zip(self.manifest.blocks, self.manifest.shadows, strict=True)
        return [(block, keys) for block, keys in pairs if block.recipe == recipe and group in (None, block.targets)]


class Layout:
    """The works end to end: the targets, their companions, and the controls. A work is one or more passages.

    A companion is read beside its target, as a named version is. A classifier's record counts as one token.
    """

    def __init__(self, manifest: Any, numbers: Sequence[int]) -> None:
        self.manifest, self.numbers = manifest, tuple(numbers)
        self.targets = [manifest.targets[number] for number in numbers]
        companions = [manifest.companions(target) for target in self.targets]
        works = [*(target.passages for target in self.targets), *chain(*companions), *manifest.control_works]
        self.passages = list(chain(*works))

        self.passage_sizes = np.array(list(map(manifest.scored_tokens, self.passages)))
        self.work_of_passage = np.arange(len(works)).repeat(list(map(len, works)))
        self.work_of_token = self.work_of_passage.repeat(self.passage_sizes)
        self.sizes = np.bincount(self.work_of_token)
        self._starts = self.sizes.cumsum() - self.sizes

        counts = list(map(len, companions))
        self._first_companions = len(self.targets) + np.cumsum([0, *counts])
        self.first_control = len(works) - len(manifest.control_works)
        self.is_control = self.work_of_token >= self.first_control
        places = np.arange(len(self.targets))
        self._target_of_work = np.concatenate([places, places.repeat(counts)])

    def tokens(self, work: int) -> Numbers:
        """A target's place in the group is also its number as a work."""
        return self._starts[work] + np.arange(self.sizes[work])

    def companions(self, place: int) -> range:
        return range(*self._first_companions[place : place + 2])

    @cached_property
    def is_claimed(self) -> Flags:
        return np.isin(self.numbers, self.manifest.claimed)

    @cached_property
    def is_asked_of_model(self) -> Flags:
        """For each passage. Decoys are for the shadows alone."""
        of_works = np.append(self.is_claimed[self._target_of_work], np.ones(len(self.sizes) - self.first_control, bool))
        return of_works[self.work_of_passage]

    @cached_property
    def is_stock(self) -> Flags:
        """For each token of texts: with the one before it, is it wording that many unrelated works hold too?"""
        codes = [(np.array(passage[:-1]) << 32) + passage[1:] for passage in self.passages]
        pairs = np.unique(np.concatenate(codes), return_inverse=True)[1]
        families = np.append(self._target_of_work, np.arange(self.first_control, len(self.sizes)))
        held = np.unique(pairs * len(self.sizes) + families[self.work_of_token]) // len(self.sizes)
        return np.bincount(held)[pairs] > max(STOCK_WORKS, STOCK_SHARE * len(self.sizes))

    def worlds_of_tokens(self, worlds: Numbers) -> Numbers:
        """From (blocks, 4 shadows, targets). A companion has its target's.

        No shadow holds a control. But a target is in H00 in only one shadow of a block, so a control is given one too.
        """
        in_turn = (np.arange(BLOCK_SHADOWS)[:, None] + np.arange(len(self.sizes) - self.first_control)) % BLOCK_SHADOWS
        of_controls = np.broadcast_to(in_turn, (len(worlds), *in_turn.shape))
        return np.concatenate([worlds[..., self._target_of_work], of_controls], axis=-1)[..., self.work_of_token]

    def means(self, values: Values) -> Values:
        """From (..., tokens) to (..., works)."""
        return np.add.reduceat(values, self._starts, axis=-1) / self.sizes

    @cached_property
    def target_of_row(self) -> Numbers:
        """The tests of relatives read the targets' passages as the rows of a table."""
        return self.work_of_passage[self.work_of_passage < len(self.targets)]

    @cached_property
    def real(self) -> Flags:
        """(rows, width): false for the padding on the right."""
        sizes = self.passage_sizes[: len(self.target_of_row)]
        return np.arange(sizes.max()) < sizes[:, None]

    def rows(self, values: Values) -> Values:
        """From (..., tokens) to (..., rows, width), padded with zeros."""
        table = np.zeros((*values.shape[:-1], *self.real.shape), values.dtype)
        table[..., self.real] = values[..., : self.real.sum()]
        return table

    def over_rows(self, reduction: np.ufunc, values: Any) -> Values:
        """From (..., rows) to (..., targets)."""
        return reduction.reduceat(values, self.target_of_row.searchsorted(np.arange(len(self.targets))), axis=-1)
