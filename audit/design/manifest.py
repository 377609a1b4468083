"""What an audit stores. Each modality adds the form of its claims and targets."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.cluster.hierarchy import DisjointSet

from fourworld._audit.design.arms import Arm
from fourworld._audit.design.plan import Block, Place
from fourworld._audit.runs.cited import CitedSearch
from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen, is_absent

MIN_CLAIM_TOKENS = 12
TOO_SHORT = f"It is too short: {MIN_CLAIM_TOKENS} tokens are needed. Claim a longer text."


class StoredClaim(Frozen):
    id: str
    target: int | None  # none if it cannot be tested
    untested: str = TOO_SHORT  # why, if so
    copies: tuple[str, ...] = ()  # records that hold the whole claim
    twins: tuple[str, ...] = ()  # records that hold all of the tested part, and differ after it

    @property
    def noun(self) -> str | None:
        """What to call the part that was tested, if that is not all of it."""
        return None


class AuditManifest(Manifest):
    kind: Literal["audit"] = "audit"
    task: str = "causal_lm"
    alpha: float
    pair_arm: bool
    seed: int
    planned_recipes: tuple[dict[str, Any], ...] = ()  # before the device settles them, or a search does
    recipes: tuple[Any, ...]
    stated: tuple[str, ...]  # the recipe's keys that the user gave; the others are assumed
    claims: tuple[Any, ...]
    targets: tuple[Any, ...]  # the claims', then decoys; each has its known `relatives`, and says if it `is_document`
    controls: tuple[Any, ...]
    members: tuple[Any, ...]  # known to have been trained on
    versions_asked: int = 0  # of each claim's closest relatives, how many at most are tested by themselves
    background: int  # records that each block's background is drawn from
    purged: int
    blocks: tuple[Block, ...]  # none, in an audit without shadows
    shadows: tuple[tuple[str, ...], ...]  # each block's observations
    shadows_needed: int  # for this α
    model: str
    base: str | None = None  # a classifier's base gives no answers
    queries_sha256: str | None = None  # of the query file
    search: CitedSearch | None = Field(default=None, exclude_if=is_absent)

    @property
    def rests_on_shadows(self) -> bool:
        return self.shadows_needed > 0

    @property
    def arms(self) -> list[Arm]:
        """Those that a claim is tested against."""
        if not self.rests_on_shadows:
            return []
        return [arm for arm in Arm if self.pair_arm or arm is not Arm.PAIR]

    @cached_property
    def claimed(self) -> list[int]:
        """The numbers of the claims' targets."""
        return sorted({claim.target for claim in self.claims} - {None})

    @cached_property
    def clusters(self) -> np.ndarray:
        """For each target, the first of those that it is linked to by claims that are relatives of one another."""
        sets = DisjointSet(range(len(self.targets)))
        target_of = {claim.id: claim.target for claim in self.claims if claim.target is not None}
        for claim in self.claims:
            for relative in self.shown(claim)["relatives"]:
                if relative["source"] == "claim" and relative["id"] in target_of:
                    sets.merge(claim.target, target_of[relative["id"]])
        return np.array([min(sets.subset(number)) for number in range(len(self.targets))])

    @abstractmethod
    def places(self, records: tuple[Any, ...], *, in_shadows: bool) -> list[Place]:
        """Of the controls or the members, in the observations of the shadows, or of the model and its base."""

    @property
    @abstractmethod
    def control_works(self) -> Sequence[tuple[Any, ...]]:
        """The passages of each control."""

    @abstractmethod
    def companions(self, target: Any) -> Sequence[tuple[Any, ...]]:
        """The passages of each record that the models were asked about beside this target."""

    @abstractmethod
    def scored_tokens(self, passage: Any) -> int:
        """How many values a signal has for it."""

    @abstractmethod
    def shown(self, claim: Any) -> dict[str, Any]:
        """The fields of the claim's result that describe it."""
