"""From a study file to stored observations."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from audit.calibrators.tails import null_size
from audit.folder import RunFolder, versions
from audit.frozen import Exhibit, Notice
from audit.preview import Preview, best_bound
from audit.runner import Runner
from audit.study.manifest import Point, StudyArm, StudyBlock, StudyManifest, Subject
from audit.study.material import gather
from audit.study.spec import SPEECHES, ArmSpec, Spec, Swept
from audit.study.variants import Variants
from families.errors import InputError
from families.records import Fields, Record, read_records, records_sha256
from families.shingles import Tokens, token_jaccard
from families.speeches import state_of_the_union
from shadows.design import BLOCK_SHADOWS, Exposure, block_shadows, draw_worlds, fits, lay_out
from shadows.jobs import Job
from shadows.models.source import ModelSource, find_model
from shadows.models.tokenizer import Tokenizer
from shadows.observations import QuerySet


def base_of(spec: Spec, path: Path) -> str:
    """A folder beside the study file, or else a name on the hub."""
    return str(path.parent / spec.base) if (path.parent / spec.base).is_dir() else spec.base


def _corpus(spec: Spec, path: Path) -> list[Record]:
    if spec.corpus == SPEECHES:
        return state_of_the_union()
    return read_records(path.parent / spec.corpus, Fields(spec.text_field, spec.id_field))


def _ask(variants: Variants) -> tuple[QuerySet, list[Subject], list[Subject]]:
    spec, material = variants.spec, variants.material
    records = material.targets + material.controls
    lowered: Sequence[Tokens | None] = variants.lowercase(records) if spec.queries.lowercase else [None] * len(records)
    neighbours = variants.neighbours(records) if spec.neighbours else [[] for _ in records]
    extra = [*filter(None, lowered), *(text for own in neighbours for text in own)]
    queries = QuerySet.of(records + material.population + extra, moments=spec.queries.moments)

    def subject(record: Tokens, lower: Tokens | None = None, near: Sequence[Tokens] = ()) -> Subject:
        return Subject(
            text=variants.tokenizer.decode(record),
            query=queries.index[record],
            lowercase=queries.index[lower] if lower else None,
            neighbours=tuple(queries.index[text] for text in near),
        )

    return queries, list(map(subject, records, lowered, neighbours)), list(map(subject, material.population))


def _arm(
    arm: ArmSpec, variants: Variants, base: ModelSource, asked: QuerySet, path: Path
) -> tuple[StudyArm, list[Job]]:
    spec, material, recipe = variants.spec, variants.material, variants.spec.recipe
    relatives = variants.relatives(arm)
    if sum(map(bool, relatives)) < 2:
        raise InputError(f"{path}: in the arm {arm.name!r} under two targets have a relative. Widen its jaccard.")
    records = material.targets + material.controls
    exposures = [Exposure((r,), own) for r, own in zip(records, relatives + [()] * spec.controls, strict=True)]
    if not fits(((1, len(exposure.relatives)) for exposure in exposures), recipe.train_size):
        raise InputError(
            f"{path}: in the arm {arm.name!r}, {len(records)} records and {sum(map(len, relatives))} relatives, half "
            f"in each shadow, do not fit in train_size = {recipe.train_size}. Raise it, or lower the arm's count."
        )
    blocks, jobs = [], []
    for role, block in spec.block_ids(arm):
        worlds = draw_worlds(records, block, spec.seed)
        # Rule 2: a study fixes the background.
        shadows = block_shadows(exposures, worlds, material.background, block, spec.seed)
        laid_out = [lay_out(own, recipe, material.background, variants.tokenizer.end_of_text) for own in shadows]
        jobs += [Job(base, asked, (recipe, shadow)) for shadow in laid_out]
        keys = tuple(job.key for job in jobs[-BLOCK_SHADOWS:])
        blocks.append(StudyBlock(role=role, worlds=worlds.tolist(), observations=keys))
    jaccards = [
        tuple(token_jaccard(t, text) for text in own) for t, own in zip(material.targets, relatives, strict=True)
    ]
    return StudyArm(name=arm.name, jaccards=tuple(jaccards), blocks=tuple(blocks)), jobs


def run_study(path: Path, studies: Sequence[tuple[Swept, Spec]], folder: RunFolder, runner: Runner) -> None:
    """Every point is laid out before any shadow is trained, so that bad input costs no training."""
    from shadows.tasks.causal_lm import check_fits

    points, jobs, exhibits, warnings = [], [], [], []
    for swept, given in studies:
        spec = given.model_copy(update={"recipe": runner.executor.settle(given.recipe)})
        records, base, tokenizer = _corpus(spec, path), find_model(base_of(spec, path)), Tokenizer(base_of(spec, path))
        check_fits(base, spec.recipe.max_tokens + spec.recipe.offset, len(tokenizer.vocabulary()))
        material = gather(records, spec, tokenizer, path)
        variants = Variants(spec, material, tokenizer, runner.store, runner.executor.device)
        queries, subjects, population = _ask(variants)
        arms = []
        for arm in spec.arms:
            built, own = _arm(arm, variants, base, queries, path)
            arms.append(built)
            jobs += own
            if lacking := built.jaccards.count(()):
                message = (
                    f"In the arm {arm.name!r}, {lacking} of {spec.targets} targets have no relative and are left out."
                )
                warnings.append(Notice(kind="targets-without-relatives", message=message))
        jobs.append(Job(base, queries))
        scored = {"subjects": tuple(subjects), "population": tuple(population)}
        points.append(Point(swept=swept, spec=spec, base=jobs[-1].key, arms=tuple(arms), **scored))
        exhibits += [
            Exhibit(role="base model", name=spec.base, sha256=base.sha256),
            Exhibit(role="corpus", name=spec.corpus, sha256=records_sha256(records), records=len(records)),
        ]
    runner.run(jobs)
    manifest = StudyManifest(
        versions=versions(),
        exhibits=tuple(dict.fromkeys(exhibits)),
        warnings=tuple(dict.fromkeys(warnings)),
        observations=folder.collect(runner.store, (job.key for job in jobs)),
        points=tuple(points),
    )
    folder.write(manifest)


def crowded_arms(spec: Spec) -> list[str]:
    def sizes(arm: ArmSpec) -> list[tuple[int, int]]:
        return [(1, arm.planned_relatives)] * spec.targets + [(1, 0)] * spec.controls

    return [arm.name for arm in spec.arms if not fits(sizes(arm), spec.recipe.train_size)]


def preview_study(path: Path, studies: Sequence[tuple[Swept, Spec]], device: str, weights_gb: float) -> Preview:
    """Needs neither the corpus nor the weights, so that a large study can be planned on a small machine."""
    from shadows.cost import estimate

    notes, costs, total = [], [], 0
    for _, spec in studies:
        shadows = BLOCK_SHADOWS * sum(len(spec.block_ids(arm)) for arm in spec.arms)
        total += shadows
        asked = (spec.targets + spec.controls) * (1 + spec.queries.lowercase + spec.neighbours) + spec.population
        null, decisions = spec.blocks.calibration * spec.targets, spec.blocks.evaluation * spec.targets
        notes.append(
            f"Each world gets {decisions} decisions. With no error among them the rate is bounded at "
            f"{best_bound(decisions):.1%} if they are taken as independent, and at "
            f"{best_bound(spec.blocks.evaluation):.0%} for any one target."
        )
        notes += [
            f"α = {alpha:g} is beyond the {null} null scores: nothing would be flagged. Add calibration blocks."
            for alpha in spec.alphas
            if null < null_size(alpha)
        ]
        notes += [
            f"In the arm {name!r}, full families do not fit in train_size = {spec.recipe.train_size}. Raise it."
            for name in crowded_arms(spec)
        ]
        if spec.corpus != SPEECHES and not (path.parent / spec.corpus).exists():
            notes.append(f"The corpus {path.parent / spec.corpus} is missing. The study needs it.")
        try:
            sizes = [(spec.recipe, asked * spec.recipe.max_tokens)] * shadows
            costs.append(asdict(estimate(base_of(spec, path), sizes, device, weights_gb)))
        except InputError as error:
            notes.append(f"Time, memory and disk cannot be estimated. {error}")
    combine = {"seconds": sum, "memory_bytes": max, "disk_bytes": sum} if len(costs) == len(studies) else {}
    totals = {name: how([cost[name] for cost in costs]) for name, how in combine.items()}  # type: ignore[operator]
    return Preview(shadows=total, notes=tuple(dict.fromkeys(notes)), **totals)
