"""Texts with their classes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS
from fourworld._audit.modalities.base import Inputs, QueryFile
from fourworld._audit.modalities.fidelity import extraction_notices, retyped, typography_notices
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.labelled.items import Item
from fourworld._audit.modalities.pairing import (
    Vocabulary,
    check_pair,
    check_queried_vocabulary,
    check_reads,
    for_tokenizer,
    obstacle_to_reading,
    reading_tokenizer,
    vocabulary_of,
)
from fourworld._audit.runs.exhibits import model_exhibit, records_exhibit
from fourworld._audit.runs.frozen import Exhibit
from fourworld._families.errors import InputError
from fourworld._families.labelled import Classes, Labelled
from fourworld._families.miner import Family, mine_tokens
from fourworld._families.records import batches, field_of, labels_of, read_records, records_sha256
from fourworld._families.records.limits import check_claim_lengths
from fourworld._families.search import overlaps
from fourworld._families.shingles import Tokens, token_jaccard
from fourworld._families.variants.edits import EDITOR_PASSAGES, Editor
from fourworld._shadows.design import digest, generator
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource, Trust, find_base
from fourworld._shadows.observations import QuerySet, WeightQuery
from fourworld._shadows.recipe import Recipe

TEXT_VIEWS = 8


def _class_names(model: ModelSource) -> tuple[str, ...]:
    from fourworld._shadows.models.loading import load_config

    names = load_config(model.folder, model.trust.code).id2label
    return tuple(names[number] for number in sorted(names))


def _observing(model: ModelSource, asked: QuerySet[Labelled[Tokens]], base: ModelSource | None) -> Job:
    check_reads(model, [query.content for query in asked.queries])
    return Job(replace(model, classes=len(_class_names(model))), asked, base=base if asked.weights else None)


class LabelledTextQueries(QueryFile):
    vocabulary: Vocabulary
    base_embeddings: NonNegativeInt = 0
    classes: tuple[str, ...]
    queries: tuple[tuple[Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)], int], ...] = Field(min_length=1)

    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        source = find_base(model, self.task, trust)
        check_queried_vocabulary(source, self.base, self.vocabulary, has_prompts=False)
        theirs, ours = ([name.casefold() for name in names] for names in (_class_names(source), self.classes))
        if len(theirs) != len(ours) or (set(theirs) == set(ours) and theirs != ours):
            raise InputError(
                f"{model}: has the classes {', '.join(theirs)}, and the queries have {', '.join(ours)}. Tell the "
                "auditor the model's order, so that they can give their labels as its numbers."
            )
        asked = QuerySet(tuple(Labelled(*query) for query in self.queries), weights=self.weights)
        if not self.weights:
            return _observing(source, asked, None)
        start = self.auditors_base(base, lambda name: find_base(name, self.task, trust))
        return _observing(source, asked, replace(start, embeddings=self.base_embeddings))


class LabelledTexts(LabelledModality[Tokens]):
    QUERY_FILE = LabelledTextQueries

    base: ModelSource

    def __init__(self, inputs: Inputs) -> None:
        from fourworld._shadows.models.loading import check_fits

        super().__init__(inputs)
        files, fields = inputs.files, inputs.fields
        for recipe in self.recipes:
            recipe.check_one_record_a_sequence("--recipe")
        by_role = {role: read_records(name, fields, is_corpus=role == "corpus") for role, name in files.items()}
        if "claims" in files:
            check_claim_lengths(by_role["claims"], files["claims"])
        labels = {role: labels_of(records, fields, files[role]) for role, records in by_role.items()}
        base = find_base(inputs.base, inputs.task, inputs.trust) if inputs.base else None
        self.model = find_base(inputs.model, inputs.task, inputs.trust) if inputs.model else None
        if base:
            self.exhibits.append(model_exhibit("base model", base))
        if self.model and base:
            self.notices += check_pair(self.model, base)
        start = base or self.model
        assert start
        if "claims" in files:
            self.notices += typography_notices(retyped(by_role["claims"], by_role["corpus"]))
            self.notices += extraction_notices(files["claims"])
        self.tokenizer, self._length = reading_tokenizer(self.model, start), self.recipes[0].max_tokens
        self.classes = self._classes({label for label, _ in labels[self.main_role]})
        self.base = replace(for_tokenizer(start, self.tokenizer), classes=len(self.classes))
        check_fits(self.base, self._length, len(self.tokenizer.vocabulary()))

        self.items = {role: [] for role in files}
        for role, records in by_role.items():
            texts = (tokens for batch in batches(records) for tokens in self.tokenizer([one.text for one in batch]))
            numbers = self.classes.numbers(labels[role])
            for record, tokens, label in zip(records, texts, numbers, strict=True):
                example = Labelled(self.tokenizer.frame.cut(tokens, self._length), label)
                claim = field_of(record, "claim") if role == "siblings" else ""
                self.items[role].append(Item(record.id, example, self._rest(tokens), claim, record.text))
            self.exhibits.append(records_exhibit(role, files[role], records_sha256(records), len(records)))

    def _classes(self, given: set[str]) -> Classes:
        """In the model's own order, where it names them."""
        names = _class_names(self.model) if self.model else ()
        if {name.casefold() for name in given} <= {name.casefold() for name in names}:
            return Classes(names)
        return Classes.of(given, len(names) or self.recipes[0].classes, self.inputs.files[self.main_role])

    def _rest(self, tokens: Tokens) -> Tokens:
        frame = self.tokenizer.frame
        return frame.inner(tokens)[self._length - frame.head - frame.tail :]

    @cached_property
    def _editor(self) -> Editor:
        passages = sorted({item.example.content for item in self.items["corpus"]}, key=digest)
        return Editor(passages[:EDITOR_PASSAGES], self._length, self.tokenizer.frame)

    def near(self, targets: Sequence[Tokens], records: Sequence[Tokens]) -> Iterator[tuple[int, int]]:
        return ((overlap.target, overlap.record) for overlap in overlaps(targets, records))

    def similarity(self, first: Tokens, second: Tokens) -> float:
        return token_jaccard(first, second)

    def made_up(self, content: Tokens, rng: np.random.Generator) -> Tokens:
        return self._editor.edit(content, rng)

    def views(self, content: Tokens) -> list[Tokens]:
        rng = generator(0, "views", content)
        return [self.made_up(content, rng) for _ in range(TEXT_VIEWS)]

    def show(self, content: Tokens) -> dict[str, Any]:
        return {"text": self.tokenizer.decode(content)}

    def quote(self, item: Item[Tokens]) -> dict[str, Any]:
        """In its own spelling, since decoding may lose capitals and put spaces around punctuation."""
        if not self.tokenizer.pretrained.is_fast:  # only a fast one says where its tokens lie
            return self.show(item.example.content)
        tokens_read = len(self.tokenizer.frame.inner(item.example.content))
        return {"text": "".join(self.tokenizer.unframed().pieces(item.text)[:tokens_read])}

    def families(self, contents: Sequence[Tokens]) -> Sequence[Family[Any]]:
        return mine_tokens(contents)

    def appearance(self, examples: Sequence[Labelled[Tokens]]) -> Any:
        return [self.tokenizer.decode(example.content) for example in examples]

    def is_testable(self, content: Tokens) -> bool:
        return len(content) >= min(MIN_CLAIM_TOKENS, self._length)

    @property
    def has_base_weights(self) -> bool:
        return not any(recipe.from_scratch for recipe in self.recipes)

    def obstacle_to_reading(self) -> str | None:
        from fourworld._shadows.reader.classifier import obstacle_in_classifier

        if any(notice.kind == "base-mismatch" for notice in self.notices):
            return "the model was probably not tuned from this base"
        if self.model and (obstacle := obstacle_to_reading(self.model, self.base)):
            return obstacle
        return obstacle_in_classifier(self.model, self.base)

    def with_weights(
        self, asked: QuerySet[Labelled[Tokens]], reference: Sequence[Labelled[Tokens]], *, crossed: bool = False
    ) -> QuerySet[Labelled[Tokens]]:
        return replace(asked, weights=WeightQuery.for_classifier((one.content for one in reference), crossed=crossed))

    def audited(self, asked: QuerySet[Labelled[Tokens]], recipe: Recipe) -> tuple[Job, Exhibit]:
        assert self.model
        return _observing(self.model, asked, self.base), model_exhibit("audited model", self.model)

    def query_file(self, asked: QuerySet[Labelled[Tokens]]) -> LabelledTextQueries:
        return LabelledTextQueries(
            task=self.inputs.task,
            base=self.base.name,
            vocabulary=vocabulary_of(self.tokenizer),
            classes=self.classes.names,
            queries=asked.queries,
            weights=asked.weights,
            base_sha256=self.base.sha256,
            base_embeddings=self.base.embeddings,
        )
