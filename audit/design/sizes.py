"""How many controls and shadows an error rate needs."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.design.arms import CYCLE, arm_in_turn
from fourworld._audit.design.plan import MIN_BLOCKS, Plan
from fourworld._families.errors import InputError
from fourworld._shadows.design import BLOCK_SHADOWS

BLOCKS = 16  # of each group; where there are several recipes, half as many for each
MAX_SHADOWS = 20_000


def wanted_controls(alpha: float) -> int:
    """With so many, a finding at α need not outrank every one of them."""
    return null_size(min(alpha / 2, 0.01))


def check_controls(count: int, alpha: float, source: object, remedy: str) -> None:
    if count < null_size(alpha):
        raise InputError(
            f"{source}: only {count} records can serve as controls, and a p-value of {alpha:g} takes "
            f"{null_size(alpha)}. {remedy}, or raise --alpha."
        )


def _blocks_for(alpha: float, group: Mapping[int, bool]) -> int:
    """Enough that each arm's pooled null reaches α while a block is held out. `group` says who has known relatives."""
    turns = 2 * len(CYCLE)
    counts = Counter(
        arm_in_turn(number, turn, has_known=has_known) for number, has_known in group.items() for turn in range(turns)
    )
    blocks = (1 + turns * null_size(alpha) / counts[arm] for arm in CYCLE if counts[arm])
    return MIN_BLOCKS * math.ceil(max(blocks, default=0) / MIN_BLOCKS)


@dataclass(frozen=True)
class ShadowCount:
    shadows: int = 0
    needed: int = 0  # what α asks for
    recipes: int = 1  # of those that were matched to the model, only as many are kept as the shadows can serve

    @classmethod
    def of(cls, plan: Plan[Any], recipes: int, alpha: float, shadows: int | None, *, matched: bool) -> Self:
        # A pooled null holds no documents.
        pooled = {number: bool(target.known) for number, target in enumerate(plan.targets) if len(target.records) == 1}
        groups = [{number: pooled[number] for number in group if number in pooled} for group in plan.groups]
        for_alpha = max(_blocks_for(alpha, group) for group in groups)

        def needed(recipes: int) -> int:
            return BLOCK_SHADOWS * len(groups) * recipes * max(for_alpha, BLOCKS if recipes == 1 else BLOCKS // 2)

        if shadows and matched:
            recipes = max((count for count in range(1, recipes + 1) if needed(count) <= shadows), default=1)
        if shadows is None and needed(recipes) > MAX_SHADOWS:
            raise InputError(
                f"--alpha {alpha:g} would take {needed(recipes):,} shadows for these claims, and the limit is "
                f"{MAX_SHADOWS:,}. Raise --alpha or the recipe's train_size, audit fewer claims, or give --shadows 0."
            )
        return cls(shadows or needed(recipes), needed(recipes), recipes)


def check_shadows(shadows: int | None) -> None:
    if shadows is not None and (shadows % BLOCK_SHADOWS or not 0 <= shadows <= MAX_SHADOWS):
        raise InputError(
            f"--shadows is {shadows}. Shadows come in blocks, one for each world: give 0, or a multiple of "
            f"{BLOCK_SHADOWS} up to {MAX_SHADOWS:,}, such as 64."
        )
