"""What can be done with a run folder alone: render its report again, and verify it. Neither imports torch."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from audit.claims import analysis as claims
from audit.claims.classifier import analysis as classifiers
from audit.claims.results import AuditResult
from audit.folder import RunFolder
from audit.frozen import Frozen
from audit.leakage import analysis as leakages
from audit.leakage.results import LeakageResult
from audit.report.audit_files import audit_files
from audit.report.leakage_files import leakage_files
from audit.report.study_files import study_files
from audit.runner import check_alpha
from audit.scores.classifier import ClassifierScore
from audit.scores.text import Score
from audit.study import analysis as studies
from audit.study.results import StudyResult
from families.errors import InputError
from families.files import read_bytes

AUDITS = {"audit": claims.analyse, "classifier-audit": classifiers.analyse}  # by the manifest's kind
ROUNDING = 1e-7  # another processor may sum in another order


class Verification(Frozen):
    manifest_sha256: str
    files: tuple[str, ...]  # the reports that follow from the observations
    unchecked: tuple[str, ...]  # the user's own scores, which the folder alone cannot recompute


Result = AuditResult | StudyResult | LeakageResult
RESULTS: dict[str, Any] = {"study": StudyResult, "leakage": LeakageResult}  # any other kind is an audit


def _files(result: Result) -> dict[str, bytes]:
    if isinstance(result, LeakageResult):
        return leakage_files(result)
    return audit_files(result) if isinstance(result, AuditResult) else study_files(result)


def report(
    *,
    folder: str | Path,
    alphas: Sequence[float] = (),
    scores: Sequence[str] = (),
    calibrators: Sequence[str] = (),
    own_scores: Mapping[str, Score | ClassifierScore] | None = None,
) -> Result:
    """Analyse the stored observations again, and write the report. An audit takes one α, and nothing else."""
    run = RunFolder(Path(folder))
    kind = run.kind()
    is_audit = kind in AUDITS
    for alpha in alphas:
        check_alpha(alpha)
    if is_audit and (scores or calibrators or own_scores or len(alphas) > 1):
        raise InputError(
            f"{folder}: is an audit, whose tests are fixed before the model is seen. Give only one --alpha."
        )
    if kind == "leakage" and (alphas or scores or calibrators or own_scores):
        raise InputError(f"{folder}: is a report on leakage, which takes no options. Run `leakage` for other scores.")
    changes: dict[str, Sequence[object]] = {"alphas": alphas, "scores": scores, "calibrators": calibrators}
    with run.locked():
        result: Result
        if kind == "leakage":
            result = leakages.analyse(run)
        else:
            result = AUDITS[kind](run, *alphas) if is_audit else studies.analyse(run, changes, own_scores or {})
        run.publish(_files(result))
    return result


def _difference(stated: Any, found: Any, place: str) -> str | None:
    """The first place at which two JSON values differ by more than rounding."""
    if isinstance(stated, list) and isinstance(found, list):
        stated, found = dict(enumerate(stated)), dict(enumerate(found))
    if isinstance(stated, dict) and isinstance(found, dict) and stated.keys() == found.keys():
        return next(filter(None, (_difference(stated[key], found[key], f"{place}/{key}") for key in stated)), None)
    if isinstance(stated, float) and isinstance(found, float):
        return None if math.isclose(stated, found, rel_tol=ROUNDING, abs_tol=1e-12) else place
    return None if stated == found else place


def verify(*, folder: str | Path) -> Verification:
    """Check every hash and recompute the report. Raises `InputError`, naming the file, at the first difference."""
    run = RunFolder(Path(folder))
    kind, path = run.kind(), run.path / "report.json"
    remedy = "Do not rely on this report. Ask for the folder as it was written."
    try:
        stated = RESULTS.get(kind, AuditResult).model_validate_json(read_bytes(path))
    except ValidationError as error:
        raise InputError(f"{path}: is damaged ({error.errors()[0]['msg']}). {remedy}") from error
    comparable: Frozen = stated
    unchecked = stated.own_scores if isinstance(stated, StudyResult) else ()
    if isinstance(stated, AuditResult):
        check_alpha(stated.alpha)
        found = AUDITS[kind](run, stated.alpha).model_dump(mode="json")
    elif isinstance(stated, LeakageResult):
        found = leakages.analyse(run).model_dump(mode="json")
    else:
        found = studies.analyse(run, stated.changes, {}).model_dump(mode="json")
        metrics = tuple(metric for metric in stated.metrics if metric.score not in unchecked)
        comparable = stated.model_copy(update={"metrics": metrics, "own_scores": ()})
    if found["manifest_sha256"] != stated.manifest_sha256:
        raise InputError(f"{run.manifest_path}: is not the manifest that {path.name} was made from. {remedy}")
    if place := _difference(comparable.model_dump(mode="json"), found, path.name):
        raise InputError(f"{path}: does not follow from the stored observations, first at {place}. {remedy}")
    files = _files(stated)
    for name, data in files.items():
        if read_bytes(run.path / name) != data:
            raise InputError(
                f"{run.path / name}: is not what this version renders from report.json. It was altered, or made with "
                "other versions of the software. `fourworld report` writes it anew."
            )
    return Verification(manifest_sha256=stated.manifest_sha256, files=tuple(files), unchecked=unchecked)
