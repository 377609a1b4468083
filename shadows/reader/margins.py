"""A classifier's gradients: each position's share of the gradient of its record's margin, log(p/(1 − p))."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch

from fourworld._families.rows import Row
from fourworld._shadows.engine.plain import model_inputs
from fourworld._shadows.models.architectures import table_names
from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader.algebra import TINY
from fourworld._shadows.reader.gradients import TRIED_TOKENS, Factors, Gradients, Lookups


@dataclass(frozen=True)
class LabelledRow(Row):
    label: int


@torch.no_grad()
def keeps_positions(model: Model) -> bool:
    """Whether it embeds a batch once and as it is given. Some models pad it, transpose it or have a decoder too."""
    if model.config.is_encoder_decoder:
        return False
    given, embedded = torch.arange(TRIED_TOKENS, device=model.device)[None], []
    with model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: embedded.append(inputs[0])):
        model(input_ids=given)
    return len(embedded) == 1 and embedded[0].equal(given)


def margins(logits: torch.Tensor, labels: Sequence[int]) -> torch.Tensor:
    columns = torch.tensor(labels, device=logits.device)[:, None]
    return logits.gather(1, columns)[:, 0] - logits.scatter(1, columns, -torch.inf).logsumexp(dim=1)


def _labels(logits: torch.Tensor, rows: Sequence[Row]) -> list[int]:
    """Each row's own, or its top class where it has none."""
    top_classes = logits.argmax(dim=1).tolist()
    return [row.label if isinstance(row, LabelledRow) else top for row, top in zip(rows, top_classes, strict=True)]


def inputs_and_slopes(
    model: Model, names: Sequence[str], total: Callable[[], torch.Tensor]
) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """By module: its input while `total` runs the model, and the gradient of that total at its output."""
    inputs: dict[str, torch.Tensor] = {}
    outputs: dict[str, torch.Tensor] = {}

    def record(name: str, _: torch.nn.Module, given: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        inputs[name] = given[0].detach()
        outputs[name] = output.requires_grad_()
        return output.clone()  # some models go on to change it in place

    with ExitStack() as hooks, torch.enable_grad():
        for name in names:
            hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(record, name)))
        value = total()
    return inputs, dict(zip(outputs, torch.autograd.grad(value, list(outputs.values())), strict=True))


class MarginPasses:
    """Forward and back through a classifier whose own weights need no gradients. Every token is a position."""

    def __init__(self, model: Model, layers: Sequence[str]) -> None:
        self._model, self._layers = model, layers
        (self._embeddings,) = table_names(model)

    @torch.no_grad()
    def gradients(self, rows: Sequence[Row]) -> Gradients:
        """Each record's is scaled to a root mean square of 1 at the embeddings, so that none outweighs the rest."""
        model, embeddings = self._model, self._embeddings
        batch = model_inputs(model, [row.tokens for row in rows], model.config.pad_token_id)
        is_token = batch["attention_mask"].bool()

        def total_margin() -> torch.Tensor:
            logits = model(**batch).logits
            return margins(logits, _labels(logits, rows)).sum()

        inputs, at_outputs = inputs_and_slopes(model, (embeddings, *self._layers), total_margin)

        mean_squares = at_outputs[embeddings].square().sum(dim=(1, 2)) / is_token.sum(dim=1)
        scales = mean_squares.clamp_min(TINY).rsqrt().repeat_interleave(is_token.sum(dim=1))[:, None]

        def of_tokens(values: torch.Tensor) -> torch.Tensor:
            return values.flatten(0, -2)[is_token.flatten()]

        layers = {name: Factors(of_tokens(inputs[name]), scales * of_tokens(at_outputs[name])) for name in self._layers}
        vectors = scales * of_tokens(at_outputs[embeddings])
        # A decoder reads the class before a closing pad token, which so has no gradient.
        lookups = Lookups(batch["input_ids"][is_token], vectors, vectors.any(dim=1).float())
        return Gradients(layers, {embeddings: lookups}, len(vectors))
