"""The plan of an audit of texts with shadows: decoys, controls and a purged background, all cut to passages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.design.grouping import POOLED_TARGETS, Grouping
from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS
from fourworld._audit.design.plan import MAX_CONTROLS, MAX_MEMBERS, Target
from fourworld._audit.design.sizes import wanted_controls
from fourworld._audit.modalities.text.case import text_in, texts_of
from fourworld._audit.modalities.text.manifest import Rows, Text
from fourworld._audit.modalities.text.plan import TextPlan, purged, unrelated_rows
from fourworld._families.errors import InputError
from fourworld._families.passages import Passages
from fourworld._families.rows import Row
from fourworld._families.search import apart, overlaps
from fourworld._families.variants.edits import EDITOR_PASSAGES, Editor
from fourworld._shadows.design import Shadow, generator
from fourworld._shadows.observations import WeightQuery
from fourworld._shadows.packing import Example, lay_out
from fourworld._shadows.recipe import Recipe


def _apart(rows: Sequence[Row], count: int) -> list[Row]:
    long_enough = [row for row in rows if len(row.text) >= MIN_CLAIM_TOKENS][: 2 * count]
    first = {row.text: row for row in reversed(long_enough)}
    return [first[text] for text in apart(texts_of(long_enough), count)]


def _target(text: Text) -> Target[Row]:
    known = tuple(relative.rows for relative in text.closest_relatives)
    return Target(text.tokens, text.rows, known, one_relative=text.is_document)


class ShadowPlan(TextPlan):
    """Each shadow is as large as the training set."""

    MADE_UP_PURPOSE = "edits"

    def __init__(self, recipes: Sequence[Recipe], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._recipes, self._train_size = recipes, max(recipe.train_size for recipe in recipes)

    def cast(self, reference_tokens: int | None) -> None:
        most_members = min(MAX_MEMBERS, min(recipe.train_size for recipe in self._recipes) // 8)
        self.members = _apart(self._passages(purged(self._family, self._known.get("members", []))), most_members)
        self._family += texts_of(self.members)
        pool = self._shuffled(self._passages(self._clean_corpus()), "roles")

        prompt_unknown = any(text.prompt_unknown for text in self.texts)  # decoys are treated as the claims are
        self.texts += [text_in((decoy,), prompt_unknown=prompt_unknown) for decoy in self._controls_and_decoys(pool)]
        self.targets = list(map(_target, self.texts))
        self._fill(self._claims_in_groups(min(recipe.room for recipe in self._recipes) - len(self.members)))

        set_aside = (*texts_of(self.controls), *(text.tokens for text in self.texts[self.claimed :]))
        self.background = unrelated_rows(set_aside, pool)
        self._require(len(self.background), self._train_size, "claims, decoys and controls")
        self._ask_all(
            WeightQuery.for_shadows(self.background, tokens_alone=reference_tokens) if reference_tokens else None
        )

    def _require(self, passages: int, needed: int, unrelated_to: str) -> None:
        if passages < needed:
            raise InputError(
                f"{self._files['corpus']}: the corpus is too small. It has {passages} passages unrelated to the "
                f"{unrelated_to}, and train_size = {self._train_size} needs {needed} at α = {self._alpha:g}. Add text "
                "of the kind that the model was tuned on, lower train_size, raise --alpha, or give --shadows 0."
            )

    def _controls_and_decoys(self, pool: Sequence[Row]) -> list[Row]:
        """Settles the controls, and gives the decoys."""
        wanted, needed = wanted_controls(self._alpha), self._train_size + POOLED_TARGETS
        if "controls" in self._known:
            self._require(len(pool), needed, "claims")
            self._set_controls(self._supplied_controls(max(MAX_CONTROLS, wanted)))
            return unrelated_rows(texts_of(self.controls), self._like_the_claims(pool, POOLED_TARGETS))
        fewest = null_size(self._alpha)
        self._require(len(pool), needed + fewest, "claims")
        # Half of what is to spare stays, since the relatives of decoys and controls leave the background too.
        count = min(wanted, fewest + (len(pool) - needed - fewest) // 2)
        drawn = self._like_the_claims(pool, POOLED_TARGETS + count)
        self._set_controls([(row,) for row in drawn[:count]])
        return drawn[count:]

    def _like_the_claims(self, pool: Sequence[Row], needed: int) -> list[Row]:
        """Passages for decoys and controls, cut to the claims' lengths. Those that were long enough come first."""
        lengths = sorted(len(passage) for text in self._case.targets for passage in text.passages)
        pairs = zip(pool, cycle(self._shuffled(lengths, "lengths")))
        cut = [
            row.excerpt(slice(length)) for row, length in sorted(pairs, key=lambda pair: len(pair[0].text) < pair[1])
        ]
        return _apart(cut, needed)

    def _claims_in_groups(self, room: int) -> Grouping:
        """Claims that are relatives of one another never share a shadow, so that each one's H00 is clean."""
        claimed = self._case.targets
        family = [(number, text) for number, one in enumerate(claimed) for text in (one.tokens, *one.trained_relatives)]
        clashes: list[set[int]] = [set() for _ in self.targets]
        for overlap in overlaps([text.tokens for text in claimed], [text for _, text in family]):
            other = family[overlap.record][0]
            clashes[overlap.target].add(other)
            clashes[other].add(overlap.target)
        grouping = Grouping(self.targets, clashes, room)
        for number, text in enumerate(claimed):
            if not grouping.place(number):
                claim = next(claim for claim in self._case.claims if claim.target == number)
                raise InputError(
                    f"Claim {claim.id!r} is too long for the recipe: its {len(text.passages)} passages and their "
                    f"relatives do not fit in train_size = {room}. Raise train_size, or claim a shorter text."
                )
        return grouping

    def _fill(self, grouping: Grouping) -> None:
        """Where room is left, other claims fill the null before decoys do: they are more alike."""
        grouping.fill(range(self.claimed))
        grouping.fill(range(self.claimed, len(self.targets)), to_first_misfit=True)
        self.groups = grouping.groups
        used = max(map(max, self.groups)) + 1
        del self.texts[used:], self.targets[used:]

    @cached_property
    def _editor(self) -> Editor:
        return Editor(texts_of(self.background[:EDITOR_PASSAGES]), self._reader.recipe.max_tokens)

    def made_up(self, target: Target[Row], rng: np.random.Generator) -> Rows:
        edited = self._editor.relative(texts_of(target.records), rng)
        return tuple(self._reader.cut(row.reworded(text)) for row, text in zip(target.records, edited, strict=True))

    def in_block(self, number: int, block: int) -> Target[Row]:
        """The model is asked after the first prompt. The true one was another, so shadows are trained on the others."""
        target = self.targets[number]
        if not self.texts[number].prompt_unknown:
            return target
        turns = self._reader.turns[1:] or self._reader.turns
        turn = turns[generator(self.seed, "prompt", block, target.identity).integers(len(turns))]
        first, *others = target.records
        return replace(target, records=(self._reader.cut(turn.reworded(first.text)), *others))

    def lay_out(self, shadow: Shadow[Row], recipe: Recipe) -> Shadow[Example]:
        return lay_out(shadow, recipe, self.background, self._reader.tokenizer.end_of_text)

    def stored_relatives(self, records: Rows) -> Passages:
        return texts_of(records)
