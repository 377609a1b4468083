"""From format 1 to format 2."""

from typing import Any

EDITION = 1  # of every manifest and report that states none


def _placed(block: dict[str, Any]) -> dict[str, Any]:
    columns = zip(block["targets"], block["arms"], zip(*block["worlds"], strict=True), strict=True)
    placements = [{"target": target, "arm": arm, "relatives": [], "worlds": worlds} for target, arm, worlds in columns]
    return {"recipe": block["recipe"], "placements": placements}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 2 added the edition, the plan's hash and the hashes of input files. The last two cannot be made up."""
    if "plan_sha256" in manifest or "edition" in manifest["versions"]:
        raise ValueError("it claims format 1, and has the fields of a later format")
    if manifest["kind"] == "classifier-audit":  # it had a form of its own
        manifest = manifest | {"kind": "audit", "blocks": list(map(_placed, manifest["blocks"]))}
    return manifest | {"format": 2, "versions": manifest["versions"] | {"edition": str(EDITION)}}
