"""The one audit: from its inputs to a plan, and from the plan to stored observations."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fourworld._audit.claims.citation import cited_search
from fourworld._audit.claims.matching import ROUNDS, matched_recipes
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import Block
from fourworld._audit.design.sizes import BLOCKS, ShadowCount, check_shadows
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.pairing import check_imitation
from fourworld._audit.observers import observer_for
from fourworld._audit.observers.class_order import with_classes_in_order
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.runner import Runner, check_alpha
from fourworld._audit.tasks import choose_task
from fourworld._families.errors import InputError
from fourworld._families.memory import on_disk, path_name
from fourworld._families.records import Fields
from fourworld._families.records.memory import RecordSource, record_source
from fourworld._families.records.skipped import noting
from fourworld._shadows.design import BLOCK_SHADOWS, Shadow
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.estimators import TABLE_TASK, named_models
from fourworld._shadows.models.source import Trust
from fourworld._shadows.recipe import Training, distinct, read_recipes
from fourworld._shadows.settings import settings_source

QUERIES = "queries.json"
MATCHED = "The recipe was not stated in full. Its learning rate was matched to the model on the controls."
MEMBERS_UNUSED = (
    "No known member was used. One must be long enough and no relative of a claim, and serves only shadows."
)
OVER_BUDGET = "The full design takes {} fine-tunes or more, and --budget is {:g}. So no shadow was trained."


def _check_options(request: AuditRequest) -> None:
    check_alpha(request.alpha)
    check_shadows(request.shadows)
    if request.budget is not None and not 0 <= request.budget < math.inf:
        raise InputError(f"--budget is {request.budget:g}. Give the number of fine-tunes that you can pay for.")
    if request.corpus is None and (request.shadows or request.controls is None):
        raise InputError("Give --corpus, from which shadows are trained. Or give --controls, for an audit without any.")
    if request.seed < 0:
        raise InputError(f"--seed is {request.seed}. Give 0 or more.")


def _files(request: AuditRequest) -> dict[str, RecordSource]:
    optional = {role: getattr(request, role) for role in ("corpus", "siblings", "controls", "members")}
    given = {"claims": request.claims} | {role: one for role, one in optional.items() if one is not None}
    return {role: record_source(records, role) for role, records in given.items()}


class Audit:
    def __init__(self, request: AuditRequest) -> None:
        """Reads and checks every input, and trains nothing."""
        _check_options(request)
        self.request, files = request, _files(request)
        self._recipe_file = settings_source(request.recipe, "recipe") if request.recipe else None
        on_the_disk = on_disk(*files.values(), self._recipe_file, request.observations)
        RunFolder(Path(request.out)).check_writable("audit", on_the_disk)

        base, model, objects = named_models(request.base, request.model)
        self._observer = observer_for(model, str(request.observations) if request.observations else None)
        checkpoint = self._observer.checkpoint if self._observer else None
        task_name = TABLE_TASK if objects and request.task == "auto" else request.task
        self.task = task = choose_task(task_name, checkpoint, files["claims"])
        if self._observer:
            self._observer.check_task(task.name)
        recipes = read_recipes(self._recipe_file, task.recipe) if self._recipe_file else [task.recipe()]
        self._stated = tuple(sorted(recipes[0].model_fields_set))
        self.inputs = Inputs(
            task.name,
            files,
            base,
            checkpoint,
            recipes,
            Fields(request.text_field, request.id_field, request.label_field, request.encoding),
            Trust(request.trust_remote_code, request.allow_pickle),
            request.outputs_only or bool(self._observer and not self._observer.reads_weights),
            objects,
        )
        self._plan_within_budget()

    def _plan_within_budget(self) -> None:
        request = self.request
        budget = math.inf if request.budget is None else request.budget
        has_shadows = request.shadows != 0 and request.corpus is not None
        fine_tunes = request.shadows or BLOCK_SHADOWS * BLOCKS  # the fewest, until there is a plan
        if has_shadows and fine_tunes <= budget:
            self._make_plan(has_shadows=True)
            fine_tunes = self.fine_tunes
        if not has_shadows or fine_tunes > budget:
            self._make_plan(has_shadows=False)
        if has_shadows and fine_tunes > budget:
            self.notices.append(Notice(kind="over-budget", message=OVER_BUDGET.format(fine_tunes, budget)))

    def _make_plan(self, *, has_shadows: bool) -> None:
        request, task, inputs = self.request, self.task, self.inputs
        if not (has_shadows or task.modality.READS_BASE):
            raise InputError(
                f"An audit of the task {task.name} needs shadows. Give --corpus, and neither --shadows 0 nor a "
                "--budget that is less than the shadows."
            )
        not_imitated = check_imitation(inputs.model, inputs.recipes) if has_shadows else []
        if not has_shadows:  # all recipes read a record alike
            inputs = replace(inputs, recipes=inputs.recipes[:1], has_shadows=False)
        with noting() as skipped:
            self._cited = None
            if request.search:
                folder = path_name(request.search, "search", "Give the folder that `search` wrote.")
                self._cited = cited_search(folder, inputs.files["claims"], inputs.fields)
            self.modality = task.modality(inputs)
            self.plan = plan = self.modality.plan(request.seed, request.alpha)
        self._exhibits = (*self.modality.exhibits, *file_exhibits("recipe", self._recipe_file))
        self.notices = [*plan.notices, *self.modality.notices, *not_imitated, *Notice.of_skipped(skipped)]
        if "members" in inputs.files and not plan.members:
            self.notices.append(Notice(kind="members-unused", message=MEMBERS_UNUSED))

        self.recipes: list[Training] = self.modality.recipes
        self.is_matched = has_shadows and task.recipe.is_to_be_matched(self._stated)
        if self.is_matched and not {"epochs", "max_steps"} & set(self._stated):
            lengths = [{"epochs": epochs} for epochs in task.recipe.EPOCHS_TO_MATCH]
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

    @cached_property
    def query_file(self) -> bytes:
        return self.modality.query_file(self.plan.asked).model_dump_json().encode()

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
        model = with_classes_in_order(model, self.modality, plan, runner.store)
        answers = runner.store.observation(model.key)
        base = Job(source, replace(plan.asked, weights=None)) if self.modality.READS_BASE else None
        base_answers = runner.run([base])[0] if base else None

        warnings = [*self.notices, *model.notices, *Notice.of_unread(answers)]
        if self.is_matched:
            outputs, both = self.task.signals[0], (answers, base_answers)
            recipes = matched_recipes(plan, outputs, source, recipes, both, runner)[: self.count.recipes]
            warnings.insert(0, Notice(kind="recipe-searched", message=MATCHED))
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
            "queries_sha256": hashlib.sha256(self.query_file).hexdigest(),
        }
        return self.modality.MANIFEST.model_validate(self._planned(block for block, _ in blocks) | outcomes)
