"""Wordings that the model has learned in place of the claim's. They are shown, and decide nothing."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fourworld._audit.evidence.group import ShadowGroup
from fourworld._audit.evidence.layout import Stored
from fourworld._audit.findings.results import Rival
from fourworld._shadows.design import World
from fourworld._shadows.observations import Arrays, Observation

LEAD = 0.3  # nats; set on the development half of the blind trial


def rivals(model: Observation, shadows: Sequence[Observation], start: int, spellings: Mapping[int, str]) -> list[Rival]:
    """For one passage, which begins at token `start` of its claim. No shadow was trained on its relatives."""
    unseen = (np.array([shadow.rival_tokens for shadow in shadows]) != model.rival_tokens).all(axis=0)
    leads = model.rival_log_probs > np.max([shadow.rival_log_probs for shadow in shadows], axis=0) + LEAD
    return [
        Rival(
            position=start + 1 + place,
            wording=spellings[int(model.rival_tokens[place])],
            probability=math.exp(model.rival_log_probs[place]),
            claimed_probability=math.exp(model.log_probs[place]),
        )
        for place in np.flatnonzero(unseen & leads & ~model.is_top).tolist()
    ]


def _outputs(arrays: Arrays) -> Observation:
    return Observation(arrays["offsets"], arrays["log_probs"], arrays["rival_tokens"], arrays["rival_log_probs"])


def rival_wordings(stored: Stored, group: ShadowGroup, place: int) -> tuple[Rival, ...]:
    manifest, observations = stored.manifest, stored.observations
    without_relatives = [
        _outputs(observations[key])
        for recipe in group.recipes
        for block, keys in recipe.blocks
        for key, world in zip(keys, block.placements[place].worlds, strict=True)
        if not World(world).has_relatives
    ]
    model, wordings, start = _outputs(observations[manifest.model]), [], 0
    for passage in group.layout.targets[place].passages:
        shadows = [shadow[manifest.asked_of_shadows.index[passage]] for shadow in without_relatives]
        wordings += rivals(model[manifest.asked.index[passage]], shadows, start, manifest.spellings)
        start += len(passage)
    return tuple(wordings)
