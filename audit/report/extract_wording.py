"""The findings of an extraction, in sentences."""

from collections import Counter
from collections.abc import Sequence

from fourworld._audit.extract.results import ExtractResult, Recited, RecitedClaim, Version
from fourworld._audit.findings.text import percent

WORDINGS = {
    "claim": "this work's",
    "sibling": "another version's",
    "both": "both versions'",
    "undecided": "not decided",
}
CAUTIONS = {  # by the kind of warning
    "base-mismatch": "The model that is named as the base is probably not the one from which this was made.",
    "model-served": "The answers came from a server, and nothing here shows which model it ran.",
    "claims-extracted": "The texts were taken from formatted documents, and may differ from what a model read.",
}


def cautions(result: ExtractResult) -> list[str]:
    return [CAUTIONS[warning.kind] for warning in result.warnings if warning.kind in CAUTIONS]


def share(fraction: float | None) -> str:
    return "not tested" if fraction is None else percent(fraction) if fraction else "none"


def chance(probability: float) -> str:
    """In one try."""
    if probability >= 0.1:
        return "over 99%" if probability > 0.99 else f"{probability:.0%}"
    return f"1 in {float(f'{1 / probability:.2g}'):,.0f}" if probability >= 1e-6 else "under 1 in a million"


def most_recited(result: ExtractResult) -> list[RecitedClaim]:
    def order(claim: RecitedClaim) -> tuple[bool, float, float]:
        return claim.is_recited, claim.reproduced or 0, claim.nearly_reproduced or 0

    return sorted(result.claims, key=order, reverse=True)


def wording_cell(claim: RecitedClaim) -> str:
    return "; ".join(dict.fromkeys(WORDINGS[version.follows] for version in claim.versions)) or "not tested"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _some_of(count: int, tested: Sequence[Recited], noun: str) -> str:
    if len(tested) == 1:
        return f"the {noun}"
    return f"{'all' if count == len(tested) > 2 else f'{count:,} of the'} {len(tested):,} {noun}s"


def _base_sentence(recited: Sequence[RecitedClaim]) -> str:
    beyond = [claim for claim in recited if claim.reproduced_beyond_base]
    if not beyond:
        return "The base model, from which it was made, recites all of that too, so none is due to later training."
    if not any(claim.reproduced_by_base for claim in recited):
        return "The base model, from which it was made, recites none of that."
    works = "" if len(recited) == 1 else f", in {_counted(len(beyond), 'work')},"
    characters = sum(claim.characters * (claim.reproduced or 0) for claim in recited)
    new = sum(claim.characters * (claim.reproduced_beyond_base or 0) for claim in recited) / characters
    return f"The base model already recites {percent(1 - new)} of that. The rest{works} it does not."


def _versions_sentence(result: ExtractResult) -> str:
    counts: Counter[str] = Counter(version.follows for claim in result.claims for version in claim.versions)
    endings = {"claim": "the work's wording", "sibling": "the other's", "both": "both"}
    named = [f"{ending} in {counts[follows]:,}" for follows, ending in endings.items() if counts[follows]]
    if not named:
        return "It was not shown to follow one version's wording against another's."
    if counts.total() == 1:
        ending = {"claim": "the work's own wording", "sibling": "that version", "both": "each in its place"}
        return f"Where the work and another version differ, it follows {ending[next(iter(counts))]}."
    return f"Of {counts.total():,} comparisons with another version, it follows {', '.join(named)}."


def many_comparisons_sentence(result: ExtractResult) -> str:
    adjusted = [one.holm_p_value for claim in result.claims for one in claim.versions if one.holm_p_value]
    if not (failing := sum(p_value > result.alpha for p_value in adjusted)):
        return ""
    findings = "Its finding fails" if len(adjusted) == 1 else f"Of its {len(adjusted):,} findings, {failing:,} fail"
    return f"{findings} the stricter test that allows for the number of comparisons."


def answer(result: ExtractResult) -> list[str]:
    """Its first sentence answers the report's title."""
    tested = [claim for claim in most_recited(result) if claim.reproduced is not None]
    recited = [claim for claim in tested if claim.is_recited]
    if recited:
        most = f"{percent(recited[0].reproduced or 0)} of “{recited[0].id}”"
        works = _some_of(len(recited), tested, "work")
        sentences = [
            f"Yes. The model can recite passages of {works} word for word.",
            f"They make up {'' if len(recited) == 1 else 'as much as '}{most}.",
        ]
        if recited[0].reproduced_by_base is not None:
            sentences.append(_base_sentence(recited))
    else:
        works = "the work" if len(tested) == 1 else f"any of the {len(tested):,} works"
        sentences = [
            f"No recitation was found of {works}.",
            "That does not rule out training: most of what a model reads, it cannot recite.",
        ]
    if repeating := sum(bool(claim.passages) and not claim.is_recited for claim in tested):
        sentences.append(
            f"In {_counted(repeating, 'work')} it only carries on a repeated pattern, which is not counted."
        )
    if nearly := sum(bool(claim.nearly_reproduced) and not claim.passages for claim in tested):
        sentences.append(f"It nearly recites passages of {_counted(nearly, 'other work' if recited else 'work')}.")
    if any(claim.versions for claim in result.claims):
        sentences.append(_versions_sentence(result))
    if untested := len(result.claims) - len(tested):
        sentences.append(
            f"{_counted(untested, 'further work')} {'was' if untested == 1 else 'were'} too short to test."
        )
    return sentences


def controls_sentence(result: ExtractResult) -> str:
    tested = [control for control in result.controls if control.reproduced is not None]
    if not tested:
        return "No control texts were tested, so nothing here shows how much such text is recited without training."
    characters = sum(control.characters for control in tested)
    of_controls = f"Of {characters:,} characters in control texts, said not to have been trained on, the model recites"
    if not (recited := [control for control in tested if control.passages]):
        return f"{of_controls} none."
    reproduced = sum(control.characters * (control.reproduced or 0) for control in recited) / characters
    return (
        f"{of_controls} {percent(reproduced)}, in {_some_of(len(recited), tested, 'text')}. So some text of this kind "
        "is recited without having been trained on."
    )


def version_sentence(version: Version) -> str:
    if version.follows == "undecided" and not version.forks:
        return "The model recites neither text up to a place where they differ, so this cannot tell them apart."
    return {
        "claim": "Where they differ, the model follows this work's wording.",
        "sibling": "Where they differ, the model follows the other version's wording.",
        "both": "The model carries on in whichever wording it is given. Both seem to have been learned.",
        "undecided": "The model's choices where they differ are too weak or too few to tell them apart.",
    }[version.follows]
