"""The design of a classifier's audit: known relatives, decoys, controls, a purged background, and the blocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.claims.arms import MADE_UP_COUNTS, MANY, Arm, arm_in_turn
from audit.claims.case import TRAINED_RELATIVES
from audit.claims.classifier.manifest import Block
from audit.claims.classifier.media import Item, Medium
from audit.claims.grouping import POOLED_TARGETS, Grouping
from audit.claims.plan import CONTROLS, MAX_CONTROLS, MAX_MEMBERS, MIN_CONTROLS, block_turn
from families.errors import InputError
from families.labelled import Labelled
from shadows.design import Exposure, Shadow, block_shadows, digest, draw_worlds, generator
from shadows.recipe import Training

Example = Labelled[Any]
SOURCES = {"siblings": "supplied", "members": "member", "corpus": "mined", "claims": "claim"}


@dataclass
class Target:
    example: Example
    relatives: list[tuple[str, Item[Any], float]] = field(default_factory=list)  # source, record, similarity
    same: list[Item[Any]] = field(default_factory=list)  # records that the model reads exactly as it reads this

    @property
    def trained_relatives(self) -> tuple[Example, ...]:
        return tuple(item.example for _, item, _ in self.relatives[:TRAINED_RELATIVES])


def _claimed(medium: Medium[Any]) -> list[Target]:
    """Rule 3: claims are searched as relatives too. A supplied sibling goes to the claim it names, or the likest."""
    examples = dict.fromkeys(item.example for item in medium.items["claims"])
    targets = [Target(example) for example in examples if medium.is_testable(example.content)]
    known = [(source, item) for role, source in SOURCES.items() for item in medium.items.get(role, [])]

    def similarity(target: int, record: int) -> float:
        return medium.similarity(targets[target].example.content, known[record][1].example.content)

    pairs = set(medium.near([own.example.content for own in targets], [item.example.content for _, item in known]))
    numbers = {target.example: number for number, target in enumerate(targets)}
    named = {item.id: numbers[item.example] for item in medium.items["claims"] if item.example in numbers}
    for record, item in enumerate(medium.items.get("siblings", []) if targets else []):
        likest = max((similarity(number, record), number) for number in numbers.values())[1]
        pairs.add((named.get(item.claim, likest), record))
    for number, record in sorted(pairs):
        target, (source, item) = targets[number], known[record]
        if item.example == target.example:
            target.same.append(item)
        elif all(item.example != other.example for _, other, _ in target.relatives):
            target.relatives.append((source, item, similarity(number, record)))
    for target in targets:
        target.relatives.sort(key=lambda own: (-own[2], own[1].example))
    return targets


class Plan:
    def __init__(self, medium: Medium[Any], recipes: Sequence[Training], files: Mapping[str, str], seed: int) -> None:
        self.medium, self.seed, self.targets = medium, seed, _claimed(medium)
        self.claimed = len(self.targets)
        if not self.targets:
            raise InputError(f"{files['claims']}: every claim is too short to test. Give longer ones.")
        family = [own for target in self.targets for own in (target.example, *target.trained_relatives)]
        size, room = max(recipe.train_size for recipe in recipes), min(recipe.room for recipe in recipes)
        self.members = self._purged("members", family)[: min(MAX_MEMBERS, room // 8)]
        supplied = self._purged("controls", family + self.members)[:MAX_CONTROLS]
        pool = self._purged("corpus", family + self.members + supplied)
        self.purged = len(medium.items["corpus"]) - len(pool)

        decoys = max(0, POOLED_TARGETS - self.claimed)
        drawn = 0 if "controls" in files else min(MAX_CONTROLS, max(CONTROLS, (len(pool) - size - decoys) // 4))
        contents = [own.content for own in pool]
        later = {record for first, record in medium.near(contents[: drawn + decoys], contents) if record > first}
        apart = [own for number, own in enumerate(pool[: drawn + decoys]) if number not in later]
        self.controls = supplied if "controls" in files else apart[:drawn]
        self.background = [own for number, own in enumerate(pool) if number >= drawn + decoys and number not in later]
        if len(self.background) < size:
            raise InputError(
                f"{files['corpus']}: the corpus is too small. Without decoys, controls and the relatives of claims it "
                f"has {len(self.background)} records, and train_size is {size}. Add records, or lower train_size."
            )
        if len(self.controls) < MIN_CONTROLS:
            raise InputError(
                f"{files.get('controls', files['corpus'])}: only {len(self.controls)} records can serve as controls, "
                f"and {MIN_CONTROLS} are needed. Add records that resemble no claim."
            )
        self.targets += map(Target, apart[drawn:])
        self.groups = self._groups(room - len(self.members))

    def _purged(self, role: str, family: Sequence[Example]) -> list[Example]:
        """In an order that does not depend on the file's."""
        examples = {item.example for item in self.medium.items.get(role, [])}
        usable = sorted((e for e in examples if self.medium.is_testable(e.content)), key=lambda e: digest(self.seed, e))
        found = self.medium.near([own.content for own in family], [own.content for own in usable]) if usable else ()
        related = {record for _, record in found}
        return [own for number, own in enumerate(usable) if number not in related]

    def arm(self, number: int, turn: int) -> Arm:
        return arm_in_turn(bool(self.targets[number].relatives), number, turn)

    def _load(self, number: int, turn: int) -> tuple[int, int]:
        return 1, MADE_UP_COUNTS.get(self.arm(number, turn), len(self.targets[number].trained_relatives))

    def _groups(self, room: int) -> list[list[int]]:
        """Rule 3: claims that share a relative, or are relatives, never share a shadow."""
        holders, clashes = defaultdict(set), [set() for _ in self.targets]  # type: ignore[var-annotated]
        for number, target in enumerate(self.targets):
            for example in (target.example, *(item.example for _, item, _ in target.relatives)):
                holders[example].add(number)
        for numbers in holders.values():
            for number in numbers:
                clashes[number] |= numbers
        grouping = Grouping(self._load, clashes, room)
        if not all(map(grouping.place, range(self.claimed))):
            raise InputError(f"The recipe's train_size cannot hold a claim with {MANY} relatives. Raise it.")
        grouping.fill(range(len(self.targets)))
        return grouping.groups

    def _relatives(self, number: int, arm: Arm, block: int) -> tuple[Example, ...]:
        target = self.targets[number]
        if arm is Arm.KNOWN:
            return target.trained_relatives
        rng, (content, label) = generator(self.seed, "relatives", block, target.example), target.example
        made_up = tuple(Labelled(self.medium.made_up(content, rng), label) for _ in range(MADE_UP_COUNTS[arm]))
        if arm is Arm.PAIR:
            return (*target.trained_relatives[:1], *made_up)[:2]
        return made_up[:1] * MANY if arm is Arm.REPEATED else made_up

    def block(self, index: int, recipes: Sequence[Training]) -> tuple[Block, list[Shadow[Example]]]:
        group, turn, recipe = block_turn(index, len(self.groups), len(recipes))
        numbers = self.groups[group]
        arms = [self.arm(number, turn) for number in numbers]
        exposures = [
            Exposure((self.targets[number].example,), self._relatives(number, arm, index))
            for number, arm in zip(numbers, arms, strict=True)
        ]
        worlds = draw_worlds([self.targets[number].example for number in numbers], index, self.seed)
        # Rule 2: the model's background is not known, so each block draws its own.
        order = generator(self.seed, "background", index).permutation(len(self.background))
        background = [*self.members, *(self.background[place] for place in order)][: recipes[recipe].train_size]
        shadows = block_shadows(exposures, worlds, background, index, self.seed, recipes[recipe].validation_size)
        return Block(recipe=recipe, targets=tuple(numbers), arms=tuple(arms), worlds=worlds.tolist()), shadows
