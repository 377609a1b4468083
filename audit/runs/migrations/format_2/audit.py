"""The folder of an audit, from format 2 to format 3."""

from typing import Any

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
    return observations
