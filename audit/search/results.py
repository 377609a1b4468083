"""What a search returns, which is also its report.json. Shares are fractions of a claim's words."""

from typing import Literal

from pydantic import Field

from fourworld._audit.runs.exhibits import TRAINING_SET
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice
from fourworld._audit.search.manifest import PARTIAL, UNSEARCHED
from fourworld._families.coverage.rules import Kind


class Passage(Frozen):
    """A run of words that a claim and a record share. Characters are counted from 0."""

    words: int
    exact: bool  # to the character
    rarest_phrase_records: int  # how many records hold the rarest of its phrases, this one included
    claim_start: int
    claim_text: str
    field: str  # such as "messages[2].content", or "title to body" if it runs through several strings
    record_start: int  # in the first such string
    record_text: str
    before: str  # in the record
    after: str


class Match(Frozen):
    id: str
    kind: Kind
    covered: float
    exact: bool  # the record holds the whole claim, character for character
    file: str
    place: str  # such as "line 12"; empty if the file is the record
    field: str  # that holds its longest passage
    rarest_phrase_records: int  # the least of its passages'
    passages: tuple[Passage, ...] = Field(repr=False)  # in the claim's order; none past `max_quoted`


class StockPassage(Frozen):
    text: str
    words: int
    records: int  # at least so many hold each of its phrases, besides the claim's copies and relatives


class SearchedClaim(Frozen):
    id: str
    covered: float  # by the whole set, stock and scattered phrases included
    covered_by_matches: float  # by the listed ones together
    sentence: str
    words: int
    counts: dict[Kind, int]  # of all its matches, listed or not
    matches: tuple[Match, ...]  # the largest first
    stock_matches: tuple[Match, ...] = Field(repr=False)  # the first record to hold each, if it is not a match
    stock_passages: tuple[StockPassage, ...] = Field(repr=False)
    text: str = Field(repr=False)

    @property
    def kind(self) -> Kind | None:
        """Of its largest match."""
        return self.matches[0].kind if self.matches else None


class SearchResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["search"] = "search"
    stock_records: int
    max_matches: int
    max_quoted: int
    expected_records: int | None
    warnings: tuple[Notice, ...]
    claims: tuple[SearchedClaim, ...]
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str

    @property
    def training_set(self) -> Exhibit:
        return next(exhibit for exhibit in self.exhibits if exhibit.role == TRAINING_SET)

    @property
    def is_partial(self) -> bool:
        return any(warning.kind == PARTIAL for warning in self.warnings)

    @property
    def has_unsearched_fields(self) -> bool:
        return any(warning.kind == UNSEARCHED for warning in self.warnings)
