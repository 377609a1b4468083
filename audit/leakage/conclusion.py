"""From the attacks' strengths to the finding, and to whether the model passes its gates."""

from collections.abc import Iterator, Sequence

from fourworld._audit.leakage.results import Attack, ClassLeakage, Erasure, Extraction, Finding, Gate
from fourworld._audit.leakage.sides import CHANCE, LIMITED_FPR, best_of
from fourworld._audit.metrics.bootstrap import Estimate

WORST_FIRST: tuple[Gate, ...] = ("fails", "no-clear-pass", "passes")
FINDING_OF_ERASURE: dict[Gate, Finding] = {"fails": "leaks", "no-clear-pass": "unclear", "passes": "not-shown"}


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


def tpr_gate(limit: float, tpr: Estimate, *, is_in_doubt: bool) -> Gate:
    """There is doubt if the test is blind, or if the records alone tell the two sets apart."""
    if is_in_doubt:
        return "no-clear-pass"
    if tpr.low > LIMITED_FPR and tpr.value > limit:
        return "fails"
    return "passes" if tpr.high <= limit else "no-clear-pass"


def extraction_gate(limit: float, extraction: Extraction) -> Gate:
    """On the members that were tested. What is given as often for non-members may be a guess, so it fails none."""
    if extraction.members and extraction.members.value <= limit:
        return "passes"
    return "fails" if any(kind.exceeds_nonmembers for kind in extraction.kinds) else "no-clear-pass"


def erasure_gate(erasure: Erasure, extraction: Extraction | None, *, sides_differ: bool) -> Gate:
    """The change between the models cannot fail it, since even retraining without the records changes their scores."""
    of_extraction = extraction_gate(0, extraction) if extraction and extraction.extracted else "passes"
    if of_extraction == "fails" or (erasure.now.found and not sides_differ):
        return "fails"
    is_gone = erasure.before.found and erasure.change.found and not (erasure.now.found or erasure.is_damaged)
    return of_extraction if is_gone else "no-clear-pass"
