"""From the files of a classifier's audit to stored observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from audit.claims.budget import Budget
from audit.claims.classifier.manifest import Asked, ClassifierManifest, LabelledClaim, Probes
from audit.claims.classifier.media import MEDIA, Item
from audit.claims.classifier.plan import Example, Plan, Target
from audit.claims.inputs import check_claim_count
from audit.claims.results import KnownRelative
from audit.folder import RunFolder, versions
from audit.frozen import Notice
from audit.runner import Runner
from families.labelled import Labelled
from families.records import Fields
from shadows.design import BLOCK_SHADOWS, generator
from shadows.jobs import Job
from shadows.models.source import Source
from shadows.observations import QuerySet
from shadows.recipe import Training, distinct, read_recipes
from shadows.tasks import TaskName

SHOWN_RELATIVES, SHOWN_MADE_UP = 16, 4


@dataclass(frozen=True)
class ClassifierInputs:
    plan: Plan
    recipes: list[Training]
    stated: tuple[str, ...]  # the recipe's keys that the user gave

    @classmethod
    def read(
        cls,
        task: TaskName,
        files: dict[str, str],
        names: tuple[str, str | None],
        recipe: str | Path | None,
        fields: Fields,
        seed: int,
    ) -> Self:
        """`names` are the base's and the model's."""
        kind = MEDIA[task]
        recipes = [kind.RECIPE()] if recipe is None else read_recipes(Path(recipe), kind.RECIPE)
        medium = kind(files, *names, recipes, fields)
        check_claim_count(len(medium.items["claims"]), files["claims"])
        return cls(Plan(medium, recipes, files, seed), recipes, tuple(sorted(recipes[0].model_fields_set)))

    @property
    def base(self) -> Source:
        return self.plan.medium.base

    @property
    def claimed(self) -> int:
        return self.plan.claimed

    @property
    def asked_of_shadows(self) -> QuerySet[Example]:
        return _ask(self.plan)[0]

    def budget(self, alpha: float, shadows: int | None) -> Budget:
        groups = [{number: bool(self.plan.targets[number].relatives) for number in own} for own in self.plan.groups]
        return Budget.of(groups, len(self.recipes), alpha, shadows)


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


def run_audit(
    inputs: ClassifierInputs,
    model: str,
    budget: Budget,
    folder: RunFolder,
    runner: Runner,
    *,
    alpha: float,
    pair_arm: bool,
) -> None:
    plan, medium = inputs.plan, inputs.plan.medium
    recipes = distinct([runner.executor.settle(recipe) for recipe in inputs.recipes])
    asked, places = _ask(plan)
    audited, exhibit = medium.audited(model, asked, recipes[0])
    runner.run([audited])  # a model that cannot be read costs no training
    blocks = [plan.block(index, recipes) for index in range(budget.shadows // BLOCK_SHADOWS)]
    jobs = [[Job(medium.base, asked, recipes[block.recipe], own) for own in shadows] for block, shadows in blocks]
    flat = [job for block in jobs for job in block]
    runner.run(flat)
    numbers = {target.example: number for number, target in enumerate(plan.targets[: plan.claimed])}
    message = "The recipe's learning_rate was not stated, and the default is assumed. No search is made for it."
    manifest = ClassifierManifest(
        versions=versions(),
        exhibits=(exhibit, *medium.exhibits),
        warnings=(Notice(kind="recipe-assumed", message=message),) * ("learning_rate" not in inputs.stated),
        observations=folder.collect(runner.store, [audited.key, *(job.key for job in flat)]),
        task=medium.base.task,
        alpha=alpha,
        pair_arm=pair_arm,
        seed=plan.seed,
        recipes=tuple(recipes),  # type: ignore[arg-type]
        stated=inputs.stated,
        claims=tuple(_claim(item, numbers.get(item.example), plan) for item in medium.items["claims"]),
        background=len(plan.background),
        purged=plan.purged,
        blocks=tuple(block for block, _ in blocks),
        shadows=tuple(tuple(job.key for job in block) for block in jobs),
        shadows_needed=budget.needed,
        model=audited.key,
        **places,
    )
    folder.write(manifest)
