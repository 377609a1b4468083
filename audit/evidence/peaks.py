"""A classifier's record against relatives. It has one number for a record, so a close relative can stand in."""

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.arms import MADE_UP_COUNTS, Arm
from fourworld._audit.evidence.examined import Examined
from fourworld._audit.evidence.profile import Readings
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.evidence.relatives import RelativesTest, against_own_shadows
from fourworld._shadows.design import World


class PeakTest(RelativesTest):
    """Training on the record lifts it above its views. Training on a relative lifts some view as much."""

    def scores(self, readings: Readings) -> dict[str, Values]:
        margins, peaks, leads = readings.outputs, [], []
        for place, target in enumerate(self.layout.targets):
            views, known = np.split(np.array(self.layout.companions(place)), [len(target.views)])
            peaks.append(margins[..., place] - margins[..., views].mean(axis=-1))
            leads.append(margins[..., place] - margins[..., known if target.relatives else [place]].mean(axis=-1))
        return super().scores(readings) | {"peak": np.stack(peaks, axis=-1), "lead": np.stack(leads, axis=-1)}

    def p_values(self, examined: Examined, scores: dict[str, Values]) -> dict[Arm, Values]:
        arms, peaks = self.shadows.arms, self.null["peak"]
        left_out = peaks[:, World.H00]
        in_other_blocks = (left_out.sum(axis=0) - left_out) / (len(left_out) - 1)
        observed, null = scores["peak"] - left_out.mean(axis=0), peaks[:, World.H01] - in_other_blocks
        known = against_own_shadows(scores["lead"], self.null["lead"][:, World.H01], arms == Arm.KNOWN)
        made_up = {arm: p_value(observed, [null[arms == arm]]) for arm in MADE_UP_COUNTS}
        return {Arm.KNOWN: known * self.has_known} | made_up
