"""From the files of a classifier's audit to stored observations."""

from collections.abc import Sequence
from typing import Any

from audit.claims.budget import Budget
from audit.claims.classifier.manifest import Asked, ClassifierManifest, LabelledClaim, Probes
from audit.claims.classifier.media import MEDIA, Item
from audit.claims.classifier.plan import Example, Plan, Target
from audit.claims.inputs import MAX_CLAIMS
from audit.claims.request import Request
from audit.claims.results import KnownRelative
from audit.folder import RunFolder, versions
from audit.frozen import Notice
from audit.runner import Runner
from families.errors import InputError
from families.labelled import Labelled
from shadows.design import BLOCK_SHADOWS, generator
from shadows.jobs import Job
from shadows.observations import QuerySet
from shadows.recipe import RECIPES, Training, distinct, read_recipes

SHOWN_RELATIVES, SHOWN_MADE_UP = 16, 4


def _claim(item: Item[Any], number: int | None, plan: Plan) -> LabelledClaim:
    medium, (content, label) = plan.medium, item.example
    target, rng = Target(item.example) if number is None else plan.targets[number], generator(plan.seed, "shown")
    shown, same = medium.show(content), [other for other in target.same if other is not item]
    made_up = (medium.made_up(content, rng) for _ in range(SHOWN_MADE_UP * ("thumbnail" in shown)))
    return LabelledClaim(
        id=item.id,
        label=medium.classes.names[label],
        target=number,
        relatives=tuple(
            KnownRelative(id=other.id, source=source, similarity=similarity, **medium.show(other.example.content))
            for source, other, similarity in target.relatives[:SHOWN_RELATIVES]
        ),
        made_up=tuple(medium.show(own)["thumbnail"] for own in made_up),
        copies=tuple(other.id for other in same if other.rest == item.rest),
        twins=tuple(other.id for other in same if other.rest != item.rest),
        cut=bool(item.rest),
        **shown,
    )


def _ask(plan: Plan) -> tuple[QuerySet[Example], dict[str, Any]]:
    seen = [[Labelled(view, t.example.label) for view in plan.medium.views(t.example.content)] for t in plan.targets]
    family = [(t.example, *t.trained_relatives, *views) for t, views in zip(plan.targets, seen, strict=True)]
    asked = QuerySet.of([*(one for own in family for one in own), *plan.controls, *plan.members])

    def places(examples: Sequence[Example]) -> tuple[Asked, ...]:
        return tuple((asked.index[example], example.label) for example in examples)

    targets = tuple(
        Probes(own=places([target.example])[0], views=places(views), relatives=places(target.trained_relatives))
        for target, views in zip(plan.targets, seen, strict=True)
    )
    return asked, {"targets": targets, "controls": places(plan.controls), "members": places(plan.members)}


class ClassifierAudit:
    def __init__(self, request: Request) -> None:
        if request.observations:
            raise InputError("--observations is for language models. Give a classifier itself as --model.")
        kind, files = RECIPES[request.task], request.files
        self._request, self.probes = request, 0
        self.recipes: Sequence[Training] = read_recipes(request.recipe, kind) if request.recipe else [kind()]
        medium = MEDIA[request.task](files, request.base, request.model, self.recipes, request.fields, request.trust)
        if len(medium.items["claims"]) > MAX_CLAIMS:
            raise InputError(f"{files['claims']}: has too many claims: the limit is {MAX_CLAIMS:,}. Split it.")
        self.plan = plan = Plan(medium, self.recipes, files, request.seed)
        self.base, self.claimed = medium.base, plan.claimed
        groups = [{number: bool(plan.targets[number].relatives) for number in own} for own in plan.groups]
        self.budget = Budget.of(groups, len(self.recipes), request.alpha, request.shadows)

    def asked_of_shadows(self) -> QuerySet[Example]:
        return _ask(self.plan)[0]

    def preview(self, folder: RunFolder) -> list[str]:
        return [notice.message for notice in self.plan.medium.notices]

    def run(self, folder: RunFolder, runner: Runner) -> None:
        plan, medium, request = self.plan, self.plan.medium, self._request
        recipes, stated = distinct(list(map(runner.executor.settle, self.recipes))), self.recipes[0].model_fields_set
        asked, places = _ask(plan)
        audited, exhibit = medium.audited(str(request.model), asked, recipes[0])
        runner.run([audited])  # a model that cannot be read costs no training
        blocks = [plan.block(index, recipes) for index in range(self.budget.shadows // BLOCK_SHADOWS)]
        jobs = [[Job(medium.base, asked, recipes[block.recipe], own) for own in shadows] for block, shadows in blocks]
        flat = [job for block in jobs for job in block]
        runner.run(flat)
        numbers = {target.example: number for number, target in enumerate(plan.targets[: plan.claimed])}
        message = "The recipe's learning_rate was not stated, and the default is assumed. No search is made for it."
        assumed = [Notice(kind="recipe-assumed", message=message)] * ("learning_rate" not in stated)
        manifest = ClassifierManifest(
            versions=versions(),
            exhibits=(exhibit, *medium.exhibits),
            warnings=(*assumed, *medium.notices),
            observations=folder.collect(runner.store, [audited.key, *(job.key for job in flat)]),
            task=request.task,
            alpha=request.alpha,
            pair_arm=request.pair_arm,
            seed=plan.seed,
            recipes=tuple(recipes),  # type: ignore[arg-type]
            stated=tuple(sorted(stated)),
            claims=tuple(_claim(item, numbers.get(item.example), plan) for item in medium.items["claims"]),
            background=len(plan.background),
            purged=plan.purged,
            blocks=tuple(block for block, _ in blocks),
            shadows=tuple(tuple(job.key for job in block) for block in jobs),
            shadows_needed=self.budget.needed,
            model=audited.key,
            **places,
        )
        folder.write(manifest)
