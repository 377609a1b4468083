"""Error rates and power, from decisions on held-out shadows."""

from collections.abc import Mapping, Sequence

import numpy as np

from audit.claims.arms import Arm
from audit.claims.evidence.group import Decisions, Flags
from audit.claims.results import Pooled, Proposition, Rates
from audit.metrics.bootstrap import Resamples, lr_plus, rate
from shadows.design import World

TESTS = ("attribute", "exposure", "ordinary")


def rates(decisions: Decisions, resamples: Resamples, counted: Flags | bool = True) -> Rates:
    def by_world(flags: Flags) -> dict:
        return {world.name: rate(flags[:, world], resamples, counted) for world in World}

    return Rates(**{test: by_world(getattr(decisions, test)) for test in TESTS})


def of_target(decisions: Decisions, place: int) -> Decisions:
    return Decisions(*(values[..., [place]] for values in vars(decisions).values()))


def pooled(groups: Mapping[tuple[int, ...], Decisions], clusters: np.ndarray, tested: Sequence[Arm]) -> Pooled:
    """`groups` is keyed by the numbers of its targets, and `clusters` labels every target."""
    parts = []
    for numbers, own in groups.items():
        wide = [np.zeros((*values.shape[:-1], len(clusters)), values.dtype) for values in vars(own).values()]
        for values, narrow in zip(wide, vars(own).values(), strict=True):
            values[..., list(numbers)] = narrow
        parts.append(wide)
    decisions = Decisions(*map(np.concatenate, zip(*parts, strict=True)))
    resamples, present = Resamples.draw(len(decisions.arms), clusters), decisions.arms != ""

    def proposition(name: str, description: str, world: World, counted: Flags) -> Proposition:
        attribute, exposure = (
            lr_plus(flags[:, World.H10], flags[:, world], resamples, counted)
            for flags in (decisions.attribute, decisions.exposure)
        )
        return Proposition(
            name=name,
            description=description,
            tested=world is World.H00 or name in tested,
            attribute=rate(decisions.attribute[:, world], resamples, counted),
            lr_plus=attribute,
            exposure_lr_plus=exposure,
            ordinary=rate(decisions.ordinary[:, world], resamples, counted),
        )

    propositions = [proposition("H00", "nothing related", World.H00, present)] + [
        proposition(arm.value, arm.description, World.H01, decisions.arms == arm)
        for arm in Arm
        if (decisions.arms == arm).any()
    ]
    return Pooled(rates=rates(decisions, resamples, present), propositions=tuple(propositions))
