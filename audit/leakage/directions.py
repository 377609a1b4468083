"""The ways to read a score. Members give themselves away by any difference, and not only by scoring high."""

from typing import Literal, get_args

import numpy as np
from scipy.stats import rankdata

from fourworld._audit.calibrators.tails import Values

# Where the members' scores lie. Gradient ascent makes them low, and on only some members, extreme.
Direction = Literal["high", "low", "extreme", "middling"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)


def oriented(values: Values) -> dict[Direction, Values]:
    """For each direction, values in which higher is more like a member. None depends on which records are members.

    The distance from the middle rank is that of the Ansari-Bradley test.
    """
    from_the_middle = np.abs(rankdata(values) - (len(values) + 1) / 2)
    return {"high": values, "low": -values, "extreme": from_the_middle, "middling": -from_the_middle}
