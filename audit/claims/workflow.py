"""The audit as one call."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fourworld._audit.claims.analysis import analyse
from fourworld._audit.claims.preview import preview
from fourworld._audit.claims.run import Audit, Request
from fourworld._audit.design.sizes import check_shadows
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, check_alpha, open_store
from fourworld._families.errors import InputError
from fourworld._families.memory import on_disk, path_name
from fourworld._families.records import Fields
from fourworld._families.records.memory import Records, record_source
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.models.estimators import TABLE_TASK, Classifier, named_models
from fourworld._shadows.models.source import Trust
from fourworld._shadows.settings import settings_source
from fourworld._shadows.store import DEFAULT_WEIGHTS_GB


def audit(
    *,
    claims: Records,
    base: str | Path | Classifier,
    out: str | Path,
    corpus: Records | None = None,
    model: str | Path | Classifier | None = None,
    observations: str | Path | None = None,
    recipe: str | Path | Mapping[str, Any] | None = None,
    shadows: int | None = None,
    budget: float | None = None,
    alpha: float = 0.01,
    siblings: Records | None = None,
    controls: Records | None = None,
    members: Records | None = None,
    search: str | Path | None = None,
    pair_arm: bool = True,
    outputs_only: bool = False,
    seed: int = 0,
    text_field: str = "text",
    id_field: str = "id",
    label_field: str = "label",
    encoding: str = "utf-8",
    task: str = "auto",
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    ray: str | None = None,
    store: str | Path | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
    progress: Progress | None = None,
) -> AuditResult:
    """Give each claim a verdict, and write the report to `out`. A second call resumes the first."""
    given, folder = dict(locals()), RunFolder(Path(out))
    if (model not in (None, "")) == bool(observations):
        raise InputError("Give either --model, or the --observations that its owner made with `fourworld observe`.")
    kept, prepared = open_store(folder, store, keep_weights_gb), _prepare(given)
    runner = Runner(Executor.choose(prepared.modality.base, device, jobs, ray), kept, progress)
    with folder.locked():
        folder.write(prepared.run(folder, runner))
        return analyse(folder)


def plan_audit(
    *,
    claims: Records,
    base: str | Path | Classifier,
    out: str | Path,
    corpus: Records | None = None,
    model: str | Path | Classifier | None = None,
    recipe: str | Path | Mapping[str, Any] | None = None,
    shadows: int | None = None,
    budget: float | None = None,
    alpha: float = 0.01,
    siblings: Records | None = None,
    controls: Records | None = None,
    members: Records | None = None,
    search: str | Path | None = None,
    pair_arm: bool = True,
    outputs_only: bool = False,
    seed: int = 0,
    text_field: str = "text",
    id_field: str = "id",
    label_field: str = "label",
    encoding: str = "utf-8",
    task: str = "auto",
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
    status: Callable[[str], None] | None = None,
) -> Preview:
    """What the audit would cost and could show. Trains for only some seconds, and writes only the query file.

    `status` is told each step as it begins.
    """
    given, start, tell = dict(locals()), time.perf_counter(), status or (lambda _: None)
    tell("Reading the models and the records, and finding the claims' relatives.")
    prepared, folder = _prepare(given | {"observations": None}), RunFolder(Path(out))
    with folder.locked():
        prepared.publish_queries(folder)
    executor = Executor.choose(prepared.modality.base, device, jobs)
    return preview(prepared, executor, folder, keep_weights_gb, time.perf_counter() - start, tell)


def _prepare(given: Mapping[str, Any]) -> Audit:
    """From the arguments of `audit`."""
    check_alpha(given["alpha"])
    check_shadows(given["shadows"])
    if given["budget"] is not None and not 0 <= given["budget"] < math.inf:
        raise InputError(f"--budget is {given['budget']:g}. Give the number of fine-tunes that you can pay for.")
    if given["corpus"] is None and (given["shadows"] or given["controls"] is None):
        raise InputError("Give --corpus, from which shadows are trained. Or give --controls, for an audit without any.")
    if given["seed"] < 0:
        raise InputError(f"--seed is {given['seed']}. Give 0 or more.")
    roles = ("claims", "corpus", "siblings", "controls", "members")
    files = {role: record_source(given[role], role) for role in roles if given[role] is not None or role == "claims"}
    recipe = settings_source(given["recipe"], "recipe") if given["recipe"] else None
    RunFolder(Path(given["out"])).check_writable("audit", on_disk(*files.values(), recipe, given["observations"]))
    base, model, objects = named_models(given["base"], given["model"])
    request = Request(
        task=TABLE_TASK if objects and given["task"] == "auto" else given["task"],
        files=files,
        base=base,
        model=model,
        objects=objects,
        observations=given["observations"] and str(given["observations"]),
        recipe=recipe,
        search=given["search"] and path_name(given["search"], "search", "Give the folder that `search` wrote."),
        fields=Fields(given["text_field"], given["id_field"], given["label_field"], given["encoding"]),
        trust=Trust(given["trust_remote_code"], given["allow_pickle"]),
        **{name: given[name] for name in ("seed", "alpha", "shadows", "budget", "pair_arm", "outputs_only")},
    )
    return Audit(request)
