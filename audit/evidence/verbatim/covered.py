"""A text's covered share: that of its tokens which lie in a run of five or more that some training record holds."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.layout import Flags
from fourworld._families.shingles import Tokens

RUN = 5


def in_runs(is_start: Flags) -> Flags:
    """For each token, whether it lies in a run. `is_start` is (..., tokens - RUN + 1): whether one begins there."""
    padding = [(0, 0)] * (is_start.ndim - 1) + [(RUN - 1, RUN - 1)]
    return sliding_window_view(np.pad(is_start, padding), RUN, axis=-1).max(axis=-1)


def _runs(text: Tokens) -> list[Tokens]:
    return [text[start : start + RUN] for start in range(len(text) - RUN + 1)]


def covered_shares(texts: Iterable[Tokens], records: Iterable[Tokens]) -> Values:
    held = {run for record in records for run in _runs(record)}
    return np.array([in_runs(np.array([run in held for run in _runs(text)])).mean() for text in texts])
