"""From a trace's manifest and observations to its findings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import holm, standardised
from fourworld._audit.marks.manifest import Answers, TraceManifest
from fourworld._audit.marks.results import CopyFinding, ShownSite, TestedBatch, TextFinding, TraceResult
from fourworld._audit.marks.statistic import Values, Weights, agrees, p_value, site_weights
from fourworld._audit.observers.served import SERVED
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._families.files import file_sha256
from fourworld._families.marks.sites import MarkedText
from fourworld._shadows.observations import Arrays

LONG_TEXT_SITES = 30  # a shorter text has next to no power, and would only raise the others' adjustment
SHOWN_SITES, SHOWN_WORDS = 12, 6
SAME_MODEL = Notice(kind="model-is-base", message="The model and its base are the same files, so nothing can be found.")


def _preferences(answers: Answers, per_token: Values) -> Values:
    """For each site, the sum over its tokens with the alternative, less that with the text's own wording."""
    totals = np.append(0, np.cumsum(per_token, dtype=np.float64))
    spans = np.array(answers.spans)  # (sites, wordings, first and stop)
    sums = totals[spans[..., 1]] - totals[spans[..., 0]]
    return sums[:, 1] - sums[:, 0]


def _output_preferences(answers: Answers, observations: Mapping[str, Arrays]) -> Values:
    return _preferences(answers, observations[answers.observation]["log_probs"])


def _weight_preferences(model: Answers, base: Answers, observations: Mapping[str, Arrays]) -> Values:
    """The weights' reading and the gain over the base count alike: each has a spread of about 1."""
    observation = observations[model.observation]
    gains = observation["log_probs"] - observations[base.observation]["log_probs"]
    return _preferences(model, standardised(gains, gains) + observation["reading"])


def preferences(manifest: TraceManifest, observations: Mapping[str, Arrays]) -> tuple[Values, Values | None]:
    """The model's, by the access that the trace had, and the base's if there is one."""
    model, base = manifest.model, manifest.base
    of_base = _output_preferences(base, observations) if base else None
    if base and manifest.reads_weights:
        return _weight_preferences(model, base, observations), of_base
    return _output_preferences(model, observations), of_base


def _findings(tests: Sequence[tuple[Weights, NDArray[np.bool_]]], withheld: int, alpha: float) -> list[dict[str, Any]]:
    """Adjusted together, and for so many `withheld` tests.

    Each of those counts as p = 1, which can only raise the others' adjusted p-values. It does not change those of the
    tests that were passed, if all of them are here, since Holm's value depends only on the smaller p-values.
    """
    p_values = [p_value(weights, coins) for weights, coins in tests]
    adjusted_p_values = holm(p_values + [1.0] * withheld)[: len(tests)]
    return [
        {
            "found": bool(adjusted <= alpha),
            "p_value": p,
            "holm_p_value": adjusted,
            "sites": np.count_nonzero(weights),
            "agreeing": np.count_nonzero(agrees(weights, coins)),
        }
        for (weights, coins), p, adjusted in zip(tests, p_values, adjusted_p_values, strict=True)
    ]


def _long_texts(texts: Sequence[MarkedText]) -> dict[str, list[int]]:
    """By id, where the sites of all their versions stand among all sites."""
    places = defaultdict(list)
    for place, text_id in enumerate(text.id for text in texts for _ in text.sites):
        places[text_id].append(place)
    return {text_id: of_text for text_id, of_text in places.items() if len(of_text) >= LONG_TEXT_SITES}


def _strongest_sites(
    texts: Sequence[MarkedText], weights: Weights, coins: Mapping[str, NDArray[np.bool_]]
) -> tuple[ShownSite, ...]:
    placed = [(text, site) for text in texts for site in text.sites]
    strongest = np.argsort(-np.abs(weights), kind="stable")[: min(SHOWN_SITES, np.count_nonzero(weights))]
    shown = []
    for index in strongest:
        (text, site), prefers_alternative = placed[index], weights[index] > 0
        shown.append(
            ShownSite(
                id=text.id,
                before=site.before(text.text, SHOWN_WORDS),
                preferred=site.alternative if prefers_alternative else site.wording,
                other=site.wording if prefers_alternative else site.alternative,
                after=site.after(text.text, SHOWN_WORDS),
                copies=tuple(name for name, tossed in coins.items() if tossed[index] == prefers_alternative),
            )
        )
    return tuple(shown)


def _warnings(manifest: TraceManifest) -> tuple[Notice, ...]:
    """Those on the model's files are stored. The others follow from what was observed."""
    warnings = list(manifest.warnings)
    if not manifest.exhibits[0].files:  # of the model
        warnings.append(SERVED)
    if manifest.base and manifest.base.observation == manifest.model.observation:
        warnings.append(SAME_MODEL)
    return tuple(warnings)


def result_of(manifest: TraceManifest, observations: Mapping[str, Arrays], manifest_sha256: str) -> TraceResult:
    texts, alpha = manifest.texts, manifest.alpha
    sites = [site for text in texts for site in text.sites]
    weights = site_weights(sites, *preferences(manifest, observations))

    coins = {channel.name: channel.coins(manifest.batches) for channel in manifest.disclosed}
    withheld = manifest.tested_copies - len(manifest.disclosed)
    of_copies = _findings([(weights, tossed) for tossed in coins.values()], withheld, alpha)
    long_texts = _long_texts(texts)
    text_tests = [(weights[at], tossed[at]) for tossed in coins.values() for at in long_texts.values()]
    of_texts = iter(_findings(text_tests, withheld * len(long_texts), alpha))
    copies = tuple(
        CopyFinding(name=name, texts=tuple(TextFinding(id=text, **next(of_texts)) for text in long_texts), **finding)
        for name, finding in zip(coins, of_copies, strict=True)
    )
    return TraceResult(
        alpha=alpha,
        access="weights" if manifest.reads_weights else "outputs",
        copies=copies,
        tested_copies=manifest.tested_copies,
        texts=len({text.id for text in texts}),
        sites=len(sites),
        batches=tuple(
            TestedBatch(date=batch.date, texts=len(batch.texts), sites=sum(len(text.sites) for text in batch.texts))
            for batch in manifest.batches
        ),
        before=manifest.before,
        strongest_sites=_strongest_sites(texts, weights, coins),
        commitment=manifest.commitment,
        warnings=_warnings(manifest) + Notice.of_unread(observations[manifest.model.observation]),
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=manifest_sha256,
    )


def analyse(folder: RunFolder, alpha: float | None = None) -> TraceResult:
    manifest = folder.read(TraceManifest)
    at_alpha = manifest.model_copy(update={"alpha": alpha or manifest.alpha})
    return result_of(at_alpha, folder.observations(manifest), file_sha256(folder.manifest_path))
