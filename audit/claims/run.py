"""The one audit: from its inputs to a plan, and from the plan to stored observations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fourworld._audit.claims.citation import cited_search
from fourworld._audit.claims.search import ROUNDS, search
from fourworld._audit.design.budget import Budget
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import Block
from fourworld._audit.design.short import FEWEST_SHADOWS, Allowance, ShortShadows, Spending, shortened
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.pairing import check_imitation
from fourworld._audit.observers import observer_for
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.runner import Runner
from fourworld._audit.tasks import Task, choose_task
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
RATE_ASSUMED = "The recipe states no learning rate, and --budget pays for no search. The default was assumed."
MEMBERS_UNUSED = "No known member could be used: each is too short, or is a copy or relative of a claim."


@dataclass(frozen=True)
class Request:
    task: str  # perhaps "auto"
    files: Mapping[str, RecordSource]  # "claims", "corpus", and perhaps "siblings", "controls" and "members"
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


def _allowance(request: Request, task: Task, recipes: Sequence[Training]) -> Allowance | None:
    if request.budget is None:
        return None
    if not task.short_evidence:
        raise InputError(f"--budget is for causal language models, and the task is {task.name}. Use --shadows.")
    if len(recipes) > 1:
        raise InputError(
            f"{request.recipe}: --budget is a multiple of one fine-tune, and the lists make {len(recipes)} recipes. "
            "Keep one value of each list: the cheapest cannot overspend."
        )
    return Allowance(request.budget, request.shadows)


class Audit:
    def __init__(self, request: Request) -> None:
        """Reads and checks every input, and trains nothing."""
        self.request, self._observer = request, observer_for(request.model, request.observations)
        checkpoint = self._observer.checkpoint if self._observer else None
        self.task = task = choose_task(request.task, checkpoint, request.files["claims"])
        if self._observer:
            self._observer.check_task(task.name)
        stated = read_recipes(request.recipe, task.recipe) if request.recipe else [task.recipe()]
        self._stated = tuple(sorted(stated[0].model_fields_set))
        not_imitated = check_imitation(checkpoint, stated)
        inputs = Inputs(
            task.name,
            request.files,
            request.base,
            checkpoint,
            stated,
            request.fields,
            request.trust,
            request.outputs_only or bool(self._observer and not self._observer.reads_weights),
            request.objects,
            allowance=_allowance(request, task, stated),
        )
        with noting() as skipped:
            self._cited = None
            if request.search:
                self._cited = cited_search(request.search, request.files["claims"], request.fields)
            self.modality = task.modality(inputs)
            self.plan = plan = self.modality.plan(request.seed)
        if self._observer and self._observer.answered:
            plan.narrow_to(self._observer.answered)
        self._exhibits = (*self.modality.exhibits, *file_exhibits("recipe", request.recipe))
        self.notices = [*plan.notices, *self.modality.notices, *not_imitated, *Notice.of_skipped(skipped)]
        if "members" in request.files and not plan.members:
            self.notices.append(Notice(kind="members-unused", message=MEMBERS_UNUSED))

        self.recipes: list[Training] = self.modality.recipes  # of the shadows
        self.is_searched = task.recipe.is_searched(self._stated)
        self.short_shadows: ShortShadows | None = None
        if self.modality.spending:
            self._shorten(self.modality.spending)
        else:
            self._widen_for_search()
            self.budget = Budget.of(plan, len(self.recipes), request.alpha, request.shadows, searched=self.is_searched)
        self.probes = ROUNDS * len(self.recipes) if self.is_searched else 0  # shadows that the search may train

    def _widen_for_search(self) -> None:
        if self.is_searched and not {"epochs", "max_steps"} & set(self._stated):
            lengths = [{"epochs": epochs} for epochs in self.task.recipe.SEARCHED_EPOCHS]
            self.recipes = [recipe.model_copy(update=length) for recipe in self.recipes for length in lengths]

    def _shorten(self, spending: Spending) -> None:
        """A search would spend the budget, and could only match full shadows to the model."""
        if self.is_searched:
            self.notices.append(Notice(kind="recipe-assumed", message=RATE_ASSUMED))
        self.is_searched, self.short_shadows = False, spending.design
        self.recipes = [shortened(self.recipes[0], spending.design.shadow_size)]
        self.budget = Budget(spending.shadows, needed=FEWEST_SHADOWS * len(self.plan.groups), recipes=1)

    @property
    def access_notes(self) -> list[str]:
        return self._observer.notes(self.plan.asked) if self._observer else []

    def publish_queries(self, folder: RunFolder) -> None:
        folder.publish({QUERIES: self.modality.query_file(self.plan.asked).model_dump_json().encode()})

    def _settled(self, executor: Executor) -> list[Training]:
        return distinct([executor.settle(recipe) for recipe in self.recipes])

    def _blocks(self, recipes: Sequence[Training]) -> list[tuple[Block, list[Shadow[Any]]]]:
        return [self.plan.block(index, recipes) for index in range(self.budget.shadows // BLOCK_SHADOWS)]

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
            "shadows_needed": self.budget.needed,
            "short_shadows": self.short_shadows,
        }

    def plan_sha256(self, executor: Executor) -> str:
        """That of the manifest which `run` will give. The blocks depend only on how many recipes a search keeps."""
        recipes = self._settled(executor)[: self.budget.recipes]
        blocks = (self.plan.placements(index, recipes) for index in range(self.budget.shadows // BLOCK_SHADOWS))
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
        if self.is_searched:
            kind = self.task.evidence_for(answers)
            recipes = search(plan, kind, source, recipes, (answers, base_answers), runner)[: self.budget.recipes]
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
