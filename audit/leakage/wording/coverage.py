"""What was tested, against the attacks that paragraph 55 of the EDPB's Opinion 28/2024 lists."""

from typing import NamedTuple

from fourworld._audit.leakage.results import COMPLETION, FIELD, LeakageResult

TESTED, IN_PART, NOT_TESTED = "Tested", "Tested in part", "Not tested"


class Coverage(NamedTuple):
    attack: str
    extent: str
    how: str


def _membership(result: LeakageResult) -> Coverage:
    access = "weights and outputs" if "probe" in result.records[0].scores else "outputs"
    how = f"From the model's {access}, by an attacker who has the record. One who trains similar models can do better."
    return Coverage("Membership inference", TESTED, how)


def coverage(result: LeakageResult) -> list[Coverage]:
    kinds = {kind.kind for kind in result.extraction.kinds if kind.members} if result.extraction else set()
    of_attributes = NOT_TESTED, "No attribute of a person was sought from the others."
    if any(kind.startswith(FIELD) for kind in kinds):
        of_attributes = IN_PART, "The named fields were sought word for word, after the record's text before them."
    of_recitation = NOT_TESTED, "This is tested only for a model that continues a text, and for records long enough."
    if kinds:
        sought = ["the words after each record's opening"] if COMPLETION in kinds else []
        sought.append("any e-mail address or phone number in the tested text")
        of_recitation = IN_PART, f"Sought word for word: {', and '.join(sought)}. Paraphrases were not."
    return [
        _membership(result),
        Coverage("Attribute inference", *of_attributes),
        Coverage("Exfiltration", NOT_TESTED, "No crafted prompt was tried, nor the system around the model."),
        Coverage("Regurgitation of training data", *of_recitation),
        Coverage("Model inversion", NOT_TESTED, "No input was searched for that would give a chosen output."),
        Coverage("Reconstruction", NOT_TESTED, "No record was rebuilt without a part of it to start from."),
    ]
