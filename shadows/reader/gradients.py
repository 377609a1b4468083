"""Each position's gradient, kept as the two vectors whose outer product it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from fourworld._families.rows import Row
from fourworld._shadows.engine.fast import fits_fast_path
from fourworld._shadows.engine.products import FastProducts
from fourworld._shadows.engine.unpadded import Batch, hidden_states
from fourworld._shadows.models.architectures import at_every_position, head_inputs, table_names
from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader.layers import experts_inputs, is_experts, linear_layers, product_in

BATCH_TOKENS = 512
TRIED_TOKENS = 11
FIRST_TRIED_TOKEN = 5  # lower ones are often special
HEAD_POSITIONS = 256  # whose logits are held at once


@dataclass(frozen=True)
class Factors:
    """Of a linear layer. A position's gradient is its row of `slopes` times its row of `inputs`."""

    inputs: torch.Tensor  # (positions, inputs)
    slopes: torch.Tensor  # (positions, outputs): the log-likelihood's gradient at the layer's output


@dataclass(frozen=True)
class Lookups:
    """Of a table with a row for each token. A position's gradient is a vector in one row."""

    tokens: torch.Tensor  # (positions,)
    vectors: torch.Tensor  # (positions, width)
    strengths: torch.Tensor  # (positions,), from 0 to 1


@dataclass(frozen=True)
class Gradients:
    """An LM's position is a token that has a successor, so there are as many as tokens that have a predecessor."""

    layers: dict[str, Factors]
    tables: dict[str, Lookups]
    positions: int


def batches(rows: Sequence[Row]) -> Iterator[tuple[Row, ...]]:
    batch: list[Row] = []
    for row in rows:
        if batch and (len(batch) + 1) * max(map(len, [*batch, row])) > BATCH_TOKENS:
            yield tuple(batch)
            batch = []
        batch.append(row)
    yield tuple(batch)


@dataclass(frozen=True)
class _Call:
    """Of a module."""

    arguments: tuple[Any, ...]
    named: dict[str, Any]
    product: torch.Tensor | None  # what its weights gave

    @property
    def inputs(self) -> torch.Tensor:
        return self.arguments[0] if self.arguments else next(iter(self.named.values()))


@contextmanager
def _recording(model: Model, names: Iterable[str]) -> Iterator[dict[str, list[_Call]]]:
    calls: dict[str, list[_Call]] = {name: [] for name in names}
    embeddings = table_names(model)[0]

    def record(name: str, module: torch.nn.Module, arguments: tuple[Any, ...], named: Any, output: Any) -> Any:
        calls[name].append(_Call(arguments, named, product_in(output, module, arguments)))
        if name == embeddings:  # gradients begin here, and some models scale it in place
            return output.requires_grad_().clone()
        return None

    with ExitStack() as hooks:
        for name in calls:
            hook = model.get_submodule(name).register_forward_hook(partial(record, name), with_kwargs=True)
            hooks.enter_context(hook)
        yield calls


@torch.no_grad()
def dense_layers(model: Model) -> list[str]:
    """The layers through which every position goes once, found by trying it.

    An encoder's are not among them, nor a vision tower's, nor those of experts that are modules of their own.
    """
    layers, tokens = linear_layers(model), tuple(range(FIRST_TRIED_TOKEN, FIRST_TRIED_TOKEN + TRIED_TOKENS))
    with _recording(model, layers) as calls:
        if model.get_output_embeddings() is None:
            model.base_model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False)
        else:
            head_inputs(model, tokens)

    def is_dense(name: str) -> bool:
        if len(calls[name]) != 1 or (product := calls[name][0].product) is None:
            return False
        return is_experts(layers[name]) or product.shape[:-1].numel() == TRIED_TOKENS

    return list(filter(is_dense, layers))


