"""What a measurement of leakage says, in sentences for a reader with no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass

from fourworld._audit.findings.notebook import summary_html
from fourworld._audit.findings.text import number_with_interval, percent, percent_with_interval
from fourworld._audit.leakage.conclusion import classes_over, is_confounded
from fourworld._audit.leakage.directions import Direction
from fourworld._audit.leakage.doubts import BLIND_KINDS, REVERSED
from fourworld._audit.leakage.results import Finding, Gate, LeakageResult
from fourworld._audit.leakage.sides import CHANCE
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.metrics.separation import FPRS

FINDINGS: dict[Finding, str] = {
    "leaks": "The model gives away which records it was trained on.",
    "unclear": "This test cannot tell how much the model leaks.",
    "not-shown": "No leak was shown.",
}
GATES: dict[Gate, str] = {
    "passes": "The model passes {limit}.",
    "fails": "The model fails {limit}.",
    "no-clear-pass": "Against {limit}, that is no clear pass.",
}
MEMBERS_SCORE: dict[Direction, str] = {"high": "high", "low": "low", "extreme": "at both ends", "middling": "midway"}
HEADLINE_WARNINGS = (*BLIND_KINDS, REVERSED.kind)
SHOWN_CHARACTERS = 60  # of a class's name
FALSE_ALARMS = {"0.01": "1 in 100", "0.1": "1 in 10"}  # the first that the non-members allow is quoted


@dataclass(frozen=True)
class Summary:
    finding: Finding
    headline: str
    caveats: tuple[str, ...]  # they belong to the headline, and are shown wherever it is
    details: tuple[str, ...]


def times_in_100(auc: float) -> str:
    """An attack that is not perfect never reads as 100."""
    return percent(auc).removesuffix("%")


def _with_range(auc: Estimate) -> str:
    return f"{times_in_100(auc.value)} times in 100 (perhaps {times_in_100(auc.low)} to {times_in_100(auc.high)})"


def _class_caveats(result: LeakageResult) -> Iterator[str]:
    """On one class that decides the finding or the limit where the whole does not, or that clearly leaks more."""
    limit, whole = result.fail_above, result.strength
    worse = list(classes_over(limit, result.classes)) if limit is not None and whole.value <= limit else []
    worse += classes_over(CHANCE, result.classes) if whole.low <= CHANCE else []
    worse += [one for one in result.classes if one.strength and one.strength.low > whole.value]
    if worse and (strength := worse[0].strength):
        name = worse[0].name[:SHOWN_CHARACTERS]
        yield f"The class “{name}” leaks more than the whole: there it is {_with_range(strength)}."


def _caveats(result: LeakageResult) -> Iterator[str]:
    best, strength, limit = result.attacks[0], result.strength, result.fail_above
    yield from (warning.message for warning in result.warnings if warning.kind in HEADLINE_WARNINGS)
    if limit is not None and result.gate == "no-clear-pass" and strength.high > limit:
        highest = times_in_100(strength.high)
        yield f"With so few records the true figure may be as high as {highest}, which is over the limit."
    yield from _class_caveats(result)
    if is_confounded(strength, result.baseline) or result.baseline.low > CHANCE:
        how = "better than every attack" if result.baseline.value > strength.value else "better than chance"
        yield (
            f"A guesser that never sees the model is right {_with_range(result.baseline)}, which is {how}. The "
            "attacks may be measuring a difference between the two sets of records, and not the model."
        )
    if strength.value > best.all_records.strength.value + 0.01:
        yield (
            "Some non-members are near-duplicates of members, which hides leakage, so that figure leaves them out. "
            f"With them it is {_with_range(best.all_records.strength)}."
        )


def _against_the_limit(result: LeakageResult) -> str:
    if result.fail_above is None or result.gate is None:
        return ""
    limit = f"the limit of {result.fail_above:g}, or {100 * result.fail_above:g} in 100"
    return " " + GATES[result.gate].format(limit=limit)


def _details(result: LeakageResult) -> Iterator[str]:
    for fpr, alarms in FALSE_ALARMS.items():
        if tpr := result.attacks[0].all_records.tpr[fpr]:
            yield (
                f"If that attack may wrongly flag {alarms} non-members, it finds {percent(tpr.value)} of the members "
                f"(perhaps {percent(tpr.low)} to {percent(tpr.high)}), and misses the rest."
            )
            break
    if accuracy := result.accuracy:
        gap, low, high = (100 * share for share in (accuracy.gap.value, accuracy.gap.low, accuracy.gap.high))
        yield (
            f"The model classifies {accuracy.members.value:.1%} of the members rightly, and "
            f"{accuracy.nonmembers.value:.1%} of the non-members. That accuracy gap is {gap:.1f} points "
            f"(perhaps {low:.1f} to {high:.1f})."
        )
    if bound := result.epsilon:
        shown = (
            f"is at least {int(100 * bound.at_least) / 100:.2f}"
            if bound.at_least >= 0.01
            else "was not shown to exceed 0"
        )
        yield (
            f"If chance alone chose the members, as was stated, the training's privacy loss ε {shown} (at "
            f"δ = {bound.delta:g}, with {bound.confidence:.0%} confidence). A smaller ε is more private, "
            "and the true one may be far higher."
        )


def summary_of(result: LeakageResult) -> Summary:
    count = len(result.attacks)
    attack = f"the strongest of {count} attacks" if count > 1 else "the attack"
    headline = (
        f"{FINDINGS[result.finding]} Shown one member and one non-member, {attack} picks the member "
        f"{_with_range(result.strength)}, where a coin would get 50.{_against_the_limit(result)}"
    )
    return Summary(result.finding, headline, tuple(_caveats(result)), tuple(_details(result)))


def attack_table(result: LeakageResult) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each attack."""
    rows = []
    for attack in result.attacks:
        part = attack.all_records
        rates = (percent_with_interval(tpr) if tpr else "beyond n" for tpr in part.tpr.values())
        rows.append([attack.score, MEMBERS_SCORE[part.direction], number_with_interval(part.strength), *rates])
    return ["score", "members score", "AUC that way", *(f"TPR at {percent(fpr)} FPR" for fpr in FPRS)], rows


def notebook_html(result: LeakageResult) -> str:
    summary, (header, rows) = summary_of(result), attack_table(result)
    lead = " ".join([summary.headline, *summary.caveats, *summary.details])
    return summary_html(lead, [dict(zip(header, row, strict=True)) for row in rows], result.warnings)
