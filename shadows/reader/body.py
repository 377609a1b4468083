"""Reading linear layers, in one solve for all of them.

A position's feature φ is its whitened gradient in all the layers that are read. It is never formed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from fourworld._shadows.reader.algebra import TINY, Whitener, whitened_change
from fourworld._shadows.reader.gradients import Factors

WHITENING_DAMPING = 0.01
DAMPING = 0.2  # of a position's |φ|² + floor
FLOOR = 0.3  # of the mean |φ|², so that a position with next to no gradient counts for little

Layers = Mapping[str, Factors]
Matrices = list[torch.Tensor]  # (outputs, inputs), for each layer


@dataclass(frozen=True)
class Features:
    """Of a batch's positions."""

    layers: list[Factors]  # whitened

    def squared_norms(self) -> torch.Tensor:
        """(positions,)."""
        of_layers = [one.inputs.square().sum(dim=1) * one.slopes.square().sum(dim=1) for one in self.layers]
        return torch.stack(of_layers).sum(dim=0)

    def gram(self) -> torch.Tensor:
        """(positions, positions): ⟨φ, φ⟩ of each pair."""
        of_layers = [(one.inputs @ one.inputs.T) * (one.slopes @ one.slopes.T) for one in self.layers]
        return torch.stack(of_layers).sum(dim=0)

    def dot(self, matrices: Matrices) -> torch.Tensor:
        """(positions,): ⟨φ, x⟩."""
        pairs = zip(self.layers, matrices, strict=True)
        of_layers = [torch.linalg.vecdot(one.inputs @ matrix.T, one.slopes) for one, matrix in pairs]
        return torch.stack(of_layers).sum(dim=0)

    def subtract_from(self, matrices: Matrices, amounts: torch.Tensor) -> None:
        """x −= Σ amount φ."""
        for layer, matrix in zip(self.layers, matrices, strict=True):
            matrix.addmm_((layer.slopes * amounts[:, None]).T, layer.inputs, alpha=-1)


class Body:
    def __init__(self, first: Sequence[Layers], held_out: Layers) -> None:
        """The reference's first batches set the whitening, and another sets the floor."""
        self._whiteners: dict[str, tuple[Whitener, Whitener]] = {}
        for name in held_out:
            inputs = torch.cat([batch[name].inputs for batch in first])
            slopes = torch.cat([batch[name].slopes for batch in first])
            self._whiteners[name] = Whitener(inputs, WHITENING_DAMPING), Whitener(slopes, WHITENING_DAMPING)
        self._floor = (FLOOR * self.whitened(held_out).squared_norms().mean()).clamp_min(TINY)

    def whitened(self, batch: Layers) -> Features:
        layers = []
        for name, (of_inputs, of_slopes) in self._whiteners.items():
            layers.append(Factors(of_inputs(batch[name].inputs), of_slopes(batch[name].slopes)))
        return Features(layers)

    def whitened_changes(self, changes: Mapping[str, torch.Tensor]) -> Matrices:
        return [whitened_change(changes[name], *whiteners) for name, whiteners in self._whiteners.items()]

    def explain_away(self, batch: Features, matrices: Matrices) -> None:
        """Takes from the change what a ridge regression on this batch of the reference explains.

        One sweep over the batches does as well as solving with all of them at once, and holds only one at a time.
        It is one pass of block Gauss-Seidel on that solve's dual.
        """
        gram = batch.gram()
        gram.diagonal().add_(DAMPING * (gram.diagonal() + self._floor))
        amounts = torch.cholesky_solve(batch.dot(matrices)[:, None], torch.linalg.cholesky(gram))
        batch.subtract_from(matrices, amounts[:, 0])

    def read(self, batch: Features, matrices: Matrices) -> torch.Tensor:
        return batch.dot(matrices) / (batch.squared_norms() + self._floor).sqrt()
