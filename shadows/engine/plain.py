"""The plain path: the model's own forward pass on padded batches. It checks the fast path, and serves any model."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from families.shingles import Tokens
from shadows.models.loading import Model


def _padded(batch: Sequence[Tokens], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids and their mask. Padding goes on the right and is masked by length, never by token."""
    ids = pad_sequence([torch.tensor(record) for record in batch], batch_first=True)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(record) for record in batch])[:, None]
    return ids.to(device), mask.to(device)


class PlainPath:
    def __init__(self, model: Model, *, bfloat16: bool = False) -> None:
        self._model = model
        # Under autocast small models gain no speed on a CPU, and their log-probabilities move.
        self._autocast = bfloat16 and model.device.type == "cuda"

    def parameters(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self._model.parameters() if parameter.requires_grad]

    def backward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """Set the gradients of the batch's mean token loss, and return that loss."""
        ids, mask = _padded(batch, self._model.device)
        self._model.zero_grad()
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=self._autocast):
            labels = ids.masked_fill(~mask, -100)
            loss = self._model(input_ids=ids, attention_mask=mask.long(), labels=labels, use_cache=False).loss
        loss.backward()
        return loss.detach()

    def finish(self, decay: float) -> None:
        """Nothing is left to do: the optimizer held the model's own parameters."""


def plain_logits(model: Model, batch: Sequence[Tokens]) -> Iterator[torch.Tensor]:
    """(positions, vocabulary) for each token that has a predecessor, a record at a time."""
    ids, mask = _padded(batch, model.device)
    logits = model(input_ids=ids, attention_mask=mask.long(), use_cache=False).logits
    for row, record in zip(logits, batch, strict=True):
        yield row[: len(record) - 1]
