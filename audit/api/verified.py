"""`verify`: a folder against itself, its plan and its inputs. It does not import torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fourworld._audit.api.finished import MISFITS, FinishedRun
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.runs.changes import Changes, stated_changes
from fourworld._audit.runs.editions import report_versions
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.runs.issued import ISSUED
from fourworld._audit.runs.ledger import CHECKSUMS
from fourworld._audit.verification.findings import Report, unconfirmed
from fourworld._audit.verification.inputs import Input, check_inputs
from fourworld._audit.verification.links import check_self_contained
from fourworld._audit.verification.queries import check_query_file
from fourworld._audit.verification.renderings import Renderings, check_older_renderings, check_renderings
from fourworld._audit.verification.reports import StatedReport, damaged, warning_kinds
from fourworld._audit.verification.traces import check_commitment
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256


class Verification(Frozen):
    manifest_sha256: str
    files: tuple[str, ...]  # whose findings were compared with those that follow from the observations
    unconfirmed: tuple[str, ...] = ()  # what an earlier release found, and today's tests do not; a sentence each
    unchecked: tuple[str, ...] = ()  # the user's own scores, whose stored values are taken as observations
    plan_sha256: str | None = None  # a folder of format 1 has none
    unchecked_files: tuple[str, ...] = ()  # that only other versions of the software could render again
    inputs: tuple[str, ...] = ()  # the roles of the exhibits whose files were checked
    unchecked_inputs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was and was not checked, in sentences


class NotConfirmed(InputError):
    """The files are whole, but an earlier release wrote a finding that today's tests do not confirm. Exit status 3."""

    def __init__(self, message: str, verification: Verification) -> None:
        super().__init__(message, verification)
        self.verification = verification

    def __str__(self) -> str:
        return str(self.args[0])


def _check_plan(run: FinishedRun, lodged: str | None) -> None:
    if lodged is not None and run.manifest.plan_sha256 != lodged.strip().lower():
        raise InputError(
            f"{run.folder.manifest_path}: is not of the plan that was lodged. Its plan's hash is "
            f"{run.manifest.plan_sha256 or 'missing'}. The inputs, the settings or the edition differ from the dry "
            "run's."
        )


def _note_on_the_plan(run: FinishedRun, changes: Changes, *, is_lodged: bool) -> str:
    """A plan covers the report only as the run wrote it."""
    changed = ", ".join(f"{name} = {value}" for name, value in changes.items())
    if changes and is_lodged:
        raise InputError(
            f"{run.folder.path / 'report.json'}: is not of the plan that was lodged. It was written again, with "
            f"{changed}. `fourworld report` without options writes the report that was planned."
        )
    if changes:
        return f"Not as planned: the report was written again, with {changed}. No lodged plan covers it."
    if is_lodged:
        return "Checked: the plan is the one that was lodged."
    if run.manifest.plan_sha256 is None:
        return "Not checked: that the plan was fixed beforehand. A folder of format 1 has no hash of its plan."
    return f"Not checked: that the plan was fixed beforehand. Its hash is {run.manifest.plan_sha256}; see --plan."


def _recomputed(run: FinishedRun, stated: StatedReport, changes: Changes) -> Report:
    computed: Report = run.analyse(changes).model_dump(mode="json")
    of_the_run = {name: one for name, one in computed["versions"].items() if name not in report_versions()}
    of_the_report = {name: one for name, one in stated.content["versions"].items() if name in report_versions()}
    return computed | {"versions": of_the_run | of_the_report}


def _check_report(run: FinishedRun, stated: StatedReport, computed: Report) -> tuple[Renderings, list[str]]:
    """Gives what is known of its files, and the findings that are not confirmed."""
    if stated.has_older_findings:
        stated.check_is_of_the_same_run(computed, run.folder.stored())
        return check_older_renderings(stated, run.manifest.kind), unconfirmed(stated.content, computed)
    result = run.workflow.result.model_validate_json(json.dumps(stated.content))
    stated.check_equals(result.model_dump(mode="json"), computed)
    return check_renderings(stated, run.page(result)), []


