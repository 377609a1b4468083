"""The folder of a measurement of leakage, from format 2 to format 3."""

from typing import Any

from fourworld._audit.runs.migrations.format_2.probes import as_medians
from fourworld._shadows.observations import Arrays


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Every folder held its records' text and the models' answers."""
    return manifest | {"keeps_text": True}


def upgraded_observations(observations: dict[str, Arrays], manifest: dict[str, Any]) -> dict[str, Arrays]:
    """By key. `manifest` is of format 2."""
    return {key: as_medians(arrays) for key, arrays in observations.items()}
