"""Observations as arrays, with one row for each passage of a group's targets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from audit.claims.arms import Arm
from audit.claims.case import Target
from audit.claims.plan import Block
from families.shingles import Tokens, novel_tokens
from shadows.design import World, by_world
from shadows.observations import Observation, QuerySet

Values = NDArray[np.float64]


def log_odds(log_probs: Values) -> Values:
    """LiRA's scale. Unlike a log-probability, it keeps rising as a likely token is taught again."""
    capped = np.minimum(log_probs, -1e-6)
    return capped - np.log(-np.expm1(capped))


def tokens_of(observation: Observation, asked: QuerySet, texts: Sequence[Tokens]) -> Values:
    """The texts' log-probabilities, end to end."""
    return np.concatenate([[], *(observation[asked.index[text]].log_probs for text in texts)])


class Layout:
    """Per-token arrays are (..., passages, tokens), padded on the right. Per-target arrays are (..., targets)."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = targets
        self.passages = [passage for target in targets for passage in target.passages]
        lengths = np.array([len(passage) - 1 for passage in self.passages])
        self.real = np.arange(lengths.max()) < lengths[:, None]
        self.sizes = np.array([len(target.passages) for target in targets])
        self.starts = self.sizes.cumsum() - self.sizes
        self.owner = np.arange(len(targets)).repeat(self.sizes)
        self.novel = np.zeros_like(self.real)  # the tokens that no known relative would have taught
        for row, (passage, owner) in enumerate(zip(self.passages, self.owner.tolist(), strict=True)):
            if relatives := targets[owner].relatives:
                known = (text for relative in relatives for text in relative.passages)
                self.novel[row, : len(passage) - 1] = novel_tokens(passage, known)

    def rows(self, target: int) -> slice:
        return slice(self.starts[target], self.starts[target] + self.sizes[target])

    def total(self, per_passage: Any) -> Values:
        return np.add.reduceat(per_passage, self.starts, axis=-1)

    def read(self, observation: Observation, asked: QuerySet, field: str = "log_probs") -> Values:
        """A passage that was not asked, as a decoy is not of the audited model, reads as padding."""
        values = np.full(self.real.shape, -1.0)
        for row, passage in zip(values, self.passages, strict=True):
            if passage in asked.index:
                query = asked.index[passage]
                row[: len(passage) - 1] = getattr(observation, field)[slice(*observation.offsets[query : query + 2])]
        return values


@dataclass(frozen=True)
class Readings:
    """The log-probabilities of some models; `...` is the models' axes."""

    targets: Values  # (..., passages, tokens)
    controls: Values  # (..., the controls' tokens)


@dataclass(frozen=True)
class Shadows:
    """The blocks of one group under one recipe."""

    targets: Values  # (blocks, 4 shadows, passages, tokens)
    controls: Values  # (blocks, 4 shadows, the controls' tokens)
    worlds: NDArray[np.int64]  # (blocks, 4 shadows, targets)
    arms: NDArray[np.str_]  # (blocks, targets)
    odds: Values  # (blocks, 2, passages, tokens) log odds in H00 and H10, which hundreds of profiles are fitted to

    @classmethod
    def of(cls, layout: Layout, targets: Values, controls: Values, worlds: Any, arms: Any) -> Self:
        arranged = by_world(targets, worlds[..., layout.owner])
        return cls(targets, controls, worlds, arms, log_odds(arranged[:, [World.H00, World.H10]]))

    @classmethod
    def read(
        cls,
        layout: Layout,
        blocks: Sequence[tuple[Block, Sequence[Observation]]],
        asked: QuerySet,
        controls: Sequence[Tokens],
    ) -> Self:
        return cls.of(
            layout,
            np.array([[layout.read(shadow, asked) for shadow in shadows] for _, shadows in blocks]),
            np.array([[tokens_of(shadow, asked, controls) for shadow in shadows] for _, shadows in blocks]),
            np.array([[placement.worlds for placement in block.placements] for block, _ in blocks]).swapaxes(1, 2),
            np.array([[str(placement.arm) for placement in block.placements] for block, _ in blocks]),
        )

    def __len__(self) -> int:
        return len(self.worlds)

    def __getitem__(self, blocks: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[blocks] for field in fields(self)))

    @property
    def readings(self) -> Readings:
        return Readings(self.targets, self.controls)

    @property
    def nearest_arm(self) -> NDArray[np.bool_]:
        """(blocks, targets): where F = 1 meant the known relatives or, for want of any, one made-up relative."""
        known = self.arms == Arm.KNOWN
        return np.where(known.any(axis=0), known, self.arms == Arm.SINGLE)

    def by_world(self, per_target: Any) -> Any:
        return by_world(per_target, self.worlds)
