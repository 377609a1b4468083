"""The audit as one call."""

import time
from pathlib import Path

from fourworld._audit.claims.analysis import analyse
from fourworld._audit.claims.cost import cost_from_config, has_only_a_config
from fourworld._audit.claims.preview import preview
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.run import Audit
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, open_store
from fourworld._families.errors import InputError
from fourworld._shadows.executors import Executor


def audit(request: AuditRequest) -> AuditResult:
    """Give each claim a verdict, and write the report to `out`. A second call resumes the first."""
    if (request.model not in (None, "")) == bool(request.observations):
        raise InputError("Give either --model, or the --observations that its owner made with `fourworld observe`.")
    folder = RunFolder(Path(request.out))
    store, planned = open_store(folder, request.store, request.keep_weights_gb), Audit(request)
    executor = Executor.choose(planned.modality.base, request.device, request.jobs, request.ray)
    with folder.locked():
        folder.write(planned.run(folder, Runner(executor, store, request.progress)))
        return analyse(folder)


def plan_audit(request: AuditRequest) -> Preview:
    """What the audit would cost and could show. It trains for only some seconds, and writes only the query file."""
    if has_only_a_config(request.base):
        return cost_from_config(request)
    start, tell = time.perf_counter(), request.status or (lambda _: None)
    tell("Reading the models and the records, and finding the claims' relatives.")
    planned, folder = Audit(request), RunFolder(Path(request.out))
    with folder.locked():
        planned.publish_queries(folder)
    executor = Executor.choose(planned.modality.base, request.device, request.jobs)
    return preview(planned, executor, folder, time.perf_counter() - start, tell)
