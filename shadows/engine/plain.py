"""The plain path: the model's own forward pass on padded batches. It checks the fast path, and serves any model."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Generic

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from fourworld._families.chunks import chunks
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.engine.loop import Losses, T
from fourworld._shadows.models.architectures import next_logits
from fourworld._shadows.models.loading import Model
from fourworld._shadows.packing import Example, rows_of

IGNORED = -100  # the label of padding, and of a token that carries no loss


def model_inputs(model: Model, batch: Sequence[Tokens], pad: int = 0) -> dict[str, torch.Tensor]:
    """Padding goes on the right and is masked by length, never by token."""
    ids = pad_sequence([torch.tensor(record) for record in batch], batch_first=True, padding_value=pad)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(record) for record in batch])[:, None]
    return {"input_ids": ids.to(model.device), "attention_mask": mask.long().to(model.device)}


def padded_labels(rows: Sequence[Row], device: torch.device) -> torch.Tensor:
    """(rows, the longest), as transformers takes them: not yet shifted."""
    labels = [torch.tensor(row.tokens).where(torch.tensor([False, *row.has_loss]), IGNORED) for row in rows]
    return pad_sequence(labels, batch_first=True, padding_value=IGNORED).to(device)


def _loss_tokens(example: Example) -> int:
    return sum(sum(row.has_loss) for row in rows_of([example]))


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
        total = sum(map(self._weight, batch))
        shares = []
        for part in chunks(batch, self._micro_batch or len(batch)):
            share = self._losses(part).mean() * (sum(map(self._weight, part)) / total)
            share.backward()
            shares.append(share.detach())
        return torch.stack(shares).sum()

    def finish(self, decay: float) -> None:
        """Nothing is left to do: the optimizer held the model's own parameters."""


class PlainPath(LossPath[Example]):
    """A causal LM's mean token loss."""

    def __init__(self, model: Model, *, bfloat16: bool = False, micro_batch: int | None = None) -> None:
        # Under autocast small models gain no speed on a CPU, and their log-probabilities move.
        autocast = bfloat16 and model.device.type == "cuda"

        def loss(batch: Sequence[Example]) -> torch.Tensor:
            rows = rows_of(batch)
            inputs, labels = model_inputs(model, [row.tokens for row in rows]), padded_labels(rows, model.device)
            with torch.autocast(model.device.type, torch.bfloat16, enabled=autocast):
                return model(**inputs, labels=labels, use_cache=False).loss

        super().__init__(model, loss, micro_batch, weight=_loss_tokens)


def plain_logits(model: Model, batch: Sequence[Tokens]) -> Iterator[torch.Tensor]:
    """(positions, vocabulary) for each token that has a predecessor, a record at a time."""
    if model.config.is_encoder_decoder:
        yield from (next_logits(model, record[:-1]) for record in batch)
        return
    logits = model(**model_inputs(model, batch), use_cache=False).logits
    for row, record in zip(logits, batch, strict=True):
        yield row[: len(record) - 1]


def record_losses(model: Model, batch: Sequence[Example]) -> torch.Tensor:
    """Each example's mean token loss."""
    rows = rows_of(batch)
    logits, labels = plain_logits(model, [row.tokens for row in rows]), padded_labels(rows, model.device)
    sums = (
        cross_entropy(row_logits, row_labels[1 : len(row_logits) + 1], reduction="sum")
        for row_logits, row_labels in zip(logits, labels, strict=True)
    )
    totals = [reduce(torch.add, (next(sums) for _ in rows_of([example]))) for example in batch]
    return torch.stack([total / _loss_tokens(example) for total, example in zip(totals, batch, strict=True)])
