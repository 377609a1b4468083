"""From a model's answers to a few numbers for each record. The analysis reads only these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fourworld._audit.calibrators.learned import CONDITIONS
from fourworld._audit.calibrators.tails import Values
from fourworld._audit.leakage.attacks import CORRECTNESS, LABEL_ONLY, QUANTILE, catalogue_of, is_classifier, label_only
from fourworld._audit.leakage.extraction import of_plain_sampling, worth_asking
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.quantiles import quantile_score, regressed_score
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._audit.scores.readers import LogitReader, Subject, TokenReader
from fourworld._shadows.observations import Arrays, Continued

SCORE, TRANSFER = "score ", "transfer "  # they begin the name of an array, and of an attack


@dataclass(frozen=True)
class Measurements:
    scores: dict[str, Values]  # of the attacks that need no fitting to these records' membership any more
    is_correct: Values | None = None  # of a classifier
    memorisation: Values | None = None  # of a diffusion LM
    features: Values | None = None  # (records, features), for the learned attacks
    shadow_memorisation: Values | None = None  # (shadows,): the mean over each one's members
    extraction: Values | None = None  # (spans,): the probability that one try gives each; 0 if it is far too low

    def arrays(self) -> Arrays:
        others = {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return {SCORE + name: values for name, values in self.scores.items()} | others

    @staticmethod
    def are_in(arrays: Arrays) -> bool:
        """And not a model's answers."""
        return not {"logits", "log_probs"} & arrays.keys()

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        scores = {name.removeprefix(SCORE): values for name, values in arrays.items() if name.startswith(SCORE)}
        return cls(scores, **{name: values for name, values in arrays.items() if not name.startswith(SCORE)})


def _unlearned_scores(manifest: LeakageManifest, reader: LogitReader | TokenReader, model: Arrays) -> dict[str, Values]:
    catalogue, rows, scores = catalogue_of(manifest.task), manifest.rows, {}
    for name in manifest.scores:
        if name in catalogue.functions:
            scores[name] = reader.score(catalogue.functions[name])[0]
        elif name == CORRECTNESS:
            scores[name] = reader.accuracy()[0]
        elif name == LABEL_ONLY:
            scores[name] = label_only([row.subject for row in rows], model["logits"])
        elif name == QUANTILE:
            regressed = regressed_score(reader, catalogue, has_base=manifest.base is not None)
            scores[name] = quantile_score(regressed, np.array([row.quantiles for row in rows]))
    return scores


def _transferred(
    manifest: LeakageManifest, observations: Mapping[str, Arrays], features: Values
) -> tuple[dict[str, Values], Values | None]:
    """The scores that were learned from shadows, and those shadows' memorisation."""
    if manifest.shadows_base is None:
        return {}, None
    base = observations[manifest.shadows_base]

    def read(key: str, places: tuple[int, ...]) -> TokenReader:
        return TokenReader([Subject(query=place) for place in places], [observations[key]], base)

    members = [read(shadow.observation, shadow.members) for shadow in manifest.shadows]
    others = [read(shadow.observation, shadow.nonmembers) for shadow in manifest.shadows]
    inside = np.hstack([np.asarray(reader.features()) for reader in members])
    outside = np.hstack([np.asarray(reader.features()) for reader in others])
    scores = {
        TRANSFER + name: learner.fit_predict(inside, outside, features)[0] for name, learner in CONDITIONS.items()
    }
    return scores, np.array([np.asarray(reader.memorisation()).mean() for reader in members])


def _extraction(manifest: LeakageManifest, observations: Mapping[str, Arrays]) -> Values | None:
    rows, model = manifest.rows, observations[manifest.model]
    if not any(row.spans for row in rows):
        return None
    if manifest.top_k is None:
        return of_plain_sampling(rows, model)
    is_asked = worth_asking(rows, model)
    probabilities = np.zeros(len(is_asked))
    if manifest.continued:
        probabilities[is_asked] = Continued(**observations[manifest.continued]).probabilities()
    return probabilities


def measurements_of(manifest: LeakageManifest, observations: Mapping[str, Arrays]) -> Measurements:
    """As they were stored, or from the answers where the folder keeps those."""
    model = observations[manifest.model]
    if not manifest.keeps_text:
        return Measurements.of(model)
    base = observations[manifest.base] if manifest.base else None
    reader = catalogue_of(manifest.task).reader([row.subject for row in manifest.rows], [model], base)
    features = reader.features() if set(LEARNED) & set(manifest.scores) else None
    transferred, of_shadows = ({}, None) if features is None else _transferred(manifest, observations, features[0])
    gaps = reader.memorisation()
    return Measurements(
        scores=_unlearned_scores(manifest, reader, model) | transferred,
        is_correct=reader.accuracy()[0] if is_classifier(manifest.task) else None,
        memorisation=None if gaps is None else gaps[0],
        features=None if features is None else features[0],
        shadow_memorisation=of_shadows,
        extraction=_extraction(manifest, observations),
    )
