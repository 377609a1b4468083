"""How an audit's report opens: the strongest question that was tested, its answer, and the gravest warnings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fourworld._audit.findings import wording
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.findings.text import percent
from fourworld._audit.report.questions import Finding

_SETTINGS_UNKNOWN = "How the model was trained was not fully known, and was estimated."
# A warning's own message is for the expert. These are the kinds that change how a finding may be read.
CAUTIONS = {
    "model-unlike-shadows": wording.MODEL_UNLIKE_SHADOWS,
    "shadow-diverged": wording.SHADOW_DIVERGED,
    "base-holds-controls": wording.BASE_HOLDS_CONTROLS,
    "controls-unlike-claims": "The claims differ in subject or style from the comparison texts, so other writing of "
    "their kind may explain a trace.",
    "model-is-base": "The model is the same as the one from which it is said to have started.",
    "base-mismatch": "The model may not have started from the one named above.",
    "weights-unread": "Part of what training changed could not be read, so a trace may be missed.",
    "recipe-contradicted": "The model's own files contradict the stated way of training it.",
    "recipe-not-imitated": "The model was trained in a way that the comparison models could not wholly imitate.",
    "alpha-changed": "The standard for a finding was changed after the audit was planned.",
    "observations-supplied": "The model's owner supplied its answers, and nothing shows that they are genuine.",
    "model-served": "The model was read through a server, and nothing shows which model that ran.",
    "recipe-searched": _SETTINGS_UNKNOWN,
    "recipe-assumed": _SETTINGS_UNKNOWN,
    "date-assumed": _SETTINGS_UNKNOWN,
    "few-shadows": wording.FEW_SHADOWS,
}


class Opening(NamedTuple):
    title: str
    finding: Finding  # that answers it
    rest: str  # what must be read with that answer


def model_name(result: AuditResult) -> str:
    model = next((exhibit for exhibit in result.exhibits if exhibit.role == "audited model"), None)
    if model is None:
        return "not named"
    if any(warning.kind == "observations-supplied" for warning in result.warnings):
        return f"not seen; its owner gives it the fingerprint {model.sha256[:12]}"
    return model.name


def cautions(result: AuditResult) -> list[str]:
    """Those that bear on every claim."""
    kinds = {warning.kind for warning in result.warnings}
    return list(dict.fromkeys(sentence for kind, sentence in CAUTIONS.items() if kind in kinds))


def tested_in_part(result: AuditResult) -> Iterator[str]:
    kinds = {warning.kind for warning in result.warnings}
    if "claim-cut" in kinds:
        shares = [claim.tested_share for claim in result.claims if claim.tested_share]
        least = f": of one, as little as {percent(min(shares))}" if shares else ""
        yield f"Only the start of a long claim was tested{least}."
    if "tokens-untested" in kinds:
        yield "Of some claims, only the answers were tested, and not the prompts."


def _leading_trace(findings: Mapping[str, Finding]) -> Finding:
    """The finding on all claims together, which chance cannot inflate, unless single claims show more."""
    one_by_one, together = findings["exposure"], findings.get("collection")
    if together and together.wrong and (together.claims or not one_by_one.confirmed):
        return together
    return one_by_one


def _by_chance(result: AuditResult, finding: Finding) -> Iterator[str]:
    expected = min(finding.claims - finding.confirmed, round(len(result.claims) * result.alpha))
    if expected:
        how_many = "that many" if expected == finding.claims else f"about {expected:,} of those"
        yield f"Chance alone could account for {how_many}."


def _on_the_exact_record(result: AuditResult, findings: Mapping[str, Finding], noun: str) -> Iterator[str]:
    exact, trace = findings["attribute"], _leading_trace(findings)
    yield from _by_chance(result, exact)
    yield exact.detail
    if not trace.claims and not exact.claims:
        yield "Nor is it shown that a near-duplicate was trained on."
    elif trace.claims > exact.claims:
        weaker = f"that either the {noun} or a near-duplicate, such as a reprint, was trained on"
        yield trace.answer.replace("supports this", f"does support something weaker, {weaker},")


def _on_traces(result: AuditResult, findings: Mapping[str, Finding], noun: str) -> Iterator[str]:
    leading, one_by_one = _leading_trace(findings), findings["exposure"]
    if leading is not one_by_one:
        how = ", which misses the slighter cases" if leading.claims > one_by_one.claims else ""
        yield f"Tested one by one{how}, {one_by_one.claims or 'none'} showed signs of training."
    yield from _by_chance(result, one_by_one)
    if leading is one_by_one:
        yield leading.detail
    if leading.claims:
        yield f"The version may be the {noun} itself or a near-duplicate: this audit cannot show the exact {noun}."


def _on_versions(result: AuditResult, findings: Mapping[str, Finding]) -> Iterator[str]:
    meanings = {
        "favoured": "the evidence points to a known near-duplicate",
        "excluded": "the evidence is against a known near-duplicate being the only source",
    }
    for name, meaning in meanings.items():
        if name in findings and (finding := findings[name]).claims:
            alone = ", each taken alone," if finding.confirmed < finding.claims else ""
            yield f"For {finding.claims:,}{alone} {meaning}." if len(result.claims) > 1 else f"{meaning.capitalize()}."


def opening(result: AuditResult, findings: Mapping[str, Finding], noun: str) -> Opening:
    these, nouns = ("this", noun) if len(result.claims) == 1 else ("these", f"{noun}s")
    if findings["attribute"].wrong:
        subject, finding = f"{these} exact {nouns}", findings["attribute"]
        sentences = _on_the_exact_record(result, findings, noun)
    else:
        subject, finding = f"some version of {these} {nouns}", _leading_trace(findings)
        sentences = _on_traces(result, findings, noun)
    rest = " ".join([*sentences, *_on_versions(result, findings)])
    return Opening(f"Was the model trained on {subject}?", finding, " ".join(rest.split()))
