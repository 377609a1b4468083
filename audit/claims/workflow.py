"""The audit as one call."""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from audit.claims.budget import Budget, check_shadows
from audit.claims.classifier import run as classifier
from audit.claims.exchange import check_model
from audit.claims.inputs import Inputs, read_inputs
from audit.claims.plan import MIN_BLOCKS
from audit.claims.results import AuditResult
from audit.claims.run import accept_observations, observe_model, run_audit
from audit.claims.search import ROUNDS
from audit.folder import RunFolder
from audit.preview import TOO_LARGE, Preview, best_bound
from audit.report.audit_files import audit_files
from audit.runner import Runner, check_alpha, choose_task, open_store
from audit.stored import AUDITS
from families.errors import InputError
from families.records import Fields
from shadows.cost import Workload, measured_seconds, space
from shadows.design import BLOCK_SHADOWS
from shadows.executors import Executor, Progress
from shadows.jobs import Job
from shadows.models.source import find_model
from shadows.store import DEFAULT_WEIGHTS_GB

QUERIES = "queries.json"


def audit(
    *,
    claims: str | Path,
    base: str | Path,
    corpus: str | Path,
    out: str | Path,
    model: str | Path | None = None,
    observations: str | Path | None = None,
    recipe: str | Path | None = None,
    shadows: int | None = None,
    alpha: float = 0.01,
    siblings: str | Path | None = None,
    controls: str | Path | None = None,
    members: str | Path | None = None,
    pair_arm: bool = True,
    seed: int = 0,
    text_field: str = "text",
    id_field: str = "id",
    label_field: str = "label",
    task: str = "auto",
    trust_remote_code: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    ray: str | None = None,
    store: str | Path | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
    progress: Progress | None = None,
) -> AuditResult:
    """Give each claim a verdict, and write the report to `out`. A second call resumes the first."""
    if (model is None) == (observations is None):
        raise InputError("Give either --model, or the --observations that its owner made with `fourworld observe`.")
    folder = RunFolder(Path(out))
    kept = open_store(folder, store, keep_weights_gb)
    files = {"claims": claims, "corpus": corpus, "siblings": siblings, "controls": controls, "members": members}
    fields = Fields(text_field, id_field, label_field)
    inputs = _read(task, files, base, model, recipe, fields, seed, alpha, shadows, trust_remote_code)
    budget = inputs.budget(alpha, shadows)
    runner = Runner(Executor.choose(inputs.base, device, jobs, ray), kept, progress)
    with folder.locked():
        if isinstance(inputs, classifier.ClassifierInputs):
            if model is None:
                raise InputError("--observations is for language models. Give a classifier itself as --model.")
            classifier.run_audit(inputs, str(model), budget, folder, runner, alpha=alpha, pair_arm=pair_arm)
        else:
            if observations is None:
                audited = observe_model(str(model), inputs, runner)
            else:
                audited = accept_observations(Path(observations), inputs, runner)
            folder.publish({QUERIES: inputs.query_file.model_dump_json().encode()})
            run_audit(inputs, audited, budget, folder, runner, alpha=alpha, pair_arm=pair_arm)
        result = AUDITS[folder.kind()](folder)
        folder.publish(audit_files(result))
    return result


