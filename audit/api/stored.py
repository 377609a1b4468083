"""What can be done with a run folder alone: render its report again, and verify it. Neither imports torch."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fourworld._audit.claims import analysis as claims
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.leakage import analysis as leakages
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.marks import analysis as traces
from fourworld._audit.marks.manifest import TraceManifest
from fourworld._audit.marks.results import TraceResult
from fourworld._audit.report.audit_files import audit_files
from fourworld._audit.report.leakage_files import leakage_files
from fourworld._audit.report.search_files import search_files
from fourworld._audit.report.study_files import study_files
from fourworld._audit.report.trace_files import trace_files
from fourworld._audit.runs.exhibits import Input, check_inputs
from fourworld._audit.runs.folder import EDITION, Manifest, RunFolder, report_versions
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.runs.migrations import format_1
from fourworld._audit.runs.runner import check_alpha
from fourworld._audit.scores.classifier import ClassifierScore
from fourworld._audit.scores.text import Score
from fourworld._audit.search import analysis as searches
from fourworld._audit.search.manifest import SearchManifest
from fourworld._audit.search.results import SearchResult
from fourworld._audit.study import analysis as studies
from fourworld._audit.study.manifest import StudyManifest
from fourworld._audit.study.own_scores import with_earlier_own_scores, without_own_scores
from fourworld._audit.study.results import StudyResult
from fourworld._audit.verification.audits import check_audit
from fourworld._audit.verification.consistency import Inconsistent, check_exhibits
from fourworld._audit.verification.findings import DO_NOT_RELY, compare
from fourworld._audit.verification.leakages import check_leakage
from fourworld._audit.verification.queries import check_query_file
from fourworld._audit.verification.renderings import check_renderings
from fourworld._audit.verification.searches import check_search
from fourworld._audit.verification.studies import check_study
from fourworld._audit.verification.traces import check_commitment, check_trace
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256, read_bytes

Result = AuditResult | StudyResult | LeakageResult | SearchResult | TraceResult


class Verification(Frozen):
    manifest_sha256: str
    files: tuple[str, ...]  # the reports that follow from the observations
    unchecked: tuple[str, ...]  # the user's own scores, which the folder alone cannot recompute
    plan_sha256: str | None = None  # a folder of format 1 has none
    unchecked_files: tuple[str, ...] = ()  # that only other versions of the software could render again
    inputs: tuple[str, ...] = ()  # the roles of the exhibits whose files were checked
    unchecked_inputs: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()  # made since the report was written; what they affect was not checked
    changed_claims: tuple[str, ...] = ()  # the ids of those whose verdict or p-value this release gives otherwise
    notes: tuple[str, ...] = ()  # all of this, in sentences


@dataclass(frozen=True)
class _Kind:
    read: Callable[[RunFolder], Manifest]
    check: Callable[..., None]  # takes the manifest and its observations
    result: type[Result]
    files: Callable[..., dict[str, bytes]]  # takes the result


_KINDS = {
    "audit": _Kind(claims.read_manifest, check_audit, AuditResult, audit_files),
    "study": _Kind(lambda run: run.read(StudyManifest), check_study, StudyResult, study_files),
    "leakage": _Kind(lambda run: run.read(LeakageManifest), check_leakage, LeakageResult, leakage_files),
    "search": _Kind(lambda run: run.read(SearchManifest), check_search, SearchResult, search_files),
    "trace": _Kind(lambda run: run.read(TraceManifest), check_trace, TraceResult, trace_files),
}


def _kind(run: RunFolder) -> _Kind:
    if (name := run.kind()) not in _KINDS:
        raise run.damaged(f"kind: {name!r} is unknown to this version")
    return _KINDS[name]


@contextmanager
def _blaming_the_manifest(run: RunFolder) -> Iterator[None]:
    """The checks name most faults. The other side may have written the manifest, so any other is bad input too."""
    try:
        yield
    except Inconsistent as error:
        raise run.damaged(str(error)) from error
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise run.damaged(f"its parts do not fit together: {error!r}") from error


def _checked_manifest(run: RunFolder, kind: _Kind) -> Manifest:
    manifest = kind.read(run)
    _check_not_newer(int(manifest.versions["edition"]), run.manifest_path)
    observations = run.observations(manifest)
    run.check_plan_is_intact()
    with _blaming_the_manifest(run):
        check_exhibits(manifest)
        kind.check(manifest, observations)
    return manifest


def checked_manifest(run: RunFolder) -> Manifest:
    return _checked_manifest(run, _kind(run))


def _check_not_newer(edition: int, path: Path) -> None:
    if edition > EDITION:
        raise InputError(f"{path}: is of edition {edition}, and this version knows {EDITION}. Upgrade fourworld.")


def _analyse(
    run: RunFolder, alphas: Sequence[float], changes: Mapping[str, Sequence[object]], own_scores: Mapping[str, Any]
) -> Result:
    kind = run.kind()
    if own_scores:  # an error in the user's function is not the manifest's
        return studies.analyse(run, changes, own_scores)
    with _blaming_the_manifest(run):
        if kind == "audit":
            return claims.analyse(run, alphas[0] if alphas else None)
        if kind == "trace":
            return traces.analyse(run, *alphas)
        if kind == "search":
            return searches.analyse(run)
        return leakages.analyse(run) if kind == "leakage" else studies.analyse(run, changes, {})


def report(
    *,
    folder: str | Path,
    alphas: Sequence[float] = (),
    scores: Sequence[str] = (),
    calibrators: Sequence[str] = (),
    own_scores: Mapping[str, Score | ClassifierScore] | None = None,
) -> Result:
    """Analyse the stored observations again, and write the report. An audit or a trace takes only one α."""
    run = RunFolder(Path(folder))
    kind, command = _kind(run), run.kind()
    for alpha in alphas:
        check_alpha(alpha)
    if command in ("audit", "trace") and (scores or calibrators or own_scores or len(alphas) > 1):
        run_name = "an audit" if command == "audit" else "a trace"
        raise InputError(
            f"{folder}: is {run_name}, whose tests are fixed before the model is seen. Give only one --alpha."
        )
    if command == "leakage" and (alphas or scores or calibrators or own_scores):
        raise InputError(f"{folder}: is a report on leakage, which takes no options. Run `leakage` for other scores.")
    if command == "search" and (alphas or scores or calibrators or own_scores):
        raise InputError(f"{folder}: is a search, which has no error rate or scores. Give no options.")
    run.check_writable(command)
    changes: dict[str, Sequence[object]] = {"alphas": alphas, "scores": scores, "calibrators": calibrators}
    with run.locked():
        _checked_manifest(run, kind)
        result = _analyse(run, alphas, changes, own_scores or {})
        result = result.model_copy(update={"versions": result.versions | report_versions()})
        if isinstance(result, StudyResult):
            result = with_earlier_own_scores(result, run)
        with _blaming_the_manifest(run):
            files = kind.files(result)
        run.publish(files)
    return result


def _check_plan(run: RunFolder, manifest: Manifest, lodged: str | None) -> str:
    """Gives the sentence on what is known of the plan."""
    if lodged is None:
        if manifest.plan_sha256 is None:
            return "Not checked: that the plan was fixed beforehand. A folder of format 1 has no hash of its plan."
        return f"Not checked: that the plan was fixed beforehand. Its hash is {manifest.plan_sha256}; see --plan."
    if manifest.plan_sha256 != lodged.strip().lower():
        raise InputError(
            f"{run.manifest_path}: is not of the plan that was lodged. Its plan's hash is "
            f"{manifest.plan_sha256 or 'missing'}. The inputs, the settings or the edition differ from the dry run's."
        )
    return "Checked: the plan is the one that was lodged."


def _stated_report(run: RunFolder, kind: _Kind, manifest: Manifest) -> tuple[dict[str, Any], Result, int]:
    """report.json as it was written and as a result, and the edition that it states."""
    path = run.path / "report.json"
    try:
        content = read_bytes(path)
        written, stated = json.loads(content), kind.result.model_validate_json(content)
        edition = int(stated.versions.get("edition", format_1.EDITION))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is damaged ({' '.join(str(error).split())[:200]}). {DO_NOT_RELY}") from error
    if stated.manifest_sha256 != file_sha256(run.manifest_path):
        raise InputError(f"{run.manifest_path}: is not the manifest that {path.name} was made from. {DO_NOT_RELY}")
    _check_not_newer(edition, path)
    # Less is checked of an older report, so none may claim to be older than its run.
    if edition < int(manifest.versions["edition"]):
        raise InputError(f"{path}: claims an edition from before its own run. {DO_NOT_RELY}")
    return written, stated, edition


def _recomputed(run: RunFolder, stated: Result) -> Result:
    """With the options that the stated report was made with."""
    alphas = [stated.alpha] if isinstance(stated, AuditResult | TraceResult) else []
    for alpha in alphas:
        check_alpha(alpha)
    computed = _analyse(run, alphas, stated.changes if isinstance(stated, StudyResult) else {}, {})
    of_the_run = {name: version for name, version in computed.versions.items() if name not in report_versions()}
    of_the_report = {name: version for name, version in stated.versions.items() if name in report_versions()}
    return computed.model_copy(update={"versions": of_the_run | of_the_report})


def verify(
    *,
    folder: str | Path,
    plan: str | None = None,
    commitment: str | None = None,
    inputs: Sequence[Input] = (),
    find_inputs: bool = True,
) -> Verification:
    """Check the manifest and its hashes, and recompute the report. Raises `InputError` at the first difference.

    `plan` is the hash that the dry run printed. `inputs` are files, folders or objects that the run is said to have
    read; with `find_inputs`, the others are sought at their recorded paths. `commitment` is the one that was
    published for a trace's marks.
    """
    run = RunFolder(Path(folder))
    kind = _kind(run)
    manifest = _checked_manifest(run, kind)
    notes = [_check_plan(run, manifest, plan), *check_commitment(manifest, commitment, run.manifest_path)]
    if isinstance(manifest, AuditManifest) and (run.path / "queries.json").is_file():
        check_query_file(run.path / "queries.json", manifest)
    given: Any = inputs if isinstance(inputs, list | tuple) else [inputs]
    exhibits = check_inputs(manifest.exhibits, given, find=find_inputs)

    written, stated, edition = _stated_report(run, kind, manifest)
    own_scores = stated.own_scores if isinstance(stated, StudyResult | LeakageResult) else ()
    comparable = without_own_scores(stated) if isinstance(stated, StudyResult) else stated
    computed = _recomputed(run, stated)
    comparison = compare(
        written=written,
        stated=comparable.model_dump(mode="json"),
        computed=computed.model_dump(mode="json"),
        edition=edition,
        path=run.path / "report.json",
    )
    with _blaming_the_manifest(run):
        rendered = kind.files(stated)
    same_matplotlib = stated.versions.get("matplotlib") == report_versions()["matplotlib"]
    files, unchecked_files = check_renderings(
        run.path, rendered, is_older=edition < EDITION, same_matplotlib=same_matplotlib
    )
    if unchecked_files:
        notes.append(
            f"Not checked, since other versions of the software made them: {', '.join(unchecked_files)}. Do not take "
            "them on trust: run `fourworld report` on a copy of the folder, and read what that writes."
        )
    if own_scores:
        notes.append(f"Not recomputed, since their code is not stored: the scores {', '.join(own_scores)}.")
    return Verification(
        manifest_sha256=stated.manifest_sha256,
        plan_sha256=manifest.plan_sha256,
        files=tuple(files),
        unchecked=own_scores,
        unchecked_files=tuple(unchecked_files),
        inputs=tuple(exhibits.checked),
        unchecked_inputs=tuple(exhibits.unchecked),
        corrections=tuple(comparison.corrections),
        changed_claims=tuple(comparison.changed_claims),
        notes=(*exhibits.notes, *notes, *comparison.notes),
    )
