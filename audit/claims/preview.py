"""The audit's dry run: what its design costs and can show, beside the other design."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import timedelta

from fourworld._audit.claims.run import QUERIES, Audit
from fourworld._audit.design.plan import MIN_BLOCKS
from fourworld._audit.design.short import FEWEST_SHADOWS, MOST_SHADOWS, ShortShadows
from fourworld._audit.findings.power import TRIAL_BUDGET, likely_power
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.preview import TOO_LARGE, Preview, best_bound
from fourworld._shadows.cost import Space, Timing, Workload, measure, reading_bytes, space
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job

_CANNOT = "It cannot show that a record was not trained on, exclude a very close relative, or speak of pre-training."
_FULL_SCOPE = (
    "The audit can show that a record or a relative of it was in the training data, and sometimes that the exact "
    f"record was. {_CANNOT}"
)
_SHORT_SCOPE = (
    "The audit can show that a text or a relative of it was in the training data, and whether a named version "
    f"explains that. Under --budget it attributes no text, and gives no verbatim bound. {_CANNOT}"
)


def preview(
    audit: Audit,
    executor: Executor,
    folder: RunFolder,
    keep_weights_gb: float,
    planning_seconds: float,
    tell: Callable[[str], None],
) -> Preview:
    room, cost_notes = _space(audit, keep_weights_gb)
    timing = None
    if room is None or room.fits(executor):
        tell("Timing a few steps and queries of a shadow on each worker.")
        timing = measure(executor, _workloads(audit, executor))
        timing = replace(timing, start=timing.start + planning_seconds)
    else:
        cost_notes.append(TOO_LARGE)
    notes = [
        *_design_notes(audit, timing),
        *audit.access_notes,
        *(notice.message for notice in audit.notices),
        f"The model's owner can answer {folder.path / QUERIES} with `fourworld observe`.",
        *cost_notes,
    ]
    tell(f"Drawing the worlds of {audit.budget.shadows:,} shadows, for the plan's hash.")
    return Preview(
        shadows=audit.budget.shadows,
        seconds=timing.seconds if timing else None,
        notes=tuple(notes),
        plan_sha256=audit.plan_sha256(executor),
        **(asdict(room) if room else {}),
    )


def _space(audit: Audit, keep_weights_gb: float) -> tuple[Space | None, list[str]]:
    if audit.request.trust.code:  # the size of a model that brings its own code is not known before it runs
        return None, []
    base, recipe, asked = audit.modality.base, audit.recipes[0], audit.plan.asked_of_shadows_like(None)
    shadows = audit.budget.shadows + audit.probes
    room = space(base.task, audit.request.base, recipe, shadows, shadows * len(asked.queries), keep_weights_gb)
    if not asked.weights:
        return room, []
    more = reading_bytes(base, asked.weights)  # type: ignore[arg-type]
    note = f"Reading the weights takes {more / 1e9:.2g} GB. --outputs-only does without it."
    return replace(room, memory_bytes=room.memory_bytes + more), [note]


def _workloads(audit: Audit, executor: Executor) -> list[Workload]:
    asked, workloads = audit.plan.asked_of_shadows_like(None), []
    shadows = math.ceil((audit.budget.shadows + audit.probes) / len(audit.recipes))
    for recipe in audit.recipes:
        _, (first, *_) = audit.plan.block(0, [recipe])
        job = Job(audit.modality.base, asked, executor.settle(recipe), first)
        workloads.append(Workload(job, shadows, len(asked.queries)))
    return workloads


def _design_notes(audit: Audit, timing: Timing | None) -> list[str]:
    plan, short = audit.plan, audit.short_shadows
    notes = [
        f"{plan.claimed} distinct records are tested, {sum(bool(target.known) for target in plan.targets)} of them "
        f"with a known relative, beside {len(plan.targets) - plan.claimed} decoys and {len(plan.controls)} controls."
    ]
    if len(plan.groups) > 1:
        notes.append(
            f"They make {len(plan.groups)} groups, and each has shadows of its own. Claims share shadows unless they "
            "are relatives of one another, or do not fit in one training set. Of several versions of one work, claim "
            "one and give the others as --siblings."
        )
    notes += _notes_on_shadows(audit)
    notes.append(_SHORT_SCOPE if short else _FULL_SCOPE)
    if audit.task.short_evidence:
        notes += _costs_with_budget(audit, short, timing) if short else _costs_without_budget(audit, timing)
        notes += likely_power(short.train_size if short else audit.recipes[0].train_size)
    if audit.is_searched:
        notes.append("The learning rate is not stated, so a search will first match recipes to the model.")
    return notes


def _notes_on_shadows(audit: Audit) -> list[str]:
    plan, budget = audit.plan, audit.budget
    blocks = budget.shadows // BLOCK_SHADOWS // len(plan.groups)
    if blocks // budget.recipes < MIN_BLOCKS:
        return [f"These shadows are too few, and claims would get `abstain`. Use --shadows {budget.needed}."]
    if audit.short_shadows:
        return []
    pooled = blocks * sum(map(len, plan.groups))
    notes = [
        f"With no error in its {blocks} shadows of a world, one claim's error rate is bounded at "
        f"{best_bound(blocks):.0%}. Pooled over claims and decoys, and taken as independent, the bound is "
        f"{best_bound(pooled):.2%}."
    ]
    if budget.shadows < budget.needed:
        alpha = audit.request.alpha
        notes.append(f"At α = {alpha:g} fewer shadows than {budget.needed} cost power, and may rule out `attribute`.")
    return notes


def _time_of_other(timing: Timing | None, training_ratio: float, shadows_ratio: float) -> str:
    """The ratios are of the other design to the one that was timed."""
    if timing is None:
        return ""
    other = Timing(timing.start, timing.training * training_ratio, timing.observing * shadows_ratio)
    return f", and take about {timedelta(seconds=round(other.seconds))} here"


def _costs_without_budget(audit: Audit, timing: Timing | None) -> list[str]:
    fine_tunes = audit.budget.shadows + audit.probes
    time = _time_of_other(timing, TRIAL_BUDGET / fine_tunes, FEWEST_SHADOWS * len(audit.plan.groups) / fine_tunes)
    return [
        f"This is the full design: it costs {fine_tunes:,} fine-tunes.",
        f"--budget {TRIAL_BUDGET} would cost at most {TRIAL_BUDGET}{time}. It tests only exposure and named versions, "
        "and its own dry run says whether the claims fit into shadows that short.",
    ]


def _costs_with_budget(audit: Audit, short: ShortShadows, timing: Timing | None) -> list[str]:
    time = _time_of_other(timing, MOST_SHADOWS / short.cost, MOST_SHADOWS / audit.budget.shadows)
    return [
        f"These are short shadows, of {short.shadow_size:,} records: they cost {short.cost:.2g} fine-tunes in all.",
        f"Without --budget, the full design would cost {MOST_SHADOWS} or more{time}. It needs a corpus of over "
        f"{short.train_size:,} passages.",
    ]
