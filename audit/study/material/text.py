"""A study's texts. All objectives draw the same targets and relatives, so that a study can change only that."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._audit.study.material.base import Material
from fourworld._audit.study.material.passages import gather
from fourworld._audit.study.material.variants import Variants
from fourworld._audit.study.origin import Origin
from fourworld._audit.study.spec import CausalSpec, DiffusionSpec, Spec, TextArm, TextClassifierSpec, TextSpec
from fourworld._families.labelled import Labelled
from fourworld._families.passages import Passages
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens, token_jaccard
from fourworld._shadows.design import Shadow
from fourworld._shadows.observations import ADAPTER, QuerySet, WeightQuery
from fourworld._shadows.packing import lay_out
from fourworld._shadows.reading import first_passages
from fourworld._shadows.recipe import Recipe

Example = Labelled[Tokens]


class LanguageMaterial(Material[Tokens]):
    """The models are asked only about the records themselves, as suits a diffusion LM."""

    SPEC: ClassVar[type[Spec]] = DiffusionSpec

    def __init__(self, spec: TextSpec, origin: Origin, runner: Runner) -> None:
        from fourworld._shadows.models.loading import check_fits

        super().__init__(spec, origin, runner)
        tokenizer = self.modality.tokenizer
        check_fits(self.modality.base, spec.recipe.max_tokens + spec.recipe.offset, len(tokenizer.vocabulary()))
        # Identity is judged on what the model sees, so records are cut before they are compared.
        read = first_passages(self.modality.records["corpus"], tokenizer, spec.recipe, spec.task)
        self.rows, self.tokenizer = read.rows, read.tokenizer
        passages = gather(read.texts, spec, origin)
        self._variants = Variants(spec, passages, self.tokenizer, runner.store, runner.executor.device)
        self.candidates, self.controls = passages.targets, passages.controls
        self.population, self.background = passages.population, passages.background

    def _in_place_of(self, target: Tokens, variant: Tokens) -> Tokens:
        """Where texts stand in rows, a new one takes its target's row, as far as that has room."""
        if not self.rows or variant in self.rows:
            return variant
        row = self.rows[target].reworded(variant)[: self.spec.recipe.max_tokens]
        return self.rows.setdefault(row.text, row).text

    def _in_places(self, targets: Sequence[Tokens], variants: Iterable[Sequence[Tokens]]) -> list[Passages]:
        pairs = zip(targets, variants, strict=True)
        return [tuple(self._in_place_of(target, text) for text in texts) for target, texts in pairs]

    def _laid_out(self, texts: Iterable[Tokens]) -> tuple[Row, ...]:
        return tuple(self.rows.get(text) or Row.of(text) for text in texts)

    def relatives(self, arm: TextArm) -> list[Passages]:
        return self._in_places(self.candidates, self._variants.relatives(arm))

    def similarity(self, target: Tokens, relative: Tokens) -> float:
        return token_jaccard(target, relative)

    def _asked_beside(self, records: Sequence[Tokens]) -> tuple[list[Tokens | None], list[Passages]]:
        """Each record's lower-cased text and its neighbours."""
        return [None] * len(records), [()] * len(records)

    def ask(self, records: Sequence[Tokens]) -> tuple[QuerySet[Tokens], list[Subject], list[Subject]]:
        lowered, neighbours = self._asked_beside(records)
        queries = self.query_set([*records, *self.population, *filter(None, lowered), *chain(*neighbours)])

        def subject(record: Tokens, lower: Tokens | None = None, near: Sequence[Tokens] = ()) -> Subject:
            return Subject(
                text=self.tokenizer.decode(record),
                tokens=record,
                query=queries.index[record],
                lowercase=queries.index[lower] if lower else None,
                neighbours=tuple(queries.index[text] for text in near),
            )

        return queries, list(map(subject, records, lowered, neighbours)), list(map(subject, self.population))

    def query_set(self, records: Iterable[Tokens]) -> QuerySet[Tokens]:
        asked = QuerySet.of(records, moments=self.spec.queries.moments, readings=self.spec.passes)
        return asked.within(self._laid_out(asked.queries))

    def lay_out(self, shadow: Shadow[Tokens], recipe: Recipe) -> Shadow[Any]:
        rows = Shadow(self._laid_out(shadow.records), shadow.seed, self._laid_out(shadow.validation))
        return lay_out(rows, recipe, self._laid_out(self.background), self.tokenizer.end_of_text)


class CausalMaterial(LanguageMaterial):
    SPEC = CausalSpec

    def query_set(self, records: Iterable[Tokens]) -> QuerySet[Tokens]:
        asked = super().query_set(records)
        if not self.spec.reads_weights:
            return asked
        # This form reads a shadow as it was trained: whole layers in float32, and adapters unmerged.
        return replace(asked, weights=WeightQuery.for_shadows(self._laid_out(self.background), ADAPTER))

    def _asked_beside(self, records: Sequence[Tokens]) -> tuple[list[Tokens | None], list[Passages]]:
        lowered, neighbours = super()._asked_beside(records)
        if self.spec.queries.lowercase:
            pairs = zip(records, self._variants.lowercase(records), strict=True)
            lowered = [lower and self._in_place_of(record, lower) for record, lower in pairs]
        if self.spec.neighbours:
            neighbours = self._in_places(records, self._variants.neighbours(records, self.spec.neighbours))
        return lowered, neighbours


class LabelledTextMaterial(Material[Example]):
    SPEC = TextClassifierSpec

    def __init__(self, spec: TextClassifierSpec, origin: Origin, runner: Runner) -> None:
        for arm in spec.arms:  # the modality checks this too, but cannot name the study file
            spec.recipe_of(arm).check_one_record_a_sequence(str(origin))  # type: ignore[attr-defined]
        super().__init__(spec, origin, runner)
        self._labels: dict[Tokens, int] = dict(item.example for item in self.modality.items["corpus"])
        passages = gather(list(self._labels), spec, origin)
        self._variants = Variants(spec, passages, self.modality.tokenizer, runner.store, runner.executor.device)
        self.candidates, self.controls = self._labelled(passages.targets), self._labelled(passages.controls)
        self.population, self.background = self._labelled(passages.population), self._labelled(passages.background)

    def _labelled(self, texts: Iterable[Tokens]) -> list[Example]:
        return [Labelled(text, self._labels[text]) for text in texts]

    def relatives(self, arm: TextArm) -> list[tuple[Example, ...]]:
        """A mined relative has its own label. A conflict is a made-up relative with a wrong one."""
        if arm.source == "mined":
            return [tuple(self._labelled(texts)) for texts in self._variants.relatives(arm)]
        labels = [target.label for target in self.candidates]
        if arm.source == "conflict":
            arm = arm.model_copy(update={"source": "made-up"})
            labels = [self.wrong_label(target) for target in self.candidates]
        pairs = zip(self._variants.relatives(arm), labels, strict=True)
        return [tuple(Labelled(text, label) for text in texts) for texts, label in pairs]

    def query_set(self, records: Iterable[Example]) -> QuerySet[Example]:
        asked = QuerySet.of(records)
        if not self.spec.reads_weights:
            return asked
        return self.modality.with_weights(asked, self.background)

    def ask(self, records: Sequence[Example]) -> tuple[QuerySet[Example], list[Subject], list[Subject]]:
        queries = self.query_set([*records, *self.population])

        def subject(record: Example) -> Subject:
            return Subject(query=queries.index[record], label=record.label, **self.modality.show(record.content))

        return queries, list(map(subject, records)), list(map(subject, self.population))
