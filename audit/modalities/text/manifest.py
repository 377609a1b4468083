"""How an audit of texts stores its claims and targets."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from pydantic import Field, PositiveInt

from fourworld._audit.design.arms import TRAINED_RELATIVES
from fourworld._audit.design.manifest import AuditManifest, StoredClaim
from fourworld._audit.design.plan import Place
from fourworld._audit.runs.frozen import Frozen
from fourworld._families.passages import Passages, joined
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import Recipe

Source = Literal["mined", "supplied", "member", "claim"]
Rows = tuple[Row, ...]


class Relative(Frozen):
    id: str
    source: Source
    similarity: float
    text: str
    passages: Passages
    rows: Rows = Field(default=(), exclude=True)  # in which the passages are trained on


class Text(Frozen):
    """A claim's tested tokens, or a decoy's."""

    passages: Passages
    relatives: tuple[Relative, ...] = ()  # closest first
    rows: Rows = Field(default=(), exclude=True)
    prompt_unknown: bool = Field(default=False, exclude=True)

    @property
    def tokens(self) -> Tokens:
        return joined(self.passages)

    @property
    def is_document(self) -> bool:
        return len(self.passages) > 1

    @property
    def closest_relatives(self) -> tuple[Relative, ...]:
        """What a shadow holds of the known family. A document's relatives are long, so it takes only the closest."""
        return self.relatives[: 1 if self.is_document else TRAINED_RELATIVES]

    @property
    def trained_relatives(self) -> Passages:
        return tuple(passage for relative in self.closest_relatives for passage in relative.passages)

    def version_passages(self, count: int | None) -> Passages:
        return tuple(passage for relative in self.relatives[:count] for passage in relative.passages)


class Claim(StoredClaim):
    tokens: int  # in the whole claim
    pieces: tuple[str, ...]  # the tested text, cut at its tokens
    part: str = ""  # which part of it carries loss, where not all does

    @property
    def noun(self) -> str | None:
        if len(self.pieces) < self.tokens:
            whole = f"{self.tokens} tokens of the claim's {self.part}" if self.part else f"claim's {self.tokens} tokens"
            return f"passage (the first {len(self.pieces)} of the {whole})"
        return f"text (the claim's {self.part})" if self.part else None


class TextManifest(AuditManifest):
    recipes: tuple[Recipe, ...]
    claims: tuple[Claim, ...]
    targets: tuple[Text, ...]
    controls: tuple[Tokens, ...]  # the passages of one control after another
    control_passages: tuple[PositiveInt, ...]  # how many each has
    members: tuple[Tokens, ...]
    contexts: Rows = ()  # the rows in which models read the texts, where those hold more
    reference: Rows | None  # that the weights were to be read against. If it is empty, the model wrote its own
    sorted_together: bool = False  # all the queries; in earlier releases the named versions came last
    base: str
    spellings: dict[int, str]  # of the model's rival tokens, so that a report needs no tokenizer

    @cached_property
    def asked(self) -> QuerySet[Tokens]:
        """Of the model and its base. Decoys are for the shadows alone."""
        if not self.rests_on_shadows:
            return self.asked_of_shadows
        return self._ask([self.targets[number] for number in self.claimed])

    @cached_property
    def asked_of_shadows(self) -> QuerySet[Tokens]:
        return self._ask(self.targets)

    def _ask(self, targets: Sequence[Text]) -> QuerySet[Tokens]:
        passages = (passage for target in targets for passage in target.passages)
        versions = sorted(passage for target in targets for passage in target.version_passages(self.versions_asked))
        others = [*passages, *self.controls, *self.members]
        asked = QuerySet.of(others + versions) if self.sorted_together else QuerySet.of(others).extended(versions)
        return asked.within(self.contexts)

    def places(self, records: tuple[Tokens, ...], *, in_shadows: bool) -> list[Place]:
        asked = self.asked_of_shadows if in_shadows else self.asked
        return [(asked.index[text], 0) for text in records]

    @cached_property
    def control_works(self) -> list[Passages]:
        passages = iter(self.controls)
        return [tuple(islice(passages, count)) for count in self.control_passages]

    def companions(self, target: Text) -> list[Passages]:
        return [relative.passages for relative in target.relatives[: self.versions_asked]]

    def scored_tokens(self, passage: Tokens) -> int:
        return len(passage) - 1  # the first has no predecessor

    def shown(self, claim: Claim) -> dict[str, Any]:
        relatives = () if claim.target is None else self.targets[claim.target].relatives
        return claim.model_dump(include={"id", "tokens", "copies"}) | {
            "text": "".join(claim.pieces),
            "tested_tokens": 0 if claim.target is None else len(claim.pieces),
            "relatives": [relative.model_dump(exclude={"passages"}) for relative in relatives],
        }
