"""A claim's verdict, with the sentence and the reasons that a reader gets."""

from typing import NamedTuple

from audit.claims.arms import Arm
from audit.claims.case import MIN_CLAIM_TOKENS, Claim
from audit.claims.results import Evidence
from audit.report.text import p_value
from audit.verdict import Verdict, decide

UNLIKE = (
    "On the controls the model is unlike its shadows, so their error rates do not carry over. Correct the recipe, or "
    "leave out its learning_rate to have it searched for; give a corpus more like the fine-tuning data; and if the "
    "corpus may overlap that data, give --controls."
)


class Ruling(NamedTuple):
    verdict: Verdict
    sentence: str
    reasons: tuple[str, ...]


def abstention(*reasons: str) -> Ruling:
    return Ruling(Verdict.ABSTAIN, "The audit cannot speak to this text, for or against.", reasons)


def too_short(claim: Claim) -> Ruling:
    return abstention(f"It is too short: {claim.tokens} of the {MIN_CLAIM_TOKENS} tokens needed. Claim a longer text.")


def more_shadows(needed: int, alpha: float) -> str:
    return f"There are too few shadows for the test's full power at α = {alpha:g}: --shadows {needed} would do."


def _p(p: float) -> str:
    return f"p {p_value(p)}" if p_value(p).startswith("<") else f"p = {p_value(p)}"


def _against_relatives(claim: Claim, evidence: Evidence, alpha: float) -> list[str]:
    """Why "only relatives" stands."""
    resolution, novel = evidence.resolution_tokens, evidence.novel_tokens
    if claim.twins:
        return [f"The record {claim.twins[0]} has all the tokens that were tested, and differs only after them."]
    if resolution is None:
        return ["The test excludes no relative of this text, however different. More text or more shadows may help."]
    if novel is not None and novel < resolution:
        return [
            f"Its known relatives lack only {novel} of its tokens, and the test resolves no fewer than {resolution}."
        ]
    return [
        f"Training on only {Arm(name).description} is {'' if p <= alpha else 'not '}rejected ({_p(p)})."
        for name, p in evidence.p_values.items()
        if p > alpha or name == Arm.KNOWN
    ]


def rule(claim: Claim, evidence: Evidence, alpha: float, advice: list[str]) -> Ruling:
    """`advice` is added wherever more shadows could change the verdict."""
    p_nothing, power = evidence.p_values["H00"], evidence.rates.exposure["H10"]
    p_relatives = max(p for name, p in evidence.p_values.items() if name != "H00")
    verdict = decide(p_nothing=p_nothing, p_relatives=p_relatives, power=power.value, alpha=alpha)
    tested = len(claim.pieces)
    text = "text" if tested == claim.tokens else f"passage (the first {tested} of the claim's {claim.tokens} tokens)"
    resolution = f"in a run of {evidence.resolution_tokens} tokens or more"
    nothing = f"Training on nothing related is {'' if p_nothing <= alpha else 'not '}rejected ({_p(p_nothing)})."
    found = f"The test found the text in {power.k} of {power.n} shadows that were trained on it."
    match verdict:
        case Verdict.ATTRIBUTE:
            sentence = (
                f"The evidence supports that this exact {text} was in the fine-tuning data, rather than only a "
                f"relative that differs from it {resolution}; a closer relative is not excluded."
            )
            reasons = [nothing, f"So is each tested way of training on relatives alone (largest {_p(p_relatives)})."]
            if claim.copies:
                reasons.append(f"The same text stands in {', '.join(claim.copies[:8])}. Any copy may be the source.")
        case Verdict.RECORD_OR_RELATIVE:
            sentence = f"The evidence supports that this {text} or a relative of it was in the fine-tuning data, "
            sentence += "and does not tell which"
            sentence += f"; the test resolves differences {resolution}." if evidence.resolution_tokens else "."
            reasons = [nothing, *_against_relatives(claim, evidence, alpha), *advice]
        case Verdict.NO_EVIDENCE:
            sentence = f"The model shows no clear trace of this {text}. That does not show that it was not trained on."
            reasons = [nothing, found]
        case Verdict.ABSTAIN:
            remedy = "That is too little power for silence to mean anything. A longer text or more shadows would help."
            return abstention(nothing, f"{found} {remedy}", *advice)
    return Ruling(verdict, sentence, tuple(reasons))
