"""One reading from those of the parts. Held-out reference text shows how each reads where nothing was trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Share:
    weight: float
    knee: float  # in spreads. Beyond it a value grows only as its logarithm, since other texts teach a phrase too


BODY = Share(weight=2.0, knee=0.25)
HEAD = Share(weight=0.4, knee=1.0)
EMBEDDINGS = Share(weight=2.0, knee=20.0)
TIED_EMBEDDINGS = Share(weight=0.4, knee=20.0)  # their rows hold the head's gradients too


class _Standardiser:
    def __init__(self, untrained: torch.Tensor) -> None:
        self._centre = untrained.mean(dim=0)
        # The tails are heavy, so the spread is the mean distance, scaled to a normal's standard deviation.
        spread = (untrained - self._centre).abs().mean(dim=0) * math.sqrt(math.pi / 2)
        self._inverse_spread = torch.where(spread > 0, 1 / spread, 0)

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self._centre) * self._inverse_spread


class Blend:
    """Its arrays are (positions, parts)."""

    def __init__(self, shares: Sequence[Share], untrained: torch.Tensor) -> None:
        self._weights = untrained.new_tensor([share.weight for share in shares])
        self._knees = untrained.new_tensor([share.knee for share in shares])
        self._of_parts = _Standardiser(untrained)
        self._of_sum = _Standardiser(self._sum(untrained))

    def _sum(self, of_parts: torch.Tensor) -> torch.Tensor:
        drawn_in = self._knees * torch.asinh(self._of_parts(of_parts) / self._knees)
        return drawn_in @ self._weights

    def __call__(self, of_parts: torch.Tensor) -> torch.Tensor:
        return self._of_sum(self._sum(of_parts))
