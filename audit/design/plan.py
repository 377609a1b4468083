"""An audit's plan: the role of each record, and what each block of shadows holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic

import numpy as np

from fourworld._audit.design.arms import MADE_UP_COUNTS, Arm, arm_in_turn, relatives_in
from fourworld._audit.runs.frozen import Frozen, Notice
from fourworld._families.passages import Passages
from fourworld._shadows.design import Exposure, Shadow, T, block_shadows, draw_worlds, generator
from fourworld._shadows.observations import ADAPTER, WEIGHT_FORMS, Arrays, QuerySet
from fourworld._shadows.recipe import Training

MAX_CONTROLS = 256  # that every shadow is asked about, unless α needs more
MAX_MEMBERS = 16
MIN_BLOCKS = 4  # under each recipe: one is held out, and the others give a mean and a variance

Place = tuple[int, int]  # a query's number, and the label that a classifier is scored on there


@dataclass(frozen=True)
class Target(Generic[T]):
    """A claim or a decoy, as shadows are trained on it."""

    identity: object  # its worlds and its made-up relatives are drawn from this
    records: tuple[T, ...]  # one, but for a document
    known: tuple[tuple[T, ...], ...] = ()  # the known relatives that shadows hold, closest first
    one_relative: bool = False  # it never gets several made-up ones, which would fill the training set

    def arm(self, number: int, turn: int) -> Arm:
        return arm_in_turn(number, turn, has_known=bool(self.known), one_relative=self.one_relative)

    def load(self, number: int, turn: int) -> tuple[int, int]:
        """How many records it adds to a training set, and how many its relatives add."""
        arm, size = self.arm(number, turn), len(self.records)
        return size, sum(map(len, self.known)) if arm is Arm.KNOWN else size * MADE_UP_COUNTS[arm]


class Placement(Frozen):
    """One target in one block."""

    target: int
    arm: Arm
    relatives: Passages  # a manifest holds those of a text only
    worlds: tuple[int, ...]  # in each of the block's shadows


class Block(Frozen):
    recipe: int
    placements: tuple[Placement, ...]

    @cached_property
    def targets(self) -> tuple[int, ...]:
        return tuple(placement.target for placement in self.placements)


def block_turn(index: int, groups: int, recipes: int) -> tuple[int, int, int]:
    """A block's group, its turn among that group's blocks, and its recipe.

    More blocks change no earlier one. A group gets a usable run of them before the next group gets any.
    """
    run, within = divmod(index, MIN_BLOCKS * recipes)
    rounds, group = divmod(run, groups)
    turn, recipe = divmod(rounds * MIN_BLOCKS * recipes + within, recipes)
    return group, turn, recipe


class Plan(ABC, Generic[T]):
    """A modality casts its records in these roles. The blocks follow from them in the same way for all."""

    MADE_UP_PURPOSE: ClassVar[str]  # names the random draws of made-up relatives

    seed: int
    targets: list[Target[T]]  # the claims', then decoys
    claimed: int  # how many are the claims'
    groups: list[list[int]]  # the targets that share shadows; none in a plan without any
    controls: list[T]
    members: list[T]  # known to have been trained on, so every shadow is too
    background: list[T]
    purged: int  # corpus records left out as copies or relatives of a claim
    notices: list[Notice]
    asked: QuerySet[Any]  # of the model and its base
    asked_of_shadows: QuerySet[Any]

    def made_up(self, target: Target[T], rng: np.random.Generator) -> tuple[T, ...]:
        """One relative. Only a plan with shadows needs any."""
        raise NotImplementedError

    @abstractmethod
    def ask(self, records: Sequence[T]) -> QuerySet[Any]: ...

    @abstractmethod
    def places(self, asked: QuerySet[Any], records: Sequence[T]) -> list[Place]: ...

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """The manifest's claims, targets, controls and members."""

    def asked_of_shadows_like(self, answers: Arrays | None) -> QuerySet[Any]:
        """Shadows give the signals that the model gave. A dry run has no answers, and assumes that it gives all."""
        if not self.asked.weights or (answers and "form" not in answers):
            return self.asked_of_shadows
        form = WEIGHT_FORMS[answers["form"][0]] if answers else ADAPTER
        return replace(self.asked_of_shadows, weights=replace(self.asked.weights, form=form))

    def stored_outcomes(self, answers: Arrays) -> dict[str, Any]:
        """What the manifest needs beside the model's answers, so that a report can be made from them."""
        return {}

    def stored_relatives(self, records: tuple[T, ...]) -> Passages:
        return ()

    def in_block(self, number: int, block: int) -> Target[T]:
        return self.targets[number]

    def lay_out(self, shadow: Shadow[T], recipe: Any) -> Shadow[Any]:
        return shadow

    def draw_background(self, size: int, *purpose: object) -> list[T]:
        """Known members come first, where targets displace them last."""
        order = generator(self.seed, *purpose).permutation(len(self.background))
        return [*self.members, *(self.background[place] for place in order[: size - len(self.members)])]

    def _placed(self, index: int, recipes: int) -> tuple[Block, list[Exposure[T]], np.ndarray]:
        group, turn, recipe_number = block_turn(index, len(self.groups), recipes)
        numbers = self.groups[group]
        worlds = draw_worlds([self.targets[number].identity for number in numbers], index, self.seed)
        placements, exposures = [], []
        for number, order in zip(numbers, worlds.T.tolist(), strict=True):
            target = self.in_block(number, index)
            arm, rng = target.arm(number, turn), generator(self.seed, self.MADE_UP_PURPOSE, index, target.identity)
            relatives = relatives_in(arm, target.known, partial(self.made_up, target, rng))
            placements.append(
                Placement(target=number, arm=arm, relatives=self.stored_relatives(relatives), worlds=order)
            )
            exposures.append(Exposure(target.records, relatives))
        return Block(recipe=recipe_number, placements=tuple(placements)), exposures, worlds

    def placements(self, index: int, recipes: Sequence[Training]) -> Block:
        """A block as the manifest holds it, without its training sets."""
        return self._placed(index, len(recipes))[0]

    def block(self, index: int, recipes: Sequence[Training]) -> tuple[Block, list[Shadow[Any]]]:
        block, exposures, worlds = self._placed(index, len(recipes))
        recipe = recipes[block.recipe]
        # The model's background is not known, so each block draws a new one.
        background = self.draw_background(recipe.train_size, "background", index)
        shadows = block_shadows(exposures, worlds, background, index, self.seed, recipe.validation_size)
        return block, [self.lay_out(shadow, recipe) for shadow in shadows]
