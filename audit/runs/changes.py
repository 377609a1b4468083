"""What a report has otherwise than its run planned, since `report` was asked for it."""

from collections.abc import Mapping
from typing import Any

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.runner import check_alpha

Changes = Mapping[str, Any]  # an audit's or a trace's "alpha"; a study's "alphas", "scores" and "calibrators"


def _planned_alpha(manifest: Manifest) -> float | None:
    return getattr(manifest, "alpha", None)


def stated_changes(manifest: Manifest, report: Mapping[str, Any]) -> Changes:
    """From report.json. A study lists them, and an audit or a trace states its α."""
    if _planned_alpha(manifest) is None:
        return dict(report.get("changes", {}))
    check_alpha(report["alpha"])
    return {} if report["alpha"] == _planned_alpha(manifest) else {"alpha": report["alpha"]}


def alpha_warnings(manifest: Manifest, changes: Changes) -> list[Notice]:
    planned = _planned_alpha(manifest)
    if changes.get("alpha", planned) == planned:
        return []
    message = (
        f"The run planned α = {planned:g}, and this report was written again with α = {changes['alpha']:g}. An error "
        "rate that is chosen once the results are known is no guarantee."
    )
    return [Notice(kind="alpha-changed", message=message)]
