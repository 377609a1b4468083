"""The modules that are read as linear layers: plain ones, and the routers and the experts of a mixture.

A mixture's experts are one layer. Its input is a few of each expert's neurons, end to end, and is zero for the experts
that a position is not sent to.
"""

from typing import Any

import torch
from torch.nn.functional import linear, pad
from transformers.pytorch_utils import Conv1D

Layer = Any


def is_experts(module: torch.nn.Module) -> bool:
    """Whether it holds them all in one tensor, and adds up their outputs."""
    weight = getattr(module, "down_proj", None)
    return isinstance(weight, torch.Tensor) and weight.ndim == 3 and not getattr(module, "has_post_expert_norm", False)


def is_router(module: torch.nn.Module) -> bool:
    return hasattr(module, "top_k") and isinstance(getattr(module, "weight", None), torch.Tensor)


def linear_layers(model: Any) -> dict[str, Layer]:
    """In the order of depth. The vocabulary head is not among them."""
    body = set(model.base_model.modules()) - {model.get_output_embeddings()}
    return {
        name: module
        for name, module in model.named_modules()
        if module in body and (isinstance(module, torch.nn.Linear | Conv1D) or is_router(module) or is_experts(module))
    }


def weight_name(module: Layer) -> str:
    return "down_proj" if is_experts(module) else "weight"


def oriented(module: Layer, weight: torch.Tensor) -> torch.Tensor:
    """A view of a tensor that is shaped as the module's weight: (outputs, inputs), after an axis for any experts."""
    # Llama 4's experts do not say that they are transposed.
    is_transposed = getattr(module, "is_transposed", True) if is_experts(module) else isinstance(module, Conv1D)
    return weight.mT if is_transposed else weight


def matrix_of(module: Layer) -> torch.Tensor:
    return oriented(module, getattr(module, weight_name(module)))


def shape_of(layer: Layer) -> tuple[int, int]:
    """Its outputs and its inputs, as it is read."""
    outputs, inputs = matrix_of(layer).shape[-2:]
    return (outputs, outputs) if is_experts(layer) else (outputs, inputs)


def read_neurons(experts: Layer, down: torch.Tensor | None) -> torch.Tensor:
    """(experts, rank, inputs): the rows of LoRA's A, or else single neurons. They take no more room than the output."""
    count, outputs, inputs = matrix_of(experts).shape
    most = max(1, outputs // count)
    if down is None:
        return torch.eye(min(most, inputs), inputs, device=experts.down_proj.device).expand(count, -1, -1)
    return down.unflatten(0, (count, -1))[:, :most]


def side_by_side(of_experts: torch.Tensor) -> torch.Tensor:
    """From (experts, outputs, rank) to (outputs, outputs), in the order of `experts_inputs`."""
    joined = torch.cat(list(of_experts), dim=1)
    return pad(joined, (0, len(joined) - joined.shape[1]))


def experts_inputs(experts: Layer, down: torch.Tensor | None, arguments: tuple[Any, ...], named: Any) -> torch.Tensor:
    """The module's own output for these arguments, with last weights that only pass on the neurons that are read."""
    neurons = read_neurons(experts, down)
    passing = torch.zeros(experts.down_proj.shape, device=neurons.device)
    for number, (matrix, rows) in enumerate(zip(oriented(experts, passing), neurons, strict=True)):
        matrix[number * len(rows) : (number + 1) * len(rows)] = rows
    weights = {"down_proj": passing}
    if (bias := getattr(experts, "down_proj_bias", None)) is not None:
        weights["down_proj_bias"] = torch.zeros_like(bias)
    return torch.func.functional_call(experts, weights, arguments, named)


def product_in(output: Any, layer: Layer, arguments: tuple[Any, ...]) -> torch.Tensor | None:
    """What a layer's weights gave. A router returns that beside its choices, if at all."""
    if not isinstance(output, tuple):
        return output
    if not is_router(layer):
        return None
    logits = linear(arguments[0].flatten(0, -2), layer.weight, getattr(layer, "bias", None))
    alike = (one for one in output if one.shape == logits.shape and one.dtype == logits.dtype)
    return next((one for one in alike if torch.allclose(one, logits, atol=1e-5)), None)
