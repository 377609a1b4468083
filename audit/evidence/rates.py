"""Error rates and power, from decisions on held-out shadows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourworld._audit.design.arms import Arm
from fourworld._audit.evidence.group import Decisions
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.findings.results import Pooled, Proposition, Rates
from fourworld._audit.metrics.bootstrap import Rate, Resamples, exact_rate, lr_plus, rate
from fourworld._shadows.design import World

TESTS = ("attribute", "exposure", "ordinary")


def rates(decisions: Decisions, resamples: Resamples, counted: Flags | bool = True) -> Rates:
    def by_world(flags: Flags) -> dict:
        return {world.name: rate(flags[:, world], resamples, counted) for world in World}

    return Rates(**{test: by_world(getattr(decisions, test)) for test in TESTS})


def _weakest_arm(decisions: Decisions, resamples: Resamples, arms: Sequence[Arm]) -> tuple[Arm, Rate] | None:
    """Of one target: the arm under which it was most often attributed, or else the one that was tried least."""
    attributed = decisions.attribute[:, World.H01]
    by_arm = {arm: rate(attributed, resamples, decisions.arms == arm) for arm in arms if (decisions.arms == arm).any()}
    return max(by_arm.items(), key=lambda item: (item[1].value, item[1].high), default=None)


def of_target(held_out: Decisions, place: int, arms: Sequence[Arm]) -> dict[str, Any]:
    """The fields of a claim's evidence that are counted on its own shadows. It is tested against `arms`."""
    decisions = Decisions(*(values[..., [place]] for values in vars(held_out).values()))
    resamples = Resamples.draw(len(decisions.arms), [0])
    fields: dict[str, Any] = {"rates": rates(decisions, resamples)}
    if weakest := _weakest_arm(decisions, resamples, arms):
        fields["weakest_arm"], fields["rates"].attribute["H01"] = weakest
        attributed, of_arm = decisions.attribute, decisions.arms == weakest[0]
        fields["lr_plus"] = lr_plus(attributed[:, World.H10], attributed[:, World.H01], resamples, of_arm)
    return fields


def pooled(groups: Mapping[tuple[int, ...], Decisions], clusters: np.ndarray, tested: Sequence[Arm]) -> Pooled:
    """`groups` is keyed by the numbers of its targets, and `clusters` labels every target."""
    parts = []
    for numbers, of_group in groups.items():
        wide = [np.zeros((*values.shape[:-1], len(clusters)), values.dtype) for values in vars(of_group).values()]
        for values, narrow in zip(wide, vars(of_group).values(), strict=True):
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


def _rate_of(flagged: Sequence[bool]) -> Rate:
    return exact_rate(sum(flagged), len(flagged))


def alternative_rates(groups: Sequence[Mapping[str, Mapping[str, list[bool]]]]) -> dict[str, dict[str, Rate]]:
    """Over every pair of a claim and a version. Each decision is taken as independent."""
    flags: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for group in groups:
        for finding, by_world in group.items():
            for world, decisions in by_world.items():
                flags[finding][world] += decisions
    return {
        finding: {world: _rate_of(flagged) for world, flagged in by_world.items() if flagged}
        for finding, by_world in flags.items()
    }


def verbatim_rates(groups: Sequence[tuple[list[bool], list[float]]]) -> dict[str, Any]:
    """The fields of `Pooled`, from each group's held-out bounds. Each decision is taken as independent."""
    too_high = [flag for flags, _ in groups for flag in flags]
    bounds = [bound for _, of_group in groups for bound in of_group]
    return {"verbatim_too_high": _rate_of(too_high), "verbatim_median": float(np.median(bounds))} if bounds else {}
