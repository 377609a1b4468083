"""Turns a folder of an earlier format into today's as it is read. The files stay as they are.

Each format has a reader that gives the next one. Readers work on plain JSON and arrays, and import none of today's
manifests, so that a later change to those cannot change how an old folder is read.
"""

from typing import Any

from fourworld._audit.runs.migrations import format_1, format_2
from fourworld._shadows.observations import Arrays


def upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format"] == 1:
        return format_2.upgraded_manifest(format_1.upgraded_manifest(stored))
    if stored["format"] == 2:
        format_2.check(stored)
        return format_2.upgraded_manifest(stored)
    raise ValueError(f"no release wrote format {stored['format']!r}")


def upgraded_observations(observations: dict[str, Arrays], stored: dict[str, Any]) -> dict[str, Arrays]:
    """`stored` is the manifest as it was written."""
    if stored["format"] == 1:  # its arrays are those of format 2
        stored = format_1.upgraded_manifest(stored)
    if stored["format"] == 2:
        return format_2.upgraded_observations(observations, stored)
    return observations
