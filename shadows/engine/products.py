"""Float32 matrix products through oneDNN. On AMD's AVX-512 cores torch's default, MKL, runs at half its rate."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_TILE_ROWS = 1024  # a tile of the result stays in the cache


@cache
def _mkl_is_slow() -> bool:
    """On Intel's own cores it is the faster of the two."""
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]


def _pays(states: torch.Tensor) -> bool:
    return states.is_cpu and states.dtype == torch.float32 and _mkl_is_slow() and not torch.is_autocast_enabled("cpu")


def _linear(states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    # The operator that torch.compile lowers a linear layer to. No eager function reaches oneDNN in float32.
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


def tiles(states: torch.Tensor, weight: torch.Tensor) -> Iterator[torch.Tensor]:
    """states @ weight.T, for a weight of very many rows: on a CPU, some of its columns at a time."""
    for rows in weight.split(_TILE_ROWS if states.is_cpu else len(weight)):
        yield _linear(states, rows) if _pays(states) else states @ rows.T


def project(states: torch.Tensor, weight: torch.Tensor, *, out: torch.Tensor) -> torch.Tensor:
    """The same in one piece."""
    if not _pays(states):
        return torch.mm(states, weight.T, out=out)
    for tile, columns in zip(tiles(states, weight), out.split(_TILE_ROWS, dim=1), strict=True):
        columns.copy_(tile)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        ctx.save_for_backward(states, weight)
        return _linear(states, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        states, weight = ctx.saved_tensors
        rows = grad.flatten(0, -2)
        of_states, of_weight, of_bias = ctx.needs_input_grad
        return (
            _linear(grad, weight.T) if of_states else None,
            _linear(rows.T, states.flatten(0, -2).T) if of_weight else None,
            rows.sum(dim=0) if of_bias else None,
        )


class FastProducts(TorchFunctionMode):
    """Within this context linear layers use oneDNN where it pays."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if not kwargs and len(args) == 3:
            if func is torch.nn.functional.linear and _pays(args[0]):
                return _Linear.apply(*args)
            if func is torch.addmm and args[0].ndim == 1 and _pays(args[1]):  # GPT-2's layers
                return _Linear.apply(args[1], args[2].T, args[0])
        return func(*args, **kwargs or {})
