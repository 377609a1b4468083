"""What the two kinds of classifier share."""

from collections.abc import Iterable, Sequence
from typing import Generic

import torch

from families.errors import RunError
from shadows.engine.defences import served
from shadows.engine.loop import Losses, T
from shadows.observations import Logits
from shadows.recipe import Training


class MeanLossPath(Generic[T]):
    def __init__(self, model: torch.nn.Module, losses: Losses[T]) -> None:
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._losses = losses

    def parameters(self) -> list[torch.nn.Parameter]:
        return self._parameters

    def backward(self, batch: Sequence[T]) -> torch.Tensor:
        for parameter in self._parameters:
            parameter.grad = None
        loss = self._losses(batch).mean()
        loss.backward()
        return loss.detach()

    def finish(self, decay: float) -> None:
        """Nothing is left to do: the optimizer held the model's own parameters."""


def observed(batches: Iterable[torch.Tensor], recipe: Training | None) -> Logits:
    logits = torch.cat(list(batches))
    if not (finite := logits.isfinite().all(dim=1)).all():
        raise RunError(
            f"A classifier gave non-finite logits on query {int(finite.int().argmin()) + 1} of {len(logits)}. "
            "Its training has probably diverged; for a shadow, lower the recipe's learning_rate."
        )
    return Logits(served(logits, recipe).cpu().numpy())
