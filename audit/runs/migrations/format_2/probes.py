"""Format 2 stored two probes of the weights for each token, where format 3 has one reading."""

import numpy as np
from scipy.stats import median_abs_deviation

from fourworld._shadows.observations import Arrays

PROBES = ("layer_probe", "head_probe")


def _with_reading(arrays: Arrays, reading: np.ndarray) -> Arrays:
    return {name: values for name, values in arrays.items() if name not in PROBES} | {"reading": reading}


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = median_abs_deviation(values, scale="normal")
    return np.arcsinh((values - np.median(values)) / spread) if spread > 0 else np.zeros_like(values)


def summed(arrays: Arrays) -> Arrays:
    """The reading is the sum of the two, each in units of its spread, as a trace took them."""
    if "layer_probe" not in arrays:
        return arrays
    return _with_reading(arrays, _standardised(arrays["layer_probe"]) + _standardised(arrays["head_probe"]))


def as_medians(arrays: Arrays) -> Arrays:
    """Each token reads as its query's median. The score `probe` was that median, and is now a mean."""
    if "layer_probe" not in arrays:
        return arrays
    of_queries = np.split(arrays["layer_probe"].astype(float), arrays["offsets"][1:-1])
    return _with_reading(arrays, np.concatenate([np.full(len(values), np.median(values)) for values in of_queries]))
