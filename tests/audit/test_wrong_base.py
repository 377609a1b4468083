"""The test for a base that was trained on the controls, on planted readings."""

import numpy as np
from scipy.stats import binom

from fourworld._audit.evidence.wrong_base import LEVEL, far_readings_are_low

PASSAGES, TOKENS, DRAWS = 100, 64, 400


def times_flagged(planted):
    """Heavy-tailed readings whose passages differ in level, with one in fifty moved by so much."""
    rng, passages = np.random.default_rng(0), np.arange(PASSAGES).repeat(TOKENS)
    readings = rng.standard_t(4, (DRAWS, len(passages))) + rng.normal(0, 0.3, (DRAWS, PASSAGES))[:, passages]
    readings += planted * (rng.random(readings.shape) < 0.02)
    return sum(far_readings_are_low(draw, passages) for draw in readings)


def test_only_readings_with_a_low_tail_are_flagged_more_often_than_the_level():
    assert times_flagged(0) <= binom.ppf(0.999, DRAWS, LEVEL)
    assert times_flagged(5) == 0
    assert times_flagged(-5) >= 0.95 * DRAWS
