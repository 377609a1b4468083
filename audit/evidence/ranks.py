"""The only place that makes a p-value for an audit."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fourworld._audit.calibrators.tails import Values, rank_p


def p_value(observed: ArrayLike, nulls: Iterable[ArrayLike]) -> Values:
    """(1 + k) / (1 + m), where k of a null's m scores are as high. Of several nulls, the largest.

    So it holds if the assumption behind any one of the nulls does, and an empty null rejects nothing.
    """
    return np.max([rank_p(observed, null) for null in nulls], axis=0)
