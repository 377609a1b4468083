"""The models and the records of a request, checked, and in the form in which the samples read them."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, TypeVar

from fourworld._audit.leakage.attacks import COSTLY, FOLDED, attacks_on
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.results import MIN_SIDE
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.scores.catalogue import NEED_BASE
from fourworld._audit.tasks import Task
from fourworld._families.errors import InputError
from fourworld._families.records import Collection, Fields
from fourworld._families.records.memory import RecordSource, record_source
from fourworld._shadows.design import generator
from fourworld._shadows.models.source import Trust
from fourworld._shadows.recipe import read_recipes
from fourworld._shadows.settings import SettingsSource, settings_source

T = TypeVar("T")

MAX_RECORDS = 100_000
SIDES = ("members", "nonmembers")
# Each score takes a share of an erasure's level. So by default it has `probe`, and the first of these that can be run.
OF_AN_ERASURE = ("ratio", "stable_logit", "loss")


def _names(given: str | Sequence[str]) -> list[str]:
    return list(dict.fromkeys([given] if isinstance(given, str) else given))


def _checked(side: object, role: str) -> object:
    """A string must be able to name a file. What else a side may be depends on the model."""
    return record_source(side, role) if isinstance(side, str) else side


@dataclass(frozen=True)
class Given:
    model: Any  # a name, a loaded model, or None where the files hold its probabilities
    base: Any
    tokenizer: Any
    sides: Mapping[str, Any]  # the members and the non-members, as they were given
    corpus: Any
    recipe: SettingsSource | None
    task: str
    scores: Sequence[str]
    outputs_only: bool
    is_erasure: bool
    personal_fields: Sequence[str]
    phone_regions: Sequence[str]
    show_text: bool
    sample: int | None
    seed: int
    fields: Fields
    trust: Trust

    @classmethod
    def of(cls, request: LeakageRequest) -> Self:
        sample, seed = request.sample, request.seed
        if sample is not None and (not isinstance(sample, int) or not MIN_SIDE <= sample <= MAX_RECORDS // 2):
            raise InputError(
                f"--sample is {sample!r}. Give a number of records from {MIN_SIDE} to {MAX_RECORDS // 2:,}."
            )
        if seed < 0:
            raise InputError(f"--seed is {seed}. Give 0 or more.")
        sides = request.members, request.nonmembers
        return cls(
            model=request.model,
            base=request.base,
            tokenizer=request.tokenizer,
            sides={role: _checked(side, role) for role, side in zip(SIDES, sides, strict=True)},
            corpus=request.corpus,
            recipe=settings_source(request.recipe, "recipe") if request.recipe else None,
            task=request.task,
            scores=_names(request.scores),
            outputs_only=request.outputs_only,
            is_erasure=request.before is not None,
            personal_fields=_names(request.personal_fields),
            phone_regions=[region.upper() for region in _names(request.phone_regions)],
            show_text=request.show_text,
            fields=Fields(request.text_field, request.id_field, request.label_field, request.encoding),
            trust=Trust(request.trust_remote_code, request.allow_pickle),
            sample=sample,
            seed=seed,
        )

    @property
    def files(self) -> dict[str, RecordSource]:
        """The members and the non-members, where they are records."""
        return {role: record_source(records, role) for role, records in self.sides.items()}

    def inputs(self, task: Task) -> Inputs:
        """Where the models are named."""
        recipes = [task.recipe()] if self.recipe is None else read_recipes(self.recipe, task.recipe)
        if len(recipes) > 1:
            raise InputError(
                f"{self.recipe}: has a list, and `leakage` takes one recipe. Give one value for each setting."
            )
        corpus = {} if self.corpus is None else {"corpus": record_source(self.corpus, "corpus")}
        return Inputs(task.name, self.files | corpus, self.base, self.model, recipes, self.fields, self.trust)

    def attacks(self, task: str, lacking: Mapping[str, str], costly: Container[str] = COSTLY) -> list[str]:
        """`lacking` gives, for each attack that this form of model does not allow, the reason and the remedy."""
        impossible = {}
        if self.outputs_only:
            impossible["probe"] = "reads the weights, which --outputs-only forbids. Leave out one of the two."
        if self.base is None:
            impossible |= dict.fromkeys(NEED_BASE, "compares the model with its base. Give --base.")
        if self.is_erasure:
            impossible |= dict.fromkeys(FOLDED, "learns from the records' membership, so it cannot test an erasure.")
        impossible |= lacking
        known = attacks_on(task)
        for name in self.scores:
            if name not in known:
                raise InputError(f"--score {name} is unknown to this task. Choose from {', '.join(known)}.")
            if name in impossible:
                raise InputError(f"--score {name} {impossible[name]}")
        possible = [name for name in known if name not in impossible and name not in costly]
        if self.is_erasure:
            of_outputs = next(name for name in OF_AN_ERASURE if name in possible)
            possible = [name for name in possible if name in (of_outputs, "probe")]
        return list(self.scores) or possible

    def refuse(self, reason: str, *options: str) -> None:
        """Options that would be ignored."""
        for name in options:
            if getattr(self, name) is not None:
                raise InputError(f"`{name}` has no use {reason}. Leave it out.")

    def check_count(self, sides: Iterable[tuple[object, Iterable[object]]]) -> None:
        """Each side comes with its name. They are walked only as far as the limit."""
        if self.sample is not None:
            return
        room = MAX_RECORDS
        for name, records in sides:
            room -= sum(1 for _ in islice(records, room + 1))
            if room < 0:
                raise InputError(
                    f"{name}: takes the members and non-members past the limit of {MAX_RECORDS:,} records in all. "
                    "Give --sample, such as --sample 10000, to draw so many of each at random."
                )

    def check_text_count(self) -> None:
        """Before any model is opened."""
        self.check_count((file, Collection(file, self.fields, is_corpus=False)) for file in self.files.values())

    def drawn(
        self, counts: Sequence[int], contents: Sequence[Iterable[Hashable]]
    ) -> tuple[list[list[int]], list[Notice]]:
        """The places of the members and of the non-members that are tested, and what was left out.

        `contents` are equal for copies. A sample would seldom hold both of two, so copies are set aside first.
        """
        if self.sample is None or max(counts) <= self.sample:
            return [list(range(count)) for count in counts], []
        trained = set(contents[0])
        unseen = [place for place, content in enumerate(contents[1]) if content not in trained]
        copies = counts[1] - len(unseen)
        if copies and len(unseen) < MIN_SIDE:
            raise InputError(
                f"--nonmembers: {copies:,} of its {counts[1]:,} records are also members. Give {MIN_SIDE} or more that "
                "the model was not trained on."
            )
        sides = [list(range(counts[0])), unseen]
        for number, (role, places) in enumerate(zip(SIDES, sides, strict=True)):
            if len(places) > self.sample:
                sides[number] = sorted(
                    generator(self.seed, "sample", role).choice(places, self.sample, replace=False).tolist()
                )
        members, others = (f"{len(places):,} of {count:,}" for places, count in zip(sides, counts, strict=True))
        message = (
            f"A random sample was tested: {members} members and {others} non-members, with seed {self.seed}. "
            f"{copies:,} non-members are copies of members, and were left out. Relatives were sought only within it."
        )
        return sides, [Notice(kind="records-sampled", message=message)]

    def joined(
        self, by_role: Mapping[str, Sequence[T]], content: Callable[[T], Hashable]
    ) -> tuple[list[T], list[bool], list[Notice]]:
        """The members that are tested, then the non-members; which is which; and what was left out."""
        sides = [by_role[role] for role in SIDES]
        places, notices = self.drawn([len(side) for side in sides], [map(content, side) for side in sides])
        members, others = ([side[place] for place in drawn] for side, drawn in zip(sides, places, strict=True))
        return members + others, [True] * len(members) + [False] * len(others), notices
