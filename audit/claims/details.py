"""What the report shows of one claim beside its findings. None of it decides anything."""

from typing import Any

import numpy as np

from fourworld._audit.calibrators.catalogue import Mode
from fourworld._audit.calibrators.lira import lira_online
from fourworld._audit.evidence.exposure import null_scores
from fourworld._audit.evidence.gaps import token_evidence
from fourworld._audit.evidence.group import Group, ShadowGroup
from fourworld._audit.evidence.layout import Stored
from fourworld._audit.evidence.verbatim.bound import best_supported
from fourworld._audit.evidence.versions import lacked_by
from fourworld._audit.evidence.wordings import rival_wordings
from fourworld._audit.findings.results import Distribution, OtherMethod, Token
from fourworld._audit.metrics.bootstrap import Resamples
from fourworld._audit.metrics.separation import effects
from fourworld._audit.modalities.text.manifest import Claim
from fourworld._shadows.design import World

MIN_DESCRIBED_BLOCKS = 3
SHOWN_QUANTILES = np.linspace(0, 1, 51)  # of the controls, which may be thousands


def _among_controls(group: Group, place: int) -> dict[str, Any]:
    of_controls, *_ = null_scores(group.model, place).values()
    trace = group.model.readings.traces[group.layout.tokens(place)].mean()
    shown = {"controls": np.quantile(of_controls, SHOWN_QUANTILES).tolist()}
    return {"distributions": {"whole": Distribution(model=trace, worlds=shown)}}


def _among_shadows(group: ShadowGroup, place: int) -> dict[str, Any]:
    """Each score by world, and LiRA in both modes and Rexact as the published study defines them."""
    scores, null = group.scores, group.test.null
    names = [name for name in scores if name != "lead" or group.test.has_known[place]]
    model, loss = scores["loss"][[place]], null["loss"][..., [place]]
    fields: dict[str, Any] = {
        "distributions": {name: Distribution.of(scores[name], null[name], place) for name in names},
        "lira": {Mode.CLEAN.value: lira_online(model, loss[:, World.H10], loss[:, World.H00]).item()},
    }
    near = loss[group.test.is_nearest_arm[:, place]]
    if len(near) >= MIN_DESCRIBED_BLOCKS:
        fields["lira"][Mode.FAMILY.value] = lira_online(model, near[:, World.H11], near[:, World.H01]).item()
        fields["rexact"] = effects(near, Resamples.draw(len(near), [0])).get("rexact")
    if group.resolutions is not None and np.isfinite(group.resolutions[place]):
        fields["resolution_tokens"] = int(group.resolutions[place])
    return fields


def _token_by_token(group: Group, claim: Claim, place: int, verbatim: float) -> dict[str, Any]:
    target, readings = group.layout.targets[place], group.model.readings
    ends = np.cumsum([len(passage) - 1 for passage in target.passages])[:-1]
    passages = np.split(group.layout.tokens(place), ends)
    evidence = np.concatenate([token_evidence(readings.lifts[part], readings.effects[part]) for part in passages])
    is_novel = lacked_by(target.passages, target.version_passages(None)) & bool(target.relatives)

    # The first token of a passage is not scored. In a run, it goes with the second.
    firsts = np.append(0, ends)
    supported = best_supported(np.insert(evidence, firsts, evidence[firsts]), verbatim)
    columns = claim.pieces, np.insert(evidence, firsts, 0), np.insert(is_novel, firsts, False), supported
    tokens = [
        Token.model_validate(dict(zip(Token.model_fields, row, strict=True))) for row in zip(*columns, strict=True)
    ]
    return {"tokens": tokens, "novel_tokens": int(is_novel.sum()) if target.relatives else None}


def details(stored: Stored, group: Group, claim: Any, alpha: float, verbatim: float) -> dict[str, Any]:
    """Fields of the claim's evidence. `verbatim` is the share of a text that may be marked."""
    place, fields = group.layout.numbers.index(claim.target), {}
    for name, p in (("ordinary", group.p_values.ordinary), ("worst_case", group.p_values.worst_case)):
        if p is not None:
            fields[name] = OtherMethod(flagged=p[place] <= alpha, p_value=p[place])
    described = _among_shadows(group, place) if isinstance(group, ShadowGroup) else _among_controls(group, place)
    if isinstance(claim, Claim):
        described |= _token_by_token(group, claim, place, verbatim)
        if isinstance(group, ShadowGroup):
            described["rivals"] = rival_wordings(stored, group, place)
    return fields | described
