"""Imitations of relatives at any distance, spliced from a shadow that held a text and one that held nothing related."""

from collections.abc import Callable

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.layout import Flags

# The share of its lift that a changed token keeps, and then each of the tokens after it. Measured on made-up and
# natural relatives, on the development half of the blind trial.
KEPT_LIFT = (0.1, 0.45, 0.72, 0.85, 0.92)
SENTENCE_TOKENS = 16

# Which of a text's tokens a relative lacks: (relatives, tokens), for distances (relatives, 1) from 0 to 1.
Change = Callable[[Values, int, np.random.Generator], Flags]


def scattered_edits(distances: Values, tokens: int, rng: np.random.Generator) -> Flags:
    """With half of the tokens changed, few runs of five are left."""
    return rng.random((len(distances), tokens)) < distances / 2


def cut_sentences(distances: Values, tokens: int, rng: np.random.Generator) -> Flags:
    sentences = (rng.random((len(distances), tokens)) < 1 / SENTENCE_TOKENS).cumsum(axis=1)
    is_cut = rng.random((len(distances), tokens + 1)) < distances
    return np.take_along_axis(is_cut, sentences, axis=1)


def excerpts(distances: Values, tokens: int, rng: np.random.Generator) -> Flags:
    places = (np.arange(tokens) + 0.5) / tokens
    starts = distances * rng.random(distances.shape)
    return (places < starts) | (places > starts + 1 - distances)


def kept_lift(is_changed: Flags) -> Values:
    """For each token, by the nearest change at or before it."""
    kept = np.ones(is_changed.shape)
    for after, share in reversed(list(enumerate(KEPT_LIFT))):
        kept[:, after:][is_changed[:, : is_changed.shape[1] - after]] = share
    return kept


def spliced(trained_on: Values, left_out: Values, kept: Values) -> Values:
    """Both readings are centred on the OUT level. The mixture has the noise of either."""
    return kept * trained_on + np.sqrt(1 - kept**2) * left_out
