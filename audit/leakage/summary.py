"""The first words of a report on leakage, which the page, the terminal and a notebook share."""

from collections.abc import Iterator
from dataclasses import dataclass

from fourworld._audit.findings.notebook import summary_html
from fourworld._audit.leakage.doubts import BLIND_KINDS, REVERSED
from fourworld._audit.leakage.results import Finding, Gate, LeakageResult
from fourworld._audit.leakage.wording import erasure, membership
from fourworld._audit.leakage.wording.extraction import extraction_sentence

GATES: dict[Gate, str] = {
    "passes": "The model passes {limit}.",
    "fails": "The model fails {limit}.",
    "no-clear-pass": "Against {limit}, that is no clear pass.",
}
HEADLINE_WARNINGS = (*BLIND_KINDS, REVERSED.kind, "weights-unread")


@dataclass(frozen=True)
class Summary:
    finding: Finding
    answer: str  # to the report's title
    reasons: tuple[str, ...]  # a paragraph each
    caveats: tuple[str, ...]  # they belong to the answer, and are shown wherever it is
    details: tuple[str, ...]
    table: tuple[list[str], list[list[str]]]  # a header, and a row for each attack or each erased record

    @property
    def headline(self) -> str:
        return " ".join([self.answer, *self.reasons])


def _figures(result: LeakageResult) -> Iterator[str]:
    """Each with its limit. Of an erasure, the attacks' figures are given only if they have one."""

    def against(gate: str, limit: float | None) -> str:
        if limit is None:
            return ""
        words = f"the limit of {limit:g}, or {100 * limit:g} in 100" if limit else "the limit that allows none"
        return " " + GATES[result.gates[gate]].format(limit=words)

    if not result.erasure or result.fail_above is not None:
        yield membership.strength(result) + against("auc", result.fail_above)
    if result.tpr:
        yield membership.found(result.tpr, "0.01") + against("tpr", result.fail_above_tpr)
    if result.extraction:
        records = "erased records" if result.erasure else "members"
        yield extraction_sentence(result.extraction, records) + against("extraction", result.fail_above_extracted)


def summary_of(result: LeakageResult) -> Summary:
    caveats = [warning.message for warning in result.warnings if warning.kind in HEADLINE_WARNINGS]
    if not result.erasure or result.fail_above is not None:
        caveats += membership.caveats(result)
    if not result.erasure:
        answer, reasons = membership.FINDINGS[result.finding], list(_figures(result))
        details, table = membership.details(result), membership.attack_table(result)
    else:
        gate = result.gates["erasure"]
        answer, reasons = (
            erasure.answer(result.erasure, gate),
            [*erasure.reasons(result.erasure, gate), *_figures(result)],
        )
        if gate == "passes" and "probe" not in result.records[0].scores:
            caveats.append(erasure.WEIGHTS_UNREAD)
        details, table = erasure.details(result.erasure), erasure.erasure_table(result.erasure)
    return Summary(result.finding, answer, tuple(reasons), tuple(caveats), tuple(details), table)


def notebook_html(result: LeakageResult) -> str:
    summary = summary_of(result)
    header, rows = summary.table
    lead = " ".join([summary.headline, *summary.caveats, *summary.details])
    return summary_html(lead, [dict(zip(header, row, strict=True)) for row in rows], result.warnings)
