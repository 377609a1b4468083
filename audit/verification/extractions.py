"""What the manifest of an extraction must satisfy."""

from collections.abc import Sequence

import numpy as np

from fourworld._audit.extract.forks import LEAD
from fourworld._audit.extract.manifest import ExtractManifest, Scan, Text, joined
from fourworld._audit.verification.consistency import (
    Observations,
    check_observations_are_used,
    require,
    require_distinct,
)
from fourworld._shadows.observations import HALF_WINDOW


def _check_scan(scan: Scan, texts: Sequence[Text], observations: Observations, place: str) -> None:
    lengths = np.diff(joined(observations, scan.observations).offsets).tolist()
    require(lengths == [HALF_WINDOW] * len(scan.windows), place, "its windows are not those that were answered")
    scanned = {window.text for window in scan.windows}
    require(scanned == {number for number, text in enumerate(texts) if text.windows}, place, "a text is left out")
    for text, prompt_start, start, stop in scan.windows:
        require(0 <= prompt_start <= start <= stop <= len(texts[text].text), place, "a window lies outside its text")


def check_extraction(manifest: ExtractManifest, observations: Observations) -> None:
    require(1e-6 <= manifest.alpha <= 0.5, "alpha", "is no error rate")
    texts, model, base = manifest.texts, manifest.model, manifest.base
    require_distinct(((text.role, text.id) for text in texts), "texts")
    check_observations_are_used(manifest, model.observations + (base.observations if base else ()))
    for arrays in observations.values():
        require((arrays["log_probs"] <= 0).all(), "observations", "one holds no log-probabilities")
    _check_scan(model.scan, texts, observations, "model")
    if base:
        _check_scan(base, [text for text in texts if text.role == "claims"], observations, "base")
    require(
        all(0 <= one.window < len(model.scan.windows) for one in model.writings), "model", "a writing has no window"
    )

    versions = model.versions
    require_distinct(versions.shared, "model")
    places = [*versions.shared, *(fork.place for one in versions.forks for fork in one.forks)]
    read = len(joined(observations, versions.read).log_probs)
    require(all(LEAD <= place < read for place in places), "model", "a place of a version was not read")
