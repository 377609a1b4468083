"""The folder of an audit, from format 2 to format 3."""

from typing import Any

from fourworld._audit.runs.migrations.format_2.probes import summed
from fourworld._shadows.observations import Arrays


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    manifest = dict(manifest)
    if manifest.pop("short_shadows", None):  # of `--budget`. They stay in the folder, and no test reads them
        manifest["shadows_needed"] = 0
    if "spellings" in manifest:  # an audit of texts, in which each control was one passage
        manifest["control_passages"] = [1] * len(manifest["controls"])
        manifest["reference"] = manifest.pop("curvature", None) or None
    return manifest


def upgraded_observations(observations: dict[str, Arrays], manifest: dict[str, Any]) -> dict[str, Arrays]:
    """By key. `manifest` is of format 2."""
    return {key: summed(arrays) for key, arrays in observations.items()}


def upgraded_queries(queries: dict[str, Any]) -> dict[str, Any]:
    """A query file of any release. Format 2 asked for the weights by a text under another name."""
    queries = dict(queries)
    if reference := queries.pop("curvature", None):
        queries["weights"] = {"reference": reference, "shared": True}
    return queries
