"""The one audit: from its inputs to a plan, and from the plan to stored observations."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fourworld._audit.claims.citation import cited_search
from fourworld._audit.claims.matching import ROUNDS, matched_recipes
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import Block
from fourworld._audit.design.sizes import BLOCKS, ShadowCount
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.pairing import check_imitation
from fourworld._audit.observers import observer_for
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.runner import Runner
from fourworld._audit.tasks import choose_task
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._families.records import Fields
from fourworld._families.records.memory import RecordSource
from fourworld._families.records.skipped import noting
from fourworld._shadows.design import BLOCK_SHADOWS, Shadow
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Trust
from fourworld._shadows.recipe import Training, distinct, read_recipes
from fourworld._shadows.settings import SettingsSource

QUERIES = "queries.json"
SEARCHED = "The recipe was not stated in full. Its learning rate was matched to the model on the controls."
MEMBERS_UNUSED = (
    "No known member was used. One must be long enough and no relative of a claim, and serves only shadows."
)
OVER_BUDGET = "The full design takes {} fine-tunes or more, and --budget is {:g}. So no shadow was trained."


@dataclass(frozen=True)
class Request:
    task: str  # perhaps "auto"
    files: Mapping[str, RecordSource]  # "claims", and perhaps "corpus", "siblings", "controls" and "members"
    base: str
    model: str | None
    observations: str | None
    recipe: SettingsSource | None
    fields: Fields
    trust: Trust
    seed: int
    alpha: float
    shadows: int | None
    pair_arm: bool
    outputs_only: bool
    budget: float | None = None
    search: str | None = None  # the folder of a search to cite
    objects: Mapping[str, Any] = field(default_factory=dict)  # by name, a base or a model that was given in memory


class Audit:
    def __init__(self, request: Request) -> None:
        """Reads and checks every input, and trains nothing."""
        self.request, self._observer = request, observer_for(request.model, request.observations)
        self._checkpoint = self._observer.checkpoint if self._observer else None
        self.task = task = choose_task(request.task, self._checkpoint, request.files["claims"])
        if self._observer:
            self._observer.check_task(task.name)
        self._given_recipes = read_recipes(request.recipe, task.recipe) if request.recipe else [task.recipe()]
        self._stated = tuple(sorted(self._given_recipes[0].model_fields_set))

        budget = math.inf if request.budget is None else request.budget
        has_shadows = request.shadows != 0 and "corpus" in request.files
        fine_tunes = request.shadows or BLOCK_SHADOWS * BLOCKS  # the fewest, until there is a plan
        if has_shadows and fine_tunes <= budget:
            self._make_plan(has_shadows=True)
            fine_tunes = self.fine_tunes
        if not has_shadows or fine_tunes > budget:
            self._make_plan(has_shadows=False)
        if has_shadows and fine_tunes > budget:
            self.notices.append(Notice(kind="over-budget", message=OVER_BUDGET.format(fine_tunes, budget)))

    def _make_plan(self, *, has_shadows: bool) -> None:
        request, task, stated = self.request, self.task, self._given_recipes
        if not (has_shadows or task.modality.READS_BASE):
            raise InputError(
                f"An audit of the task {task.name} needs shadows. Give --corpus, and neither --shadows 0 nor a "
                "--budget that is less than the shadows."
            )
        not_imitated = check_imitation(self._checkpoint, stated) if has_shadows else []
        inputs = Inputs(
            task.name,
            request.files,
            request.base,
            self._checkpoint,
            stated if has_shadows else stated[:1],  # all of them read a record alike
            request.fields,
            request.trust,
            request.outputs_only or bool(self._observer and not self._observer.reads_weights),
            request.objects,
            has_shadows=has_shadows,
        )
        with noting() as skipped:
            self._cited = None
            if request.search:
                self._cited = cited_search(request.search, request.files["claims"], request.fields)
            self.modality = task.modality(inputs)
            self.plan = plan = self.modality.plan(request.seed, request.alpha)
        self._exhibits = (*self.modality.exhibits, *file_exhibits("recipe", request.recipe))
        self.notices = [*plan.notices, *self.modality.notices, *not_imitated, *Notice.of_skipped(skipped)]
        if "members" in request.files and not plan.members:
            self.notices.append(Notice(kind="members-unused", message=MEMBERS_UNUSED))

        self.recipes: list[Training] = self.modality.recipes
        self.is_matched = has_shadows and task.recipe.is_searched(self._stated)
        if self.is_matched and not {"epochs", "max_steps"} & set(self._stated):
            lengths = [{"epochs": epochs} for epochs in task.recipe.SEARCHED_EPOCHS]
            self.recipes = [recipe.model_copy(update=length) for recipe in self.recipes for length in lengths]
        self.count = ShadowCount()
        if has_shadows:
            self.count = ShadowCount.of(
                plan, len(self.recipes), request.alpha, request.shadows, matched=self.is_matched
            )

    @property
    def fine_tunes(self) -> int:
        """The shadows, and at most so many more that matching a recipe may train."""
        return self.count.shadows + (ROUNDS * len(self.recipes) if self.is_matched else 0)

    @property
    def access_notes(self) -> list[str]:
        return self._observer.notes(self.plan.asked) if self._observer else []

    def publish_queries(self, folder: RunFolder) -> None:
        folder.publish({QUERIES: self.modality.query_file(self.plan.asked).model_dump_json().encode()})

    def _settled(self, executor: Executor) -> list[Training]:
        return distinct([executor.settle(recipe) for recipe in self.recipes])

    def _blocks(self, recipes: Sequence[Training]) -> list[tuple[Block, list[Shadow[Any]]]]:
        return [self.plan.block(index, recipes) for index in range(self.count.shadows // BLOCK_SHADOWS)]

    def _planned(self, blocks: Iterable[Block]) -> dict[str, Any]:
        """The manifest's fields that are fixed before the model is seen."""
        return self.plan.stored() | {
            "versions": versions(),
            "exhibits": self._exhibits,
            "task": self.task.name,
            "alpha": self.request.alpha,
            "pair_arm": self.request.pair_arm,
            "seed": self.plan.seed,
            "planned_recipes": tuple(recipe.model_dump(mode="json") for recipe in self.recipes),
            "stated": self._stated,
            "background": len(self.plan.background),
            "purged": self.plan.purged,
            "blocks": tuple(blocks),
            "shadows_needed": self.count.needed,
        }

    def plan_sha256(self, executor: Executor) -> str:
        """That of the manifest which `run` will give. The blocks depend only on how many recipes are kept."""
        recipes = self._settled(executor)[: self.count.recipes]
        blocks = (self.plan.placements(index, recipes) for index in range(self.count.shadows // BLOCK_SHADOWS))
        return self.modality.MANIFEST.hash_of_plan(**self._planned(blocks))

    def run(self, folder: RunFolder, runner: Runner) -> AuditManifest:
        """The model is observed first, so that one which cannot be read costs no training."""
        assert self._observer
        plan, source, recipes = self.plan, self.modality.base, self._settled(runner.executor)
        model = self._observer.observe(self.modality, plan.asked, recipes[0], runner)
        answers = runner.store.observation(model.key)
        base = Job(source, replace(plan.asked, weights=None)) if self.modality.READS_BASE else None
        base_answers = runner.run([base])[0] if base else None
        self.publish_queries(folder)

        warnings = [*self.notices, *model.notices]
        if self.is_matched:
            outputs, both = self.task.signals[0], (answers, base_answers)
            recipes = matched_recipes(plan, outputs, source, recipes, both, runner)[: self.count.recipes]
            warnings.insert(0, Notice(kind="recipe-searched", message=SEARCHED))
        blocks, asked, jobs = self._blocks(recipes), plan.asked_of_shadows_like(answers), []
        for block, shadows in blocks:
            jobs.append([Job(source, asked, recipes[block.recipe], shadow) for shadow in shadows])
        every_job = [job for block_jobs in jobs for job in block_jobs]
        runner.run(every_job)

        keys = [model.key, *(job.key for job in [base, *every_job] if job)]
        outcomes: dict[str, Any] = plan.stored_outcomes(answers) | {
            "exhibits": (*model.exhibits, *self._exhibits),
            "warnings": tuple(warnings),
            "observations": folder.collect(runner.store, keys),
            "recipes": tuple(recipes),
            "shadows": tuple(tuple(job.key for job in block_jobs) for block_jobs in jobs),
            "model": model.key,
            "search": self._cited,
            "base": base.key if base else None,
            "queries_sha256": file_sha256(folder.path / QUERIES),
        }
        return self.modality.MANIFEST.model_validate(self._planned(block for block, _ in blocks) | outcomes)
