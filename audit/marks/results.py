"""What `mark` and `trace` give. The `report.json` of a trace is a `TraceResult`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from fourworld._audit.findings.results import Access
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice
from fourworld._families.marks.sites import MarkedText


class MarkResult(Frozen):
    texts: int  # these three count all batches
    words: int
    sites: int
    batches: int
    newest: tuple[MarkedText, ...] = Field(repr=False)  # the texts of the last batch, with its sites
    table: Path | None  # of those sites, if there are any
    page: Path  # which shows them
    copies: dict[str, Path]  # each channel's, by name; none while sites are under review
    commitment: str | None
    advice: str  # on how much text a finding will need
    warnings: tuple[Notice, ...]


class Finding(Frozen):
    found: bool  # whether the Holm-adjusted p-value is at most α
    p_value: float
    holm_p_value: float
    sites: int  # at which the model leans to either wording
    agreeing: int  # at which it leans to the copy's


class TextFinding(Finding):
    """Adjusted over all copies and all long texts."""

    id: str


class CopyFinding(Finding):
    """On the whole collection, and adjusted over all copies."""

    name: str
    texts: tuple[TextFinding, ...]


class ShownSite(Frozen):
    id: str  # of its text
    before: str
    preferred: str
    other: str
    after: str
    copies: tuple[str, ...]  # that have the preferred wording


class TestedBatch(Frozen):
    date: str | None  # on which its coins were drawn, by the publisher's clock
    texts: int
    sites: int


class TraceResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["trace"] = "trace"
    alpha: float
    access: Access
    copies: tuple[CopyFinding, ...]  # in the order in which they were made; a report has only the disclosed ones
    tested_copies: int  # for which the p-values are adjusted
    texts: int
    sites: int
    batches: tuple[TestedBatch, ...]
    before: str | None  # batches from this day on were left out
    strongest_sites: tuple[ShownSite, ...]  # chosen without regard to any copy
    commitment: str
    warnings: tuple[Notice, ...]
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str


class FullTraceResult(TraceResult):
    """With every copy. It is for the publisher, and is not stored."""

    reported: TraceResult  # what the run folder says
