"""An audit's report, as files."""

from collections import Counter
from typing import Any

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.evidence import check
from fourworld._audit.findings.results import AlternativeFinding, AuditResult, ClaimResult
from fourworld._audit.findings.text import csv_text, percent_with_interval
from fourworld._audit.findings.wording import BOTH, OF_ALTERNATIVES
from fourworld._audit.report import claim_list, exhibits, first_page, passages, questions
from fourworld._audit.report.pages import render
from fourworld._audit.report.shown import Shown
from fourworld._audit.tasks import task_named


def headline(result: AuditResult) -> list[str]:
    """What the report opens with, in lines."""
    words = task_named(result.task).wording
    title, finding, rest = first_page.opening(result, questions.findings(result, words), words.noun)
    lines = [title, f"{finding.answer} {rest}".strip()]
    for label, rate in (("Found when untrue", finding.wrong), ("Missed when true", finding.missed)):
        if isinstance(rate, questions.Counted):
            lines.append(f"{label}: {percent_with_interval(rate.rate)}, in {rate.rate.n:,} tests {rate.tests}.")
        elif rate:
            lines.append(f"{label}: {rate.lower()}.")
    return lines


def exposure_found(claim: ClaimResult) -> str:
    return "–" if claim.exposure.p_value is None else "found" if claim.exposure.found else "not found"


def named_versions(claim: ClaimResult) -> str:
    """Such as "excluded" or "2 excluded, 1 undecided"."""
    counts = Counter(alternative.finding for alternative in claim.alternatives if alternative.p_value is not None)
    if counts.total() == 1:
        return str(next(iter(counts)))
    return ", ".join(f"{counts[finding]} {finding}" for finding in AlternativeFinding if counts[finding]) or "–"


def verbatim_share(claim: ClaimResult) -> str:
    return "–" if claim.verbatim_at_least is None else questions.lower_bound(claim.verbatim_at_least)


def ordinary_verdict(claim: ClaimResult) -> str:
    return "–" if claim.evidence is None else "member" if claim.evidence.ordinary.flagged else "not flagged"


def _row(claim: ClaimResult) -> dict[str, Any]:
    evidence = claim.evidence
    return claim.model_dump(include={"id", "verdict", "p_value", "holm_p_value", "tokens", "tested_tokens"}) | {
        "resolution_tokens": evidence and evidence.resolution_tokens,
        "known_relatives": len(claim.relatives),
        "ordinary_flagged": evidence and evidence.ordinary.flagged,
        "ordinary_p_value": evidence and evidence.ordinary.p_value,
        "sentence": claim.sentence,
        "reasons": " ".join(claim.reasons),
        "exposure_found": claim.exposure.found,
        "exposure_p_value": claim.exposure.p_value,
        "exposure_holm_p_value": claim.exposure.holm_p_value,
        "versions_excluded": "; ".join(claim.versions(AlternativeFinding.EXCLUDED)),
        "versions_favoured": "; ".join(claim.versions(AlternativeFinding.FAVOURED)),
        "verbatim_at_least": claim.verbatim_at_least,
        "exposure_q_value": claim.exposure.q_value,
    }


def _page(result: AuditResult) -> str:
    words = task_named(result.task).wording
    findings = questions.findings(result, words)
    return render(
        "audit.html",
        result=result,
        noun=words.noun,
        stage=words.stage,
        method=words.method,
        model_name=first_page.model_name(result),
        findings=findings,
        opening=first_page.opening(result, findings, words.noun),
        controls_to_confirm=null_size(result.alpha / len(result.claims)),
        cautions=first_page.cautions(result),
        tested_in_part=list(first_page.tested_in_part(result)),
        groups=claim_list.groups(result, words.noun),
        tolerances=list(check.TOLERANCES.values()),
        check_deviations=check.DEVIATIONS,
        of_alternatives=OF_ALTERNATIVES,
        both=BOTH,
        on_exhibits=list(map(Shown.of, result.claims)),
        draw=exhibits,
        passages=passages,
        ordinary=ordinary_verdict,
        exposure_found=exposure_found,
        named_versions=named_versions,
        verbatim_share=verbatim_share,
    )


def audit_files(result: AuditResult) -> dict[str, bytes]:
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": _page(result).encode(),
        "claims.csv": csv_text(list(map(_row, result.claims))).encode(),
    }
