"""Allowing for the number of claims. One that has no p-value still counts among those that were tried."""

from collections.abc import Callable, Sequence

from scipy.stats import false_discovery_control

from fourworld._audit.calibrators.tails import Values, holm
from fourworld._audit.findings.results import ClaimResult


def _adjusted(p_values: Sequence[float | None], method: Callable[[list[float]], Values] = holm) -> list[float | None]:
    adjusted = method([1.0 if p is None else p for p in p_values]).reshape(-1).tolist()
    return [None if p is None else raised for p, raised in zip(p_values, adjusted, strict=True)]


def with_adjusted_p_values(claims: Sequence[ClaimResult]) -> tuple[ClaimResult, ...]:
    """By Holm's method, and for exposure by Benjamini and Hochberg's too.

    Theirs holds because ranks among shared controls are positively dependent (Bates et al., arXiv:2104.08279).
    """
    of_verdicts = _adjusted([claim.p_value for claim in claims])
    exposures = [claim.exposure.p_value for claim in claims]
    of_exposures = zip(_adjusted(exposures), _adjusted(exposures, false_discovery_control), strict=True)
    of_alternatives = iter(_adjusted([one.p_value for claim in claims for one in claim.alternatives]))
    adjusted = []
    for claim, verdict_p, (exposure_p, q_value) in zip(claims, of_verdicts, of_exposures, strict=True):
        exposure = claim.exposure.model_copy(update={"holm_p_value": exposure_p, "q_value": q_value})
        alternatives = tuple(
            one.model_copy(update={"holm_p_value": next(of_alternatives)}) for one in claim.alternatives
        )
        changes = {"holm_p_value": verdict_p, "exposure": exposure, "alternatives": alternatives}
        adjusted.append(claim.model_copy(update=changes))
    return tuple(adjusted)
