"""What every model is asked, and what one answered. NumPy only."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from families.shingles import Tokens
from shadows.design import digest

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class QuerySet:
    queries: tuple[Tokens, ...]
    moments: bool = False  # also the mean and spread of log-probability over the vocabulary

    @cached_property
    def key(self) -> str:
        return digest(self.queries, self.moments)


@dataclass(frozen=True)
class Observation:
    """A causal LM's answer: one value for each token that has a predecessor, query after query."""

    offsets: NDArray[np.int64]  # (queries + 1,): where each query begins
    log_probs: NDArray[np.float32]
    rival_tokens: NDArray[np.int32]  # the likeliest token other than the record's own
    rival_log_probs: NDArray[np.float32]
    mu: NDArray[np.float32] | None = None
    sigma: NDArray[np.float32] | None = None

    def __getitem__(self, query: int) -> Self:
        """The answer to one query."""
        span = slice(*self.offsets[query : query + 2])
        arrays = {name: values[span] for name, values in self.arrays().items() if name != "offsets"}
        return type(self)(offsets=np.array([0, span.stop - span.start]), **arrays)

    @property
    def is_top(self) -> NDArray[np.bool_]:
        return self.log_probs >= self.rival_log_probs

    def arrays(self) -> Arrays:
        return {field.name: values for field in fields(self) if (values := getattr(self, field.name)) is not None}

    def padded_log_probs(self) -> NDArray[np.float64]:
        """(queries, longest), with NaN past each query's end."""
        lengths = np.diff(self.offsets)
        padded = np.full((lengths.size, lengths.max()), np.nan)
        padded[np.arange(lengths.max()) < lengths[:, None]] = self.log_probs
        return padded
