"""From format 2 to format 3: what every kind of folder needs. Each kind has a file for the rest."""

from pathlib import PurePath
from typing import Any

from fourworld._audit.runs.migrations.format_2 import audit, leakage, search, study, trace
from fourworld._shadows.observations import Arrays

EDITION = 2  # of every manifest of this format

_KINDS = {"audit": audit, "study": study, "leakage": leakage, "search": search, "trace": trace}


def check(manifest: dict[str, Any]) -> None:
    if not manifest["plan_sha256"] or int(manifest["versions"]["edition"]) != EDITION:
        raise ValueError("it claims format 2, and lacks the plan's hash or the edition of that format")


def _without_paths(manifest: dict[str, Any]) -> dict[str, Any]:
    """An exhibit had the absolute path at which the run found it, and a warning might call it by that."""
    exhibits, warnings = [dict(exhibit) for exhibit in manifest["exhibits"]], manifest["warnings"]
    for exhibit in exhibits:
        if path := exhibit.pop("path", None):
            warnings = [one | {"message": one["message"].replace(path, PurePath(path).name)} for one in warnings]
    return manifest | {"exhibits": exhibits, "warnings": warnings}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    upgraded: dict[str, Any] = _KINDS[manifest["kind"]].upgraded_manifest(manifest)
    return _without_paths(upgraded) | {"format": 3}


def upgraded_observations(observations: dict[str, Arrays], manifest: dict[str, Any]) -> dict[str, Arrays]:
    upgraded: dict[str, Arrays] = _KINDS[manifest["kind"]].upgraded_observations(observations, manifest)
    return upgraded
