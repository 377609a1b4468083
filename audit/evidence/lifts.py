"""How far training lifted each token, on a scale that the model's own controls set.

A control is measured against the other controls and never against itself, just as a claim is.
"""

import numpy as np

from fourworld._audit.calibrators.tails import MIN_SPREAD, Values
from fourworld._audit.evidence.layout import Layout, Numbers

# They bear on power only, since every threshold is a rank.
MAX_BINS, TOKENS_IN_A_BIN = 16, 200
PRIOR_TOKENS = 3  # with no lift, which join the mean of a wording so that a rare one is not taken at its word


def level_bins(levels: Values, layout: Layout) -> Numbers:
    """For each token, a bin of tokens that are about equally likely. Each holds as many of the controls' tokens."""
    of_controls = levels[layout.is_control]
    count = np.clip(len(of_controls) // TOKENS_IN_A_BIN, 1, MAX_BINS)
    edges = np.quantile(of_controls, np.arange(1, count) / count)
    return np.unique(edges.searchsorted(levels), return_inverse=True)[1]


class _Peers:
    """For each token, the tokens of other works among the controls that have the same key."""

    def __init__(self, keys: Numbers, layout: Layout) -> None:
        self._is_control = layout.is_control
        self._keys = np.unique(keys, return_inverse=True)[1]
        self._keys_in_work = np.unique(self._keys * len(layout.sizes) + layout.work_of_token, return_inverse=True)[1]
        self._counts = self._total(np.ones(len(keys)))

    def _total(self, values: Values) -> Values:
        counted = values * self._is_control
        in_own_work = np.bincount(self._keys_in_work, counted)[self._keys_in_work]
        return np.bincount(self._keys, counted)[self._keys] - in_own_work

    def mean(self, values: Values, prior_tokens: int = 0) -> Values:
        return self._total(values) / np.maximum(1, self._counts + prior_tokens)


class Centring:
    def __init__(self, layout: Layout, bins: Numbers) -> None:
        before, token = layout.wordings.T
        self._as_likely = _Peers(bins, layout)
        self._same_token = _Peers(token, layout)
        self._same_pair = _Peers(before * (token.max() + 1) + token, layout)

    def _standardised(self, values: Values) -> Values:
        departures = values - self._as_likely.mean(values)
        # The tails are heavy, so the spread is the mean distance, scaled to a normal's standard deviation.
        spread = self._as_likely.mean(np.abs(departures)) * np.sqrt(np.pi / 2)
        return departures / np.maximum(spread, MIN_SPREAD)

    def lifts(self, departures: Values) -> Values:
        """From one signal in one model, less what it reads where nothing was trained on. In standard deviations."""
        lifts = np.arcsinh(self._standardised(departures))
        # The rest of the training set taught some wordings, which lifts them in every text.
        lifts -= self._same_token.mean(lifts, PRIOR_TOKENS)
        lifts -= self._same_pair.mean(lifts, PRIOR_TOKENS)
        return self._standardised(lifts)
