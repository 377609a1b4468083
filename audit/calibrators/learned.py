"""Classifiers that learn membership from features."""

from functools import cache

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from audit.calibrators.tails import Values

IDLE_SECONDS = 30


def _boost(members: Values, others: Values, asked: Values) -> Values:
    import xgboost

    labels = np.repeat([1, 0], [len(members), len(others)])
    settings = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.05, "subsample": 0.8, "nthread": 1, "seed": 0}
    booster = xgboost.train(settings, xgboost.DMatrix(np.vstack([members, others]), labels, nthread=1), 200)
    return booster.predict(xgboost.DMatrix(asked, nthread=1)).astype(float)


@cache
def _process() -> ProcessPoolExecutor:
    """One that never imports torch: on macOS the two libraries' copies of OpenMP crash a process together."""
    return ProcessPoolExecutor(max_workers=1, timeout=IDLE_SECONDS)


def meta_classifier(observed: Values, inside: Values, outside: Values) -> Values:
    """P(in) by XGBoost (after Shokri et al. 2017, with one model for all classes). Arrays are (..., features)."""
    rows = (values.reshape(-1, values.shape[-1]) for values in (inside, outside, observed))
    return _process().submit(_boost, *rows).result().reshape(observed.shape[:-1])
