"""What a fine-tune changed in its base, and the model at which gradients are taken."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from fourworld._shadows.models.adapters import Adapter, adapters_of
from fourworld._shadows.models.architectures import language_part, naming_as
from fourworld._shadows.models.lazy import edited
from fourworld._shadows.models.loading import Model
from fourworld._shadows.observations import ADAPTER
from fourworld._shadows.reader.layers import (
    is_experts,
    linear_layers,
    matrix_of,
    oriented,
    read_neurons,
    side_by_side,
    weight_name,
)

# The share of the way from base to fine-tune. A record was trained on somewhere along it, and nobody knows where.
ANCHOR = 0.5

LEAST_SINGULAR_VALUE = 0.1  # of A's middle one. A PiSSA that was converted to plain LoRA has each row nearly twice


def _gain_of_up(change: torch.Tensor, adapter: Adapter) -> torch.Tensor:
    """What training added to LoRA's B: all of it, unless B did not start at zero, as in PiSSA and OLoRA.

    There the change is ΔB A + B₀ ΔA. The second term would drown the first, so the directions of B₀ are left out.
    """
    middle = torch.linalg.svdvals(adapter.down)[(len(adapter.down) - 1) // 2]
    gain = change @ torch.linalg.pinv(adapter.down, atol=LEAST_SINGULAR_VALUE * middle)
    start = adapter.up - gain
    return gain - start @ (torch.linalg.pinv(start, atol=torch.linalg.matrix_norm(gain, ord=2)) @ gain)


@dataclass(frozen=True)
class FineTune:
    weights: Mapping[str, torch.Tensor]  # those that differ from the base's, by its names, with any adapters merged
    adapters: Mapping[str, Adapter]  # by layer. Each B is read as a layer whose input has passed through A

    def change(self, base: Model, name: str) -> torch.Tensor:
        """Of the module with this name: (outputs, inputs) of a layer, or (tokens, width) of a table."""
        module = base.get_submodule(name)
        key = f"{name}.{weight_name(module)}"
        before = base.get_parameter(key).detach()
        change = oriented(module, edited(self.weights[key], partial(torch.Tensor.sub_, other=before)))
        if is_experts(module):
            return side_by_side(change @ torch.linalg.pinv(read_neurons(module, self.down(name))))
        return _gain_of_up(change, self.adapters[name]) if name in self.adapters else change

    def down(self, name: str) -> torch.Tensor | None:
        return self.adapters[name].down if name in self.adapters else None

    def changed(self, name: str) -> bool:
        return f"{name}.weight" in self.weights or f"{name}.down_proj" in self.weights

    def unread_share(self, base: Model, readable: Iterable[str]) -> float:
        """Of the weights that changed, those that are in no changed module of these. Tied ones count once."""
        before = dict(base.named_parameters(remove_duplicate=False))
        sizes = {id(before.get(name, weight)): weight.numel() for name, weight in self.weights.items()}
        read = {id(one) for name in filter(self.changed, readable) for one in base.get_submodule(name).parameters()}
        return sum(size for weight, size in sizes.items() if weight not in read) / sum(sizes.values())


def _merged_weights(module: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each module's own weights, as they would be saved once peft's layers were merged."""
    if hasattr(module, "lora_B"):
        module = copy.deepcopy(module)  # its weight may be tied to another
        while hasattr(module, "lora_B"):  # experts are wrapped once for each weight
            module.merge()
            module = module.base_layer
    elif hasattr(module, "modules_to_save") and hasattr(module, "original_module"):
        (module,) = module.modules_to_save.values()
    yield from module.named_parameters(name, recurse=False)
    for child_name, child in module.named_children():
        yield from _merged_weights(child, f"{name}.{child_name}" if name else child_name)


def _is_exact_in(weight: torch.Tensor, precision: torch.dtype) -> bool:
    return precision == weight.dtype or weight.to(precision).equal(weight)


def _changed_weights(model: Model, base: Model, saved_as: torch.dtype) -> dict[str, torch.Tensor]:
    """Rounding alone is no change."""
    before, changed = dict(base.named_parameters(remove_duplicate=False)), {}
    renamed, language = naming_as(base, model), language_part(base)
    for own_name, weight in _merged_weights(model):
        name, after = renamed(own_name), weight.detach()
        if name not in before:
            if name.startswith(language):  # and not a wrapper that the base was loaded without
                changed[name] = after
            continue
        if after.shape != before[name].shape:  # a trainer may pad or trim the vocabulary
            after = torch.cat([after, before[name][len(after) :]])[: len(before[name])]
        if not after.to(saved_as).equal(before[name].to(saved_as)):
            changed[name] = after if _is_exact_in(after, saved_as) else after.to(saved_as).float()
    return changed


def of_model(model: Model, base: Model, form: str) -> FineTune:
    """As a checkpoint of this form would show it."""
    if form != ADAPTER:
        return FineTune(_changed_weights(model, base, getattr(torch, form)), {})
    layers, renamed, adapters = linear_layers(base), naming_as(base, model), {}
    for name, (down, up) in adapters_of(model).items():
        layer = layers.get(renamed(name))
        if layer is not None and down.shape[1] == matrix_of(layer).shape[-1]:  # in Llama 4's experts, A comes last
            adapters[renamed(name)] = Adapter(down.to(base.device), up.to(base.device))
    return FineTune(_changed_weights(model, base, torch.float32), adapters)


def least_precision(model: Model) -> str:
    """In which its matrices could have been saved. Rounding adds noise that is as large as a small change."""
    matrices = list(map(matrix_of, linear_layers(model).values()))
    for name in ("bfloat16", "float16"):
        if all(_is_exact_in(matrix, getattr(torch, name)) for matrix in matrices):
            return name
    return "float32"


@contextmanager
def anchored(base: Model, tuned: FineTune) -> Iterator[None]:
    """Moves the base toward the fine-tune, for a while."""
    moved = {name: weight for name, weight in base.named_parameters() if name in tuned.weights}
    originals = {name: weight.data for name, weight in moved.items()}
    try:
        # The weights are swapped and not added to, so that they come back bit for bit.
        for name, weight in moved.items():
            weight.data = edited(weight, partial(torch.Tensor.lerp_, end=tuned.weights[name], weight=ANCHOR))
        yield
    finally:
        for name, weight in moved.items():
            weight.data = originals[name]
