"""The first page of an audit's report: each finding in words that need no statistics, with how often it errs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from fourworld._audit.findings.results import AlternativeFinding, AuditResult, ClaimResult
from fourworld._audit.findings.text import percent
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.findings.wording import Wording
from fourworld._audit.metrics.bootstrap import Rate
from fourworld._audit.report.pages import misses

_IN_PART = "Of some claims, only a part was tested."
_SETTINGS_UNKNOWN = "How the model was trained was not fully known, and was estimated."
# A warning's own message is for the expert. These are the kinds that change how a finding may be read.
CAUTIONS = {
    "model-unlike-shadows": "The model does not behave like the comparison models, so nothing can be concluded.",
    "shadow-diverged": "The training of some comparison models failed, so nothing can be concluded.",
    "controls-unlike-claims": "The claims can be told from the comparison texts without looking at the model.",
    "model-is-base": "The model is the same as the one from which it is said to have started.",
    "base-mismatch": "The model may not have started from the one named above.",
    "recipe-contradicted": "The model's own files contradict the stated way of training it.",
    "recipe-not-imitated": "The model was trained in a way that the comparison models could not wholly imitate.",
    "alpha-changed": "The standard for a finding was changed after the audit was planned.",
    "observations-supplied": "The model's owner supplied its answers, and nothing shows that they are genuine.",
    "model-served": "The model was read through a server, and nothing shows which model that ran.",
    "recipe-searched": _SETTINGS_UNKNOWN,
    "recipe-assumed": _SETTINGS_UNKNOWN,
    "date-assumed": _SETTINGS_UNKNOWN,
    "few-shadows": "There were too few comparison models for the tests' full strength.",
    "claim-cut": _IN_PART,
    "tokens-untested": _IN_PART,
}


class Counted(NamedTuple):
    """A rate, with the tests that it was counted over."""

    rate: Rate
    tests: str


@dataclass(frozen=True)
class Finding:
    answer: str
    detail: str = ""
    wrong: Counted | None = None
    missed: Counted | None = None
    instead_of_wrong: str = ""  # where the rate follows from the ranks, and was not counted
    instead_of_missed: str = ""


class Question(NamedTuple):
    name: str
    text: str
    findings: list[Finding]


def lower_bound(share: float) -> str:
    """Rounded down, so that "at least" stays true."""
    return f"{math.floor(round(100 * share, 6))}%"


def model_name(result: AuditResult) -> str:
    model = next((exhibit for exhibit in result.exhibits if exhibit.role == "audited model"), None)
    if model is None:
        return "not named"
    if any(warning.kind == "observations-supplied" for warning in result.warnings):
        return f"not seen; its owner gives it the fingerprint {model.sha256[:12]}"
    return model.name


def cautions(result: AuditResult) -> list[str]:
    kinds = {warning.kind for warning in result.warnings}
    return list(dict.fromkeys(sentence for kind, sentence in CAUTIONS.items() if kind in kinds))


def _wrong(rate: Rate | None, tests: str) -> Counted | None:
    return Counted(rate, tests) if rate and rate.n else None


def _missed(power: Rate | None, tests: str) -> Counted | None:
    return Counted(misses(power), tests) if power and power.n else None


class _Answers:
    def __init__(self, result: AuditResult, words: Wording) -> None:
        self._claims, self._alpha, self._noun = result.claims, result.alpha, words.noun
        self._pooled, self._collection, self._has_shadows = result.pooled, result.collection, bool(result.shadows)
        self._with_record = f"with the {words.noun} alone"
        self._not_tested = Finding("This was not tested.", "" if result.shadows else "It needs comparison models.")
        self._at_most_alpha = f"At most {percent(result.alpha)}, if the assumptions hold."

    def _finding(self, answer: str, detail: str, wrong: Counted | None, missed: Counted | None) -> Finding:
        if self._has_shadows:
            return Finding(answer, detail, wrong, missed)
        return Finding(answer, detail, instead_of_wrong=self._at_most_alpha)

    def _for(self, count: int) -> str:
        if len(self._claims) == 1:
            return "for this claim"
        return f"for {count} of the {len(self._claims)} claims" if count else "for any claim"

    def _yes(self, count: int, yes: str, no: str) -> str:
        return f"{yes if count else no} {self._for(count)}."

    def _after_holm(self, holm_p_values: Sequence[float | None]) -> str:
        """Of the claims that have a finding."""
        if len(self._claims) == 1 or not holm_p_values:
            return ""
        standing = sum(p is not None and p <= self._alpha for p in holm_p_values)
        return f"A stricter test, which allows for the number of claims, confirms {standing or 'none'}. "

    def collection(self) -> list[Finding]:
        found = self._collection
        if found.p_value is None:
            return [Finding("This could not be tested.", "The warnings say why.")]
        if not found.found:
            answer = f"The evidence does not show this for the {found.works} works together."
            return [Finding(answer, "That is no proof of absence.", instead_of_wrong=self._at_most_alpha)]
        answer = f"The evidence supports this for at least {found.at_least} of the {found.works} works."
        q_values = [claim.exposure.q_value for claim in self._claims]
        listed = sum(q is not None and q <= self._alpha for q in q_values)
        detail = "That does not say which."
        if listed:
            detail = (
                f"{listed} can be named, in a list of which {percent(self._alpha)} at most are expected to be wrong."
            )
        return [Finding(answer, detail, instead_of_wrong=self._at_most_alpha)]

    def exposure(self) -> list[Finding]:
        if all(claim.exposure.p_value is None for claim in self._claims):
            return [Finding("The audit cannot speak to any claim.", "Each exhibit says why.")]
        exposed = [claim for claim in self._claims if claim.verdict.exposed]
        answer = self._yes(len(exposed), "The evidence supports this", "The evidence does not show this")
        detail = self._after_holm([claim.exposure.holm_p_value for claim in exposed])
        for verdict, sentence in (
            (Verdict.NO_EVIDENCE, "For {} there is no clear trace, which is no proof of absence. "),
            (Verdict.ABSTAIN, "For {} the audit cannot speak. "),
        ):
            if count := sum(claim.verdict is verdict for claim in self._claims):
                detail += sentence.format("it" if len(self._claims) == 1 else count)
        rates = self._pooled.rates.exposure if self._pooled else {}
        wrong = _wrong(rates.get("H00"), "with nothing related")
        return [self._finding(answer, detail, wrong, _missed(rates.get("H10"), self._with_record))]

    def _version(self, finding: AlternativeFinding, meaning: str, wrong_in: str, true_in: str) -> Finding:
        claims = [claim for claim in self._claims if claim.versions(finding)]
        answer = self._yes(len(claims), f"A named version is {finding}", f"No named version is {finding}")
        detail = self._after_holm([_least_holm_p_value(claim, finding) for claim in claims]) + meaning
        rates = self._pooled.alternatives.get(finding, {}) if self._pooled else {}
        tests = {"H01": "with the version alone", "H10": self._with_record}
        wrong, missed = _wrong(rates.get(wrong_in), tests[wrong_in]), _missed(rates.get(true_in), tests[true_in])
        return self._finding(answer, detail, wrong, missed)

    def versions(self) -> list[Finding]:
        if all(version.p_value is None for claim in self._claims for version in claim.alternatives):
            is_known = any(claim.relatives for claim in self._claims)
            return [Finding("No version was tested by itself." if is_known else "No other version was named or found.")]
        excluded = "“Excluded” means that this version alone does not explain the model. An unnamed one still might."
        favoured = (
            f"“Favoured” means that the claimed {self._noun} alone does not explain it, and the evidence points to "
            "this version."
        )
        return [
            self._version(AlternativeFinding.EXCLUDED, excluded, wrong_in="H01", true_in="H10"),
            self._version(AlternativeFinding.FAVOURED, favoured, wrong_in="H10", true_in="H01"),
        ]

    def verbatim(self) -> list[Finding]:
        if not self._pooled:
            return [self._not_tested]
        bounds = [claim.verbatim_at_least for claim in self._claims if claim.verbatim_at_least]
        if not bounds:
            answer, detail = f"No share can be stated {self._for(0)}.", "That does not mean that the share is nil."
        else:
            least, middle, most = map(lower_bound, (min(bounds), median_low(bounds), max(bounds)))
            answer = f"At least {least} of the tested text, {self._for(len(bounds))}."
            detail = "A reprint that shares those words may be their source."
            if least != most:
                answer = f"A minimum can be stated {self._for(len(bounds))}."
                detail = f"It runs from {least} to {most} of the tested text, and is typically {middle}. {detail}"
        wrong = _wrong(self._pooled.verbatim_too_high, "with near-duplicates")
        typical = self._pooled.verbatim_median
        if typical is None:
            return [Finding(answer, detail, instead_of_wrong="Not measured")]
        understated = f"A text that was trained on whole typically gets “at least {lower_bound(typical)}”."
        return [Finding(answer, detail, wrong, instead_of_missed=understated)]

    def attribution(self) -> list[Finding]:
        if not self._pooled:
            return [self._not_tested]
        if not self._pooled.tells_records_from_relatives():
            detail = f"On the comparison models the test did not clearly tell a {self._noun} from its near-duplicates."
            return [Finding("The audit cannot show this.", detail)]
        attributed = [claim for claim in self._claims if claim.verdict is Verdict.ATTRIBUTE]
        answer = self._yes(len(attributed), "The evidence supports this", "The evidence does not show this")
        detail = self._after_holm([claim.holm_p_value for claim in attributed])
        detail += "This finding must rule out every tested kind of near-duplicate"
        detail += ", though a very close one can remain." if attributed else "."
        rates = [proposition.attribute for proposition in self._pooled.propositions if proposition.tested]
        worst = max(rates, key=lambda rate: (rate.value, rate.high))
        wrong = _wrong(worst, "of the worst case tried")
        return [Finding(answer, detail, wrong, _missed(self._pooled.rates.attribute["H10"], self._with_record))]


def _least_holm_p_value(claim: ClaimResult, finding: AlternativeFinding) -> float | None:
    p_values = [version.holm_p_value for version in claim.alternatives if version.finding is finding]
    return min((p for p in p_values if p is not None), default=None)


def questions(result: AuditResult, words: Wording) -> list[Question]:
    """From the widest to the narrowest. Only a language model's audit has those on versions and words."""
    answers = _Answers(result, words)
    asked = []
    if len(result.claims) > 1:
        text = f"Was any of these {words.noun}s, or a near-duplicate of one, trained on?"
        asked.append(Question("collection", text, answers.collection()))
    asked.append(Question("exposure", f"Was the {words.noun}, or a near-duplicate, trained on?", answers.exposure()))
    if words.method == "tokens":
        asked += [
            Question("versions", "Does a named version, such as a reprint, explain the model?", answers.versions()),
            Question("verbatim", "How much of the text was trained on word for word?", answers.verbatim()),
        ]
    return [*asked, Question("attribute", f"Was it this exact {words.noun}?", answers.attribution())]
