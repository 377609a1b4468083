"""A study's dry run."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.runs.folder import versions
from fourworld._audit.runs.preview import TOO_LARGE, Preview, best_bound
from fourworld._audit.runs.runner import Runner
from fourworld._audit.study.file import Swept
from fourworld._audit.study.manifest import Point, StudyManifest, points_without_paths
from fourworld._audit.study.material import MATERIALS, Material
from fourworld._audit.study.origin import Origin
from fourworld._audit.study.own_functions import NOT_TIMED
from fourworld._audit.study.run import study_exhibits
from fourworld._audit.study.spec import Spec
from fourworld._families.records.skipped import noting
from fourworld._shadows.cost import Workload, measure, space
from fourworld._shadows.design import BLOCK_SHADOWS, Shadow, fits
from fourworld._shadows.jobs import Job
from fourworld._shadows.recipe import Training

NO_CORPUS = "{}: does not exist yet. So the study cannot be run or timed, and has no plan."


def crowded_arms(spec: Spec) -> list[str]:
    bystanders = [(1, 0)] * spec.controls
    return [
        arm.name
        for arm in spec.arms
        if not fits([(1, arm.planned_relatives)] * spec.targets + bystanders, spec.recipe_of(arm).room)
    ]


class _Run(NamedTuple):
    """The shadows of discovery, or of one arm."""

    recipe: Training
    shadows: int
    queries: int  # of all its shadows together


def _runs(spec: Spec) -> list[_Run]:
    def run(recipe: Training, blocks: int, records: int, relatives: int = 0) -> _Run:
        shadows = BLOCK_SHADOWS * blocks
        return _Run(recipe, shadows, shadows * (records * spec.queries_per_record + relatives + spec.population))

    runs = [run(spec.recipe, spec.blocks.discovery, spec.drawn)] if spec.blocks.discovery else []
    for arm in spec.arms:
        relatives = spec.targets * arm.planned_relatives if "family" in spec.CALIBRATOR_INPUTS else 0
        blocks = sum(len(spec.blocks.ids(role)) for role in arm.roles)
        runs.append(run(spec.recipe_of(arm), blocks, spec.targets + spec.controls, relatives))
    return runs


def _totals(runs: Sequence[_Run]) -> tuple[int, int]:
    """The shadows, and their queries."""
    return sum(run.shadows for run in runs), sum(run.queries for run in runs)


def _workloads(material: Material[Any], runner: Runner) -> list[Workload]:
    """One for each recipe, on the study's own background."""
    runs, records = _runs(material.spec), tuple(material.background)
    loads = []
    for name, recipe in {repr(run.recipe): run.recipe for run in runs}.items():
        shadows, queries = _totals([run for run in runs if repr(run.recipe) == name])
        shadow = material.lay_out(Shadow(records[: recipe.room], 0, records[recipe.room :]), recipe)
        job = Job(material.source, material.query_set(records), runner.executor.settle(recipe), shadow)
        loads.append(Workload(job, shadows, queries // shadows))
    return loads


def _notes(spec: Spec) -> list[str]:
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
    return notes


def _plan_sha256(studies: Sequence[tuple[Swept, Spec]], origin: Origin, materials: Sequence[Material[Any]]) -> str:
    exhibits = study_exhibits(origin, (exhibit for material in materials for exhibit in material.exhibits))
    points = points_without_paths([Point.model_construct(swept=swept, spec=spec) for swept, spec in studies])
    return StudyManifest.hash_of_plan(versions=versions(), exhibits=exhibits, points=points)


def preview_study(origin: Origin, studies: Sequence[tuple[Swept, Spec]], runner: Runner, weights_gb: float) -> Preview:
    """Only the time needs the corpus and the weights, so that a large study can be planned on a small machine."""
    start, specs = time.perf_counter(), [spec for _, spec in studies]
    notes = [note for spec in specs for note in _notes(spec)]
    shadows = sum(run.shadows for spec in specs for run in _runs(spec))
    if origin.functions:
        materials = [MATERIALS[spec.task](spec, origin, runner) for spec in specs]
        notes = [*dict.fromkeys(notes), NOT_TIMED]
        return Preview(shadows=shadows, notes=tuple(notes), plan_sha256=_plan_sha256(studies, origin, materials))
    rooms = [space(spec.task, spec.base_name(origin), spec.recipe, *_totals(_runs(spec)), weights_gb) for spec in specs]
    corpora = (origin.corpus(spec.corpus) for spec in specs)
    seconds = plan_sha256 = None
    if missing := [path for path in corpora if isinstance(path, Path) and not path.exists()]:
        notes.append(NO_CORPUS.format(missing[0]))
    elif not all(room.fits(runner.executor) for room in rooms):
        notes.append(TOO_LARGE)
    else:
        with noting() as skipped:
            materials = [MATERIALS[spec.task](spec, origin, runner) for spec in specs]
            loads = [load for material in materials for load in _workloads(material, runner)]
        notes += skipped
        plan_sha256 = _plan_sha256(studies, origin, materials)
        seconds = time.perf_counter() - start + measure(runner.executor, loads).seconds
    return Preview(
        shadows=shadows,
        seconds=seconds,
        memory_bytes=max(room.memory_bytes for room in rooms),
        disk_bytes=sum(room.disk_bytes for room in rooms),
        notes=tuple(dict.fromkeys(notes)),
        plan_sha256=plan_sha256,
    )
