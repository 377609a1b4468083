"""A folder's report.json against its manifest, and against what today's tests give."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fourworld._audit.runs.editions import Editions, todays_editions
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.verification.findings import Report, subjects
from fourworld._audit.verification.places import Place, differences
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256, read_bytes

DO_NOT_RELY = "Do not rely on this report. Ask for the folder as it was written."

_PROSE = {"sentence", "reasons", "message", "description", "assumptions", "blind_spots"}  # fields, at any depth


def check_not_newer(editions: Editions, path: Path) -> None:
    if todays_editions().is_behind(editions):
        raise InputError(f"{path}: is of a later edition than this version knows. Upgrade fourworld.")


def _check_manifest_has(sha256: object, run: RunFolder) -> None:
    if sha256 != file_sha256(run.manifest_path):
        raise InputError(f"{run.manifest_path}: is not the manifest that report.json was made from. {DO_NOT_RELY}")


def check_manifest_is_the_reports(run: RunFolder) -> None:
    """If the folder has a report that can be read."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
        _check_manifest_has(json.loads((run.path / "report.json").read_bytes())["manifest_sha256"], run)


@dataclass(frozen=True)
class StatedReport:
    path: Path
    content: Report
    editions: Editions

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        path = run.path / "report.json"
        try:
            content = json.loads(read_bytes(path))
            editions, manifest_sha256 = Editions.of(content["versions"]), content["manifest_sha256"]
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise damaged(path, error) from error
        _check_manifest_has(manifest_sha256, run)
        check_not_newer(editions, path)
        # Less is checked of an older report, so none may claim to be older than its run.
        if editions.is_behind(Editions.of(run.stored()["versions"])):
            raise InputError(f"{path}: claims an edition from before its own run. {DO_NOT_RELY}")
        return cls(path, content, editions)

    @property
    def has_older_findings(self) -> bool:
        return self.editions.findings < todays_editions().findings

    @property
    def is_older(self) -> bool:
        return self.editions.is_behind(todays_editions())

    def _require(self, holds: bool, place: str) -> None:
        if not holds:
            raise InputError(
                f"{self.path}: does not follow from the stored observations, first at {self.path.name}/{place}. "
                f"{DO_NOT_RELY}"
            )

    def check_equals(self, with_defaults: Report, computed: Report) -> None:
        """For today's edition of the findings. Only an earlier wording excuses anything, and only its sentences."""
        for place in differences(with_defaults, computed):
            self._require(self.is_older and _is_prose(place), "/".join(place))

    def check_is_of_the_same_run(self, computed: Report, manifest: Report) -> None:
        """For an earlier edition: what every release takes over from the manifest, here as that was stored."""
        kind = computed["kind"]
        self._require(subjects(self.content, kind) == subjects(computed, kind), "the list of what was tested")
        self._require(_exhibits(self.content) == _exhibits(manifest), "exhibits")
        for warning in sorted(warning_kinds(manifest) & warning_kinds(computed)):
            self._require(warning in warning_kinds(self.content), f"warnings/{warning}")


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: is damaged ({' '.join(repr(error).split())[:200]}). {DO_NOT_RELY}")


def warning_kinds(report: Report) -> set[str]:
    return {warning["kind"] for warning in report["warnings"]}


def _is_prose(place: Place) -> bool:
    return place[0] == "arms" or not _PROSE.isdisjoint(place)


def _exhibits(report: Report) -> list[object]:
    return [(one["role"], one["sha256"], one.get("records"), one.get("files", [])) for one in report["exhibits"]]
