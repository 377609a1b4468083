"""The one table of workflows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fourworld._audit.claims import analysis as audits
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
from fourworld._audit.runs.changes import Changes, alpha_warnings
from fourworld._audit.runs.editions import Editions
from fourworld._audit.runs.folder import Manifest, RunFolder
from fourworld._audit.search import analysis as searches
from fourworld._audit.search.manifest import SearchManifest
from fourworld._audit.search.results import SearchResult
from fourworld._audit.study import analysis as studies
from fourworld._audit.study.manifest import StudyManifest
from fourworld._audit.study.results import StudyResult
from fourworld._audit.verification.audits import check_audit
from fourworld._audit.verification.consistency import Inconsistent, check_exhibits, require
from fourworld._audit.verification.leakages import check_leakage
from fourworld._audit.verification.reports import check_not_newer
from fourworld._audit.verification.searches import check_search
from fourworld._audit.verification.studies import check_study
from fourworld._audit.verification.traces import check_trace

Result = AuditResult | StudyResult | LeakageResult | SearchResult | TraceResult

# What reading JSON that does not fit its purpose can raise.
MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Workflow:
    read: Callable[[RunFolder], Manifest]
    check: Callable[..., None]  # takes the manifest and its observations
    analyse: Callable[..., Result]  # takes the folder, and by name whatever `changeable` lists
    result: type[Result]
    page: Callable[[Any], dict[str, bytes]]  # the report's files, from the result
    changeable: tuple[str, ...] = ()  # what `report` may ask to be otherwise than the run planned


WORKFLOWS = {
    "audit": Workflow(
        read=audits.read_manifest,
        check=check_audit,
        analyse=audits.analyse,
        result=AuditResult,
        page=audit_files,
        changeable=("alpha",),
    ),
    "study": Workflow(
        read=lambda folder: folder.read(StudyManifest),
        check=check_study,
        analyse=studies.analyse,
        result=StudyResult,
        page=study_files,
        changeable=("alphas", "scores", "calibrators"),
    ),
    "leakage": Workflow(
        read=lambda folder: folder.read(LeakageManifest),
        check=check_leakage,
        analyse=leakages.analyse,
        result=LeakageResult,
        page=leakage_files,
    ),
    "search": Workflow(
        read=lambda folder: folder.read(SearchManifest),
        check=check_search,
        analyse=searches.analyse,
        result=SearchResult,
        page=search_files,
    ),
    "trace": Workflow(
        read=lambda folder: folder.read(TraceManifest),
        check=check_trace,
        analyse=traces.analyse,
        result=TraceResult,
        page=trace_files,
        changeable=("alpha",),
    ),
}


@contextmanager
def blaming_the_manifest(folder: RunFolder) -> Iterator[None]:
    """The checks name most faults. The other side may have written the manifest, so any other is bad input too."""
    try:
        yield
    except Inconsistent as error:
        raise folder.damaged(str(error)) from error
    except MISFITS as error:
        raise folder.damaged(f"its parts do not fit together: {error!r}") from error


class FinishedRun:
    """A folder whose manifest agrees with itself and with its observations. Opening one does not import torch."""

    def __init__(self, folder: RunFolder) -> None:
        if (kind := folder.kind()) not in WORKFLOWS:
            raise folder.damaged(f"kind: {kind!r} is unknown to this version")
        self.folder, self.workflow = folder, WORKFLOWS[kind]
        self.manifest = self.workflow.read(folder)
        observations = folder.observations(self.manifest)
        with blaming_the_manifest(folder):
            check_not_newer(Editions.of(self.manifest.versions), folder.manifest_path)
            folder.check_plan_is_intact()
            check_exhibits(self.manifest)
            self.workflow.check(self.manifest, observations)
        folder.check_outcomes_are_intact()

    def analyse(self, changes: Changes) -> Result:
        with blaming_the_manifest(self.folder):
            require(changes.keys() <= set(self.workflow.changeable), "changes", "its report has ones that none can")
            result = self.workflow.analyse(self.folder, **changes)
        return result.model_copy(update={"warnings": (*alpha_warnings(self.manifest, changes), *result.warnings)})

    def page(self, result: Result) -> dict[str, bytes]:
        with blaming_the_manifest(self.folder):
            return self.workflow.page(result)
