"""The audit's design: decoys, controls, a purged background, and what each block of shadows holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from audit.claims.arms import Arm, arm_of, load, relatives_of
from audit.claims.case import MIN_CLAIM_TOKENS, Case, Known, Target
from audit.claims.grouping import POOLED_TARGETS, Grouping
from audit.frozen import Frozen
from families.errors import InputError
from families.passages import Passages, split
from families.search import apart, overlaps, unrelated
from families.shingles import Tokens
from families.variants.edits import Editor
from shadows.design import Exposure, Shadow, block_shadows, digest, draw_worlds, generator, lay_out
from shadows.recipe import Recipe

CONTROLS = 48
MIN_CONTROLS, MAX_CONTROLS = 12, 256
EDITOR_PASSAGES = 4000
MAX_MEMBERS = 16
MIN_BLOCKS = 4  # under each recipe: one is held out, one left out of the null, and a variance takes two


class Placement(Frozen):
    """One target in one block."""

    target: int
    arm: Arm
    relatives: Passages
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
    return group, *divmod(rounds * MIN_BLOCKS * recipes + within, recipes)


@dataclass(frozen=True)
class Plan:
    targets: list[Target]  # the claims', then decoys
    groups: list[list[int]]  # the targets that share shadows
    controls: list[Tokens]
    members: list[Tokens]  # known to have been trained on, so every shadow is too
    background: list[Tokens]
    purged: int  # corpus records left out as copies or relatives of a claim
    max_tokens: int
    end_of_text: Tokens
    seed: int

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self.background[:EDITOR_PASSAGES], self.max_tokens)

    def draw_background(self, size: int, *purpose: object) -> list[Tokens]:
        """Known members come first, where targets displace them last."""
        order = generator(self.seed, *purpose).permutation(len(self.background))
        return [*self.members, *(self.background[place] for place in order[: size - len(self.members)])]

    def block(self, index: int, recipes: Sequence[Recipe]) -> tuple[Block, list[Shadow]]:
        group, turn, recipe = block_turn(index, len(self.groups), len(recipes))
        numbers = self.groups[group]
        worlds = draw_worlds([self.targets[number].tokens for number in numbers], index, self.seed)
        placements, exposures = [], []
        for number, own in zip(numbers, worlds.T, strict=True):
            target = self.targets[number]
            arm = arm_of(target, number, turn)
            relatives = relatives_of(target, arm, self._editor, generator(self.seed, "edits", index, target.tokens))
            placements.append(Placement(target=number, arm=arm, relatives=relatives, worlds=tuple(own.tolist())))
            exposures.append(Exposure(target.passages, relatives))
        # Rule 2: the model's background is not known, so each block draws its own.
        background = self.draw_background(recipes[recipe].train_size, "background", index)
        shadows = block_shadows(exposures, worlds, background, index, self.seed, recipes[recipe].validation_size)
        laid_out = [lay_out(shadow, recipes[recipe], self.background, self.end_of_text) for shadow in shadows]
        return Block(recipe=recipe, placements=tuple(placements)), laid_out


def _groups(case: Case, targets: Sequence[Target], room: int) -> list[list[int]]:
    """Rule 3: claims that are relatives of one another never share a shadow, so that each one's H00 is clean."""
    texts = [(number, text) for number, t in enumerate(case.targets) for text in (t.tokens, *t.trained_relatives)]
    clashes: list[set[int]] = [set() for _ in targets]
    for overlap in overlaps([target.tokens for target in case.targets], [text for _, text in texts]):
        other = texts[overlap.record][0]
        clashes[overlap.target].add(other)
        clashes[other].add(overlap.target)
    grouping = Grouping(lambda number, turn: load(targets[number], number, turn), clashes, room)
    for number, target in enumerate(case.targets):
        if not grouping.place(number):
            claim = next(claim for claim in case.claims if claim.target == number)
            raise InputError(
                f"Claim {claim.id!r} is too long for the recipe: its {len(target.passages)} passages and their "
                f"relatives do not fit in train_size = {room}. Raise train_size, or claim a shorter text."
            )
    # Where room is left, other claims fill the null before decoys do: they are more alike.
    grouping.fill(range(len(case.targets)))
    grouping.fill(range(len(case.targets), len(targets)), to_first_misfit=True)
    return grouping.groups