class Passes:
    """Forward and back through a causal LM whose own weights need no gradients."""

    def __init__(self, model: Model, downs: Mapping[str, torch.Tensor | None]) -> None:
        """`downs` has the layers that are read, each with LoRA's A if it has one."""
        self._model, self._downs = model, downs
        self._tables = table_names(model)
        self._is_fast: dict[int, bool] = {}

    def _fits_fast_path(self, tokens: int) -> bool:
        """Tried once for each power of two. A long text may outgrow a window of attention, which that path lacks."""
        bound = 2 ** tokens.bit_length()
        if bound not in self._is_fast:
            self._is_fast[bound] = fits_fast_path(self._model, bound)
        return self._is_fast[bound]

    def _states(self, rows: Sequence[Row], is_fast: bool) -> torch.Tensor:
        """(positions, width): the head's input. No layer sees padding."""
        model = self._model
        if is_fast:
            batch = Batch([row.tokens for row in rows], model.device)
            return hidden_states(model, model.get_input_embeddings()(batch.inputs), batch)
        return torch.cat([head_inputs(model, row.tokens[:-1]) for row in rows])

    def _head(self, states: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each label's probability, and the gradient of its logarithm at its state. A cap on the logits is left out."""
        head = self._model.get_output_embeddings()
        label_probs, slopes = [], []
        for some_states, some_labels in zip(states.split(HEAD_POSITIONS), labels.split(HEAD_POSITIONS), strict=True):
            with FastProducts():
                probs = head(some_states).softmax(dim=1)
            label_probs.append(probs.gather(1, some_labels[:, None])[:, 0])
            slopes.append(head.weight[some_labels] - probs @ head.weight)
        return torch.cat(label_probs), torch.cat(slopes)

    def _factors(self, name: str, call: _Call, slopes: torch.Tensor, positions: int) -> Factors:
        layer, down = self._model.get_submodule(name), self._downs[name]
        inputs, slopes = call.inputs.detach().flatten(0, -2), slopes.flatten(0, -2)
        if is_experts(layer):
            # Llama 4 has a row for each position and expert, and adds them up afterwards.
            of_experts = experts_inputs(layer, down, call.arguments, call.named)
            inputs, slopes = of_experts.view(-1, positions, slopes.shape[1]).sum(dim=0), slopes[:positions]
        elif down is not None:
            inputs = inputs @ down.T
        return Factors(at_every_position(inputs, positions), at_every_position(slopes, positions))

    @torch.no_grad()
    def gradients(self, rows: Sequence[Row]) -> Gradients:
        """Of the log-likelihood of the tokens that carry loss."""
        model, (embeddings, head) = self._model, self._tables
        is_fast = self._fits_fast_path(max(map(len, rows)))
        with _recording(model, (embeddings, *self._downs)) as calls, torch.enable_grad():
            states = self._states(rows, is_fast)

        labels = torch.tensor([token for row in rows for token in row.tokens[1:]], device=model.device)
        has_loss = torch.tensor([flag for row in rows for flag in row.has_loss], device=model.device)
        label_probs, state_slopes = self._head(states.detach(), labels)
        products: list[Any] = [call.product for of_module in calls.values() for call in of_module]
        slopes = iter(torch.autograd.grad(states, products, state_slopes * has_loss[:, None], materialize_grads=True))

        lengths = [len(labels)] if is_fast else [len(row) - 1 for row in rows]  # of each call
        vectors = torch.cat([at_every_position(next(slopes).flatten(0, -2), length) for length in lengths])
        layers = {}
        for name in self._downs:
            of_calls = zip(calls[name], lengths, strict=True)
            layers[name] = _end_to_end([self._factors(name, call, next(slopes), length) for call, length in of_calls])
        tokens = torch.tensor([token for row in rows for token in row.tokens[:-1]], device=model.device)
        tables = {
            embeddings: Lookups(tokens, vectors, vectors.any(dim=1).float()),
            head: Lookups(labels, states.detach(), (1 - label_probs) * has_loss),
        }
        return Gradients(layers, tables, len(labels))


def _end_to_end(calls: Sequence[Factors]) -> Factors:
    return Factors(torch.cat([call.inputs for call in calls]), torch.cat([call.slopes for call in calls]))
