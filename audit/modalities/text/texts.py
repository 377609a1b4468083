"""Texts and conversations, as a language model reads them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from fourworld._audit.modalities.base import MAX_CLAIMS, READING_TYPES, Inputs, Modality, QueryFile, has_known_form
from fourworld._audit.modalities.fidelity import extraction_notices
from fourworld._audit.modalities.pairing import (
    Vocabulary,
    check_pair,
    check_queried_vocabulary,
    check_reads,
    check_recipes,
    for_tokenizer,
    reading_tokenizer,
    vocabulary_of,
)
from fourworld._audit.modalities.text.case import Known, build_case, known_records, read_claims
from fourworld._audit.modalities.text.corpus import scan
from fourworld._audit.modalities.text.manifest import Source, TextManifest
from fourworld._audit.modalities.text.plan import TextPlan
from fourworld._audit.modalities.text.shadow_plan import ShadowPlan
from fourworld._audit.runs.exhibits import model_exhibit, records_exhibit
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._families.errors import InputError
from fourworld._families.records import MAX_HELD_RECORDS, Collection, Hashed, Record, read_records, records_sha256
from fourworld._families.records.limits import check_claim_lengths
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.checkpoint.quantisation import trained_base
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import NO_SHADOWS, ModelSource, Trust, find_base, find_model
from fourworld._shadows.observations import OF_WEIGHTS, Arrays, QuerySet
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.templating import DEFAULT_DATE

PASSAGE_TOKENS = 512  # in which a work is read without shadows, unless a recipe says how the trainer cut it
FIRST_RECORDS = 256  # of the corpus; they show the form and the length of the training rows
SOURCES: dict[str, Source] = {"siblings": "supplied", "members": "member", "controls": "mined"}
ANSWER_TYPES = {"offsets": np.int64, "log_probs": np.float32, "rival_tokens": np.int32, "rival_log_probs": np.float32}
DATE_ASSUMED = (
    f"The chat template prints the day's date, and the recipe gives none, so {DEFAULT_DATE} was assumed. "
    "Give the day of the training as the recipe's date."
)


class TextQueries(QueryFile):
    vocabulary: Vocabulary
    queries: Annotated[tuple[Annotated[tuple[NonNegativeInt, ...], Field(min_length=2)], ...], Field(min_length=1)]
    contexts: tuple[Row, ...] = ()  # the rows in which the queries are read, where those hold more
    base_embeddings: NonNegativeInt = 0

    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        base = trained_base(model, base)
        source, asked = find_model(model, self.task, trust, base), QuerySet(self.queries).within(self.contexts)
        has_prompts = any(len(row.opening) > 1 for row in self.contexts)
        check_queried_vocabulary(source, self.base, self.vocabulary, has_prompts=has_prompts)
        check_reads(source, [row.tokens for row in asked.rows])
        if not self.weights:
            return Job(source, asked)
        start = self.auditors_base(base, lambda name: find_base(name, self.task, trust))
        return Job(source, replace(asked, weights=self.weights), base=replace(start, embeddings=self.base_embeddings))


def _sized(recipe: Recipe, examples: Sequence[Record], reader: Reader) -> Recipe:
    """With as many of the corpus's passages as hold the recipe's train_tokens."""
    if not recipe.train_tokens or "train_size" in recipe.model_fields_set:
        return recipe
    lengths = [len(passage) for row in reader.rows(examples) for passage in reader.trained_passages(row)]
    mean_length = np.mean(lengths or [recipe.max_tokens])
    return recipe.model_copy(update={"train_size": math.ceil(recipe.train_tokens / mean_length)})


class Texts(Modality):
    """An audit's corpus is streamed when the plan is made. Every other file is read at once."""

    MANIFEST, QUERY_FILE, READS_BASE = TextManifest, TextQueries, True

    base: ModelSource

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.records = {role: self._read(role) for role in inputs.files}  # before any model, to name a wrong path
        task, trust = inputs.task, inputs.trust
        base_name = trained_base(inputs.model, inputs.base) if inputs.model else inputs.base
        self.model = find_model(inputs.model, task, trust, base_name) if inputs.model else None
        base = find_base(base_name, task, trust) if base_name and inputs.base else None
        if self.model and base:
            self.notices += check_pair(self.model, base)
        start = base or self.model
        assert start
        self.tokenizer = reading_tokenizer(self.model, start)
        self.base = for_tokenizer(start, self.tokenizer)
        self.exhibits += [model_exhibit("base model", base)] if base else []
        for role, records in self.records.items():
            if role != "corpus" or "claims" not in inputs.files:
                self.exhibits.append(records_exhibit(role, inputs.files[role], records_sha256(records), len(records)))

    def _read(self, role: str) -> list[Record]:
        path, fields = self.inputs.files[role], self.inputs.fields
        if role == "corpus" and "claims" in self.inputs.files:
            return list(islice(Collection(path, fields), FIRST_RECORDS))
        records = read_records(
            path, fields, MAX_CLAIMS if role == "claims" else MAX_HELD_RECORDS, is_corpus=role == "corpus"
        )
        if role == "claims":
            check_claim_lengths(records, path)
        return records

    def _reader(self) -> Reader:
        """It also settles the lengths and sizes that the recipes leave open."""
        from fourworld._shadows.models.loading import check_fits, context_tokens

        first, examples = self.recipes[0], self.records.get("corpus") or self.records["controls"]
        settled: dict[str, Any] = {}
        if "max_tokens" not in first.model_fields_set:
            assumed = first.max_tokens if self.inputs.has_shadows else PASSAGE_TOKENS
            settled["max_tokens"] = min(assumed, context_tokens(self.base) or assumed)
        if first.long_records == "auto" and not self.inputs.has_shadows:
            settled["long_records"] = "split"
        self.recipes = [recipe.model_copy(update=settled) for recipe in self.recipes]
        longest = max(recipe.max_tokens + recipe.offset for recipe in self.recipes)
        check_fits(self.base, longest, len(self.tokenizer.vocabulary()))
        reader = Reader(self.tokenizer, self.recipes[0], self.inputs.task, examples, self.records["claims"])
        self.recipes = [_sized(recipe, examples, reader) for recipe in self.recipes]
        if reader.prints_date and not first.date:
            self.recipes = [recipe.model_copy(update={"date": DEFAULT_DATE}) for recipe in self.recipes]
            self.notices.append(Notice(kind="date-assumed", message=DATE_ASSUMED))
        return reader

    def _scan(self, claims: Sequence[Any], reader: Reader) -> list[Known]:
        name = self.inputs.files["corpus"]
        corpus = Hashed(Collection(name, self.inputs.fields))
        kept = scan(corpus, claims, reader, max(recipe.train_size for recipe in self.recipes))
        exhibit = records_exhibit("corpus", name, corpus.sha256, corpus.count)
        self.exhibits.insert(2, exhibit)  # after the base and the claims
        return kept

    def _reference_tokens(self) -> int | None:
        """None where the weights are not to be read. Only a causal LM's change from its base can be."""
        if self.inputs.task != "causal_lm" or self.inputs.outputs_only or any(one.from_scratch for one in self.recipes):
            return None
        from fourworld._shadows.reader.sizing import size_of

        return size_of(self.base).reference_tokens

    def plan(self, seed: int, alpha: float) -> TextPlan:
        if self.inputs.has_shadows and self.tokenizer.decoder_start is not None:
            raise InputError(f"{self.base.name}: {NO_SHADOWS} Audit it without them, by --shadows 0.")
        files, reader = self.inputs.files, self._reader()
        claims = read_claims(self.records["claims"], reader)
        if not any(claim.tested for claim in claims):
            raise InputError(f"{files['claims']}: no claim can be tested. Of the first: {claims[0].untested}")
        known = {role: known_records(SOURCES[role], self.records[role], reader) for role in SOURCES if role in files}
        if "corpus" in files:
            known["corpus"] = self._scan(claims, reader)
        others = [record for role in ("siblings", "members", "corpus") for record in known.get(role, [])]
        arguments = build_case(claims, others, reader), known, files, reader, seed, alpha
        plan = ShadowPlan(self.recipes, *arguments) if self.inputs.has_shadows else TextPlan(*arguments)
        plan.cast(self._reference_tokens())
        self.notices += extraction_notices(files["claims"])
        if self.model:
            check_reads(self.model, [row.tokens for row in plan.asked.rows])
        if self.model and self.inputs.has_shadows:
            self.notices += check_recipes(self.model, self.inputs.recipes)
        return plan

    def audited(self, asked: QuerySet[Tokens], recipe: Recipe) -> tuple[Job, Exhibit]:
        assert self.model
        job = Job(self.model, asked, base=self.base if asked.weights else None)
        return job, model_exhibit("audited model", self.model)

    def query_file(self, asked: QuerySet[Tokens]) -> TextQueries:
        return TextQueries(
            task=self.inputs.task,
            base=self.base.name,
            vocabulary=vocabulary_of(self.tokenizer),
            queries=asked.queries,
            contexts=tuple(asked.contexts.values()),
            weights=asked.weights,
            base_sha256=self.base.sha256,
            base_embeddings=self.base.embeddings,
        )

    def are_answers(self, arrays: Arrays, asked: QuerySet[Tokens]) -> bool:
        offsets = np.cumsum([0] + [len(query) - 1 for query in asked.queries])
        per_token = [values for name, values in arrays.items() if name not in ("offsets", *OF_WEIGHTS)]
        types = ANSWER_TYPES | READING_TYPES | {"unread": np.float32} if asked.weights else ANSWER_TYPES
        return (
            {name: values.dtype for name, values in arrays.items()} == types
            and (not asked.weights or has_known_form(arrays))
            and (not asked.weights or (arrays["unread"].shape == (1,) and 0 <= arrays["unread"][0] <= 1))
            and np.array_equal(arrays["offsets"], offsets)
            and all(values.shape == (offsets[-1],) and np.isfinite(values).all() for values in per_token)
            and arrays["log_probs"].max() <= 0 <= arrays["rival_tokens"].min()
        )
