"""From a study's settings to stored observations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from fourworld._audit.observers.questions import Access, Queries, asking
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._audit.study.file import Swept
from fourworld._audit.study.manifest import Point, StudyArm, StudyBlock, StudyManifest
from fourworld._audit.study.material import MATERIALS, Material
from fourworld._audit.study.material.text import LanguageMaterial
from fourworld._audit.study.origin import Origin
from fourworld._audit.study.own_functions import OWN_FUNCTIONS
from fourworld._audit.study.own_scores import Accesses
from fourworld._audit.study.scoring import ArmScores
from fourworld._audit.study.spec import ArmSpec, Role, Spec
from fourworld._families.errors import InputError
from fourworld._families.records.skipped import noting
from fourworld._shadows.design import Exposure, World, block_shadows, draw_worlds, fits
from fourworld._shadows.jobs import Job
from fourworld._shadows.observations import Arrays, QuerySet
from fourworld._shadows.recipe import Training


@dataclass
class _Design:
    """One point of a sweep. Laying it out gathers its jobs."""

    swept: Swept
    spec: Spec
    material: Material[Any]
    runner: Runner
    origin: Origin
    jobs: list[Job] = field(default_factory=list)

    def _blocks(
        self, exposures: Sequence[Exposure[Any]], roles: Sequence[Role], recipe: Training, asked: QuerySet[Any]
    ) -> tuple[StudyBlock, ...]:
        spec, material = self.spec, self.material
        recipe = self.runner.executor.settle(recipe)
        blocks = []
        for role in roles:
            for block in spec.blocks.ids(role):
                worlds = draw_worlds([exposure.record[0] for exposure in exposures], block, spec.seed)
                # Every block has the same background, so that only the targets and their relatives vary.
                shadows = block_shadows(
                    exposures, worlds, material.background, block, spec.seed, recipe.validation_size
                )
                jobs = [Job(material.source, asked, recipe, material.lay_out(shadow, recipe)) for shadow in shadows]
                blocks.append(
                    StudyBlock(role=role, worlds=worlds.tolist(), observations=tuple(job.key for job in jobs))
                )
                self.jobs += jobs
        return tuple(blocks)

    def _point(self, subjects: Sequence[Subject], asked: QuerySet[Any], **parts: Any) -> Point:
        base = None
        if self.material.modality.READS_BASE:
            self.jobs.append(Job(self.material.modality.base, replace(asked, weights=None)))
            base = self.jobs[-1].key
        return Point(swept=self.swept, spec=self.spec, subjects=tuple(subjects), base=base, **parts)

    def _check_room(self, exposures: Sequence[Exposure[Any]], recipe: Training, where: str) -> None:
        if not fits(((1, len(exposure.relatives)) for exposure in exposures), recipe.room):
            relatives = sum(len(exposure.relatives) for exposure in exposures)
            raise InputError(
                f"{self.origin}: in {where}, {len(exposures)} records and {relatives} relatives, half in each shadow, "
                f"do not fit in train_size = {recipe.train_size}. Raise it, or lower their number."
            )

    def _arm(self, arm: ArmSpec, chosen: Sequence[int], asked: QuerySet[Any]) -> StudyArm:
        material, recipe = self.material, self.spec.recipe_of(arm)
        of_candidates = [()] * len(material.candidates) if arm.adds_nothing else material.relatives(arm)
        targets = [material.candidates[number] for number in chosen]
        families = [of_candidates[number] for number in chosen]
        if sum(map(bool, families)) < 2 and not arm.adds_nothing:
            raise InputError(f"{self.origin}: in the arm {arm.name!r} under two targets have a relative. Widen it.")
        pairs = list(zip(targets, families, strict=True))
        exposures = [Exposure((target,), family * arm.repeats) for target, family in pairs]
        exposures += [Exposure((control,), ()) for control in material.controls]
        self._check_room(exposures, recipe, f"the arm {arm.name!r}")
        scored_families = []
        if "family" in self.spec.CALIBRATOR_INPUTS:
            asked = asked.extended(chain(*families))
            for family in families:
                scored_families.append(tuple(Subject(query=asked.index[one], label=one.label) for one in family))
        first_job = len(self.jobs)
        blocks = self._blocks(exposures, arm.roles, recipe, asked)
        epsilon = None
        if recipe.privacy:
            from fourworld._shadows.engine.privacy import account

            sizes = {len(job.shadow.records) for job in self.jobs[first_job:] if job.shadow}
            epsilon = max(account(recipe, size).epsilon for size in sizes)
        similarities = tuple(
            tuple(material.similarity(target, relative) for relative in family) * arm.repeats
            for target, family in pairs
        )
        return StudyArm(
            name=arm.name, similarities=similarities, family=tuple(scored_families), epsilon=epsilon, blocks=blocks
        )

    def lay_out(self, chosen: Sequence[int], **discovered: Any) -> Point:
        """With these candidates as the targets."""
        material = self.material
        records = [*(material.candidates[number] for number in chosen), *material.controls]
        asked, subjects, population = material.ask(records)
        ids = tuple(material.ids[record] for record in records) if material.ids else ()
        arms = [self._arm(arm, chosen, asked) for arm in self.spec.arms]
        return self._point(subjects, asked, population=population, ids=ids, arms=arms, **discovered)

    def discover(self) -> Point:
        """Shadows that measure nothing else choose the vulnerable targets, or luck would count as leakage."""
        spec, candidates = self.spec, self.material.candidates
        exposures = [Exposure((candidate,), ()) for candidate in candidates]
        self._check_room(exposures, spec.recipe, "discovery")
        asked, subjects, population = self.material.ask(candidates)
        self.jobs = []
        run = StudyArm(name="", similarities=(), blocks=self._blocks(exposures, ["discovery"], spec.recipe, asked))
        point = self._point(subjects, asked, population=population, arms=[run])
        observations = dict(zip((job.key for job in self.jobs), self.runner.run(self.jobs), strict=True))
        name = next((name for name in spec.score_names if name in spec.catalogue.functions), "loss")
        scores = ArmScores(point, run, observations, {name: spec.catalogue.functions[name]})
        values = scores.of(name, "discovery", np.arange(len(candidates))).targets
        outside, inside = (half.reshape(-1, len(candidates)) for half in np.split(values, [World.H10], axis=1))
        advantage = np.sign(inside[:, None] - outside).mean(axis=(0, 1))
        # With few shadows many candidates share the highest advantage, and the larger lift breaks the tie.
        lift = (inside - outside).mean(axis=0)
        vulnerable = np.lexsort((-lift, -advantage))[: spec.vulnerable or spec.targets // 2].tolist()
        others = [number for number in range(len(candidates)) if number not in vulnerable]
        chosen = sorted([*vulnerable, *others][: spec.targets])
        return self.lay_out(chosen, vulnerable=sorted(map(chosen.index, vulnerable)), discovery=run.blocks)

    def access(self, point: Point, arm: StudyArm) -> Access | None:
        """To the arm's shadows, where they are language models. One whose weights were not kept is trained again."""
        if not isinstance(self.material, LanguageMaterial):
            return None
        jobs = {job.key: job for job in self.jobs}
        shadows = [jobs[key] for block in arm.blocks for key in block.observations]

        def observe(queries: Queries) -> Iterable[tuple[Arrays, Arrays]]:
            assert point.base
            of_shadows = [asking(shadows[place], asked) for place, asked in queries.items()]
            of_base = [asking(jobs[point.base], asked) for asked in queries.values()]
            return zip(self.runner.run(of_shadows), self.runner.run(of_base), strict=True)

        return Access(self.material.tokenizer, self.material.rows, self.material.modality.base, observe)


