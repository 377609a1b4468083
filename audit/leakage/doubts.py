"""The warnings that a measurement's own figures give rise to."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.leakage.attacks import FOLDED
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.results import MIN_SIDE, Attack
from fourworld._audit.leakage.sides import CHANCE
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.runs.frozen import Notice

BASELINE_AUC = 0.53  # a warning needs the whole interval above this

REVERSED = Notice(
    kind="sides-reversed",
    message="The model treats the non-members as it should the members. Check whether the two files are swapped. If "
    "not, it was trained away from its members, as in unlearning, which gives them away just as well.",
)
SAME_RECORDS = Notice(
    kind="same-records",
    message=f"The two sets hold the same records: fewer than {MIN_SIDE} non-members are free of a copy or a "
    "near-duplicate among the members. Give non-members that the model was not trained on.",
)
CONSTANT = Notice(
    kind="constant-scores",
    message="Every attack gave all records one and the same score, so nothing was measured. Check the model and its "
    "base, or run more attacks.",
)
BLIND_KINDS = (SAME_RECORDS.kind, CONSTANT.kind)


def blind_spots(scores: Mapping[str, Values], unrelated_families: int) -> Iterator[Notice]:
    """Why the test could not have seen a leak."""
    if unrelated_families < MIN_SIDE:
        yield SAME_RECORDS
    if all(np.ptp(values) == 0 for values in scores.values()):
        yield CONSTANT


def _look_swapped(manifest: LeakageManifest, attacks: Sequence[Attack]) -> bool:
    """By the strongest of the attacks that are known to score a member high."""
    fixed = [attack.all_records for attack in attacks if attack.score in manifest.scores and attack.score not in FOLDED]
    return bool(fixed) and fixed[0].direction == "low" and fixed[0].strength.low > CHANCE


def doubts(manifest: LeakageManifest, attacks: Sequence[Attack], baseline: Estimate) -> Iterator[Notice]:
    """`attacks` are the strongest first."""
    if not manifest.before and _look_swapped(manifest, attacks):
        yield REVERSED
    if baseline.low > BASELINE_AUC:
        message = (
            "Members and non-members differ in kind: a classifier that never sees the model tells them apart with an "
            f"AUC of {baseline.value:.2f}. The attacks may measure that, and not leakage. Draw both at random from one "
            "source."
        )
        yield Notice(kind="distribution-shift", message=message)
    if count := sum(bool(row.member_relatives) for row in manifest.rows):
        message = (
            f"{count} non-members have a copy or relative among the members. They score like members, and so hide "
            "leakage at low false-positive rates."
        )
        yield Notice(kind="related-nonmembers", message=message)
