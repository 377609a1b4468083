"""A claim's verdict, with the sentence and the reasons that a reader gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.design.arms import Arm
from fourworld._audit.findings.results import Alternative, AlternativeFinding, ClaimEvidence
from fourworld._audit.findings.text import p_value
from fourworld._audit.findings.verdict import Verdict, decide

# A warning is for the expert, and may name an option.
UNLIKE_CONTROLS = (
    "Its words are unlike those of every control, as in another language. Training on any such text would lift it, "
    "and the controls would not show that. Give --controls and a corpus from the claim's own kind of source."
)
TOLD_APART = (
    "A guesser that never sees the model tells the claims from the controls by their words, so other texts of the "
    "claims' kind may explain a trace. Give --controls by the same authors, on the same subjects and of the same time."
)
WRONG_BASE = (
    "The controls read as if the base had been trained on them and the model had not, so any claim would stand out. "
    "The base may be a sister of the true one: `fourworld recipe MODEL --base A --base B` ranks candidates. If it is "
    "the true one, the model may have been trained away from the controls: give others."
)
# A reason stands on an exhibit, so it has plain words and names no option.
UNCOMPARABLE = "Its words are unlike those of every comparison text. Training on any text of its kind would lift it."
MODEL_UNLIKE_SHADOWS = "The model does not behave like the comparison models, so nothing can be concluded."
BASE_HOLDS_CONTROLS = (
    "The model that is named as the starting point seems to have been trained on the comparison texts, so nothing can "
    "be concluded."
)
SHADOW_DIVERGED = "The training of some comparison models failed, so nothing can be concluded."
TOO_LITTLE_TO_COMPARE = "The audit had too little to compare it with. The report's warnings say how much would do."
FEW_SHADOWS = "There were too few comparison models for the tests' full strength."
NO_ATTRIBUTION = "An unknown near-duplicate could leave the same trace. It takes comparison models to test for one."
NO_DISCRIMINATION = "On the comparison models, this test was too poor at telling a record from its near-duplicates."
POWER_UNKNOWN = "This audit did not measure how often a trace is missed, so finding none says nothing."
OF_ALTERNATIVES = {
    AlternativeFinding.EXCLUDED: "The evidence is against such a version being the only source. It may have been "
    "trained on as well, and so may one that nobody has named.",
    AlternativeFinding.FAVOURED: "The evidence points to such a version, and is against the claimed text being the "
    "only source. The claimed text may have been trained on as well.",
    AlternativeFinding.UNDECIDED: "The evidence does not decide between such a version and the claimed text.",
}
BOTH = (
    "Both it and the claimed text seem to have been trained on: the evidence is against either being the only source."
)


@dataclass(frozen=True)
class Wording:
    """A task's words."""

    noun: str
    stage: str  # of training, that the audit tests
    method: str  # which account of the method the report gives
    resolution: str | None  # how a relative must differ to be excluded; none where it is measured for each claim
    recipe_advice: str
    more_power: str
    blind_spots: tuple[str, ...]

    @property
    def unlike_shadows(self) -> str:
        return (
            "On the controls the model is unlike its shadows, so their error rates do not carry over. "
            f"{self.recipe_advice}; give a corpus more like the {self.stage} data; and if the corpus may overlap that "
            "data, give --controls."
        )


class Subject(NamedTuple):
    """The words for what was tested of one claim."""

    noun: str
    stage: str
    resolution: str | None
    more_power: str
    limit: str | None = None  # why no test of relatives can succeed

    @classmethod
    def of(cls, words: Wording, noun: str | None, evidence: ClaimEvidence | None = None) -> Self:
        subject = cls(noun or words.noun, words.stage, words.resolution, words.more_power)
        if not (evidence and evidence.rates):
            return subject._replace(limit=NO_ATTRIBUTION)
        if words.resolution:
            return subject
        tokens, novel = evidence.resolution_tokens, evidence.novel_tokens
        if tokens is None:
            limit = "Any near-duplicate of this text could leave the same trace. A longer text may help."
            return subject._replace(limit=limit)
        subject = subject._replace(resolution=f"in a run of {tokens} tokens or more")
        if novel is not None and novel < tokens:
            limit = (
                f"Its known near-duplicates lack only {novel} of its pairs of neighbouring tokens, and the test needs "
                f"{tokens} to tell them from it."
            )
            return subject._replace(limit=limit)
        return subject


