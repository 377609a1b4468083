"""Reading and checking everything that an audit is given, before any training starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.claims.budget import Budget
from audit.claims.case import MIN_CLAIM_TOKENS, Case, Known, Source, build_case, known_records
from audit.claims.corpus import scan
from audit.claims.exchange import QueryFile
from audit.claims.fidelity import extraction_notices
from audit.claims.manifest import ask
from audit.claims.plan import Plan, make_plan
from audit.claims.request import Request
from audit.frozen import Exhibit, Notice
from audit.pairing import vocabulary_of
from families.errors import InputError
from families.records import Collection, Hashed, read_records
from shadows.models.source import ModelSource, find_base
from shadows.models.tokenizer import Tokenizer
from shadows.observations import QuerySet
from shadows.recipe import Recipe, read_recipes

MAX_CLAIMS = 5000
MAX_CLAIM_CHARACTERS = 1_000_000
SEARCHED_EPOCHS = (2.0, 1.0, 4.0)


@dataclass(frozen=True)
class Inputs:
    case: Case
    plan: Plan
    recipes: list[Recipe]
    stated: tuple[str, ...]  # the recipe's keys that the user gave
    base: ModelSource
    tokenizer: Tokenizer
    exhibits: list[Exhibit]
    notices: list[Notice]

    @property
    def needs_search(self) -> bool:
        return "learning_rate" not in self.stated

    @property
    def asked(self) -> QuerySet:
        return ask(self.case.targets, self.plan.controls + self.plan.members)

    @property
    def asked_of_shadows(self) -> QuerySet:
        return ask(self.plan.targets, self.plan.controls + self.plan.members)

    def budget(self, alpha: float, shadows: int | None) -> Budget:
        targets = self.plan.targets
        groups = [
            {number: bool(targets[number].relatives) for number in group if len(targets[number].passages) == 1}
            for group in self.plan.groups
        ]
        return Budget.of(groups, len(self.recipes), alpha, shadows, searched=self.needs_search)

    @property
    def query_file(self) -> QueryFile:
        given: dict[str, Any] = {"task": self.base.task, "base": self.base.name, "queries": self.asked.queries}
        return QueryFile(vocabulary=vocabulary_of(self.tokenizer), **given)


def _candidates(recipes: list[Recipe], stated: tuple[str, ...], base: ModelSource) -> list[Recipe]:
    from shadows.models.loading import context_tokens

    if "max_tokens" not in stated:
        fitting = min(recipes[0].max_tokens, context_tokens(base) or recipes[0].max_tokens)
        recipes = [recipe.model_copy(update={"max_tokens": fitting}) for recipe in recipes]
    if "learning_rate" in stated or "epochs" in stated:
        return recipes
    return [recipe.model_copy(update={"epochs": epochs}) for recipe in recipes for epochs in SEARCHED_EPOCHS]


def read_inputs(request: Request) -> Inputs:
    names, fields = request.files, request.fields
    recipes = read_recipes(request.recipe, Recipe) if request.recipe else [Recipe()]
    stated = tuple(sorted(recipes[0].model_fields_set))
    claims = read_records(Path(names["claims"]), fields, MAX_CLAIMS)
    records = {
        role: read_records(Path(name), fields) for role, name in names.items() if role not in ("claims", "corpus")
    }
    whole = Collection(Path(names["corpus"]), fields)
    next(iter(whole))  # a wrong path or field is named before the model is loaded
    for claim in claims:
        if len(claim.text) > MAX_CLAIM_CHARACTERS:
            raise InputError(
                f"{names['claims']}: claim {claim.id!r} is too long: the limit is {MAX_CLAIM_CHARACTERS:,} characters. "
                "Claim a part of it."
            )

    from shadows.models.loading import check_fits

    base = find_base(request.base, request.task, request.trust)
    tokenizer = Tokenizer.of(base)
    recipes = _candidates(recipes, stated, base)
    check_fits(base, max(own.max_tokens + own.offset for own in recipes), len(tokenizer.vocabulary()))

    def known(role: str, source: Source) -> list[Known]:
        return known_records(source, records.get(role, []), tokenizer)

    corpus, members = scan(hashed := Hashed(whole), claims, tokenizer, recipes), known("members", "member")
    case = build_case(claims, [*known("siblings", "supplied"), *members, *corpus], tokenizer, recipes[0])
    if not case.targets:
        raise InputError(
            f"{names['claims']}: every claim is too short to test. Give at least {MIN_CLAIM_TOKENS} tokens of each."
        )
    controls = known("controls", "mined") if "controls" in records else None
    plan = make_plan(
        case, corpus, controls, members, recipes, names=names, end_of_text=tokenizer.end_of_text, seed=request.seed
    )
    notices = [*case.notices, *extraction_notices(Path(names["claims"]))]
    if "members" in records and not plan.members:
        message = "No known member could be used: each is too short, or is a copy or relative of a claim."
        notices.append(Notice(kind="members-unused", message=message))
    exhibits = [
        Exhibit(role="base model", name=base.name, sha256=base.sha256),
        Exhibit.of("claims", names["claims"], claims),
        Exhibit(role="corpus", name=names["corpus"], sha256=hashed.sha256, records=hashed.count),
        *(Exhibit.of(role, names[role], own) for role, own in records.items()),
    ]
    return Inputs(case, plan, recipes, stated, base, tokenizer, exhibits, notices)
