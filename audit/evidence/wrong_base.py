"""Was the base trained on the controls, and the model not? Then they read low, and every claim stands out.

That happens where the base that was named is a sister of the true one. From the true base, a control's far readings are
mostly high, since other texts taught some of its phrases. What only the base was taught reads far below.
"""

import numpy as np
from scipy.stats import norm

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.layout import Numbers, Stored
from fourworld._audit.evidence.signals import WEIGHTS

FAR_SHARE = 0.02  # of the readings: those that lie furthest from the median
LEVEL = 0.05


def far_readings_are_low(readings: Values, passages: Numbers) -> bool:
    """A sign test in which each passage is one draw. `passages` has each reading's."""
    departures = readings - np.median(readings)
    is_far = np.abs(departures) > np.quantile(np.abs(departures), 1 - FAR_SHARE)
    high_less_low = np.bincount(passages, np.sign(departures) * is_far)
    return bool(high_less_low.sum() < norm.ppf(LEVEL) * np.linalg.norm(high_less_low))


def base_holds_controls(stored: Stored) -> bool:
    """For an audit of texts."""
    manifest, observation = stored.manifest, stored.observations[stored.manifest.model]
    if WEIGHTS.array not in observation:
        return False
    places = manifest.places(manifest.controls, in_shadows=False)
    passages = np.arange(len(places)).repeat(list(map(manifest.scored_tokens, manifest.controls)))
    return far_readings_are_low(WEIGHTS.read(observation, places), passages)
