"""The named ways in which only relatives may have been trained on."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from fourworld._shadows.design import T

MANY = 4
TRAINED_RELATIVES = 4  # of a known family


class Arm(StrEnum):
    KNOWN = "known"
    SINGLE = "made-up"
    PAIR = "made-up-pair"
    REPEATED = "made-up-repeated"
    SEVERAL = "made-up-several"

    @property
    def description(self) -> str:
        return {
            Arm.KNOWN: "the known near-duplicates",
            Arm.SINGLE: "one unknown near-duplicate",
            Arm.PAIR: "two near-duplicates, one or both unknown",
            Arm.REPEATED: f"one unknown near-duplicate, repeated {MANY} times",
            Arm.SEVERAL: f"{MANY} different unknown near-duplicates",
        }[self]


CYCLE = (Arm.SINGLE, Arm.PAIR, Arm.REPEATED, Arm.SINGLE, Arm.SEVERAL)
MADE_UP_COUNTS = {Arm.SINGLE: 1, Arm.PAIR: 2, Arm.REPEATED: MANY, Arm.SEVERAL: MANY}
MANY_RELATIVES = (Arm.PAIR, Arm.REPEATED, Arm.SEVERAL)


def arm_in_turn(number: int, turn: int, *, has_known: bool, one_relative: bool = False) -> Arm:
    """The arm of the `number`th target in the `turn`th block that holds it. Targets take their turns out of step."""
    if has_known:
        if (turn + number) % 2 == 0:
            return Arm.KNOWN
        turn //= 2
    return Arm.SINGLE if one_relative else CYCLE[(turn + number) % len(CYCLE)]


def relatives_in(arm: Arm, known: Sequence[tuple[T, ...]], made_up: Callable[[], tuple[T, ...]]) -> tuple[T, ...]:
    """The records that F = 1 adds. A relative, known or made up, is as many records as its target."""
    match arm:
        case Arm.KNOWN:
            relatives = list(known)
        case Arm.PAIR:
            relatives = [known[0] if known else made_up(), made_up()]
        case Arm.REPEATED:
            relatives = [made_up()] * MANY
        case _:
            relatives = [made_up() for _ in range(MADE_UP_COUNTS[arm])]
    return tuple(record for relative in relatives for record in relative)
