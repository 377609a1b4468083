"""Each record's risk across the attacks."""

from collections.abc import Mapping

import numpy as np

from fourworld._audit.calibrators.tails import Values


def _others_as_high(values: Values, side: np.ndarray) -> np.ndarray:
    """For each record, how many of one side score as high, without the record itself."""
    return side.sum() - np.sort(values[side]).searchsorted(values) - side


def _rank(values: Values, members: np.ndarray) -> np.ndarray:
    """The non-members that score as high. Where those outweigh the members, a high score exposes nobody."""
    inside, outside = _others_as_high(values, members), _others_as_high(values, ~members)
    points_to_a_member = inside / members.sum() >= outside / (~members).sum()
    return np.where(points_to_a_member, outside, (~members).sum())


def risks(scores: Mapping[str, Values], members: np.ndarray) -> tuple[Values, list[str]]:
    """Each record's risk, and the attack that exposes it most, at either end of its scores.

    Among many attacks, some one ranks almost any record high. So a record's best rank is compared with the best ranks
    of the non-members: the risk is the share of them that are less exposed. At most 5% of them have a risk of 0.95.
    """
    is_other, others = (~members).astype(int), int((~members).sum())
    # (attacks, records)
    ranks = np.array([np.minimum(_rank(values, members), _rank(-values, members)) for values in scores.values()])
    best_rank = ranks.min(axis=0)
    less_exposed = others - np.sort(best_rank[~members]).searchsorted(best_rank, "right")
    names = list(scores)
    return less_exposed / (others + 1 - is_other), [names[attack] for attack in ranks.argmin(axis=0)]
