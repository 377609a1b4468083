"""Rule 8: how many shadows an error rate needs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from audit.calibrators.tails import null_size
from audit.claims.arms import CYCLE, Arm, arm_in_turn
from audit.claims.evidence.calibration import GAP_MARGIN
from audit.claims.evidence.group import FOLDS
from audit.claims.plan import MIN_BLOCKS
from families.errors import InputError
from shadows.design import BLOCK_SHADOWS

BLOCKS = 16  # of each group; where there are several recipes, half as many for each
MAX_SHADOWS = 20_000


def _blocks_for(alpha: float, group: Mapping[int, bool]) -> int:
    """Enough that every arm's pooled null reaches α, also while a fold is held out."""
    turns = 2 * len(CYCLE)
    counts = Counter(
        arm_in_turn(has_known, number, turn) for number, has_known in group.items() for turn in range(turns)
    )
    sizes = {arm: null_size(alpha / GAP_MARGIN if arm is Arm.SINGLE else alpha) for arm in CYCLE}
    blocks = (turns * size / counts[arm] * FOLDS / (FOLDS - 1) for arm, size in sizes.items() if counts[arm])
    return MIN_BLOCKS * math.ceil(max(blocks, default=0) / MIN_BLOCKS)


@dataclass(frozen=True)
class Budget:
    shadows: int
    needed: int  # what α asks for
    recipes: int  # a search keeps only as many as the shadows can serve

    @classmethod
    def of(
        cls,
        groups: Sequence[Mapping[int, bool]],
        recipes: int,
        alpha: float,
        shadows: int | None,
        *,
        searched: bool = False,
    ) -> Self:
        """Each group says, of the targets in its pooled null, whether they have known relatives."""
        for_alpha = max(_blocks_for(alpha, group) for group in groups)

        def needed(recipes: int) -> int:
            return BLOCK_SHADOWS * len(groups) * recipes * max(for_alpha, BLOCKS if recipes == 1 else BLOCKS // 2)

        if shadows and searched:
            recipes = max((count for count in range(1, recipes + 1) if needed(count) <= shadows), default=1)
        if shadows is None and needed(recipes) > MAX_SHADOWS:
            raise InputError(
                f"--alpha {alpha:g} would take {needed(recipes):,} shadows for these claims, and the limit is "
                f"{MAX_SHADOWS:,}. Raise --alpha or the recipe's train_size, or audit fewer claims."
            )
        return cls(shadows or needed(recipes), needed(recipes), recipes)


def check_shadows(shadows: int | None) -> None:
    if shadows is not None and (shadows % BLOCK_SHADOWS or not 0 < shadows <= MAX_SHADOWS):
        raise InputError(
            f"--shadows is {shadows}. Shadows come in blocks, one for each world: give a multiple of {BLOCK_SHADOWS} "
            f"up to {MAX_SHADOWS:,}, such as 64."
        )
