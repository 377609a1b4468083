"""The plan of a classifier's audit: known relatives, decoys, controls and a purged background."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.design.arms import MANY, TRAINED_RELATIVES
from fourworld._audit.design.grouping import POOLED_TARGETS, Grouping
from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS
from fourworld._audit.design.plan import MAX_CONTROLS, MAX_MEMBERS, Place, Plan, Target
from fourworld._audit.design.sizes import check_controls, wanted_controls
from fourworld._audit.findings.results import KnownRelative
from fourworld._audit.modalities.base import naming
from fourworld._audit.modalities.labelled.items import Item, Items
from fourworld._audit.modalities.labelled.manifest import LabelledClaim, LabelledTarget
from fourworld._families.errors import InputError
from fourworld._families.labelled import Labelled
from fourworld._shadows.design import digest, generator
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import Training

Example = Labelled[Any]

SOURCES = {"siblings": "supplied", "members": "member", "corpus": "mined", "claims": "claim"}
SHOWN_RELATIVES, SHOWN_MADE_UP = 16, 4
FEWEST_DRAWN = 48  # controls, from the corpus


class _Relative(NamedTuple):
    source: str
    item: Item[Any]
    similarity: float


@dataclass
class _Family:
    relatives: list[_Relative] = field(default_factory=list)  # closest first
    same: list[Item[Any]] = field(default_factory=list)  # records that the model reads exactly as it reads the claim


def _contents(examples: Sequence[Example]) -> list[Any]:
    return [example.content for example in examples]


def _families(records: Items[Any]) -> dict[Example, _Family]:
    """Of each distinct claim. Claims are searched as relatives too."""
    claims = records.items["claims"]
    claimed = [one for one in dict.fromkeys(item.example for item in claims) if records.is_testable(one.content)]
    known = [(source, item) for role, source in SOURCES.items() for item in records.items.get(role, [])]

    def similarity(number: int, record: int) -> float:
        return records.similarity(claimed[number].content, known[record][1].example.content)

    pairs = set(records.near(_contents(claimed), [item.example.content for _, item in known]))
    numbers = {example: number for number, example in enumerate(claimed)}
    named = {item.id: numbers[item.example] for item in claims if item.example in numbers}
    # A supplied sibling goes to the claim that it names, or else to the likest.
    for record, item in enumerate(records.items.get("siblings", []) if claimed else []):
        _, likest = max((similarity(number, record), number) for number in numbers.values())
        pairs.add((named.get(item.claim, likest), record))

    families = {example: _Family() for example in claimed}
    for number, record in sorted(pairs):
        family, (source, item) = families[claimed[number]], known[record]
        if item.example == claimed[number]:
            family.same.append(item)
        elif all(item.example != relative.item.example for relative in family.relatives):
            family.relatives.append(_Relative(source, item, similarity(number, record)))
    for family in families.values():
        family.relatives.sort(key=lambda relative: (-relative.similarity, relative.item.example))
    return families


def _target(example: Example, relatives: Sequence[_Relative] = ()) -> Target[Example]:
    return Target(example, (example,), tuple((relative.item.example,) for relative in relatives[:TRAINED_RELATIVES]))


def _known(target: Target[Example]) -> list[Example]:
    return [example for (example,) in target.known]


class LabelledPlan(Plan[Example]):
    MADE_UP_PURPOSE = "relatives"

    def __init__(
        self, records: Items[Any], files: Mapping[str, object], recipes: Sequence[Training], seed: int, alpha: float
    ) -> None:
        self._records, self._families, self.seed = records, _families(records), seed
        self.targets = [_target(example, family.relatives) for example, family in self._families.items()]
        self.claimed = len(self.targets)
        if not self.targets:
            raise InputError(f"{files['claims']}: every claim is too short to test. Give longer ones.")
        train_size = max(recipe.train_size for recipe in recipes)
        room = min(recipe.room for recipe in recipes)

        family = [example for target in self.targets for example in (*target.records, *_known(target))]
        self.members = self._purged("members", family)[: min(MAX_MEMBERS, room // 8)]
        most_controls = max(MAX_CONTROLS, wanted_controls(alpha))
        supplied = self._purged("controls", family + self.members)[:most_controls]
        pool = self._purged("corpus", family + self.members + supplied)
        self.purged = len(self._usable("corpus")) - len(pool)

        decoys = max(0, POOLED_TARGETS - self.claimed)
        from_corpus = max(FEWEST_DRAWN, null_size(alpha), (len(pool) - train_size - decoys) // 4)
        drawn = 0 if "controls" in files else min(most_controls, from_corpus)
        aside, contents = drawn + decoys, _contents(pool)
        later = {record for first, record in records.near(contents[:aside], contents) if record > first}
        apart = [example for number, example in enumerate(pool[:aside]) if number not in later]
        self.controls = supplied if "controls" in files else apart[:drawn]
        self.background = [example for number, example in enumerate(pool) if number >= aside and number not in later]
        if len(self.background) < train_size:
            raise InputError(
                f"{files['corpus']}: the corpus is too small. Without decoys, controls and the relatives of claims it "
                f"has {len(self.background)} records, and train_size is {train_size}. Add records, or lower train_size."
            )
        source = files.get("controls", files["corpus"])
        check_controls(len(self.controls), alpha, source, "Add records that resemble no claim")
        self.targets += map(_target, apart[drawn:])
        self.groups = self._groups(room - len(self.members))

        self._views = [self._views_of(*target.records) for target in self.targets]
        asked = [example for target in self.targets for example in (*target.records, *_known(target))]
        asked += [view for views in self._views for view in views]
        self.asked = self.asked_of_shadows = self.ask([*asked, *self.controls, *self.members])

        claims = records.items["claims"]
        too_short = [item.id for item in claims if item.example not in self._families]
        self.notices = [
            *naming("claim-too-short", f"Claims of under {MIN_CLAIM_TOKENS} tokens are not tested", too_short),
            *naming("claim-cut", "Only the first max_tokens are tested of", [item.id for item in claims if item.rest]),
        ]

    def _usable(self, role: str) -> list[Example]:
        """In an order that does not depend on the file's."""
        examples = {item.example for item in self._records.items.get(role, [])}
        testable = (example for example in examples if self._records.is_testable(example.content))
        return sorted(testable, key=lambda example: digest(self.seed, example))

    def _purged(self, role: str, family: Sequence[Example]) -> list[Example]:
        usable = self._usable(role)
        related = {record for _, record in self._records.near(_contents(family), _contents(usable))} if usable else ()
        return [example for number, example in enumerate(usable) if number not in related]

    def _groups(self, room: int) -> list[list[int]]:
        """Claims that share a relative, or are relatives, never share a shadow."""
        holders = defaultdict(set)
        for number, (claim, family) in enumerate(self._families.items()):
            for example in (claim, *(relative.item.example for relative in family.relatives)):
                holders[example].add(number)
        clashes: list[set[int]] = [set() for _ in self.targets]
        for numbers in holders.values():
            for number in numbers:
                clashes[number] |= numbers
        grouping = Grouping(self.targets, clashes, room)
        if not all(map(grouping.place, range(self.claimed))):
            raise InputError(f"The recipe's train_size cannot hold a claim with {MANY} relatives. Raise it.")
        grouping.fill(range(len(self.targets)))
        return grouping.groups

    def _views_of(self, example: Example) -> list[Example]:
        return [Labelled(view, example.label) for view in self._records.views(example.content)]

    def made_up(self, target: Target[Example], rng: np.random.Generator) -> tuple[Example, ...]:
        ((content, label),) = target.records
        return (Labelled(self._records.made_up(content, rng), label),)

    def ask(self, records: Sequence[Example]) -> QuerySet[Example]:
        return QuerySet.of(records)

    def places(self, asked: QuerySet[Example], records: Sequence[Example]) -> list[Place]:
        return [(asked.index[example], example.label) for example in records]

    def _claim(self, item: Item[Any], number: int | None) -> LabelledClaim:
        records, (content, label) = self._records, item.example
        family, shown = self._families.get(item.example, _Family()), records.quote(item)
        same = [other for other in family.same if other is not item]
        rng = generator(self.seed, "shown")
        count = SHOWN_MADE_UP if "thumbnail" in shown else 0
        return LabelledClaim(
            id=item.id,
            label=records.classes.names[label],
            target=number,
            relatives=tuple(
                KnownRelative(id=other.id, source=source, similarity=similarity, **records.quote(other))
                for source, other, similarity in family.relatives[:SHOWN_RELATIVES]
            ),
            made_up=tuple(records.show(records.made_up(content, rng))["thumbnail"] for _ in range(count)),
            copies=tuple(other.id for other in same if other.rest == item.rest),
            twins=tuple(other.id for other in same if other.rest != item.rest),
            cut=bool(item.rest),
            **shown,
        )

    def stored(self) -> dict[str, Any]:
        def places(examples: Sequence[Example]) -> tuple[Place, ...]:
            return tuple(self.places(self.asked, examples))

        numbers = {example: number for number, example in enumerate(self._families)}
        return {
            "claims": tuple(self._claim(item, numbers.get(item.example)) for item in self._records.items["claims"]),
            "targets": tuple(
                LabelledTarget(own=places(target.records)[0], views=places(views), relatives=places(_known(target)))
                for target, views in zip(self.targets, self._views, strict=True)
            ),
            "controls": places(self.controls),
            "members": places(self.members),
            "reference_sha256": self.asked.weights and self.asked.weights.sha256,
        }
