"""One reading for each token, from its lifts under each signal. Shadows show how to weigh them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fourworld._audit.calibrators.tails import MIN_SPREAD, Values
from fourworld._audit.evidence.layout import Layout, Numbers
from fourworld._shadows.design import World

# They bear on power only, since every threshold is a rank.
SHRINKAGE = 0.3  # of the signals' covariance toward its diagonal
PRIOR_SHADOWS = 10  # a token's variance is shrunk toward its bin's, with this weight
PRIOR_EXPOSURES = 4  # and its effect, with this one


@dataclass(frozen=True)
class Readings:
    """(..., tokens), of some models. Indexing chooses models."""

    lifts: Values  # in standard deviations
    effects: Values  # the lift to expect where it was
    traces: Values  # the lift, weighted by how far training moves such a token
    outputs: Values  # the first signal as it was stored, less its mean on the controls

    def __getitem__(self, models: Any) -> Self:
        return type(self)(*(values[models] for values in vars(self).values()))

    @classmethod
    def stacked(cls, parts: list[Self]) -> Self:
        return cls(*map(np.stack, zip(*(vars(part).values() for part in parts), strict=True)))


def _discriminant(effects: Values, noises: Sequence[Values]) -> Values:
    """Fisher's weights, of which none may count against a record, scaled so that the noise has a spread of 1.

    `effects` is (signals,), and each world's noise is (samples, signals). If no signal has an effect, all count alike.
    """
    covariance = np.mean([noise.T @ noise / len(noise) for noise in noises], axis=0)
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(covariance.diagonal())
    weights = (np.linalg.pinv(shrunk) @ effects).clip(min=0)
    if not weights.any():
        weights = np.ones_like(weights)
    return weights / max(np.sqrt(weights @ covariance @ weights), MIN_SPREAD)


@dataclass(frozen=True)
class Profile:
    weights: Values  # (tokens, signals)
    effects: Values  # (tokens,)
    importance: Values  # (tokens,): the effect of tokens that are as likely, with a mean of 1

    @classmethod
    def without_shadows(cls, tokens: int, signals: int) -> Self:
        """Nothing shows how to weigh the signals, so the strongest is read alone."""
        return cls(np.tile(np.eye(signals)[-1], (tokens, 1)), np.ones(tokens), np.ones(tokens))

    @classmethod
    def of(cls, layout: Layout, bins: Numbers, lifts: Values) -> Self:
        """`lifts` is (blocks, 4 worlds, tokens, signals)."""
        blocks, left_out = len(lifts), lifts[:, World.H00]
        gains = (lifts[:, World.H10] - left_out).mean(axis=0)
        is_target = layout.work_of_token < len(layout.targets)

        weights, typical = np.zeros_like(gains), np.zeros(len(gains))
        for in_bin in (bins == number for number in range(bins.max() + 1)):
            trained = in_bin & is_target if (in_bin & is_target).any() else is_target
            gain = gains[trained].mean(axis=0)
            noises = left_out[:, in_bin], lifts[:, World.H10, trained] - gain
            weights[in_bin] = of_bin = _discriminant(gain, list(map(np.concatenate, noises)))
            typical[in_bin] = max(gain @ of_bin, MIN_SPREAD)

        variances = (left_out * weights).sum(axis=-1).var(axis=0, ddof=1)
        spreads = np.sqrt(((blocks - 1) * variances + PRIOR_SHADOWS) / (blocks - 1 + PRIOR_SHADOWS))
        effects = (blocks * (gains * weights).sum(axis=-1) + PRIOR_EXPOSURES * typical) / (blocks + PRIOR_EXPOSURES)
        return cls(weights / spreads[:, None], effects.clip(min=0) / spreads, typical / typical.mean())

    def read(self, lifts: Values, outputs: Values) -> Readings:
        """`lifts` is (..., tokens, signals), and `outputs` is (..., tokens)."""
        weighted = (lifts * self.weights).sum(axis=-1)
        # A trace takes its bin's effect, because a token's own shares the error of its OUT level with its reading.
        traces = self.importance * weighted
        return Readings(weighted, np.broadcast_to(self.effects, weighted.shape), traces, outputs)
