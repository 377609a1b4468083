"""One finding for a body of work: was any of it trained on, and how many of the works at least?

The statistic is Fisher's sum over the works' ranks among the controls. Those ranks share the controls, so its null
comes from permuting whole works. Closed testing gives the bound (Magnani, Sesia and Solari, arXiv:2308.05534).
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.layout import Numbers
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.findings.results import Collection
from fourworld._shadows.design import generator

PERMUTATIONS = 9999


def _surprise(ranks: Numbers, controls: int) -> Numbers:
    """−log p in thousandths. Whole numbers add up alike in any order, so that a tie stays a tie."""
    return np.rint(-1000 * np.log(ranks / (controls + 1))).astype(np.int32)


@lru_cache(maxsize=1)
def _null(works: int, controls: int) -> NDArray[np.int32]:
    """(works, permutations): the statistic of the first work, of the first two, and so on."""
    rng, sums = generator(0, "collection"), np.empty((works, PERMUTATIONS), np.int32)
    for column in sums.T:
        places = rng.permutation(works + controls)
        ranks = 1 + np.sort(places[works:]).searchsorted(places[:works])
        column[:] = _surprise(ranks, controls).cumsum()
    return sums


def collection(p_values: Values, controls: int, alpha: float, *, like_controls: bool = True) -> Collection:
    """From the exposure p-values of unrelated works, of which each was ranked among so many controls or more."""
    # Of all the sets of k works, the k weakest are the hardest to reject.
    ranks = np.sort(np.ceil(np.round(p_values * (controls + 1), 9)).astype(int))[::-1]
    of_weakest = _surprise(ranks, controls).cumsum()

    def p_of_weakest(count: int) -> float:
        if like_controls:
            return float(p_value(of_weakest[count - 1], [_null(len(ranks), controls)[count - 1]]))
        # Markov's inequality on how many rank first. It holds even where one cause lifts all the works.
        expected = count / (controls + 1)
        return float(expected / max(expected, (ranks[:count] == 1).sum()))

    works, left_out = len(ranks), len(ranks)
    while left_out and p_of_weakest(left_out) <= alpha:  # down to the largest set that is not rejected
        left_out -= 1
    return Collection(found=left_out < works, p_value=p_of_weakest(works), at_least=works - left_out, works=works)
