"""What share of members an audit without shadows may expect to find. It is a forecast, and decides nothing.

A member's score stands out by a separation that grows as the root of its share of the training tokens, and with the
learning rate at its turn, which falls evenly to 0 in one epoch. The constants are a least-squares fit to development
models; `docs/reader.md` has the fit and its check. Models of 14 and 82 million parameters gave one separation, since
the reader takes only a few layers of any model. What counts of its size is whether all the weights were tuned.
"""

import numpy as np
from scipy import stats

SEPARATION = 270  # in standard deviations of an untrained text's score, for a claim that is the whole training set
WITH_LORA, WITHOUT_CORPUS = 0.36, 0.39  # the shares of it that remain
DEGREES = 6  # of Student's t, as which untrained texts' scores are spread
RATES = np.linspace(0.02, 1.98, 50)  # as multiples of the mean learning rate


def expected_power(
    claim_tokens: np.ndarray, training_tokens: float, alpha: float, *, lora: bool, has_corpus: bool
) -> float:
    """The mean over claims of these lengths."""
    separations = SEPARATION * np.sqrt(claim_tokens / training_tokens)
    if lora:
        separations *= WITH_LORA
    if not has_corpus:
        separations *= WITHOUT_CORPUS
    threshold = stats.t.isf(alpha, DEGREES)
    return float(stats.t.sf(threshold - np.outer(separations, RATES), DEGREES).mean())
