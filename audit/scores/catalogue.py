"""Each task's scores, and what each needs."""

from collections.abc import Iterable, Mapping
from typing import Any

from audit.scores.classifier import CLASSIFIER_SCORES
from audit.scores.diffusion import DIFFUSION_SCORES
from audit.scores.text import SCORES

CATALOGUES: dict[str, Mapping[str, Any]] = {
    "causal_lm": SCORES,
    "diffusion_lm": DIFFUSION_SCORES,
    "text_classifier": CLASSIFIER_SCORES,
    "image_classifier": CLASSIFIER_SCORES,
}
LEARNED = ("xgboost", "lightgbm", "mlp")  # on a diffusion LM's trajectory features
NEED_BASE = {"ratio", "difference", "ez_mia", "wbc", "wbc_pro", "sama", *LEARNED}
_READINGS = {"elbo": "elbo", "ratio": "elbo", "zlib": "elbo", "sama": "sama"} | dict.fromkeys(LEARNED, "trajectory")


def score_names(task: str) -> list[str]:
    return [*CATALOGUES[task], *LEARNED * (task == "diffusion_lm")]


def readings(task: str, scores: Iterable[str]) -> tuple[str, ...]:
    """The further passes that these scores cost a diffusion LM."""
    needed = {"memorisation", *(_READINGS[name] for name in scores if name in _READINGS)}
    return tuple(sorted(needed)) if task == "diffusion_lm" else ()
