"""A claim's verdict, with the sentence and the reasons that a reader gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.design.arms import Arm
from fourworld._audit.findings.results import AlternativeFinding, ClaimEvidence
from fourworld._audit.findings.text import p_value
from fourworld._audit.findings.verdict import Verdict, decide

UNLIKE_CONTROLS = (
    "Its words are unlike those of every control, as in another language. Training on any such text would lift it, "
    "and the controls would not show that. Give --controls and a corpus from the claim's own kind of source."
)
TOLD_APART = (
    "A guesser that never sees the model tells the claims from the controls by their words, so other texts of the "
    "claims' kind may explain a trace. Give --controls by the same authors, on the same subjects and of the same time."
)
NO_ATTRIBUTION = "Only an audit with shadows tests for unknown relatives."
NO_DISCRIMINATION = (
    "This audit's own shadows do not show that its test tells a record from its relatives, so it attributes none."
)
POWER_UNKNOWN = "Without shadows, nothing shows how often a trace is missed. Silence therefore means nothing."
OF_ALTERNATIVES = {
    AlternativeFinding.EXCLUDED: "Training on this version alone does not explain the model. That says nothing of "
    "versions that nobody has named, and this one may have been trained on as well.",
    AlternativeFinding.FAVOURED: "Training on the claimed text alone does not explain the model, and the evidence "
    "points to this version. The claimed text may have been trained on as well.",
    AlternativeFinding.UNDECIDED: "The evidence does not decide between this version and the claimed text.",
}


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
            limit = "The test excludes no relative of this text, however different. More text or more shadows may help."
            return subject._replace(limit=limit)
        subject = subject._replace(resolution=f"in a run of {tokens} tokens or more")
        if novel is not None and novel < tokens:
            limit = (
                f"Its known relatives lack only {novel} of its pairs of neighbouring tokens, and the test resolves no "
                f"fewer than {tokens}."
            )
            return subject._replace(limit=limit)
        return subject


class Ruling(NamedTuple):
    verdict: Verdict
    sentence: str
    reasons: tuple[str, ...]


def abstention(subject: Subject, *reasons: str) -> Ruling:
    return Ruling(Verdict.ABSTAIN, f"The audit cannot speak to this {subject.noun}, for or against.", reasons)


def more_shadows(needed: int, alpha: float) -> str:
    return f"There are too few shadows for the test's full power at α = {alpha:g}: --shadows {needed} would do."


def too_small_a_null(name: str, size: int, alpha: float, remedy: str) -> str:
    return f"It can be ranked among only {size} {name}, and a p-value of {alpha:g} takes {null_size(alpha)}. {remedy}"


def _p(p: float) -> str:
    return f"p {p_value(p)}" if p_value(p).startswith("<") else f"p = {p_value(p)}"


def _against_relatives(subject: Subject, twins: Sequence[str], evidence: ClaimEvidence, alpha: float) -> list[str]:
    """Why "only relatives" stands."""
    if twins:
        return [f"The record {twins[0]} has all the tokens that were tested, and differs only after them."]
    if subject.limit:
        return [subject.limit]
    if max(evidence.p_values.values()) <= alpha:
        return [NO_DISCRIMINATION]
    return [
        f"Training on only {Arm(name).description} is {'' if p <= alpha else 'not '}rejected ({_p(p)})."
        for name, p in evidence.p_values.items()
        if p > alpha or name == Arm.KNOWN
    ]


def rule(
    subject: Subject,
    copies: Sequence[str],
    twins: Sequence[str],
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
    nothing = f"Training on nothing related is {'' if p_nothing <= alpha else 'not '}rejected ({_p(p_nothing)})."
    found = f"The test found it in {power.k} of {power.n} shadows that were trained on it." if power else ""
    match verdict:
        case Verdict.ATTRIBUTE:
            sentence = (
                f"The evidence supports that this exact {noun} was in the {stage} data, rather than only a "
                f"relative that differs from it {resolution}; a closer relative is not excluded."
            )
            reasons = [nothing, f"So is each tested way of training on relatives alone (largest {_p(largest)})."]
            if copies:
                reasons.append(f"The same record stands in {', '.join(copies[:8])}. Any copy may be the source.")
        case Verdict.RECORD_OR_RELATIVE:
            sentence = f"The evidence supports that this {noun} or a relative of it was in the {stage} data, "
            sentence += "and does not tell which"
            sentence += f"; the test resolves differences {resolution}." if evidence.resolution_tokens else "."
            reasons = [nothing, *_against_relatives(subject, twins, evidence, alpha), *advice]
        case Verdict.NO_EVIDENCE:
            sentence = f"The model shows no clear trace of this {noun}. That does not show that it was not trained on."
            reasons = [nothing, found]
        case Verdict.ABSTAIN if not power:
            return abstention(subject, nothing, POWER_UNKNOWN)
        case Verdict.ABSTAIN:
            remedy = f"That is too little power for silence to mean anything. {subject.more_power}"
            return abstention(subject, nothing, f"{found} {remedy}", *advice)
    return Ruling(verdict, sentence, tuple(reasons))
