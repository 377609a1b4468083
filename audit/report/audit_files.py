"""An audit's report, as files."""

from collections import Counter
from typing import Any

from audit.claims.results import AuditResult, ClaimResult
from audit.report import exhibits
from audit.report.pages import render
from audit.report.text import csv_text
from audit.verdict import Verdict

WORDS = {
    "causal_lm": {"noun": "text", "stage": "fine-tuning", "method": "tokens"},
    "diffusion_lm": {"noun": "text", "stage": "fine-tuning", "method": "tokens"},
    "text_classifier": {"noun": "text", "stage": "fine-tuning", "method": "margins"},
    "image_classifier": {"noun": "image", "stage": "training", "method": "margins"},
}
_OUTCOMES = {
    Verdict.ATTRIBUTE: "The evidence supports that the exact {noun} was in the {stage} data in {} of the {all} claims.",
    Verdict.RECORD_OR_RELATIVE: "In {}, it supports that the {noun} or a near-duplicate was used, but not which.",
    Verdict.NO_EVIDENCE: "In {}, the model shows no clear trace.",
    Verdict.ABSTAIN: "In {}, the audit cannot speak.",
}


def headline(result: AuditResult) -> str:
    """The whole audit, in a sentence for each verdict."""
    if len(result.claims) == 1:
        return result.claims[0].sentence
    counts = Counter(claim.verdict for claim in result.claims)
    return " ".join(
        outcome.format(counts[verdict] or "none", all=len(result.claims), **WORDS[result.task])
        for verdict, outcome in _OUTCOMES.items()
        if counts[verdict] or verdict is Verdict.ATTRIBUTE
    )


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
    }


def audit_files(result: AuditResult) -> dict[str, bytes]:
    parts = {"headline": headline(result), "draw": exhibits, "ordinary": ordinary_verdict, **WORDS[result.task]}
    page = render("audit.html", result=result, **parts)
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": page.encode(),
        "claims.csv": csv_text(list(map(_row, result.claims))).encode(),
    }
