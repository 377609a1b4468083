"""The fast path: an unpadded body, a fused head, and only those embedding rows that the records use."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property

import torch
from transformers.activations import NewGELUActivation

from fourworld._families.shingles import Tokens
from fourworld._shadows.engine.adapters import RoundedAdapters
from fourworld._shadows.engine.head import FusedHead
from fourworld._shadows.engine.plain import plain_logits
from fourworld._shadows.engine.unpadded import Batch, hidden_states
from fourworld._shadows.models.loading import Model
from fourworld._shadows.packing import Example, rows_of

# Narrower bodies run no faster in bfloat16, and rounding moves their log-probabilities most.
MIN_BFLOAT16_WIDTH = 512
LOGIT_TOLERANCE = 1e-3  # of the largest logit. On Pythia, rounding alone reaches a tenth of this.


class FastPath:
    def __init__(self, model: Model, records: Sequence[Example], *, bfloat16: bool = False) -> None:
        self._model = model
        self._embedding = model.get_input_embeddings()
        head = model.get_output_embeddings().weight
        self._head = FusedHead(head, torch.bfloat16 if bfloat16 else torch.float32)
        self._autocast = bfloat16 and head.shape[1] >= MIN_BFLOAT16_WIDTH
        self._adapters = RoundedAdapters(model.base_model).used if self._autocast else nullcontext
        self._table = self._embedding.weight
        self._rows: torch.Tensor | None = None
        if self._table is not head and self._table.requires_grad:
            # A row that no record uses has no gradient, so AdamW only decays it.
            used = {token for row in rows_of(records) for token in row.tokens}
            self._rows = torch.tensor(sorted(used), device=model.device)
            self._table = torch.nn.Parameter(self._table.detach()[self._rows])
        self._body = [p for p in model.parameters() if p is not head and p is not self._embedding.weight]
        self._tables = [head] if self._rows is None else [head, self._table]

    def parameters(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self._body + self._tables if parameter.requires_grad]

    @cached_property
    def _may_share(self) -> bool:
        """Under dropout each record must have masks of its own, even on an opening that others have too."""
        return not _draws_at_random(self._model)

    def backward(self, records: Sequence[Example]) -> torch.Tensor:
        """Set the gradients of the batch's mean token loss, and return that loss."""
        sequences = rows_of(records)
        batch = Batch([row.tokens for row in sequences], self._model.device, share=self._may_share)
        has_loss = torch.tensor([flag for row in sequences for flag in row.has_loss], device=self._model.device)
        for parameter in self._body:
            parameter.grad = None
        rows = batch.inputs
        if self._rows is not None:
            rows = torch.searchsorted(self._rows, rows)
            self._table.grad = torch.zeros_like(self._table)
        embeddings = self._table.detach()[rows].requires_grad_(self._table.requires_grad)
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=self._autocast), self._adapters():
            hidden = hidden_states(self._model, embeddings, batch)[has_loss]
        loss, hidden_grad = self._head.backward(hidden, batch.labels[has_loss])
        hidden.backward(hidden_grad)
        if embeddings.grad is not None:
            if self._embedding.padding_idx is not None:
                embeddings.grad[batch.inputs == self._embedding.padding_idx] = 0
            self._table.grad.index_add_(0, rows, embeddings.grad)
        return loss

    @torch.no_grad()
    def finish(self, decay: float) -> None:
        """Put the trained rows back. `decay` is the product of every step's weight decay."""
        if self._rows is not None:
            self._embedding.weight.mul_(decay).index_copy_(0, self._rows, self._table)


def fast_states(model: Model, records: Sequence[Tokens], *, share: bool = False) -> torch.Tensor:
    """The head's input, for each token that has a predecessor."""
    batch = Batch(records, model.device, share=share)
    return hidden_states(model, model.get_input_embeddings()(batch.inputs), batch)


@torch.no_grad()
def _draws_at_random(model: Model) -> bool:
    """Found by trying it, since some models' dropout is in no layer of its own. It uses up no random number."""
    device, next_draws = model.device, []
    for runs_model in (False, True):
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            if runs_model:
                fast_states(model, [(5, 9)])
            next_draws.append(torch.rand(4, device=device))
    return not torch.equal(*next_draws)


def fuse_activations(model: Model) -> Model:
    """transformers writes GPT-2's activation as eight operations. torch has the same function as one."""
    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))
    return model


def _states_after_nan(model: Model, records: Sequence[Tokens]) -> torch.Tensor:
    """A layer that reads across records, as a convolution does, spreads NaN from an earlier one however faintly."""
    batch, count = Batch([records[0], *records], model.device), len(records[0]) - 1
    embeddings = model.get_input_embeddings()(batch.inputs)
    embeddings[:count] = torch.nan
    return hidden_states(model, embeddings, batch)[count:]


@torch.no_grad()
def fits_fast_path(model: Model, max_tokens: int) -> bool:
    """Whether the model computes what the fast path assumes, found by trying it. The model must be in eval mode."""
    head, config = model.get_output_embeddings(), model.config
    # What a few short records would not show: local attention, capped logits, and a router's extra loss.
    windows = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    extras = ("attn_logit_softcapping", "final_logit_softcapping", "output_router_logits")
    if (
        config.is_encoder_decoder
        or type(head) is not torch.nn.Linear
        or head.bias is not None
        or type(model.get_input_embeddings()) is not torch.nn.Embedding
        or not model.is_backend_compatible()
        or any(window and window < max_tokens for window in windows)
        or any(getattr(config, name, None) for name in extras)
    ):
        return False
    records = [(5, 9, 2, 7, 7, 3), (4, 8, 6), (9, 1, 5, 2)]
    try:
        fast = head(_states_after_nan(model, records))
    except (TypeError, ValueError, KeyError, AttributeError, RuntimeError):
        return False
    plain = torch.cat(list(plain_logits(model, records)))
    return fast.shape == plain.shape and bool((fast - plain).abs().max() <= LOGIT_TOLERANCE * plain.abs().max())
