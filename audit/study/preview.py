"""A study's dry run."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from audit.calibrators.tails import null_size
from audit.preview import Preview, best_bound
from audit.study.file import Swept
from audit.study.material.base import base_of, corpus_file
from audit.study.spec import Spec
from families.errors import InputError
from shadows.design import BLOCK_SHADOWS, fits
from shadows.recipe import Training


def crowded_arms(spec: Spec) -> list[str]:
    bystanders = [(1, 0)] * spec.controls
    return [
        arm.name
        for arm in spec.arms
        if not fits([(1, arm.planned_relatives)] * spec.targets + bystanders, spec.recipe_of(arm).room)
    ]


def _recipes(spec: Spec) -> list[Training]:
    """Of each shadow."""
    blocks = [spec.recipe] * spec.blocks.discovery
    for arm in spec.arms:
        blocks += [spec.recipe_of(arm)] * sum(len(spec.blocks.ids(role)) for role in arm.roles)
    return blocks * BLOCK_SHADOWS


def _notes(spec: Spec, path: Path) -> list[str]:
    null, decisions = spec.blocks.calibration * spec.targets, spec.blocks.evaluation * spec.targets
    notes = [
        f"Each world gets {decisions} decisions. With no error among them the rate is bounded at "
        f"{best_bound(decisions):.1%} if they are taken as independent, and at "
        f"{best_bound(spec.blocks.evaluation):.0%} for any one target."
    ]
    notes += [
        f"α = {alpha:g} is beyond the {null} null scores: nothing would be flagged. Add calibration blocks."
        for alpha in spec.alphas
        if null < null_size(alpha)
    ]
    notes += [
        f"In the arm {name!r}, full families do not fit in train_size = {spec.recipe.train_size}. Raise it."
        for name in crowded_arms(spec)
    ]
    if (file := corpus_file(spec, path)) and not file.exists():
        notes.append(f"The corpus {file} is missing. The study needs it.")
    return notes


def preview_study(path: Path, studies: Sequence[tuple[Swept, Spec]], device: str, weights_gb: float) -> Preview:
    """Needs neither the corpus nor the weights, so that a large study can be planned on a small machine."""
    from shadows.cost import estimate

    notes, costs, total = [], [], 0
    for _, spec in studies:
        asked = (spec.targets + spec.controls) * spec.queries_per_record + spec.population
        shadows = [(recipe, asked) for recipe in _recipes(spec)]
        total += len(shadows)
        notes += _notes(spec, path)
        try:
            costs.append(asdict(estimate(spec.task, base_of(spec, path), shadows, device, weights_gb)))
        except InputError as error:
            notes.append(f"Time, memory and disk cannot be estimated. {error}")
    combine = {"seconds": sum, "memory_bytes": max, "disk_bytes": sum} if len(costs) == len(studies) else {}
    totals = {name: how([cost[name] for cost in costs]) for name, how in combine.items()}  # type: ignore[operator]
    return Preview(shadows=total, notes=tuple(dict.fromkeys(notes)), **totals)
