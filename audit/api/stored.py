"""Writing a folder's report again from what it stores. It does not import torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fourworld._audit.api.finished import FinishedRun
from fourworld._audit.api.workflows import Result
from fourworld._audit.runs.changes import Changes
from fourworld._audit.runs.editions import report_versions
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.runner import check_alpha
from fourworld._audit.scores.classifier import ClassifierScore
from fourworld._audit.scores.text import Score
from fourworld._audit.study.own_scores import store_own_values
from fourworld._audit.verification.reports import check_manifest_is_the_reports
from fourworld._families.errors import InputError


def _changes(run: FinishedRun, asked: Mapping[str, Sequence[object]], *, has_own_scores: bool) -> Changes:
    changeable = run.workflow.changeable
    changes: dict[str, object] = {name: values for name, values in asked.items() if values}
    if "alpha" in changeable and len(asked["alphas"]) == 1:
        del changes["alphas"]
        changes["alpha"] = asked["alphas"][0]
    if not changes.keys() <= set(changeable) or (has_own_scores and "scores" not in changeable):
        raise InputError(
            f"{run.folder.path}: is a run of `{run.manifest.kind}`, whose tests are fixed before the model or the "
            f"set is seen. Give {'only one --alpha' if changeable else 'no options'}."
        )
    return changes


def report(
    *,
    folder: str | Path,
    alphas: Sequence[float] = (),
    scores: Sequence[str] = (),
    calibrators: Sequence[str] = (),
    own_scores: Mapping[str, Score | ClassifierScore] | None = None,
) -> Result:
    """Analyse the stored observations again, and write the report. An audit or a trace takes only one α.

    The report of an earlier release is kept, in a subfolder.
    """
    for alpha in alphas:
        check_alpha(alpha)
    run_folder = RunFolder(Path(folder))
    asked: dict[str, Sequence[object]] = {"alphas": alphas, "scores": scores, "calibrators": calibrators}
    run = FinishedRun(run_folder)
    changes = _changes(run, asked, has_own_scores=bool(own_scores))
    run_folder.check_writable(run.manifest.kind)
    with run_folder.locked():
        if run.manifest.outcomes_sha256 is None:  # before format 3, only the report held a hash of all of it
            check_manifest_is_the_reports(run_folder)
        store_own_values(run_folder, own_scores or {})
        result = run.analyse(changes)
        result = result.model_copy(update={"versions": result.versions | report_versions()})
        run_folder.publish(run.page(result))
    return result
