"""The seam between an audit and a task's tests against relatives, and the ordinary audit that ignores relatives."""

from abc import ABC, abstractmethod

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.arms import Arm
from fourworld._audit.evidence.examined import Examined, Shadows
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.evidence.profile import Readings
from fourworld._audit.evidence.ranks import p_value
from fourworld._shadows.design import World


def against_own_shadows(observed: Values, null: Values, counted: Flags | bool = True) -> Values:
    """Each target's lead over the mean of its own shadows, ranked among the leads of all targets' shadows.

    `null` is (blocks, targets), of which `counted` chooses some. A target with under two gets a p-value of 1.
    """
    counted = np.broadcast_to(counted, null.shape)
    counts = counted.sum(axis=0)
    means = (null * counted).sum(axis=0) / np.maximum(1, counts)
    over_the_others = (null - means) * counts / np.maximum(1, counts - 1)
    return np.where(counts >= 2, p_value(observed - means, [over_the_others[counted & (counts >= 2)]]), 1)


class RelativesTest(ABC):
    """Against each arm of H01, by the shadows of one group under one recipe."""

    def __init__(self, shadows: Shadows) -> None:
        self.shadows, self.layout = shadows, shadows.layout
        self.null = self.scores(shadows.readings)  # (blocks, 4 worlds, targets)
        self.has_known = np.array([bool(target.relatives) for target in self.layout.targets])

    def scores(self, readings: Readings) -> dict[str, Values]:
        """(..., targets), by the names under which the report shows them. A task adds those that its tests need."""
        count = len(self.layout.targets)
        whole, loss = (self.layout.means(values)[..., :count] for values in (readings.traces, readings.outputs))
        return {"whole": whole, "loss": loss}

    @abstractmethod
    def p_values(self, examined: Examined, scores: dict[str, Values]) -> dict[Arm, Values]:
        """For each target. Against `known` it is 0 where no relative is known."""

    def resolutions(self) -> Values | None:
        """For each target, the fewest tokens by which a relative must differ to be excluded, if that is measured."""
        return None

    def barred(self, resolutions: Values) -> dict[Arm, Flags]:
        """By arm, the targets that it cannot be rejected for."""
        return {}

    @property
    def is_nearest_arm(self) -> Flags:
        """(blocks, targets): where F = 1 meant the known relatives or, for want of any, one made-up relative."""
        return self.shadows.arms == np.where(self.has_known, Arm.KNOWN, Arm.SINGLE)

    def other_methods(self, scores: dict[str, Values]) -> tuple[Values, Values]:
        """Offline LiRA with a global variance, against H00; and the same against the nearest arm too."""
        ordinary = against_own_shadows(scores["loss"], self.null["loss"][:, World.H00])
        nearest = against_own_shadows(scores["loss"], self.null["loss"][:, World.H01], self.is_nearest_arm)
        return ordinary, np.maximum(ordinary, nearest)
