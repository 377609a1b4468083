"""The trial's decisions against its secrets."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.stats import binomtest

from fourworld import AuditResult, ClaimResult, Verdict
from fourworld._audit.metrics.bootstrap import Resamples, rate
from fourworld._shadows.design import World

Outcomes = dict[str, dict[str, float]]  # by claim, then by decision: a flag, or the figure of a BOUND

DISTINCT_PAIRS = 5  # of tokens, that a claim has and its reprint lacks
BOUND = "median verbatim bound"


def _findings(claim: ClaimResult, covered: float | None) -> dict[str, float]:
    assert claim.evidence
    decisions: dict[str, float] = {"attribute": claim.verdict is Verdict.ATTRIBUTE, "exposure": claim.exposure.found}
    if claim.alternatives:
        decisions |= {finding: bool(claim.versions(finding)) for finding in ("excluded", "favoured")}
    if (claim.evidence.novel_tokens or 0) >= DISTINCT_PAIRS:
        decisions[f"excluded, of those that differ in {DISTINCT_PAIRS} pairs or more"] = decisions["excluded"]
    if covered is not None:
        bound = claim.verbatim_at_least or 0.0
        decisions |= {"verbatim bound too high": bound > covered, BOUND: bound}
    return decisions


def outcomes(
    result: AuditResult, variants: Mapping[str, AuditResult] | None = None, covered: Mapping[str, float] | None = None
) -> Outcomes:
    """`variants` are other analyses of the audit, by what sets them apart. `covered` is each claim's true share."""
    by_claim = {}
    for number, claim in enumerate(result.claims):
        assert claim.evidence
        others = [p for name, p in claim.evidence.p_values.items() if name != "made-up-pair"]
        true_share = covered[claim.id] if covered else None
        decisions = by_claim[claim.id] = {
            **_findings(claim, true_share),
            "attribute or record-or-relative": claim.verdict.exposed,
            "abstain": claim.verdict is Verdict.ABSTAIN,
            "attribute with --no-pair-arm": claim.verdict.exposed and max(others) <= result.alpha,
            "known relatives rejected": claim.rejects_known_relatives(result.alpha),
            "clean LiRA": claim.evidence.ordinary.flagged,
            "worst-case calibration": bool(claim.evidence.worst_case and claim.evidence.worst_case.flagged),
            "rival wording shown": bool(claim.evidence.rivals),
        }
        for difference, variant in (variants or {}).items():
            of_variant = _findings(variant.claims[number], true_share)
            decisions |= {f"{name} {difference}": outcome for name, outcome in of_variant.items()}
    return by_claim


def _median(values: np.ndarray, counted: np.ndarray) -> dict[str, Any]:
    """Both are (models, claims). The interval resamples each axis."""
    rng, values = np.random.default_rng(0), np.where(counted, values, np.nan)
    draws = (np.ix_(*(rng.integers(size, size=size) for size in values.shape)) for _ in range(1000))
    low, high = np.nanquantile([np.nanmedian(values[draw]) for draw in draws], [0.025, 0.975])
    return {"value": np.nanmedian(values), "low": low, "high": high, "k": (values > 0).sum(), "n": counted.sum()}


def tally(condition: str, secrets: Sequence[dict[str, World]], audits: Sequence[Outcomes]) -> list[dict[str, Any]]:
    """A row for each decision and world. Intervals resample both the target models and the claims."""
    claims = list(audits[0])
    worlds = np.array([[secret.get(claim, -1) for claim in claims] for secret in secrets])
    resamples = Resamples.draw(len(secrets), np.arange(len(claims)))
    rows = []
    for decision in dict.fromkeys(name for decisions in audits[0].values() for name in decisions):
        values = np.array([[audit[claim].get(decision, False) for claim in claims] for audit in audits])
        is_made = np.array([decision in audits[0][claim] for claim in claims])
        for world in World:
            counted = (worlds == world) & is_made
            figure = _median(values, counted) if decision.startswith(BOUND) else dict(rate(values, resamples, counted))
            rounded = {name: round(value, 4) for name, value in figure.items()}
            rows.append({"condition": condition, "decision": decision, "world": world.name} | rounded)
    return rows


def is_unlike_shadows(result: AuditResult) -> bool:
    return any(warning.kind == "model-unlike-shadows" for warning in result.warnings)


def tally_models(condition: str, decision: str, flagged: Sequence[bool]) -> dict[str, Any]:
    """The row of a decision that is made once for each target model, with an exact interval."""
    k, n = sum(flagged), len(flagged)
    low, high = binomtest(k, n).proportion_ci()
    figure = {"value": round(k / n, 4), "low": round(low, 4), "high": round(high, 4), "k": k, "n": n}
    return {"condition": condition, "decision": decision, "world": "models"} | figure


def show(rows: Sequence[dict[str, Any]]) -> None:
    for (condition, decision), of_decision in groupby(rows, itemgetter("condition", "decision")):
        figure = "{value:.0%}" if decision.startswith(BOUND) else "{k}/{n}"
        cells = (f"{row['world']} {figure.format(**row)}" for row in of_decision)
        print(f"({condition}) {decision:40}", *cells, sep="  ", flush=True)
