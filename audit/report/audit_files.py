"""An audit's report, as files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fourworld._audit.evidence import check
from fourworld._audit.findings.results import AlternativeFinding, AuditResult, ClaimResult
from fourworld._audit.findings.text import csv_text, p_value
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.findings.wording import OF_ALTERNATIVES
from fourworld._audit.report import claim_list, exhibits, first_page, passages
from fourworld._audit.report.pages import render
from fourworld._audit.report.shown import Shown
from fourworld._audit.tasks import task_named

_WITHOUT_EXPOSURE = {
    Verdict.NO_EVIDENCE: "For {}, the model shows no clear trace.",
    Verdict.ABSTAIN: "For {}, the audit cannot speak.",
}


def _words(result: AuditResult) -> dict[str, str]:
    words = task_named(result.task).wording
    return {"noun": words.noun, "stage": words.stage, "method": words.method}


def _on_versions(claims: Sequence[ClaimResult]) -> Iterator[str]:
    if excluded := sum(bool(claim.versions(AlternativeFinding.EXCLUDED)) for claim in claims):
        yield f"For {_count(excluded)}, a named version alone does not explain the model."
    if favoured := sum(bool(claim.versions(AlternativeFinding.FAVOURED)) for claim in claims):
        yield f"For {_count(favoured)}, the claimed text alone does not, and the evidence points to a named version."


def _count(claims: int) -> str:
    return "1 claim" if claims == 1 else f"{claims} claims"


def _on_collection(result: AuditResult) -> Iterator[str]:
    found = result.collection
    if found.found:
        yield (
            f"Of {found.works} works, at least {found.at_least} were trained on, themselves or through a "
            f"near-duplicate (p {p_value(found.p_value)} for all together)."
        )
    elif found.p_value is not None:
        yield f"Together, the {found.works} works show no clear trace (p {p_value(found.p_value)})."


def headline(result: AuditResult) -> str:
    """The whole audit, in a sentence for each kind of finding."""
    claims, words = result.claims, _words(result)
    if len(claims) == 1:
        return " ".join([claims[0].sentence, *_on_versions(claims)])
    counts = Counter(claim.verdict for claim in claims)
    exposed = sum(claim.verdict.exposed for claim in claims)
    sentences = [
        *_on_collection(result),
        f"The evidence supports that the {words['noun']} or a near-duplicate was in the {words['stage']} data for "
        f"{exposed or 'none'} of the {len(claims)} claims.",
        *_on_versions(claims),
    ]
    if result.pooled:
        sentences.append(f"The audit attributes the exact {words['noun']} for {counts[Verdict.ATTRIBUTE] or 'none'}.")
    sentences += [text.format(counts[verdict]) for verdict, text in _WITHOUT_EXPOSURE.items() if counts[verdict]]
    return " ".join(sentences)


def exposure_found(claim: ClaimResult) -> str:
    return "–" if claim.exposure.p_value is None else "found" if claim.exposure.found else "not found"


def named_versions(claim: ClaimResult) -> str:
    """Such as "excluded" or "2 excluded, 1 undecided"."""
    counts = Counter(alternative.finding for alternative in claim.alternatives if alternative.p_value is not None)
    if counts.total() == 1:
        return str(next(iter(counts)))
    return ", ".join(f"{counts[finding]} {finding}" for finding in AlternativeFinding if counts[finding]) or "–"


def verbatim_share(claim: ClaimResult) -> str:
    return "–" if claim.verbatim_at_least is None else first_page.lower_bound(claim.verbatim_at_least)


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
    return render(
        "audit.html",
        result=result,
        **_words(result),
        model_name=first_page.model_name(result),
        questions=first_page.questions(result, words),
        cautions=first_page.cautions(result),
        groups=claim_list.groups(result.claims, words.noun),
        tolerances=list(check.TOLERANCES.values()),
        check_deviations=check.DEVIATIONS,
        of_alternatives=OF_ALTERNATIVES,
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
