"""The claims in groups by what was found, so that a list of a thousand can still be read."""

from typing import NamedTuple

from fourworld._audit.findings.results import AlternativeFinding, AuditResult, ClaimResult
from fourworld._audit.findings.verdict import Verdict

# In the order in which they are listed. A claim stands in one, and its row shows all of its findings.
TITLES = {
    "attributed": "The evidence supports the exact {noun}",
    "excluded": "A trace, and a named version is excluded as its only source",
    "both": "A trace, and both the {noun} and a named version seem to have been trained on",
    "favoured": "A trace, and a named version is favoured as its source",
    "trace": "A trace, which may come from a near-duplicate",
    "no-trace": "No clear trace, which is no proof of absence",
    "silent": "No trace, which here says nothing either way",
    "untested": "Not tested",
}


class Group(NamedTuple):
    name: str
    title: str
    claims: list[tuple[int, ClaimResult]]  # each with its exhibit's number


def _group_of(claim: ClaimResult, alpha: float) -> str:
    if claim.verdict is Verdict.ATTRIBUTE:
        return "attributed"
    if claim.versions(AlternativeFinding.FAVOURED):  # it outweighs the exclusion of another version
        return "both" if claim.points_to_both(alpha) else "favoured"
    if claim.versions(AlternativeFinding.EXCLUDED):
        return "excluded"
    if claim.verdict.exposed:
        return "trace"
    if claim.verdict is Verdict.NO_EVIDENCE:
        return "no-trace"
    return "untested" if claim.exposure.p_value is None else "silent"


def groups(result: AuditResult, noun: str) -> list[Group]:
    by_name = {name: Group(name, title.format(noun=noun), []) for name, title in TITLES.items()}
    for number, claim in enumerate(result.claims, start=1):
        by_name[_group_of(claim, result.alpha)].claims.append((number, claim))
    return [group for group in by_name.values() if group.claims]
