"""What no audit by this method can see. docs/results.md describes the trials whose figures are quoted."""

from fourworld._audit.findings import trials
from fourworld._audit.findings.wording import Wording

_MISSTATED_RATE = trials.total("reuters", ["faster", "slower"], "attribute", "H01")
_HIDDEN_PAIR = trials.total("reuters", ["pair"], "attribute with --no-pair-arm", "H01")
_RECOMPRESSED = trials.total("cifar10", ["a hidden JPEG"], "attribute", "H01")
_IMAGE_POWER = trials.shares("cifar10", "attribute", "H10")
_IMAGE_ERROR = trials.shares("cifar10", "attribute", "H01")
_TABLE_ERROR = trials.total("tables", ["synthetic"], "exposure", "H00")

_PRETRAINING = "Pre-training, and any stage of training but the fine-tuning that led from the base to this model."
_SHARED_WORDING = (
    "Wording that many records share, such as a standard notice. Any of them may be the source of its trace."
)
OF_CAUSAL_LMS = (
    "A relative closer to the text than the stated resolution, such as one that differs in a single token.",
    "A recipe that is wrong by too little for the check on controls to see. In a blind trial of release 0.1.0 with "
    f"the learning rate 1.25 or 0.8 times that stated, {_MISSTATED_RATE} texts with a hidden relative were falsely "
    "attributed.",
    _SHARED_WORDING,
    "A relative that was edited at short, even distances, such as every fifth token. It teaches most of the text and "
    "holds no long run of it, so the share that was trained on word for word may be stated too high.",
    _PRETRAINING,
)
WITHOUT_SHADOWS = (
    "Relatives that nobody has named. Without shadows they cannot be excluded, so no text is attributed, and no share "
    "that was trained on word for word is stated.",
    "A difference between claims and controls that shows neither in their words nor in their length.",
    "A base that is not the true one, and was itself fine-tuned on the controls. Only plain cases are noticed.",
    "A model that was altered to hide or to fake a trace.",
    _SHARED_WORDING,
    _PRETRAINING,
)
OF_DIFFUSION_LMS = (
    "A relative closer to the text than the stated resolution. No blind trial has measured this audit on diffusion "
    "models, so its error on natural relatives is unknown.",
    _PRETRAINING,
)
OF_TEXT_CLASSIFIERS = (
    "A relative closer to the text than the made-up ones. No blind trial has measured this audit on text "
    "classifiers, so its error on natural relatives is unknown.",
    _PRETRAINING,
)
OF_IMAGE_CLASSIFIERS = (
    "An unknown relative that was not moved, such as the same image compressed again. In a blind trial of release "
    f"0.1.0 at α = 5%, {_RECOMPRESSED} such images were falsely attributed; a lighter compression was not measured.",
    f"A member was attributed in {min(_IMAGE_POWER):.0%} to {max(_IMAGE_POWER):.0%} of that trial's cases, and a "
    f"relative alone in up to {max(_IMAGE_ERROR):.0%}. Read LR+ before relying on an attribution.",
    "A model that did not start as its shadows do: from the base's weights, or else from random ones.",
)
OF_TABLE_CLASSIFIERS = (
    "A relative that differs only in columns, or by amounts, to which the model is blind. A tree reads a whole "
    "range of values alike.",
    "The error on real tables is unknown. On six synthetic ones at α = 5%, a trace was found in "
    f"{_TABLE_ERROR} rows that were not trained on.",
    "Whatever was fitted or chosen outside the estimator, such as a scaler, the columns or the parameters.",
)
OF_ALL = (
    "Relatives that are unlike the made-up ones, or that were trained on in numbers that no arm covers.",
    "The check on controls sees how strongly the model was trained, and on what kind of records. It cannot see that "
    "one relative was repeated, or that the model was altered to hide or to fake a trace.",
)
WITHOUT_PAIR_ARM = (
    "Two different relatives, each of which holds what the other lacks: --no-pair-arm left that arm out. In a blind "
    f"trial of release 0.1.0 on a language model, {_HIDDEN_PAIR} such texts were then falsely attributed."
)


def blind_spots(words: Wording, *, pair_arm: bool) -> tuple[str, ...]:
    spots = words.blind_spots + OF_ALL
    return spots if pair_arm else (WITHOUT_PAIR_ARM, *spots)
