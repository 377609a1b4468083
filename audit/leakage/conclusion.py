"""From the attacks' strengths to the finding, and to whether the model passes its limit."""

from collections.abc import Iterator, Sequence

from fourworld._audit.leakage.results import Attack, ClassLeakage, Finding, Gate
from fourworld._audit.leakage.sides import CHANCE, best_of
from fourworld._audit.metrics.bootstrap import Estimate


def strength_of(attacks: Sequence[Attack]) -> Estimate:
    """Of the strongest. Relatives among the non-members must not let a model pass, so it is also taken without them."""
    parts = [part for attack in attacks for part in (attack.all_records, attack.without_relatives) if part]
    return best_of([part.strength for part in parts])


def is_confounded(strength: Estimate, baseline: Estimate) -> bool:
    """Whether the difference between the two sets could explain the strongest attack."""
    if baseline.low > CHANCE:
        return baseline.value >= strength.low
    return strength.low > CHANCE and baseline.value >= strength.value


def classes_over(limit: float, classes: Sequence[ClassLeakage]) -> Iterator[ClassLeakage]:
    """Those that are shown to leak, and by more than the limit."""
    for one in classes:
        if one.strength and one.strength.low > CHANCE and one.strength.value > limit:
            yield one


def finding_of(strength: Estimate, baseline: Estimate, classes: Sequence[ClassLeakage], *, is_blind: bool) -> Finding:
    """A blind test is one that could not have seen a leak."""
    if is_confounded(strength, baseline):
        return "unclear"
    if strength.low > CHANCE or any(classes_over(CHANCE, classes)):
        return "leaks"
    return "unclear" if is_blind else "not-shown"


def gate_of(
    limit: float, strength: Estimate, baseline: Estimate, classes: Sequence[ClassLeakage], *, is_blind: bool
) -> Gate:
    """A pass must be shown: the whole interval is within the limit, and nothing casts doubt on it."""
    if is_confounded(strength, baseline):
        return "no-clear-pass"
    if strength.low > CHANCE and strength.value > limit:
        return "fails"
    is_in_doubt = is_blind or baseline.low > CHANCE or any(classes_over(limit, classes))
    return "no-clear-pass" if is_in_doubt or strength.high > limit else "passes"
