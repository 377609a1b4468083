"""The plan of an audit of texts: decoys, controls and a purged background, all cut to passages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from fourworld._audit.design.grouping import POOLED_TARGETS, Grouping
from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS
from fourworld._audit.design.plan import CONTROLS, MAX_CONTROLS, MAX_MEMBERS, MIN_CONTROLS, Place, Plan, Target
from fourworld._audit.modalities.text.case import Case, Known, text_in, texts_of
from fourworld._audit.modalities.text.manifest import Rows, Text
from fourworld._families.errors import InputError
from fourworld._families.passages import Passages
from fourworld._families.rows import Row
from fourworld._families.search import apart, overlaps, unrelated
from fourworld._families.shingles import Tokens
from fourworld._families.variants.edits import EDITOR_PASSAGES, Editor
from fourworld._shadows.design import Shadow, digest, generator
from fourworld._shadows.observations import ADAPTER, WEIGHT_FORMS, Arrays, QuerySet, WeightQuery
from fourworld._shadows.packing import Example, lay_out
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Recipe

MAX_VERSIONS = 8  # of each claim, that are tested one by one


def _purged(family: Passages, records: Sequence[Known]) -> list[Known]:
    return [records[index] for index in unrelated(family, [record.tokens for record in records])]


def _unrelated(texts: Passages, rows: Sequence[Row]) -> list[Row]:
    return [rows[index] for index in unrelated(texts, texts_of(rows))]


def _apart(rows: Sequence[Row], count: int) -> list[Row]:
    first = {row.text: row for row in reversed(rows[: 2 * count])}
    return [first[text] for text in apart(texts_of(rows[: 2 * count]), count)]


class TextPlan(Plan[Row]):
    """Each shadow is as large as the training set."""

    MADE_UP_PURPOSE = "edits"

    def __init__(
        self,
        case: Case,
        known: Mapping[str, Sequence[Known]],
        files: Mapping[str, object],
        recipes: Sequence[Recipe],
        reader: Reader,
        seed: int,
        *,
        reads_weights: bool,
    ) -> None:
        """`known` and `files` are by role: the "corpus", and perhaps "controls" and "members"."""
        self._case, self._reader, self._files = case, reader, files
        self.seed, self.claimed, self.notices = seed, len(case.targets), case.notices
        sizes = [recipe.train_size for recipe in recipes]

        family = tuple(text for target in case.targets for text in (target.tokens, *target.trained_relatives))
        self.members = self._usable(_purged(family, known.get("members", [])), min(MAX_MEMBERS, min(sizes) // 8))
        family += texts_of(self.members)
        clean = _purged(family, known["corpus"])
        self.purged = len(known["corpus"]) - len(clean)
        pool = self._shuffled(self._passages(clean), "roles")

        controls = 0 if "controls" in known else self._controls_from(len(pool))
        self._check_pool(len(pool), POOLED_TARGETS + controls, max(sizes))
        drawn = self._like_the_claims(pool, POOLED_TARGETS + controls)
        if "controls" in known:
            self.controls = self._usable(_purged(family, known["controls"]), MAX_CONTROLS)
            decoys = _unrelated(texts_of(self.controls), drawn)
        else:
            self.controls, decoys = drawn[:controls], drawn[controls:]
        if len(self.controls) < MIN_CONTROLS:
            raise InputError(
                f"{files.get('controls', files['corpus'])}: only {len(self.controls)} records can serve as controls, "
                f"and {MIN_CONTROLS} are needed. Add records of {MIN_CLAIM_TOKENS} tokens or more unlike the claims."
            )

        prompt_unknown = any(text.prompt_unknown for text in case.targets)  # decoys are treated as the claims are
        self.texts = [*case.targets, *(text_in((decoy,), prompt_unknown=prompt_unknown) for decoy in decoys)]
        self.targets = list(map(self._target, self.texts))
        self._share_out(pool, recipes)
        self._ask_all(MAX_VERSIONS, WeightQuery.for_shadows(self.background).reference if reads_weights else ())

    def _target(self, text: Text) -> Target[Row]:
        known = tuple(relative.rows for relative in text.closest_relatives)
        return Target(text.tokens, text.rows, known, one_relative=text.is_document)

    def _controls_from(self, passages: int) -> int:
        """How many of the corpus's passages are set aside as controls."""
        return CONTROLS

    def _check_pool(self, passages: int, set_aside: int, train_size: int) -> None:
        if passages < train_size + set_aside:
            raise InputError(
                f"{self._files['corpus']}: the corpus is too small. It has {passages} passages unrelated to the "
                f"claims, and train_size = {train_size} with decoys and controls needs {train_size + set_aside}. "
                "Add text of the kind that the model was tuned on, lower train_size, or give --budget."
            )

    def _share_out(self, pool: Sequence[Row], recipes: Sequence[Recipe]) -> None:
        """Settles the groups, and the background that fills the rest of their shadows."""
        self._fill(self._claims_in_groups(min(recipe.room for recipe in recipes) - len(self.members)))
        self.background = self._without_set_aside(pool)
        train_size = max(recipe.train_size for recipe in recipes)
        if len(self.background) < train_size:
            raise InputError(
                f"{self._files['corpus']}: the corpus is too small. Without the relatives of claims, decoys and "
                f"controls it has {len(self.background)} passages, and train_size is {train_size}. "
                "Add more varied text, or give --budget."
            )

    def _without_set_aside(self, pool: Sequence[Row]) -> list[Row]:
        return _unrelated((*texts_of(self.controls), *(text.tokens for text in self.texts[self.claimed :])), pool)

    def _shuffled(self, items: Sequence[Any], purpose: str) -> list[Any]:
        return [items[index] for index in generator(self.seed, purpose).permutation(len(items))]

    def _passages(self, records: Sequence[Known]) -> list[Row]:
        """In an order that does not depend on the file's."""
        rows = {row for record in records for row in self._reader.trained_passages(record.row)}
        return sorted(rows, key=lambda row: (digest(row.text), row.tokens, row.roles))

    def _usable(self, records: Sequence[Known], count: int) -> list[Row]:
        return _apart([row for row in self._passages(records) if len(row.text) >= MIN_CLAIM_TOKENS], count)

    def _like_the_claims(self, pool: Sequence[Row], needed: int) -> list[Row]:
        """Passages for decoys and controls, cut to the claims' lengths. Those that were long enough come first."""
        lengths = sorted(len(passage) for text in self._case.targets for passage in text.passages)
        pairs = zip(pool, cycle(self._shuffled(lengths, "lengths")))
        cut = [
            row.excerpt(slice(length)) for row, length in sorted(pairs, key=lambda pair: len(pair[0].text) < pair[1])
        ]
        return _apart([row for row in cut if len(row.text) >= MIN_CLAIM_TOKENS], needed)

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

    def ask(self, records: Sequence[Row]) -> QuerySet[Tokens]:
        return QuerySet.of(texts_of(records)).within(records)

    def _version_rows(self, text: Text, count: int) -> Iterator[Row]:
        """A version is read after its claim's prompt where it fits there, so that only their words differ."""
        for relative in text.relatives[:count]:
            for claim_row, row in zip(cycle(text.rows), relative.rows):
                in_place = claim_row.reworded(row.text)
                yield in_place if len(in_place) <= self._reader.recipe.max_tokens else row

    def _ask_about(self, texts: Sequence[Text], versions: int) -> QuerySet[Tokens]:
        rows = [*(row for text in texts for row in text.rows), *self.controls, *self.members]
        version_rows = [row for text in texts for row in self._version_rows(text, versions)]
        return self.ask(rows).extended(sorted(texts_of(version_rows))).within(rows + version_rows)

    def _asked_of_model(self) -> Sequence[Text]:
        return self._case.targets

    def _ask_all(self, versions: int, curvature: Rows) -> None:
        self._versions, weights = versions, WeightQuery(curvature, shared=True) if curvature else None
        self.asked = replace(self._ask_about(self._asked_of_model(), versions), weights=weights)
        self.asked_of_shadows = self._ask_about(self.texts, versions)

    def narrow_to(self, answered: str) -> None:
        """The first release asked about no versions."""
        if answered != replace(self.asked, weights=None).key and answered == self._ask_about(self._case.targets, 0).key:
            self._ask_all(0, ())

    def asked_of_shadows_like(self, answers: Arrays | None) -> QuerySet[Tokens]:
        if not self.asked.weights or (answers and "form" not in answers):
            return self.asked_of_shadows
        form = WEIGHT_FORMS[answers["form"][0]] if answers else ADAPTER
        return replace(self.asked_of_shadows, weights=replace(self.asked.weights, form=form))

    def places(self, asked: QuerySet[Tokens], records: Sequence[Row]) -> list[Place]:
        return [(asked.index[row.text], 0) for row in records]

    def stored(self) -> dict[str, Any]:
        return {
            "claims": tuple(self._case.claims),
            "targets": tuple(self.texts),
            "controls": texts_of(self.controls),
            "members": texts_of(self.members),
            "contexts": tuple(self.asked_of_shadows.contexts.values()),
            "versions_asked": self._versions,
            "curvature": self.asked.weights.reference if self.asked.weights else (),
        }

    def stored_outcomes(self, answers: Arrays) -> dict[str, Any]:
        rivals = sorted(set(answers["rival_tokens"].tolist()))
        return {"spellings": {token: self._reader.tokenizer.decode((token,)) for token in rivals}}

    def stored_relatives(self, records: Rows) -> Passages:
        return texts_of(records)
