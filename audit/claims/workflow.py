"""The audit as one call."""

from dataclasses import asdict
from pathlib import Path

from audit.claims.analysis import analyse
from audit.claims.budget import Budget, check_shadows
from audit.claims.exchange import check_model
from audit.claims.inputs import Inputs, read_inputs
from audit.claims.plan import MIN_BLOCKS
from audit.claims.results import AuditResult
from audit.claims.run import accept_observations, observe_model, run_audit
from audit.claims.search import ROUNDS
from audit.folder import RunFolder
from audit.preview import Preview, best_bound
from audit.report.audit_files import audit_files
from audit.runner import Runner, check_alpha, open_store
from families.errors import InputError
from families.records import Fields
from shadows.design import BLOCK_SHADOWS
from shadows.executors import Executor, Progress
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
    device: str = "auto",
    jobs: int | None = None,
    store: str | Path | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
    progress: Progress | None = None,
) -> AuditResult:
    """Give each claim a verdict, and write the report to `out`. A second call resumes the first."""
    if (model is None) == (observations is None):
        raise InputError("Give either --model, or the --observations that its owner made with `fourworld observe`.")
    check_alpha(alpha)
    check_shadows(shadows)
    folder = RunFolder(Path(out))
    kept = open_store(folder, store, keep_weights_gb)
    files = {"claims": claims, "corpus": corpus, "siblings": siblings, "controls": controls, "members": members}
    inputs = read_inputs(files, str(base), recipe, Fields(text_field, id_field), seed)
    budget = Budget.of(inputs, alpha, shadows)
    runner = Runner(Executor.choose(inputs.base, device, jobs), kept, progress)
    with folder.locked():
        if observations is None:
            audited = observe_model(str(model), inputs, runner)
        else:
            audited = accept_observations(Path(observations), inputs, runner)
        folder.publish({QUERIES: inputs.query_file.model_dump_json().encode()})
        run_audit(inputs, audited, budget, folder, runner, alpha=alpha, pair_arm=pair_arm)
        result = analyse(folder)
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
    device: str = "auto",
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
) -> Preview:
    """What the audit would cost and could show. Trains nothing, and writes only the query file."""
    check_alpha(alpha)
    check_shadows(shadows)
    files = {"claims": claims, "corpus": corpus, "siblings": siblings, "controls": controls, "members": members}
    inputs = read_inputs(files, str(base), recipe, Fields(text_field, id_field), seed)
    if model is not None:
        check_model(find_model(str(model)), inputs.query_file)
    budget = Budget.of(inputs, alpha, shadows)

    from shadows.cost import estimate

    asked, recipes = sum(map(len, inputs.asked_of_shadows.queries)), inputs.recipes
    count = budget.shadows + ROUNDS * len(recipes) * inputs.needs_search
    cost = estimate(str(base), [(recipes[i % len(recipes)], asked) for i in range(count)], device, keep_weights_gb)
    folder = RunFolder(Path(out))
    with folder.locked():
        folder.publish({QUERIES: inputs.query_file.model_dump_json().encode()})
    handover = f"The model's owner can answer {folder.path / QUERIES} with `fourworld observe`."
    return Preview(shadows=budget.shadows, notes=(*_notes(inputs, budget, alpha), handover), **asdict(cost))


def _notes(inputs: Inputs, budget: Budget, alpha: float) -> list[str]:
    plan, targets = inputs.plan, inputs.case.targets
    blocks = budget.shadows // BLOCK_SHADOWS // len(plan.groups)
    notes = [
        f"{len(targets)} distinct texts are tested, {sum(bool(target.relatives) for target in targets)} of them with a "
        f"known relative, beside {len(plan.targets) - len(targets)} decoys and {len(plan.controls)} controls."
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
    if inputs.needs_search:
        notes.append("The learning rate is not stated, so a search will first match recipes to the model.")
    notes.append(
        "The audit can show that a text or a relative of it was in the fine-tuning data, and sometimes that the exact "
        "text was. It cannot show that a text was not trained on, exclude a relative that differs in only a token or "
        "two, or speak of pre-training."
    )
    return notes + [notice.message for notice in inputs.notices]