def _notes_on_the_report(stated: StatedReport, computed: Report, renderings: Renderings) -> list[str]:
    folder, notes = stated.path.parent, []
    if stated.has_older_findings:
        notes.append(
            f"Edition {stated.editions.findings} wrote this report. Its findings were compared with today's, and its "
            "sentences and supporting figures were not."
        )
        lacking = warning_kinds(computed) - warning_kinds(stated.content)
        notes += [f"Today's report adds: {one['message']}" for one in computed["warnings"] if one["kind"] in lacking]
    elif stated.is_older:
        notes.append("An earlier release worded this report. All but its sentences was recomputed.")
    if renderings.as_issued:
        notes.append(
            f"Not rendered again, since other versions of the software made them, but as {CHECKSUMS} lists them: "
            f"{', '.join(renderings.as_issued)}. That list's SHA-256 is {file_sha256(folder / CHECKSUMS)}."
        )
    if renderings.unchecked:
        notes.append(
            f"Not checked, since only their own release could render them: {', '.join(renderings.unchecked)}. Do not "
            "take them on trust: `fourworld report` writes today's, and keeps these."
        )
    if (folder / ISSUED).is_symlink() or (folder / ISSUED).exists():
        notes.append(f"Not checked: the reports of earlier releases in {ISSUED}/.")
    if own_scores := computed.get("own_scores"):
        notes.append(f"Not checked: that these scores' code gave their stored values: {', '.join(own_scores)}.")
    return notes


def verify(
    *,
    folder: str | Path,
    plan: str | None = None,
    commitment: str | None = None,
    inputs: Sequence[Input] = (),
    find_inputs: bool = False,
) -> Verification:
    """Returns only if every finding of the report has been recomputed. Raises `InputError` at the first difference.

    For a whole folder of an earlier release, whose findings today's tests do not all give, that error is
    `NotConfirmed`. `plan` is the hash that the dry run printed. `inputs` are files, folders or objects that the run is
    said to have read; with `find_inputs`, the others are sought by name in the current folder. `commitment` is the one
    that was published for a trace's marks.
    """
    check_self_contained(Path(folder))
    run = FinishedRun(RunFolder(Path(folder)))
    manifest, queries = run.manifest, run.folder.path / "queries.json"
    _check_plan(run, plan)
    notes = check_commitment(manifest, commitment, run.folder.manifest_path)
    if isinstance(manifest, AuditManifest) and queries.is_file():
        check_query_file(queries, manifest)
    given: Any = inputs if isinstance(inputs, list | tuple) else [inputs]
    exhibits = check_inputs(manifest.exhibits, given, find=find_inputs)

    stated = StatedReport.of(run.folder)
    try:
        changes = stated_changes(manifest, stated.content)
        notes.append(_note_on_the_plan(run, changes, is_lodged=plan is not None))
        computed = _recomputed(run, stated, changes)
        renderings, not_confirmed = _check_report(run, stated, computed)
        notes += _notes_on_the_report(stated, computed, renderings)
    except MISFITS as error:
        raise damaged(stated.path, error) from error
    verification = Verification(
        manifest_sha256=stated.content["manifest_sha256"],
        plan_sha256=manifest.plan_sha256,
        files=tuple(renderings.checked),
        unconfirmed=tuple(not_confirmed),
        unchecked=computed.get("own_scores", ()),
        unchecked_files=(*renderings.as_issued, *renderings.unchecked),
        inputs=tuple(exhibits.checked),
        unchecked_inputs=tuple(exhibits.unchecked),
        notes=(*exhibits.notes, *notes),
    )
    if not_confirmed:
        raise NotConfirmed(
            f"{stated.path}: states findings of an earlier release that today's tests do not confirm. Do not rely on "
            "those. `fourworld report` writes today's report, and keeps this one.",
            verification,
        )
    return verification
