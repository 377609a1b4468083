"""The plain path: the model's own forward pass on padded batches. It checks the fast path, and serves any model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from families.shingles import Tokens
from shadows.engine.loop import Losses, T
from shadows.models.loading import Model

IGNORED = -100  # the label of padding


def model_inputs(model: Model, batch: Sequence[Tokens], pad: int = 0) -> dict[str, torch.Tensor]:
    """Padding goes on the right and is masked by length, never by token."""
    ids = pad_sequence([torch.tensor(record) for record in batch], batch_first=True, padding_value=pad)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(record) for record in batch])[:, None]
    return {"input_ids": ids.to(model.device), "attention_mask": mask.long().to(model.device)}


class LossPath(Generic[T]):
    """Autograd on the mean of what `losses` gives. In micro-batches, each record counts by its `weight`."""

    def __init__(
        self,
        model: torch.nn.Module,
        losses: Losses[T],
        micro_batch: int | None = None,
        weight: Callable[[T], int] = lambda _: 1,
    ) -> None:
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._losses, self._micro_batch, self._weight = losses, micro_batch, weight

    def parameters(self) -> list[torch.nn.Parameter]:
        return self._parameters

    def backward(self, batch: Sequence[T]) -> torch.Tensor:
        for parameter in self._parameters:
            parameter.grad = None
        size, total, shares = self._micro_batch or len(batch), sum(map(self._weight, batch)), []
        for part in (batch[start : start + size] for start in range(0, len(batch), size)):
            share = self._losses(part).mean() * (sum(map(self._weight, part)) / total)
            share.backward()
            shares.append(share.detach())
        return torch.stack(shares).sum()

    def finish(self, decay: float) -> None:
        """Nothing is left to do: the optimizer held the model's own parameters."""


class PlainPath(LossPath[Tokens]):
    """A causal LM's mean token loss."""

    def __init__(self, model: Model, *, bfloat16: bool = False, micro_batch: int | None = None) -> None:
        # Under autocast small models gain no speed on a CPU, and their log-probabilities move.
        autocast = bfloat16 and model.device.type == "cuda"

        def loss(batch: Sequence[Tokens]) -> torch.Tensor:
            inputs = model_inputs(model, batch)
            labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, IGNORED)
            with torch.autocast(model.device.type, torch.bfloat16, enabled=autocast):
                return model(**inputs, labels=labels, use_cache=False).loss

        super().__init__(model, loss, micro_batch, weight=lambda record: len(record) - 1)


def plain_logits(model: Model, batch: Sequence[Tokens]) -> Iterator[torch.Tensor]:
    """(positions, vocabulary) for each token that has a predecessor, a record at a time."""
    logits = model(**model_inputs(model, batch), use_cache=False).logits
    for row, record in zip(logits, batch, strict=True):
        yield row[: len(record) - 1]


def record_losses(model: Model, batch: Sequence[Tokens]) -> torch.Tensor:
    """Each record's mean token loss."""
    pairs = zip(plain_logits(model, batch), batch, strict=True)
    return torch.stack([cross_entropy(logits, torch.tensor(own[1:], device=model.device)) for logits, own in pairs])
