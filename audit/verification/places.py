"""Places in a JSON value, and patterns that name them, such as `claims/*/verdict`."""

import math
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

Place = tuple[str, ...]

ROUNDING = 1e-7  # another processor may sum in another order


def is_within(place: Place, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the place, or something that holds it."""
    for pattern in patterns:
        parts = pattern.split("/")
        if len(parts) <= len(place) and all(map(fnmatchcase, place, parts)):
            return True
    return False


def children(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    return value if isinstance(value, dict) else {str(index): child for index, child in enumerate(value)}


def agree(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=ROUNDING, abs_tol=1e-12)
    return bool(first == second)


def differences(first: Any, second: Any, place: Place = ()) -> Iterator[Place]:
    """Where two values differ by more than rounding, or only one of them has something."""
    if first == second:
        return
    if isinstance(first, dict | list) and type(first) is type(second):
        ours, theirs = children(first), children(second)
        for key in ours | theirs:
            if key in ours and key in theirs:
                yield from differences(ours[key], theirs[key], (*place, key))
            else:
                yield (*place, key)
        return
    if not agree(first, second):
        yield place