def study_exhibits(origin: Origin, of_materials: Iterable[Exhibit]) -> tuple[Exhibit, ...]:
    exhibits = [*dict.fromkeys(of_materials), *file_exhibits("study file", origin.settings)]
    if origin.functions:
        exhibits.append(Exhibit(role=OWN_FUNCTIONS, name=origin.functions.name, sha256=origin.functions.sha256))
    return tuple(exhibits)


def run_study(origin: Origin, studies: Sequence[tuple[Swept, Spec]], folder: RunFolder, runner: Runner) -> Accesses:
    """Every point is laid out before any shadow is trained, so that bad input costs no training."""
    designs = []
    with noting() as skipped:
        for swept, given in studies:
            spec = given.model_copy(update={"recipe": runner.executor.settle(given.recipe)})
            designs.append(_Design(swept, spec, MATERIALS[spec.task](spec, origin, runner), runner, origin))
    exhibits = study_exhibits(origin, (exhibit for design in designs for exhibit in design.material.exhibits))
    points = [design.lay_out(range(design.spec.targets)) for design in designs]
    for number, design in enumerate(designs):
        if design.spec.blocks.discovery:
            points[number] = design.discover()
    jobs = [job for design in designs for job in design.jobs]
    runner.run(jobs)
    manifest = StudyManifest(
        versions=versions(),
        exhibits=exhibits,
        warnings=Notice.of_skipped(skipped),
        observations=folder.collect(runner.store, (job.key for job in jobs)),
        points=tuple(points),
    )
    folder.write(manifest)
    return {
        (number, arm.name): designs[number].access(point, arm)
        for number, point in enumerate(points)
        for arm in point.arms
    }
