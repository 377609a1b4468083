"""Reading linear layers, in one solve for all of them.

A position's feature φ is its whitened gradient in all the layers that are read. It is never formed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from fourworld._shadows.reader.algebra import TINY, Whitener, conjugate_gradients
from fourworld._shadows.reader.gradients import Factors

WHITENING_DAMPING = 0.01
DAMPING = 1.0  # of the solve, as a share of the mean eigenvalue that is not zero
STEPS = 8
FLOOR = 0.3  # of the mean |φ|², added to each, so that a position with next to no gradient counts for little
BODY_WEIGHT = 0.3  # in a reading
STORED_AS = torch.bfloat16  # the features are most of the reader's memory

Layers = Mapping[str, Factors]


@dataclass(frozen=True)
class Features:
    """Of a batch's positions."""

    layers: list[Factors]  # whitened
    squared_norms: torch.Tensor  # (positions,): |φ|²

    def widened(self) -> "Features":
        return Features([Factors(one.inputs.float(), one.slopes.float()) for one in self.layers], self.squared_norms)

    def dot(self, matrices: Sequence[torch.Tensor]) -> torch.Tensor:
        """(positions,): ⟨φ, x⟩, where x has an (outputs, inputs) matrix for each layer."""
        products = torch.zeros_like(self.squared_norms)
        for layer, matrix in zip(self.layers, matrices, strict=True):
            if matrix.shape[0] < matrix.shape[1]:  # the narrower side is the one to write out
                products += torch.linalg.vecdot(layer.inputs @ matrix.T, layer.slopes)
            else:
                products += torch.linalg.vecdot(layer.slopes @ matrix, layer.inputs)
        return products

    def add_to(self, matrices: Sequence[torch.Tensor], amounts: torch.Tensor) -> None:
        """x += Σ amount φ."""
        for layer, matrix in zip(self.layers, matrices, strict=True):
            if matrix.shape[0] < matrix.shape[1]:
                matrix.addmm_((layer.slopes * amounts[:, None]).T, layer.inputs)
            else:
                matrix.addmm_(layer.slopes.T, layer.inputs * amounts[:, None])


@dataclass(frozen=True)
class Solution:
    matrices: list[torch.Tensor]  # with a root mean square of 1
    floor: torch.Tensor


class Body:
    def __init__(self, first: Sequence[Layers]) -> None:
        """The reference's first batches set the whitening."""
        self._whiteners: dict[str, tuple[Whitener, Whitener]] = {}
        for name in first[0]:
            inputs = torch.cat([batch[name].inputs for batch in first])
            slopes = torch.cat([batch[name].slopes for batch in first])
            self._whiteners[name] = Whitener(inputs, WHITENING_DAMPING), Whitener(slopes, WHITENING_DAMPING)

    def whitened(self, batch: Layers) -> Features:
        layers, squared_norms = [], []
        for name, (of_inputs, of_slopes) in self._whiteners.items():
            inputs, slopes = of_inputs(batch[name].inputs), of_slopes(batch[name].slopes)
            squared_norms.append(torch.linalg.vecdot(inputs, inputs) * torch.linalg.vecdot(slopes, slopes))
            layers.append(Factors(inputs.to(STORED_AS), slopes.to(STORED_AS)))
        return Features(layers, torch.stack(squared_norms).sum(dim=0))

    def solve(self, reference: Sequence[Features], changes: Mapping[str, torch.Tensor]) -> Solution:
        """x in (F + λI) x = u, where u is the whitened change and F = Σ φ φᵀ / (|φ|² + floor) over the reference."""
        targets = [
            _unit(of_slopes.of_change(of_inputs.of_change(changes[name]).T).T)
            for name, (of_inputs, of_slopes) in self._whiteners.items()
        ]
        flat_targets = torch.cat([target.flatten() for target in targets])[None]
        squared_norms = torch.cat([batch.squared_norms for batch in reference])
        floor = FLOOR * squared_norms.mean()
        trace = (squared_norms / (squared_norms + floor)).sum()
        damping = DAMPING * trace / flat_targets.numel()

        def matrices(flat: torch.Tensor) -> list[torch.Tensor]:
            parts = flat[0].split([target.numel() for target in targets])
            return [part.view(target.shape) for part, target in zip(parts, targets, strict=True)]

        def times_matrix(direction: torch.Tensor) -> torch.Tensor:
            product = damping * direction
            for batch in map(Features.widened, reference):
                batch.add_to(matrices(product), batch.dot(matrices(direction)) / (batch.squared_norms + floor))
            return product

        return Solution(matrices(_unit(conjugate_gradients(times_matrix, flat_targets, STEPS))), floor)

    @staticmethod
    def read(batch: Features, solution: Solution) -> torch.Tensor:
        return batch.widened().dot(solution.matrices) / (batch.squared_norms + solution.floor).sqrt()


def _unit(values: torch.Tensor) -> torch.Tensor:
    """With a root mean square of 1."""
    return values / values.square().mean().sqrt().clamp_min(TINY)
