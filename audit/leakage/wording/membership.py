"""The sentences on the attacks that tell members from non-members."""

import math
from collections.abc import Iterator

from fourworld._audit.findings.text import number_with_interval, percent, percent_with_interval
from fourworld._audit.leakage.conclusion import classes_over, is_confounded
from fourworld._audit.leakage.directions import Direction
from fourworld._audit.leakage.results import Finding, LeakageResult
from fourworld._audit.leakage.sides import CHANCE
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.metrics.separation import FPRS

FINDINGS: dict[Finding, str] = {
    "leaks": "The model gives away which records it was trained on.",
    "unclear": "This test cannot tell how well the model hides which records it was trained on.",
    "not-shown": "The model was not shown to give away which records it was trained on.",
}
MEMBERS_SCORE: dict[Direction, str] = {"high": "high", "low": "low", "extreme": "at both ends", "middling": "midway"}
SHOWN_CHARACTERS = 40  # of a class's name
WIDEST_RANGE = 0.8  # of a share that still says something
FALSE_ALARMS = {"0.01": "1 in 100", "0.1": "1 in 10"}  # the first that the non-members allow is quoted


def in_100(share: Estimate, unit: str = "times in 100") -> str:
    """The range is rounded outwards, so that it never closes. Only a perfect figure reads as 100."""
    value = f"{min(100 * share.value, 99.9):.1f}" if 0.995 <= share.value < 1 else percent(share.value)[:-1]
    low, high = math.floor(round(100 * share.low, 6)), math.ceil(round(100 * share.high, 6))
    if low == high:
        return f"{value} {unit}"
    if share.value == 1:
        return f"{value} {unit} (perhaps only {low})"
    return f"{value} {unit} (perhaps {low} to {high})"


def strength(result: LeakageResult) -> str:
    count = len(result.attacks)
    attack = f"the strongest of {count} attacks" if count > 1 else "the attack"
    return (
        f"Shown one record that it was trained on (a member) and one that it was not, {attack} picks the member "
        f"{in_100(result.strength)}, where a coin would get 50."
    )


def _class_caveats(result: LeakageResult) -> Iterator[str]:
    """On one class that decides the finding or the limit where the whole does not, or that clearly leaks more."""
    limit, whole = result.fail_above, result.strength
    worse = list(classes_over(limit, result.classes)) if limit is not None and whole.value <= limit else []
    worse += classes_over(CHANCE, result.classes) if whole.low <= CHANCE else []
    worse += [one for one in result.classes if one.strength and one.strength.low > whole.value]
    if worse and (of_class := worse[0].strength):
        yield f"The class “{worse[0].name[:SHOWN_CHARACTERS]}” leaks more than the whole: {in_100(of_class)}."


def caveats(result: LeakageResult) -> Iterator[str]:
    best, highest, baseline, limit = result.attacks[0], result.strength, result.baseline, result.fail_above
    if limit is not None and result.gates["auc"] == "no-clear-pass" and highest.high > limit:
        yield f"With so few records the true figure may be {math.ceil(100 * highest.high)}, which is over the limit."
    yield from _class_caveats(result)
    if baseline and (is_confounded(highest, baseline) or baseline.low > CHANCE):
        how = "better than every attack" if baseline.value > highest.value else "better than chance"
        yield (
            f"A guesser that never sees the model is right {in_100(baseline)}, which is {how}. The attacks may be "
            "measuring a difference between the two sets of records."
        )
    if highest.value > best.all_records.strength.value + 0.01:
        yield (
            "Some non-members are near-duplicates of members, which hides leakage, so the figure leaves them out. "
            f"With them it is {in_100(best.all_records.strength)}."
        )


def found(tpr: Estimate, fpr: str) -> str:
    return f"An attack that wrongly flags {FALSE_ALARMS[fpr]} non-members finds {in_100(tpr, 'members in 100')}."


def details(result: LeakageResult) -> Iterator[str]:
    measured = [(tpr, fpr) for fpr in FALSE_ALARMS if (tpr := result.attacks[0].all_records.tpr[fpr])]
    if measured and not result.tpr:  # a limit's own figure stands beside it
        yield found(*measured[0])
    if accuracy := result.accuracy:
        gap, low, high = (f"{100 * share:.1f}" for share in (accuracy.gap.value, accuracy.gap.low, accuracy.gap.high))
        shares = (
            f"The model classifies {accuracy.members.value:.1%} of the members rightly, and "
            f"{accuracy.nonmembers.value:.1%} of the non-members."
        )
        yield shares if low == high else f"{shares} That accuracy gap is {gap} points (perhaps {low} to {high})."
    if bound := result.epsilon:
        least = int(100 * bound.at_least) / 100
        shown = f"is at least {least:.2f}" if least else "was not shown to exceed 0"
        yield (
            f"If chance alone chose the members, as was stated, the training's privacy loss ε {shown} (at "
            f"δ = {bound.delta:g}, with {bound.confidence:.0%} confidence). A smaller ε is more private, "
            "and the true one may be far higher."
        )


def _share_found(tpr: Estimate | None, fpr: str) -> str:
    if tpr is None:
        return f"needs {1 / float(fpr):,.0f} non-members"
    return "too uncertain" if tpr.high - tpr.low > WIDEST_RANGE else percent_with_interval(tpr)


def attack_table(result: LeakageResult, part: str = "all_records") -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each attack."""
    rows = []
    for attack in result.attacks:
        separation = getattr(attack, part)
        rates = [_share_found(tpr, fpr) for fpr, tpr in separation.tpr.items()]
        direction, area = MEMBERS_SCORE[separation.direction], number_with_interval(separation.strength)
        rows.append([attack.score, direction, area, *rates])
    return ["Score", "Members score", "AUC that way", *(f"TPR at {percent(fpr)} FPR" for fpr in FPRS)], rows
