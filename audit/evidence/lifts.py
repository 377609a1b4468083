"""How far training lifted each token, on a scale that the model's own controls set.

A control is measured against the other controls and never against itself, just as a claim is.
"""

import numpy as np

from fourworld._audit.calibrators.tails import MIN_SPREAD, Values
from fourworld._audit.evidence.layout import Flags, Layout, Numbers

MAX_BINS, TOKENS_IN_A_BIN = 16, 200  # they bear on power only, since every threshold is a rank


def level_bins(levels: Values, layout: Layout) -> Numbers:
    """For each token, a bin of tokens that are about equally likely. Each holds as many of the controls' tokens."""
    of_controls = levels[layout.is_control]
    count = np.clip(len(of_controls) // TOKENS_IN_A_BIN, 1, MAX_BINS)
    edges = np.quantile(of_controls, np.arange(1, count) / count)
    return np.unique(edges.searchsorted(levels), return_inverse=True)[1]


def _mean_in_other_controls(values: Values, bins: Numbers, layout: Layout) -> Values:
    """For each token, over those of its bin that stand in a control, and not in its own work."""
    bins_in_works = layout.work_of_token * (bins.max() + 1) + bins

    def total(counted: Values | Flags) -> Values:
        return np.bincount(bins, counted)[bins] - np.bincount(bins_in_works, counted)[bins_in_works]

    return total(values * layout.is_control) / np.maximum(1, total(layout.is_control))


def lifts_of(departures: Values, bins: Numbers, layout: Layout) -> Values:
    """In standard deviations. `departures` is one signal in one model, less what it reads where nothing was trained."""
    centred = departures - _mean_in_other_controls(departures, bins, layout)
    spreads = np.sqrt(_mean_in_other_controls(centred**2, np.zeros_like(bins), layout).clip(min=0))
    return centred / np.maximum(spreads, MIN_SPREAD)
