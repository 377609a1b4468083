"""Each question of an audit, with its answer for all claims in words that need no statistics, and how often it errs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

from fourworld._audit.findings.results import LEAST_SUPPORT, AlternativeFinding, AuditResult, ClaimResult
from fourworld._audit.findings.text import number, percent
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.findings.wording import Wording
from fourworld._audit.metrics.bootstrap import Rate
from fourworld._audit.report.exhibits import support
from fourworld._audit.report.pages import misses

NOT_MEASURED = "Not measured"


class Counted(NamedTuple):
    """A rate, with the tests that it was counted over."""

    rate: Rate
    tests: str


@dataclass(frozen=True)
class Finding:
    answer: str
    detail: str = ""
    wrong: Counted | str = ""  # words stand for a rate that was not counted; nothing, where there was no test
    missed: Counted | str = ""
    claims: int = 0  # that have it
    confirmed: int = 0  # after Holm's adjustment
    question: str = ""


def lower_bound(share: float) -> str:
    """Rounded down, so that "at least" stays true."""
    return f"{math.floor(round(100 * share, 6))}%"


def _wrong(rate: Rate | None, tests: str) -> Counted | str:
    return Counted(rate, tests) if rate and rate.n else NOT_MEASURED


def _missed(power: Rate | None, tests: str) -> Counted | str:
    return Counted(misses(power), tests) if power and power.n else NOT_MEASURED


def _least_holm_p_value(claim: ClaimResult, finding: AlternativeFinding) -> float | None:
    p_values = [version.holm_p_value for version in claim.alternatives if version.finding is finding]
    return min((p for p in p_values if p is not None), default=None)


class _Answers:
    def __init__(self, result: AuditResult, noun: str) -> None:
        self._claims, self._alpha, self._noun = result.claims, result.alpha, noun
        self._pooled, self._collection = result.pooled, result.collection
        self._with_record = f"with the {noun} alone"
        self._not_tested = Finding("This was not tested.", "" if result.shadows else "It needs comparison models.")
        self._at_most_alpha = f"At most {percent(result.alpha)}, if the assumptions hold"

    def _for(self, count: int) -> str:
        total = len(self._claims)
        if total == 1:
            return f"for this {self._noun}"
        how_many = "any of" if not count else "all" if count == total else f"{count:,} of"
        return f"for {how_many} the {total:,} {self._noun}s"

    def _counted(
        self, holm_p_values: Sequence[float | None], detail: str, wrong: Counted | str, missed: Counted | str
    ) -> Finding:
        """From the adjusted p-value of each claim that has the finding."""
        count, confirmed = len(holm_p_values), sum(p is not None and p <= self._alpha for p in holm_p_values)
        answer = f"The evidence supports this {self._for(count)}" if count else f"This is not shown {self._for(0)}"
        if count and len(self._claims) > 1:
            answer += ", each taken alone" if confirmed < count else ""
            detail = f"The stricter test for many claims confirms {confirmed or 'none'}. {detail}"
        return Finding(f"{answer}.", detail, wrong if self._pooled else self._at_most_alpha, missed, count, confirmed)

    def collection(self) -> Finding:
        together = self._collection
        if together.p_value is None:
            return Finding("This could not be tested.", "The warnings say why.")
        is_all = together.works == len(self._claims)
        works = f"{together.works:,} {self._noun}s" if is_all else f"{together.works:,} distinct, tested {self._noun}s"
        answer = f"This is not shown for the {works} taken together."
        if together.found:
            answer = f"The evidence supports this for at least {together.at_least:,} of the {works}."
        return Finding(answer, wrong=self._at_most_alpha, missed=NOT_MEASURED, claims=together.at_least or 0)

    def exposure(self) -> Finding:
        untested = sum(claim.exposure.p_value is None for claim in self._claims)
        if untested == len(self._claims):
            return Finding("The audit can say nothing, for or against.", "Each exhibit says why.")
        holm_p_values = [claim.exposure.holm_p_value for claim in self._claims if claim.verdict.exposed]
        rates = self._pooled.rates.exposure if self._pooled else {}
        wrong, missed = _wrong(rates.get("H00"), "with nothing related"), _missed(rates.get("H10"), self._with_record)
        return self._counted(holm_p_values, f"{untested:,} could not be tested." if untested else "", wrong, missed)

    def version(self, finding: AlternativeFinding) -> Finding:
        if all(version.p_value is None for claim in self._claims for version in claim.alternatives):
            is_known = any(claim.relatives for claim in self._claims)
            return Finding("No version was tested by itself." if is_known else "No other version was named or found.")
        claims = [claim for claim in self._claims if claim.versions(finding)]
        rates = self._pooled.alternatives.get(finding, {}) if self._pooled else {}
        with_version, with_record = (rates.get("H01"), "with the version alone"), (rates.get("H10"), self._with_record)
        if finding is AlternativeFinding.EXCLUDED:
            detail = "An unnamed version could still be the source."
            wrong, missed = _wrong(*with_version), _missed(*with_record)
        else:
            detail = f"The claimed {self._noun} may have been trained on too."
            wrong, missed = _wrong(*with_record), _missed(*with_version)
        holm_p_values = [_least_holm_p_value(claim, finding) for claim in claims]
        return self._counted(holm_p_values, detail if claims else "", wrong, missed)

    def verbatim(self) -> Finding:
        if not self._pooled:
            return self._not_tested
        bounds = [claim.verbatim_at_least for claim in self._claims if claim.verbatim_at_least]
        answer, detail = f"No share can be stated {self._for(0)}.", "That does not mean that the share is nil."
        if bounds:
            least, middle, most = map(lower_bound, (min(bounds), median_low(bounds), max(bounds)))
            answer = f"At least {least} of what was tested, {self._for(len(bounds))}."
            detail = "A reprint that shares those words may be their source."
            if least != most:
                answer = f"A minimum can be stated {self._for(len(bounds))}."
                detail = f"It runs from {least} to {most}, and is typically {middle}. {detail}"
        typical, understated = self._pooled.verbatim_median, NOT_MEASURED
        if typical is not None:
            stated = f"“at least {lower_bound(typical)}”" if typical else "no stated share"
            understated = f"A text that was trained on whole typically gets {stated}"
        wrong = _wrong(self._pooled.verbatim_too_high, "with near-duplicates")
        return Finding(answer, detail, wrong, understated, len(bounds))

    def attribution(self) -> Finding:
        if not self._pooled:
            return self._not_tested
        if not self._pooled.tells_records_from_relatives():
            detail = f"On the comparison models the test did not clearly tell the {self._noun}s from near-duplicates."
            return Finding("This could not be tested.", detail)
        holm_p_values = [claim.holm_p_value for claim in self._claims if claim.verdict is Verdict.ATTRIBUTE]
        rivals = [rival for rival in self._pooled.propositions if rival.tested]
        worst = max((rival.attribute for rival in rivals), key=lambda rate: (rate.value, rate.high))
        # A rival with less support bars the claims to which it applies.
        ratios = [rival.lr_plus for rival in rivals if rival.lr_plus and rival.lr_plus.low >= LEAST_SUPPORT]
        weakest = min(ratios, key=lambda ratio: ratio.low)
        detail = (
            f"This is {support(weakest)}: such a finding is at least {number(weakest.low)} times as likely where it is "
            "true as where it is not. A very close near-duplicate remains possible."
        )
        wrong = _wrong(worst, "of the worst case tried")
        missed = _missed(self._pooled.rates.attribute["H10"], self._with_record)
        return self._counted(holm_p_values, detail if holm_p_values else "", wrong, missed)


def findings(result: AuditResult, words: Wording) -> dict[str, Finding]:
    """By name, from the strongest that was tested. Only a language model's audit has those on words and versions."""
    answers, noun = _Answers(result, words.noun), words.noun
    asked = {"attribute": (f"Was the exact {noun} trained on?", answers.attribution())}
    if words.method == "tokens":
        excluded, favoured = map(answers.version, (AlternativeFinding.EXCLUDED, AlternativeFinding.FAVOURED))
        asked["verbatim"] = "How much of the text was trained on word for word?", answers.verbatim()
        asked["excluded"] = "Is a named version, such as a reprint, excluded as the only source?", excluded
        if favoured.wrong:
            asked["favoured"] = "Is a named version favoured as the source?", favoured
    asked["exposure"] = f"Was the {noun}, or a near-duplicate, trained on?", answers.exposure()
    if len(result.claims) > 1:
        asked["collection"] = (
            "Allowing for chance, for how many was that so, without saying which?",
            answers.collection(),
        )
    tested_first = sorted(asked.items(), key=lambda item: not item[1][1].wrong)
    return {name: replace(finding, question=question) for name, (question, finding) in tested_first}
