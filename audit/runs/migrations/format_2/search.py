"""The folder of a search, from format 2 to format 3."""

from pathlib import PurePath
from typing import Any

from fourworld._shadows.observations import Arrays

_PARTIAL = "The training set may not be whole. "
_DAMAGES = {
    ": is a link to a file that is missing.": "broken link",
    ": does not end with a line end.": "no line end",
    ": does not end with Arrow's closing mark.": "no closing mark",
}


def _damaged_files(warnings: list[dict[str, str]]) -> dict[str, str]:
    """The other signs of a set that is cut short follow from the list of its files."""
    signs = [warning["message"].removeprefix(_PARTIAL) for warning in warnings if warning["kind"] != "input-skipped"]
    return {
        PurePath(sign.removesuffix(clause)).name: damage
        for sign in signs
        for clause, damage in _DAMAGES.items()
        if sign.endswith(clause)
    }


def _skipped(warnings: list[dict[str, str]], name: str) -> list[str]:
    opening = f"In {PurePath(name)}, "
    return [warning["message"].removeprefix(opening) for warning in warnings if warning["message"].startswith(opening)]


def _claim(claim: dict[str, Any]) -> dict[str, Any]:
    """Format 2 quoted every listed match, and did not name the field."""
    holdings = [
        holding | {"passages": [passage | {"field": ""} for passage in holding["passages"]]}
        for holding in claim["coverage"]["holdings"]
    ]
    return claim | {"coverage": claim["coverage"] | {"holdings": holdings, "unquoted": [], "stock_holdings": []}}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 2 stored its warnings, where format 3 stores what they follow from."""
    warnings = manifest["warnings"]
    return manifest | {
        "warnings": [],
        "max_quoted": manifest["max_matches"],
        "reads_whole_records": False,
        "asides": 0,
        "damaged_files": _damaged_files(warnings),
        "unread_fields": {},
        "skipped": {exhibit["role"]: _skipped(warnings, exhibit["name"]) for exhibit in manifest["exhibits"]},
        "claims": list(map(_claim, manifest["claims"])),
    }


def upgraded_observations(observations: dict[str, Arrays], manifest: dict[str, Any]) -> dict[str, Arrays]:
    """A search has none."""
    return observations
