"""The audit as one call."""

import time
from pathlib import Path

from fourworld._audit.claims.analysis import analyse
from fourworld._audit.claims.cost import cost_from_config, has_only_a_config
from fourworld._audit.claims.preview import preview
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.run import QUERIES, Audit
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, open_store
from fourworld._families.errors import InputError
from fourworld._families.files import read_bytes
from fourworld._shadows.executors import Executor


def audit(request: AuditRequest) -> AuditResult:
    """Give each claim a verdict, and write the report to `out`. A second call resumes the first."""
    if (request.model not in (None, "")) == bool(request.observations):
        raise InputError("Give either --model, or the --observations that its owner made with `fourworld observe`.")
    folder = RunFolder(Path(request.out))
    store, planned = open_store(folder, request.store, request.keep_weights_gb), Audit(request)
    executor = Executor.choose(planned.modality.base, request.device, request.jobs, request.ray)
    with folder.locked():
        manifest = planned.run(folder, Runner(executor, store, request.progress))
        folder.publish({QUERIES: planned.query_file})
        folder.write(manifest)
        return analyse(folder)


def _offer_queries(planned: Audit, folder: RunFolder) -> str:
    """Writes the query file, unless a finished audit is verified by the one that is there. Returns what to tell."""
    path = folder.path / QUERIES
    with folder.locked():
        if not (folder.manifest_path.exists() and path.is_file()):
            folder.publish({QUERIES: planned.query_file})
        elif read_bytes(path) != planned.query_file:
            return f"{path} is that of a finished audit, and was kept. For this plan's queries, give another --out."
    return f"The model's owner can answer {path} with `fourworld observe`."


def plan_audit(request: AuditRequest) -> Preview:
    """What the audit would cost and could show. It trains for only some seconds, and writes only the query file."""
    if has_only_a_config(request.base):
        return cost_from_config(request)
    start, tell = time.perf_counter(), request.status or (lambda _: None)
    tell("Reading the models and the records, and finding the claims' relatives.")
    planned = Audit(request)
    on_queries = _offer_queries(planned, RunFolder(Path(request.out)))
    executor = Executor.choose(planned.modality.base, request.device, request.jobs)
    return preview(planned, executor, on_queries, time.perf_counter() - start, tell)
