"""The four verdicts."""

from enum import StrEnum


class Verdict(StrEnum):
    ATTRIBUTE = "attribute"
    RECORD_OR_RELATIVE = "record-or-relative"
    NO_EVIDENCE = "no-evidence"
    ABSTAIN = "abstain"

    @property
    def exposed(self) -> bool:
        """Whether H00 was rejected: the record or a relative was trained on."""
        return self in (Verdict.ATTRIBUTE, Verdict.RECORD_OR_RELATIVE)


MIN_POWER = 0.5


def decide(*, p_nothing: float, excludes_relatives: bool, power: float, alpha: float) -> Verdict:
    """`power` is how often the record's shadows reject H00."""
    if p_nothing <= alpha:
        return Verdict.ATTRIBUTE if excludes_relatives else Verdict.RECORD_OR_RELATIVE
    return Verdict.NO_EVIDENCE if power >= MIN_POWER else Verdict.ABSTAIN
