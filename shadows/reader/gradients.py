"""Each position's gradient, kept as the two vectors whose outer product it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch

from fourworld._families.rows import Row
from fourworld._shadows.engine.fast import fits_fast_path
from fourworld._shadows.engine.products import FastProducts
from fourworld._shadows.engine.unpadded import Batch, hidden_states
from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader.changes import linear_layers

BATCH_TOKENS = 512
TRIED_TOKENS = 11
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


def table_names(model: Model) -> tuple[str, ...]:
    """Of the input embeddings, and of the vocabulary head if there is one."""
    names = {module: name for name, module in model.named_modules()}
    tables = model.get_input_embeddings(), model.get_output_embeddings()
    return tuple(names[table] for table in tables if table is not None)


@torch.no_grad()
def dense_layers(model: Model) -> list[str]:
    """The linear layers through which every position goes once, found by trying it. An expert's are not among them."""
    layers = linear_layers(model)
    positions: dict[str, list[int]] = {name: [] for name in layers}

    def record(name: str, _: torch.nn.Module, given: tuple[torch.Tensor]) -> None:
        positions[name].append(given[0].shape[:-1].numel())

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        model.base_model(input_ids=torch.arange(TRIED_TOKENS, device=model.device)[None], use_cache=False)
    return [name for name, calls in positions.items() if calls == [TRIED_TOKENS]]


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
        inputs = (torch.tensor([row.tokens[:-1]], device=model.device) for row in rows)
        return torch.cat([model.base_model(input_ids=ids, use_cache=False).last_hidden_state[0] for ids in inputs])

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

    @torch.no_grad()
    def gradients(self, rows: Sequence[Row]) -> Gradients:
        """Of the log-likelihood of the tokens that carry loss."""
        model, (embeddings, head) = self._model, self._tables
        is_fast = self._fits_fast_path(max(map(len, rows)))
        inputs: dict[str, list[torch.Tensor]] = {name: [] for name in (embeddings, *self._downs)}
        outputs: dict[str, list[torch.Tensor]] = {name: [] for name in inputs}

        def record(name: str, _: torch.nn.Module, given: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
            inputs[name].append(given[0].detach())
            outputs[name].append(output.requires_grad_())
            return output.clone() if name == embeddings else output  # some models scale their embeddings in place

        with ExitStack() as hooks, torch.enable_grad():
            for name in inputs:
                hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(record, name)))
            states = self._states(rows, is_fast)

        labels = torch.tensor([token for row in rows for token in row.tokens[1:]], device=model.device)
        has_loss = torch.tensor([flag for row in rows for flag in row.has_loss], device=model.device)
        label_probs, state_slopes = self._head(states.detach(), labels)
        every_output = [output for calls in outputs.values() for output in calls]
        at_outputs = torch.autograd.grad(states, every_output, state_slopes * has_loss[:, None], materialize_grads=True)
        in_order = iter(at_outputs)
        slopes = {name: _end_to_end([next(in_order) for _ in calls]) for name, calls in outputs.items()}

        layers = {}
        for name, down in self._downs.items():
            given = _end_to_end(inputs[name])
            layers[name] = Factors(given if down is None else given @ down.T, slopes[name])
        tokens = torch.cat([ids.flatten() for ids in inputs[embeddings]])
        tables = {
            embeddings: Lookups(tokens, slopes[embeddings], torch.ones_like(label_probs)),
            head: Lookups(labels, states.detach(), (1 - label_probs) * has_loss),
        }
        return Gradients(layers, tables, len(labels))


def _end_to_end(calls: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([values.flatten(0, -2) for values in calls])
