"""Whitening, and conjugate gradients."""

from collections.abc import Callable

import torch

BLOCK_COLUMNS = 384
TINY = torch.finfo(torch.float32).tiny


class Whitener:
    """From vectors whose second moment is M: with S = diag(M)^½, B Bᵀ = (S⁻¹ M S⁻¹ + damping)⁻¹."""

    def __init__(self, vectors: torch.Tensor, damping: float) -> None:
        # In place where that can be, since each matrix of a wide layer takes a gigabyte.
        moment = (vectors.T @ vectors).div_(len(vectors))
        scale = moment.diagonal().sqrt()
        # A coordinate that was always zero has no scale to be judged by, and is left out.
        self._inverse_scale = torch.where(scale > 0, 1 / scale, 0)
        correlation = moment.mul_(self._inverse_scale[:, None]).mul_(self._inverse_scale)
        correlation.diagonal().add_(damping)
        lower = torch.linalg.cholesky(correlation)
        identity = correlation.zero_().fill_diagonal_(1).T
        self._basis = torch.linalg.solve_triangular(lower.T, identity, upper=True, out=identity)

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        """Bᵀ S⁻¹ times each row."""
        return self.of_change(vectors * self._inverse_scale)

    def of_change(self, change: torch.Tensor) -> torch.Tensor:
        """Bᵀ times each row. Adam has already divided a change of weights by about S."""
        # B is upper triangular, so nearly half of the product would be with zeros.
        stops = range(BLOCK_COLUMNS, len(self._basis) + BLOCK_COLUMNS, BLOCK_COLUMNS)
        return torch.cat([change[:, :stop] @ self._basis[:stop, stop - BLOCK_COLUMNS : stop] for stop in stops], dim=1)


def whitened_change(change: torch.Tensor, of_inputs: Whitener, of_slopes: Whitener) -> torch.Tensor:
    """Of a layer: (outputs, inputs), with a root mean square of 1."""
    matrix = of_slopes.of_change(of_inputs.of_change(change).T).T.contiguous()
    return matrix / matrix.square().mean().sqrt().clamp_min(TINY)


def conjugate_gradients(
    times_matrix: Callable[[torch.Tensor], torch.Tensor], targets: torch.Tensor, steps: int
) -> torch.Tensor:
    """Solves a positive definite system for each row of `targets`, from zero (Hestenes and Stiefel 1952)."""

    def dot(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return (left * right).sum(dim=1, keepdim=True)

    solution, residual, direction = torch.zeros_like(targets), targets, targets
    error = dot(residual, residual)
    for _ in range(steps):
        product = times_matrix(direction)
        step = error / dot(direction, product).clamp_min(TINY)
        solution = solution + step * direction
        residual = residual - step * product
        error, last_error = dot(residual, residual), error
        direction = residual + error / last_error.clamp_min(TINY) * direction
    return solution
