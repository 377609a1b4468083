"""The plan of an audit of texts without shadows: its controls, and what the model is asked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, cycle
from statistics import median_low
from typing import Any

from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS
from fourworld._audit.design.plan import Place, Plan
from fourworld._audit.design.sizes import check_controls, wanted_controls
from fourworld._audit.modalities.base import MAX_CLAIMS, naming
from fourworld._audit.modalities.text.case import Case, Known, tested_rows, texts_of
from fourworld._audit.modalities.text.manifest import Rows, Text
from fourworld._audit.runs.frozen import Notice
from fourworld._families.passages import Passages, joined
from fourworld._families.rows import Row
from fourworld._families.search import apart, unrelated
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import digest, generator
from fourworld._shadows.observations import Arrays, QuerySet, WeightQuery
from fourworld._shadows.reading import Reader

MAX_VERSIONS = 8  # of each claim, that are tested one by one
NO_CORPUS = (
    "The weights are read against text that the model writes itself. A --corpus of its kind would find more. Give "
    "--shadows 0 with it, unless you want shadows trained."
)
OVERLAPPING = "These controls are copies or relatives of a claim, and were left out"
MORE_CONTROLS = f"Add records of {MIN_CLAIM_TOKENS} tokens or more that are no relatives of the claims or of each other"


def purged(family: Passages, records: Sequence[Known]) -> list[Known]:
    return [records[index] for index in unrelated(family, [record.tokens for record in records])]


def unrelated_rows(texts: Passages, rows: Sequence[Row]) -> list[Row]:
    return [rows[index] for index in unrelated(texts, texts_of(rows))]


class TextPlan(Plan[Row]):
    def __init__(
        self,
        case: Case,
        known: Mapping[str, Sequence[Known]],
        files: Mapping[str, object],
        reader: Reader,
        seed: int,
        alpha: float,
    ) -> None:
        """`known` and `files` are by role: "controls", "corpus" or both, and perhaps "members"."""
        self._case, self._known, self._files, self._reader = case, known, files, reader
        self.seed, self._alpha, self.claimed, self.notices = seed, alpha, len(case.targets), list(case.notices)
        self._family = tuple(text for target in case.targets for text in (target.tokens, *target.trained_relatives))
        self.texts: list[Text] = list(case.targets)
        self.targets, self.groups, self.members, self.background = [], [], [], []

    def cast(self, reference_tokens: int | None) -> None:
        """Gives each record its role. The weights are read against so many tokens of the corpus, or not at all."""
        corpus = self._clean_corpus()
        if "controls" in self._known:
            self._set_controls(self._supplied_controls(MAX_CLAIMS))
        else:
            self._set_controls(self._whole_works(corpus, wanted_controls(self._alpha)))
        controls = tuple(joined(texts_of(work)) for work in self._control_works)
        reference = self._shuffled(self._passages(purged(controls, corpus)), "reference")
        if reference_tokens and not reference:
            self.notices.append(Notice(kind="no-corpus", message=NO_CORPUS))
        self._ask_all(WeightQuery.drawn_from(reference, reference_tokens) if reference_tokens else None)

    def _clean_corpus(self) -> list[Known]:
        corpus = self._known.get("corpus", [])
        clean = purged(self._family, corpus)
        self.purged = len(corpus) - len(clean)
        return clean

    def _shuffled(self, items: Sequence[Any], purpose: str) -> list[Any]:
        return [items[index] for index in generator(self.seed, purpose).permutation(len(items))]

    def _passages(self, records: Sequence[Known]) -> list[Row]:
        """In an order that does not depend on the file's."""
        rows = {row for record in records for row in self._reader.trained_passages(record.row)}
        return sorted(rows, key=lambda row: (digest(row.text), row.tokens, row.roles))

    def _whole_works(self, records: Sequence[Known], count: int) -> list[Rows]:
        """Up to so many, each read as the claims are, and no further than the longest claim. The long come first."""
        claims, reader = self._case.targets, self._reader
        most_passages = max(len(claim.passages) for claim in claims)
        usual_length = median_low(len(claim.tokens) for claim in claims)
        prompt_unknown = any(claim.prompt_unknown for claim in claims)

        def order(record: Known) -> tuple[bool, str]:
            return len(record.tokens) < usual_length, digest(self.seed, record.tokens)

        works: dict[Tokens, Rows] = {}
        for record in sorted(records, key=order)[: 2 * count]:
            row = reader.turns[0].reworded(record.tokens) if prompt_unknown else record.row
            rows = tested_rows(row, reader)[:most_passages]
            if len(tokens := joined(texts_of(rows))) >= MIN_CLAIM_TOKENS:
                works.setdefault(tokens, rows)
        return [works[tokens] for tokens in apart(list(works), count)]

    def _supplied_controls(self, count: int) -> list[Rows]:
        supplied = self._known["controls"]
        clean = purged(self._family, supplied)
        kept = set(map(id, clean))
        self.notices += naming(
            "controls-overlap", OVERLAPPING, [one.record.id for one in supplied if id(one) not in kept]
        )
        return self._whole_works(clean, count)

    def _set_controls(self, works: Sequence[Rows]) -> None:
        source = self._files.get("controls") or self._files["corpus"]
        check_controls(len(works), self._alpha, source, MORE_CONTROLS)
        self._control_works, self.controls = works, list(chain(*works))

    def ask(self, records: Sequence[Row]) -> QuerySet[Tokens]:
        return QuerySet.of(texts_of(records)).within(records)

    def _version_rows(self, text: Text) -> Iterator[Row]:
        """A version is read after its claim's prompt where it fits there, so that only their words differ."""
        for relative in text.relatives[:MAX_VERSIONS]:
            for claim_row, row in zip(cycle(text.rows), relative.rows):
                in_place = claim_row.reworded(row.text)
                yield in_place if len(in_place) <= self._reader.recipe.max_tokens else row

    def _ask_about(self, texts: Sequence[Text]) -> QuerySet[Tokens]:
        rows = [*(row for text in texts for row in text.rows), *self.controls, *self.members]
        version_rows = [row for text in texts for row in self._version_rows(text)]
        return self.ask(rows + version_rows)

    def _ask_all(self, weights: WeightQuery | None) -> None:
        self.asked = replace(self._ask_about(self._case.targets), weights=weights)
        self.asked_of_shadows = self._ask_about(self.texts)

    def places(self, asked: QuerySet[Tokens], records: Sequence[Row]) -> list[Place]:
        return [(asked.index[row.text], 0) for row in records]

    def stored(self) -> dict[str, Any]:
        return {
            "claims": tuple(self._case.claims),
            "targets": tuple(self.texts),
            "controls": texts_of(self.controls),
            "control_passages": tuple(map(len, self._control_works)),
            "members": texts_of(self.members),
            "contexts": tuple(self.asked_of_shadows.contexts.values()),
            "versions_asked": MAX_VERSIONS,
            "sorted_together": True,
            "reference": self.asked.weights.reference if self.asked.weights else None,
        }

    def stored_outcomes(self, answers: Arrays) -> dict[str, Any]:
        rivals = sorted(set(answers["rival_tokens"].tolist())) if self.groups else []
        return {"spellings": {token: self._reader.tokenizer.decode((token,)) for token in rivals}}
