"""A guesser that never sees the model. If it can tell claims from controls, the model may do so by the same words."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Self

import numpy as np
from scipy import sparse
from scipy.stats import mannwhitneyu

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.evidence.ranks import p_value
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import generator

PERMUTATIONS = 999
LEAST_LEVEL = 0.01  # the guesser is held to the audit's α, or to this if that is stricter


def _tf_idf(texts: Sequence[Tokens]) -> sparse.csr_array:
    """(texts, tokens), with rows of length 1. A token counts once in a text."""
    held = [np.unique(text) for text in texts]
    rows = np.arange(len(held)).repeat(list(map(len, held)))
    _, columns, holders = np.unique(np.concatenate(held), return_inverse=True, return_counts=True)
    weights = np.log((1 + len(texts)) / holders)[columns]
    lengths = np.sqrt(np.bincount(rows, weights**2))
    return sparse.csr_array((weights / lengths[rows], (rows, columns)))


@dataclass(frozen=True)
class Guess:
    """How much nearer each text's words are to the other claims' than to the other controls'."""

    of_claims: Values
    of_controls: Values
    p_value: float  # against "claims and controls are alike", by permuting whole works
    tells_apart: bool
    claim_tokens: int  # the median
    control_tokens: int

    @classmethod
    def of(cls, claims: Sequence[Tokens], is_counted: Flags, controls: Sequence[Tokens], alpha: float) -> Self:
        """Of claims that are relatives of one another, only one `is_counted`."""
        lengths = [median_low(map(len, texts)) for texts in (claims, controls)]
        # Openings of one length, since the tests allow for length by themselves.
        words = _tf_idf([text[: min(lengths)] for text in (*claims, *controls)])
        sides = np.append(is_counted / is_counted.sum(), np.full(len(controls), -1 / len(controls)))

        counted = np.flatnonzero(sides)
        shuffled = generator(0, "guesser").permuted(np.tile(sides[counted], (PERMUTATIONS, 1)), axis=1)
        differences = np.vstack([sides[counted], shuffled]) @ words[counted]  # between the two sides' mean words
        distances = np.linalg.vecdot(differences, differences)
        p = float(p_value(distances[0], [distances[1:]]))

        likeness = words @ (sides @ words) - sides  # without each text's likeness to itself
        return cls(likeness[: len(claims)], likeness[len(claims) :], p, p <= max(alpha, LEAST_LEVEL), *lengths)

    @property
    def auc(self) -> float:
        pairs = len(self.of_claims) * len(self.of_controls)
        return float(mannwhitneyu(self.of_claims, self.of_controls, method="asymptotic").statistic / pairs)

    def controls_like(self, claim: int) -> Flags:
        """Those that are at least as much like the claims as this one is."""
        return self.of_controls >= self.of_claims[claim]
