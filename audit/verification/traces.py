"""What the manifest of a trace must satisfy, and its keys against a commitment."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from fourworld._audit.marks.manifest import Answers, TraceManifest
from fourworld._audit.runs.folder import Manifest
from fourworld._audit.verification.consistency import (
    Observations,
    check_observations_are_used,
    require,
    require_distinct,
)
from fourworld._audit.verification.reports import DO_NOT_RELY
from fourworld._families.errors import InputError
from fourworld._families.marks.batches import Channel, Coverage, checkable_commitments


def _check_answers(answers: Answers, sites: int, observations: Observations, place: str) -> None:
    log_probs = observations[answers.observation]["log_probs"]
    require(log_probs.ndim == 1 and np.isfinite(log_probs).all(), place, "its answers are no log-probabilities")
    require(len(answers.spans) == sites, place, "it does not answer for each site")
    spans = sorted(span for both in answers.spans for span in both)
    edges = [0, *(edge for span in spans for edge in span), len(log_probs)]
    require(edges == sorted(edges), place, "its spans overlap, or lie outside its answers")


def _check_reading(manifest: TraceManifest, observations: Observations) -> None:
    observation = observations[manifest.model.observation]
    reading = observation.get("reading")
    require((reading is not None) == manifest.reads_weights, "reads_weights", "the observation says otherwise")
    if reading is not None:
        require(bool(manifest.base and manifest.base.spans == manifest.model.spans), "base", "it read other tokens")
        is_whole = reading.shape == observation["log_probs"].shape and bool(np.isfinite(reading).all())
        require(is_whole, "model", "its weights were not read for each token")


def _is_covered(channel: Channel, manifest: TraceManifest, coverage: Coverage) -> bool:
    of_channels = zip(*(batch.seals for batch in manifest.batches), strict=True)
    return channel.seals in list(of_channels)[: coverage.channels]


def _check_keys(manifest: TraceManifest) -> None:
    batches, disclosed = manifest.batches, manifest.disclosed
    require(len({len(batch.seals) for batch in batches}) == 1, "commitment", "a batch lacks a copy's seal")
    require(all(len(channel.keys) == len(batches) for channel in disclosed), "disclosed", "a batch lacks its key")
    coverage = checkable_commitments(batches, disclosed).get(manifest.commitment, Coverage(0, 0))
    require(
        all(coverage.batches == len(batches) and _is_covered(channel, manifest, coverage) for channel in disclosed),
        "commitment",
        "the keys, the copies' names, the texts or the sites are not those that were committed to",
    )
    # Otherwise two tests, or two sites, would share their coins.
    require_distinct((seal for batch in batches for seal in batch.seals), "seals")
    require_distinct((channel.name for channel in disclosed), "disclosed")
    require_distinct((key.lower() for channel in disclosed for key in channel.keys), "disclosed")
    for batch in batches:
        require_distinct((text.id for text in batch.texts), "texts")


def check_trace(manifest: TraceManifest, observations: Observations) -> None:
    require(1e-6 <= manifest.alpha <= 0.5, "alpha", "is no error rate")
    _check_keys(manifest)
    for text in manifest.texts:
        is_placed = all(site.start >= 0 and text.text.startswith(site.wording, site.start) for site in text.sites)
        is_ordered = all(earlier.end <= later.start for earlier, later in pairwise(text.sites))
        require(is_placed and is_ordered, "texts", "a site is not in its place")

    of_base = manifest.base.observation if manifest.base else None
    check_observations_are_used(manifest, [manifest.model.observation, of_base])
    sites = sum(len(text.sites) for text in manifest.texts)
    _check_answers(manifest.model, sites, observations, "model")
    if manifest.base:
        _check_answers(manifest.base, sites, observations, "base")
    _check_reading(manifest, observations)


def check_commitment(manifest: Manifest, published: str | None, path: Path) -> list[str]:
    """Gives the sentences on what is known of the keys."""
    if not isinstance(manifest, TraceManifest):
        if published is not None:
            raise InputError(f"{path}: is no trace, and has no commitment. Leave out --commitment.")
        return []
    checkable = checkable_commitments(manifest.batches, manifest.disclosed)
    commitment = manifest.commitment if published is None else published.strip().lower()
    if commitment not in checkable and manifest.disclosed:
        raise InputError(
            f"{path}: its keys, copies, texts or sites are not those of the commitment {commitment}. {DO_NOT_RELY}"
        )
    if commitment not in checkable and commitment != manifest.commitment:
        raise InputError(f"{path}: its texts, sites or seals are not those of the commitment {commitment}.")
    if commitment not in checkable:
        return ["Not checked: the commitment. It needs the copies' keys, and no finding called for any."]

    coverage = checkable[commitment]
    covered = [copy.name for copy in manifest.disclosed if _is_covered(copy, manifest, coverage)]
    fixed = f"the texts, the sites and the keys of {', '.join(covered)}" if covered else "the texts and the sites"
    if published is None:
        sentences = [
            f"Checked: the commitment that the report states, {commitment}, fixes {fixed}.",
            "Not checked: that this commitment was published beforehand. Give the published one as --commitment.",
        ]
    else:
        sentences = [f"Checked: the published commitment fixes {fixed}."]
    if coverage.batches < len(manifest.batches):
        sentences.append(
            f"Not checked: that commitment covers only {coverage.batches} of the {len(manifest.batches)} batches, and "
            "the p-values count all. Do not rely on them without a later commitment, or a trace with --before."
        )
    if later := [copy.name for copy in manifest.disclosed if copy.name not in covered]:
        sentences.append(
            f"Not checked: the keys of {', '.join(later)}, which that commitment does not cover. Do not rely on a "
            "finding about those copies without a later commitment."
        )
    if withheld := manifest.tested_copies - len(manifest.disclosed):
        sentences.append(
            f"Withheld: {withheld} of {manifest.tested_copies} copies. The report says nothing of them, and its "
            "p-values are adjusted for all."
        )
    return sentences