def _passages(records: Sequence[Known], recipe: Recipe) -> list[Tokens]:
    """In an order that does not depend on the file's."""
    count = None if recipe.long_records == "split" else 1
    found = {passage for record in records for passage in split(record.tokens, recipe.max_tokens)[:count]}
    return sorted(found, key=digest)


def _like(pool: Sequence[Tokens], lengths: Sequence[int]) -> list[Tokens]:
    """Passages cut to the claims' lengths, those that were long enough first."""
    cut = [(len(text) < length, text[:length]) for text, length in zip(pool, cycle(lengths))]
    return [text for _, text in sorted(cut, key=lambda pair: pair[0]) if len(text) >= MIN_CLAIM_TOKENS]


def make_plan(
    case: Case,
    corpus: Sequence[Known],
    controls: Sequence[Known] | None,
    members: Sequence[Known],
    recipes: Sequence[Recipe],
    *,
    names: dict[str, str],
    end_of_text: Tokens,
    seed: int,
) -> Plan:
    """`names` gives the file behind the "corpus" and the "controls", for messages."""
    recipe, sizes = recipes[0], [recipe.train_size for recipe in recipes]
    family = [text for target in case.targets for text in (target.tokens, *target.trained_relatives)]

    def purge(records: Sequence[Known]) -> list[Known]:
        return [records[index] for index in unrelated(family, [record.tokens for record in records])]

    def usable(records: Sequence[Known], count: int) -> list[Tokens]:
        return apart([text for text in _passages(purge(records), recipe) if len(text) >= MIN_CLAIM_TOKENS], count)

    known = usable(members, min(MAX_MEMBERS, min(sizes) // 8))
    family += known
    room = min(own.room for own in recipes) - len(known)
    clean = purge(corpus)
    pool = _passages(clean, recipe)
    lengths = sorted(len(passage) for target in case.targets for passage in target.passages)
    lengths = [lengths[index] for index in generator(seed, "lengths").permutation(len(lengths))]
    pool = [pool[index] for index in generator(seed, "roles").permutation(len(pool))]
    spare = len(pool) - max(sizes)
    if spare < (needed := POOLED_TARGETS + CONTROLS * (controls is None)):
        raise InputError(
            f"{names['corpus']}: the corpus is too small. It has {len(pool)} passages unrelated to the claims, "
            f"and train_size = {max(sizes)} with decoys and controls needs {max(sizes) + needed}. "
            "Add text of the kind that the model was tuned on, or lower train_size."
        )

    drawn = apart(_like(pool, lengths), needed)
    if controls is None:
        chosen, decoys = drawn[:CONTROLS], drawn[CONTROLS:]
    else:
        chosen = usable(controls, MAX_CONTROLS)
        decoys = [drawn[index] for index in unrelated(chosen, drawn)]
    if len(chosen) < MIN_CONTROLS:
        raise InputError(
            f"{names.get('controls', names['corpus'])}: only {len(chosen)} records can serve as controls, and "
            f"{MIN_CONTROLS} are needed. Add records of {MIN_CLAIM_TOKENS} tokens or more that resemble no claim."
        )

    targets = [*case.targets, *(Target(passages=(decoy,)) for decoy in decoys)]
    groups = _groups(case, targets, room)
    del targets[max(map(max, groups)) + 1 :]

    set_aside = [*chosen, *(target.tokens for target in targets[len(case.targets) :])]
    background = [pool[index] for index in unrelated(set_aside, pool)]
    if len(background) < max(sizes):
        raise InputError(
            f"{names['corpus']}: the corpus is too small. Once the relatives of claims, decoys and controls are left "
            f"out it has {len(background)} passages, and train_size is {max(sizes)}. Add more varied text."
        )
    purged = len(corpus) - len(clean)
    return Plan(targets, groups, chosen, known, background, purged, recipe.max_tokens, end_of_text, seed)
