"""The plan's hash as format 2 made it. Hashes that were lodged then depend on every line of this file."""

from collections.abc import Mapping
from typing import Any

from fourworld._shadows.design import digest

_OUTCOMES = (
    *("base", "model", "observations", "plan_sha256", "queries_sha256", "recipes"),
    *("search", "shadows", "shadows_base", "spellings", "warnings"),
)


def plan_sha256(manifest: Mapping[str, Any]) -> str:
    plan = {name: value for name, value in manifest.items() if name not in _OUTCOMES}
    plan["versions"] = manifest["versions"]["edition"]
    plan["exhibits"] = [
        {name: value for name, value in exhibit.items() if name not in ("name", "path")}
        for exhibit in manifest["exhibits"]
        if exhibit["role"] not in ("audited model", "observations")
    ]
    if "points" in manifest:
        plan["points"] = [
            [point["swept"], point["spec"] | {"recipe": point["spec"]["recipe"] | {"precision": None}}]
            for point in manifest["points"]
        ]
    return digest(plan)
