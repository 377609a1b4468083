"""What a claim's trace is ranked among. It must stand out from every null that the audit has."""

from collections.abc import Callable
from dataclasses import dataclass

from fourworld._audit.evidence.examined import Examined, Works
from fourworld._audit.findings.wording import TOLD_APART


@dataclass(frozen=True)
class Null:
    name: str  # of what it holds
    assumption: str  # under which the rank is a p-value. The report prints it from here
    remedy: str  # where it is too small
    traces: Callable[[Examined, int], Works | None]  # for the target at this place; none if the audit lacks this null


def _controls(examined: Examined, place: int) -> Works:
    return examined.control_traces


def _like_controls(examined: Examined, place: int) -> Works | None:
    guess = examined.guess
    if not (guess and guess.tells_apart):
        return None
    return examined.control_traces.chosen(guess.controls_like(place))


def _shadows(examined: Examined, place: int) -> Works | None:
    return examined.shadows.traces_in_h00 if examined.shadows else None


NULLS = [
    Null(
        "controls",
        "The controls were not trained on, and a claim that was not is like them: the training set holds no more of "
        "its author and subject than of theirs.",
        "Give more --controls.",
        _controls,
    ),
    Null(
        "controls that are as much like the other claims",
        "What lifts the claims' kind of text also lifts those controls whose words are as much like the claims'.",
        TOLD_APART,
        _like_controls,
    ),
    Null(
        "tests of shadows",
        "The shadows imitate the real training: its starting point, its kind of records and its recipe.",
        "Give more --shadows.",
        _shadows,
    ),
]