def plan_audit(
    *,
    claims: str | Path,
    base: str | Path,
    corpus: str | Path,
    out: str | Path,
    model: str | Path | None = None,
    recipe: str | Path | None = None,
    shadows: int | None = None,
    alpha: float = 0.01,
    siblings: str | Path | None = None,
    controls: str | Path | None = None,
    members: str | Path | None = None,
    seed: int = 0,
    text_field: str = "text",
    id_field: str = "id",
    label_field: str = "label",
    task: str = "auto",
    trust_remote_code: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
) -> Preview:
    """What the audit would cost and could show. Trains only a probe of some seconds, and writes only the query file."""
    start = time.perf_counter()
    files = {"claims": claims, "corpus": corpus, "siblings": siblings, "controls": controls, "members": members}
    fields = Fields(text_field, id_field, label_field)
    inputs = _read(task, files, base, model, recipe, fields, seed, alpha, shadows, trust_remote_code)
    budget, recipes = inputs.budget(alpha, shadows), inputs.recipes
    notes, count = _notes(inputs, budget, alpha), budget.shadows
    if isinstance(inputs, Inputs):
        if model is not None:
            check_model(find_model(str(model), inputs.base.task, trust_remote_code), inputs.query_file)
        folder = RunFolder(Path(out))
        with folder.locked():
            folder.publish({QUERIES: inputs.query_file.model_dump_json().encode()})
        if inputs.needs_search:
            count += ROUNDS * len(recipes)
            notes.append("The learning rate is not stated, so a search will first match recipes to the model.")
        notes += [notice.message for notice in inputs.notices]
        notes.append(f"The model's owner can answer {folder.path / QUERIES} with `fourworld observe`.")

    executor, asked = Executor.choose(inputs.base, device, jobs), inputs.asked_of_shadows
    cost: dict[str, float] = {}
    room = None  # the size of a model that brings its own code is not known before it runs
    if not trust_remote_code:
        room = space(inputs.base.task, str(base), recipes[0], count, count * len(asked.queries), keep_weights_gb)
        cost = asdict(room)
    if room is None or room.fits(executor):
        firsts = (Job(inputs.base, asked, executor.settle(r), inputs.plan.block(0, [r])[1][0]) for r in recipes)
        loads = [Workload(job, math.ceil(count / len(recipes)), len(asked.queries)) for job in firsts]
        cost["seconds"] = time.perf_counter() - start + measured_seconds(executor, loads)
    else:
        notes.append(TOO_LARGE)
    return Preview(shadows=budget.shadows, notes=tuple(notes), **cost)


def _read(
    task: str,
    files: dict[str, Any],
    base: str | Path,
    model: str | Path | None,
    recipe: str | Path | None,
    fields: Fields,
    seed: int,
    alpha: float,
    shadows: int | None,
    remote_code: bool,
) -> Inputs | classifier.ClassifierInputs:
    check_alpha(alpha)
    check_shadows(shadows)
    if seed < 0:
        raise InputError(f"--seed is {seed}. Give 0 or more.")
    names = {role: str(path) for role, path in files.items() if path is not None}
    if (found := choose_task(task, model, Path(names["claims"]))) not in classifier.MEDIA:
        return read_inputs(names, find_model(str(base), found, remote_code), recipe, fields, seed)
    return classifier.ClassifierInputs.read(
        found, names, (str(base), str(model) if model else None), recipe, fields, seed
    )


def _notes(inputs: Inputs | classifier.ClassifierInputs, budget: Budget, alpha: float) -> list[str]:
    plan, claimed = inputs.plan, inputs.claimed
    blocks = budget.shadows // BLOCK_SHADOWS // len(plan.groups)
    notes = [
        f"{claimed} distinct records are tested, {sum(bool(target.relatives) for target in plan.targets)} of them with "
        f"a known relative, beside {len(plan.targets) - claimed} decoys and {len(plan.controls)} controls."
    ]
    if blocks // budget.recipes < MIN_BLOCKS:
        notes.append(f"These shadows are too few, and claims would get `abstain`. Use --shadows {budget.needed}.")
    else:
        pooled = blocks * sum(map(len, plan.groups))
        notes.append(
            f"With no error in its {blocks} shadows of a world, one claim's error rate is bounded at "
            f"{best_bound(blocks):.0%}. Pooled over claims and decoys, and taken as independent, the bound is "
            f"{best_bound(pooled):.2%}."
        )
        if budget.shadows < budget.needed:
            notes.append(
                f"At α = {alpha:g} fewer shadows than {budget.needed} cost power, and may rule out `attribute`."
            )
    notes.append(
        "The audit can show that a record or a relative of it was in the training data, and sometimes that the exact "
        "record was. It cannot show that a record was not trained on, exclude a very close relative, or speak of "
        "pre-training."
    )
    return notes
