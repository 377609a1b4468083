"""The folder of a trace, from format 2 to format 3."""

from typing import Any

from fourworld._audit.runs.migrations.format_2.probes import summed
from fourworld._families.marks.coins import Copy
from fourworld._shadows.observations import Arrays


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 2 disclosed every copy, and stored the warnings that now follow from the rest."""
    copies = manifest["copies"]
    seals = [Copy(copy["name"], copy["key"]).seal for copy in copies]
    return {name: value for name, value in manifest.items() if name not in ("copies", "texts")} | {
        "batches": [{"texts": manifest["texts"], "seals": seals}],
        "disclosed": [{"name": copy["name"], "keys": [copy["key"]]} for copy in copies],
        "warnings": [one for one in manifest["warnings"] if one["kind"] not in ("model-served", "model-is-base")],
    }


def upgraded_observations(observations: dict[str, Arrays], manifest: dict[str, Any]) -> dict[str, Arrays]:
    """By key. `manifest` is of format 2."""
    return {key: summed(arrays) for key, arrays in observations.items()}
