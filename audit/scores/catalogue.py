"""The scores that `study` and `leakage` compare for each kind of model, and what each needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fourworld._audit.scores.classifier import CLASSIFIER_SCORES, probe
from fourworld._audit.scores.diffusion import DIFFUSION_SCORES
from fourworld._audit.scores.readers import LogitReader, TokenReader
from fourworld._audit.scores.text import SCORES

LEARNED = ("xgboost", "lightgbm", "mlp")  # on a diffusion LM's trajectory features
NEED_BASE = {"ratio", "difference", "ez_mia", "wbc", "wbc_pro", "probe", "sama", *LEARNED}


@dataclass(frozen=True)
class Catalogue:
    reader: type[TokenReader | LogitReader]  # it turns observations into what the functions take
    functions: Mapping[str, Any]
    learned: tuple[str, ...] = ()
    common_passes: tuple[str, ...] = ()  # further passes of the model that every run makes
    pass_of_score: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.functions, *self.learned]

    def passes(self, scores: Iterable[str]) -> tuple[str, ...]:
        """The further passes that these scores need."""
        needed = {self.pass_of_score[name] for name in scores if name in self.pass_of_score}
        return tuple(sorted(needed.union(self.common_passes)))


OF_CAUSAL_LMS = Catalogue(TokenReader, SCORES)
OF_CLASSIFIERS = Catalogue(LogitReader, CLASSIFIER_SCORES)
OF_NETWORKS = Catalogue(LogitReader, CLASSIFIER_SCORES | {"probe": probe})
OF_DIFFUSION_LMS = Catalogue(
    TokenReader,
    DIFFUSION_SCORES,
    LEARNED,
    common_passes=("memorisation",),
    pass_of_score={"sama": "sama", "elbo": "elbo", "ratio": "elbo", "zlib": "elbo"}
    | dict.fromkeys(LEARNED, "trajectory"),
)
