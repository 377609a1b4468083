"""The plan's hash: one figure for all that is fixed before a model is seen.

It is computed from the manifest's JSON, so that a field which a later release adds changes no stored hash. A dry run
computes it from the same fields, which it already knows.
"""

from collections.abc import Mapping
from typing import Any

from fourworld._shadows.design import digest

# Known only once the model is seen, or particular to the machine. A new field of a manifest is part of the plan
# unless it is named here.
OUTCOMES = frozenset(
    {
        "base",
        "commitment",  # a trace's plan has the texts and the seals, from which it follows
        "disclosed",  # the keys that a trace's findings need
        "model",
        "observations",
        "outcomes_sha256",
        "plan_sha256",
        "queries_sha256",
        "recipes",  # as settled for the device, and perhaps matched; the plan has `planned_recipes`
        "search",  # of the training set, which may be disclosed long after the plan was lodged
        "shadows",
        "shadows_base",
        "spellings",
        "warnings",
    }
)
# Without the weights, the plan is made before anything is known of the model.
ROLES_OF_THE_MODEL = ("audited model", "observations")


def plan_sha256(manifest: Mapping[str, Any]) -> str:
    plan = {name: value for name, value in manifest.items() if name not in OUTCOMES}
    plan["versions"] = manifest["versions"]["edition"]
    plan["exhibits"] = [
        _wherever_it_lies(exhibit) for exhibit in manifest["exhibits"] if exhibit["role"] not in ROLES_OF_THE_MODEL
    ]
    if "points" in manifest:
        plan["points"] = list(map(_study_settings, manifest["points"]))
    if "claims" in manifest:
        plan["claims"] = list(map(_however_it_is_worded, manifest["claims"]))
    return digest(plan)


def outcomes_sha256(manifest: Mapping[str, Any]) -> str:
    """Of the whole manifest, so that it covers what the plan leaves out, such as the warnings."""
    return digest({name: value for name, value in manifest.items() if name != "outcomes_sha256"})


def _however_it_is_worded(claim: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in claim.items() if name != "untested"}


def _wherever_it_lies(exhibit: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in exhibit.items() if name != "name"}


def _study_settings(point: Mapping[str, Any]) -> list[Any]:
    """A study's plan is its settings, since discovery may choose its targets later. The device settles precision."""
    spec = point["spec"]
    return [point["swept"], spec | {"recipe": spec["recipe"] | {"precision": None}}]
