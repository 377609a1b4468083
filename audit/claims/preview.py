"""The audit's dry run: what its design costs and can show."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fourworld._audit.claims.cost import cost_of
from fourworld._audit.claims.run import Audit
from fourworld._audit.design.forecast import expected_power
from fourworld._audit.design.plan import MIN_BLOCKS
from fourworld._audit.design.sizes import MAX_SHADOWS
from fourworld._audit.runs.preview import Preview, best_bound
from fourworld._shadows.cost import Workload, measure
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job

TRAINING_SIZES = (1_000, 10_000, 100_000)  # for which power is forecast where the recipe gives none
_CANNOT = "It cannot show that a record was not trained on, exclude a very close relative, or speak of pre-training."
_WITH_SHADOWS = (
    "The audit can show that a record or a relative of it was in the training data, and sometimes that the exact "
    f"record was. {_CANNOT}"
)
_WITHOUT_SHADOWS = (
    "The audit can show that a text or a relative of it was in the training data, and whether a named version "
    f"explains that. Without shadows it attributes no text, and gives no verbatim bound. {_CANNOT}"
)


def preview(
    audit: Audit,
    executor: Executor,
    on_queries: str,
    planning_seconds: float,
    tell: Callable[[str], None],
) -> Preview:
    def time_shadows() -> float:
        tell("Timing a few steps and queries of a shadow on each worker.")
        return measure(executor, _workloads(audit, executor)).seconds

    cost = cost_of(audit, executor, planning_seconds, time_shadows)
    power, power_notes = _forecast(audit)
    notes = [
        *_design_notes(audit),
        *power_notes,
        *audit.access_notes,
        *(notice.message for notice in audit.notices),
        on_queries,
        *cost.notes,
    ]
    tell("Making the plan's hash.")
    return Preview(
        shadows=audit.count.shadows,
        seconds=cost.seconds,
        memory_bytes=cost.memory_bytes,
        disk_bytes=cost.disk_bytes,
        power=power,
        notes=tuple(notes),
        plan_sha256=audit.plan_sha256(executor),
    )


def _forecast(audit: Audit) -> tuple[float | None, list[str]]:
    """The share of members to expect at the recipe's size of training set, if it has one, and that in words."""
    modality: Any = audit.modality
    plan, recipe, weights = audit.plan, modality.recipes[0], audit.plan.asked.weights
    if audit.count.shadows or not weights:
        return None, []
    lengths = np.array([len(target.tokens) for target in plan.stored()["targets"]])
    record_tokens = np.mean([sum(row.has_loss) + 1 for row in weights.reference or plan.controls])
    lora = bool(recipe.lora or (modality.model and modality.model.adapter))

    def power(training_tokens: float) -> float:
        alpha = audit.request.alpha
        return expected_power(lengths, training_tokens, alpha, lora=lora, has_corpus=bool(weights.reference))

    expected = None
    if recipe.train_tokens or "train_size" in recipe.model_fields_set:
        expected = power(recipe.train_tokens or recipe.train_size * record_tokens)
        shares = f"{expected:.0%} of them"
    else:
        at_sizes = (f"{power(size * record_tokens):.0%} among {size:,}" for size in TRAINING_SIZES)
        shares = f"{', '.join(at_sizes)} records of {record_tokens:.0f} tokens"
    return expected, [
        f"Of claims that were trained on, expect to find about {shares}. That is a rough forecast for one epoch of "
        f"{'LoRA' if lora else 'full fine-tuning'}, from trials on small models; more epochs leave a stronger trace."
    ]


def _workloads(audit: Audit, executor: Executor) -> list[Workload]:
    asked, workloads = audit.plan.asked_of_shadows_like(None), []
    shadows = math.ceil(audit.fine_tunes / len(audit.recipes))
    for recipe in audit.recipes:
        _, (first, *_) = audit.plan.block(0, [recipe])
        job = Job(audit.modality.base, asked, executor.settle(recipe), first)
        workloads.append(Workload(job, shadows, len(asked.queries)))
    return workloads


def _design_notes(audit: Audit) -> list[str]:
    plan, stored = audit.plan, audit.plan.stored()
    controls = len(stored.get("control_passages", plan.controls))
    notes = [
        f"{plan.claimed} distinct records are tested, {sum(bool(one.relatives) for one in stored['targets'])} of them "
        f"with a known relative, beside {len(stored['targets']) - plan.claimed} decoys and {controls} controls. "
        f"So no p-value of a single claim can be under {1 / (1 + controls):.2g}."
    ]
    if not audit.count.shadows:
        return [*notes, _WITHOUT_SHADOWS]
    if len(plan.groups) > 1:
        notes.append(
            f"They make {len(plan.groups)} groups, and each has shadows of its own. Claims share shadows unless they "
            "are relatives of one another, or do not fit in one training set. Of several versions of one work, claim "
            "one and give the others as --siblings."
        )
    notes += _notes_on_shadows(audit)
    notes.append(_WITH_SHADOWS)
    notes.append(f"This is the full design: it costs {audit.fine_tunes:,} fine-tunes.")
    if audit.modality.READS_BASE:
        notes.append("--shadows 0 trains none, and tests only for a trace and against named versions.")
    if audit.is_matched:
        notes.append("The learning rate is not stated, so recipes will first be matched to the model.")
    return notes


def _notes_on_shadows(audit: Audit) -> list[str]:
    plan, count = audit.plan, audit.count
    blocks = count.shadows // BLOCK_SHADOWS // len(plan.groups)
    if blocks // count.recipes < MIN_BLOCKS:
        remedy = f"Use --shadows {count.needed}" if count.needed <= MAX_SHADOWS else "Raise --alpha, or use --shadows 0"
        return [f"These shadows are too few, and claims would get `abstain`. {remedy}."]
    pooled = blocks * sum(map(len, plan.groups))
    notes = [
        f"With no error in its {blocks} shadows of a world, one claim's error rate is bounded at "
        f"{best_bound(blocks):.0%}. Pooled over claims and decoys, and taken as independent, the bound is "
        f"{best_bound(pooled):.2%}."
    ]
    if count.shadows < count.needed:
        alpha = audit.request.alpha
        notes.append(f"At α = {alpha:g} fewer shadows than {count.needed} cost power, and may rule out `attribute`.")
    return notes
