"""The one table of workflows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, ParamSpec, Protocol, TypeVar

from fourworld._audit.claims.analysis import analyse as analyse_audit
from fourworld._audit.claims.analysis import read_manifest
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.workflow import audit, plan_audit
from fourworld._audit.extract.analysis import analyse as analyse_extraction
from fourworld._audit.extract.manifest import ExtractManifest
from fourworld._audit.extract.request import ExtractRequest
from fourworld._audit.extract.results import ExtractResult
from fourworld._audit.extract.workflow import extract, plan_extract
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.leakage.analysis import analyse as analyse_leakage
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.leakage.workflow import leakage, plan_leakage
from fourworld._audit.marks.analysis import analyse as analyse_trace
from fourworld._audit.marks.manifest import TraceManifest
from fourworld._audit.marks.request import TraceRequest
from fourworld._audit.marks.results import TraceResult
from fourworld._audit.marks.tracing import plan_trace, trace
from fourworld._audit.report.audit_files import audit_files
from fourworld._audit.report.extract_files import extract_files
from fourworld._audit.report.leakage_files import leakage_files
from fourworld._audit.report.search_files import search_files
from fourworld._audit.report.study_files import study_files
from fourworld._audit.report.trace_files import trace_files
from fourworld._audit.runs.folder import Manifest, RunFolder
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.runs.options import out_folder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.search.analysis import analyse as analyse_search
from fourworld._audit.search.manifest import SearchManifest
from fourworld._audit.search.request import SearchRequest
from fourworld._audit.search.results import SearchResult
from fourworld._audit.search.workflow import search
from fourworld._audit.study.analysis import analyse as analyse_study
from fourworld._audit.study.manifest import StudyManifest
from fourworld._audit.study.request import StudyRequest
from fourworld._audit.study.results import StudyResult
from fourworld._audit.study.workflow import plan_study, study
from fourworld._audit.verification.audits import check_audit
from fourworld._audit.verification.extractions import check_extraction
from fourworld._audit.verification.leakages import check_leakage
from fourworld._audit.verification.searches import check_search
from fourworld._audit.verification.studies import check_study
from fourworld._audit.verification.traces import check_trace

Result = AuditResult | StudyResult | LeakageResult | SearchResult | TraceResult | ExtractResult


class _WithOut(Protocol):
    @property
    def out(self) -> str | Path | None: ...


Options = ParamSpec("Options")
Request = TypeVar("Request", bound=_WithOut)
R = TypeVar("R", bound=Frozen)


@dataclass(frozen=True)
class Workflow(Generic[Options, Request, R]):
    name: str  # of its command, and the kind of its folders
    request: Callable[Options, Request]
    plan: Callable[[Request], Preview] | None  # its dry run
    run: Callable[[Request], R]  # writes the manifest and the observations, and analyses them
    read: Callable[[RunFolder], Manifest]
    check: Callable[..., None]  # takes the manifest and its observations
    analyse: Callable[..., Any]  # takes the folder, and by name whatever `changeable` lists
    result: type[Frozen]  # of report.json
    page: Callable[[R], dict[str, bytes]]  # the report's files
    changeable: tuple[str, ...] = ()  # what `report` may ask to be otherwise than the run planned

    def preview(self, request: Request) -> Preview:
        assert self.plan, f"`{self.name}` has no dry run"
        return self.plan(request)

    def run_and_report(self, request: Request) -> R:
        result = self.run(request)
        folder = RunFolder(out_folder(request.out))
        with folder.locked():
            folder.publish(self.page(result))
        return result


AUDIT = Workflow(
    name="audit",
    request=AuditRequest,
    plan=plan_audit,
    run=audit,
    read=read_manifest,
    check=check_audit,
    analyse=analyse_audit,
    result=AuditResult,
    page=audit_files,
    changeable=("alpha",),
)
STUDY = Workflow(
    name="study",
    request=StudyRequest,
    plan=plan_study,
    run=study,
    read=lambda folder: folder.read(StudyManifest),
    check=check_study,
    analyse=analyse_study,
    result=StudyResult,
    page=study_files,
    changeable=("alphas", "scores", "calibrators"),
)
LEAKAGE = Workflow(
    name="leakage",
    request=LeakageRequest,
    plan=plan_leakage,
    run=leakage,
    read=lambda folder: folder.read(LeakageManifest),
    check=check_leakage,
    analyse=analyse_leakage,
    result=LeakageResult,
    page=leakage_files,
)
SEARCH = Workflow(
    name="search",
    request=SearchRequest,
    plan=None,
    run=search,
    read=lambda folder: folder.read(SearchManifest),
    check=check_search,
    analyse=analyse_search,
    result=SearchResult,
    page=search_files,
)
TRACE = Workflow(
    name="trace",
    request=TraceRequest,
    plan=plan_trace,
    run=trace,
    read=lambda folder: folder.read(TraceManifest),
    check=check_trace,
    analyse=analyse_trace,
    result=TraceResult,
    page=trace_files,
    changeable=("alpha",),
)
EXTRACT = Workflow(
    name="extract",
    request=ExtractRequest,
    plan=plan_extract,
    run=extract,
    read=lambda folder: folder.read(ExtractManifest),
    check=check_extraction,
    analyse=analyse_extraction,
    result=ExtractResult,
    page=extract_files,
    changeable=("alpha",),
)
_ALL: tuple[Workflow[Any, Any, Any], ...] = (AUDIT, STUDY, LEAKAGE, SEARCH, TRACE, EXTRACT)
WORKFLOWS = {workflow.name: workflow for workflow in _ALL}