class Ruling(NamedTuple):
    verdict: Verdict
    sentence: str
    reasons: tuple[str, ...]


def abstention(subject: Subject, *reasons: str) -> Ruling:
    return Ruling(Verdict.ABSTAIN, f"The audit can say nothing about this {subject.noun}, for or against.", reasons)


def more_shadows(needed: int, alpha: float) -> str:
    return f"There are too few shadows for the test's full power at α = {alpha:g}: --shadows {needed} would do."


def too_small_a_null(name: str, size: int, alpha: float, remedy: str) -> str:
    return f"Some claims are ranked among only {size} {name}, and α = {alpha:g} takes {null_size(alpha)}. {remedy}"


def _against_relatives(
    subject: Subject, twins: Sequence[str], versions: Sequence[Alternative], evidence: ClaimEvidence, alpha: float
) -> str:
    """Why "only relatives" stands."""
    if twins:
        return f"The record {twins[0]} has all the tokens that were tested, and differs only after them."
    if subject.limit:
        return subject.limit
    standing = {Arm(name): p for name, p in evidence.p_values.items() if p > alpha}
    if not standing:
        return NO_DISCRIMINATION
    # The test of a version reads both wordings, and so can exclude what the verdict's own test lets stand.
    if versions and all(version.finding is AlternativeFinding.EXCLUDED for version in versions):
        known = standing.pop(Arm.KNOWN, None)
        if not standing:
            return (
                "A finding on the exact text must also pass a second test of the named versions, which reads only the "
                f"claim's own wording. That test was inconclusive (p-value {p_value(known)})."
            )
    sources = "; ".join(f"{arm.description} (p-value {p_value(p)})" for arm, p in standing.items())
    return f"The same trace could be left by: {sources}."


def rule(
    subject: Subject,
    copies: Sequence[str],
    twins: Sequence[str],
    versions: Sequence[Alternative],
    evidence: ClaimEvidence,
    alpha: float,
    advice: list[str],
    *,
    may_attribute: bool,
) -> Ruling:
    """`advice` is added wherever more shadows could change the verdict."""
    p_nothing, largest = evidence.p_values["H00"], max(evidence.p_values.values())
    power = evidence.rates.exposure["H10"] if evidence.rates else None
    excludes_relatives = may_attribute and largest <= alpha
    verdict = decide(
        p_nothing=p_nothing, excludes_relatives=excludes_relatives, power=power.value if power else 0, alpha=alpha
    )
    noun, stage, resolution = subject[:3]
    trace = "Its trace is stronger than chance explains" if verdict.exposed else "Chance could explain its trace"
    nothing = f"{trace} (p-value {p_value(p_nothing)})."
    found = f"The test found it in {power.k} of {power.n} comparison models that were trained on it." if power else ""
    match verdict:
        case Verdict.ATTRIBUTE:
            sentence = (
                f"The evidence supports that this exact {noun} was in the {stage} data, rather than only a "
                f"near-duplicate that differs from it {resolution}. A closer one remains possible."
            )
            closer = f"It also stands out from each tested kind of near-duplicate (largest p-value {p_value(largest)})."
            reasons = [nothing, closer]
            if copies:
                reasons.append(f"The same record stands in {', '.join(copies[:8])}. Any copy may be the source.")
        case Verdict.RECORD_OR_RELATIVE:
            sentence = (
                f"The evidence supports that this {noun} or a near-duplicate of it was in the {stage} data. It falls "
                "short of showing that it was this exact one."
            )
            reasons = [nothing, _against_relatives(subject, twins, versions, evidence, alpha), *advice]
        case Verdict.NO_EVIDENCE:
            sentence = f"The model shows no clear trace of this {noun}. That does not show that it was not trained on."
            reasons = [nothing, found]
        case Verdict.ABSTAIN if not power:
            return abstention(subject, nothing, POWER_UNKNOWN)
        case Verdict.ABSTAIN:
            remedy = f"That is too seldom for finding none to say anything. {subject.more_power}"
            return abstention(subject, nothing, f"{found} {remedy}", *advice)
    return Ruling(verdict, sentence, tuple(reasons))
