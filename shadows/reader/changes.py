"""What a fine-tune changed in its base, and the model at which gradients are taken."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from fourworld._shadows.models.lazy import edited
from fourworld._shadows.models.loading import Model
from fourworld._shadows.models.source import ADAPTER_WEIGHTS, NO_TRUST
from fourworld._shadows.models.weights import read_weights
from fourworld._shadows.observations import ADAPTER

# The share of the way from base to fine-tune. A record was trained on somewhere along it, and nobody knows where.
ANCHOR = 0.5

Layer = Any  # a torch.nn.Linear, or the Conv1D of GPT-2


@dataclass(frozen=True)
class Adapter:
    """LoRA's B starts at zero, so it is its own change. It is read as a layer whose input has passed through A."""

    down: torch.Tensor  # A: (rank, inputs)
    up: torch.Tensor  # B: (outputs, rank)


@dataclass(frozen=True)
class FineTune:
    weights: Mapping[str, torch.Tensor]  # those that differ from the base's, by its names, with any adapters merged
    adapters: Mapping[str, Adapter]  # by layer, where they are known apart from the weights

    def change(self, base: Model, name: str) -> torch.Tensor:
        """Of the module with this name: (outputs, inputs) of a layer, or (tokens, width) of a table."""
        if name in self.adapters:
            return self.adapters[name].up
        module = base.get_submodule(name)
        change = edited(self.weights[f"{name}.weight"], partial(torch.Tensor.sub_, other=module.weight.detach()))
        return change.T if isinstance(module, Conv1D) else change

    def changed(self, name: str) -> bool:
        return f"{name}.weight" in self.weights


def linear_layers(model: Model) -> dict[str, Layer]:
    """In the order of depth. The vocabulary head is not among them."""
    body = set(model.base_model.modules())
    modules = model.named_modules()
    return {name: one for name, one in modules if one in body and isinstance(one, torch.nn.Linear | Conv1D)}


def _merged_weights(model: Model) -> Iterator[tuple[str, torch.Tensor]]:
    """Each module's own weights, as they would be saved once peft's layers were merged."""
    for name, module in model.named_modules():
        if hasattr(module, "lora_B"):
            merged = copy.deepcopy(module)  # its weight may be tied to another
            merged.merge()
            module = merged.get_base_layer()
        elif hasattr(module, "modules_to_save") and hasattr(module, "original_module"):
            (module,) = module.modules_to_save.values()
        yield from module.named_parameters(name, recurse=False)


def _is_exact_in(weight: torch.Tensor, precision: torch.dtype) -> bool:
    return precision == weight.dtype or weight.to(precision).equal(weight)


def _changed_weights(model: Model, base: Model, saved_as: torch.dtype) -> dict[str, torch.Tensor]:
    """Rounding alone is no change."""
    before, changed = dict(base.named_parameters(remove_duplicate=False)), {}
    for name, weight in _merged_weights(model):
        if name not in before:
            continue
        after = weight.detach()
        if after.shape != before[name].shape:  # a trainer may pad or trim the vocabulary
            after = torch.cat([after, before[name][len(after) :]])[: len(before[name])]
        if not after.to(saved_as).equal(before[name].to(saved_as)):
            changed[name] = after if _is_exact_in(after, saved_as) else after.to(saved_as).float()
    return changed


def of_model(model: Model, base: Model, form: str) -> FineTune:
    """As a checkpoint of this form would show it."""
    if form != ADAPTER:
        return FineTune(_changed_weights(model, base, getattr(torch, form)), {})
    adapters = {}
    for name in linear_layers(base):
        layer = model.get_submodule(name)
        if hasattr(layer, "lora_B"):
            (active,) = layer.active_adapters
            adapters[name] = Adapter(layer.lora_A[active].weight.detach(), layer.lora_B[active].weight.detach())
    return FineTune(_changed_weights(model, base, torch.float32), adapters)


def of_adapter(merged: Model, base: Model, adapter: Path) -> FineTune:
    """The adapters come from their file. A changed layer that has none there is read whole."""
    saved = read_weights(adapter / ADAPTER_WEIGHTS, NO_TRUST)
    adapters = {}
    for name, layer in linear_layers(base).items():
        down, up = (saved.get(f"base_model.model.{name}.lora_{part}.weight") for part in "AB")
        if down is not None and up is not None:
            adapters[name] = Adapter(down.to(layer.weight), up.to(layer.weight))
    return FineTune(_changed_weights(merged, base, torch.float32), adapters)


def least_precision(model: Model) -> str:
    """In which its matrices could have been saved. Rounding adds noise that is as large as a small change."""
    matrices = [layer.weight for layer in linear_layers(model).values()]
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
