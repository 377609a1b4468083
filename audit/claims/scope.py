"""Rule 11: what no audit by this method can see. docs/results.md gives the measurements."""

BLIND_SPOTS = (
    "A relative closer to the text than the stated resolution, such as one that differs in a single token.",
    "Relatives whose edits are unlike the made-up ones, or that were trained on in numbers that no arm covers.",
    "Cases that no blind trial has measured: a known relative other than the one trained on, an unknown relative "
    "that was repeated, more than two of them, and a misstated recipe. The real error in these cases is unknown.",
    "Pre-training, and any stage of training but the fine-tuning that led from the base to this model.",
    "The check on controls sees how strongly the model was tuned, and on what kind of text. It cannot see that one "
    "relative was repeated, or that the model was altered to hide or to fake a trace.",
)
WITHOUT_PAIR_ARM = (
    "Two different relatives, each of which holds what the other lacks: --no-pair-arm left that arm out. In a blind "
    "trial, 21 of 152 such texts were then falsely attributed."
)


def blind_spots(*, pair_arm: bool) -> tuple[str, ...]:
    return BLIND_SPOTS if pair_arm else (WITHOUT_PAIR_ARM, *BLIND_SPOTS)
