"""Weights that stay in their files, in the precision they were saved in, and are float32 only while they are used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch.utils._pytree import tree_map_only

GPU_SHARE = 1 / 2  # of its memory, up to which a GPU keeps the saved weights. The rest is sent to it at each use

Make = Callable[[torch.device], torch.Tensor]  # gives a new tensor at each call
Step = Callable[[torch.Tensor], torch.Tensor]
aten = torch.ops.aten


@dataclass(eq=False)
class _Values:
    """What a tensor and its views share. Values that have been written to are held, since no file has them."""

    make: Make | None = None
    held: torch.Tensor | None = None


@lru_cache(maxsize=2)  # a mixture's layer takes its two weights in turn, an expert at a time
def _made(make: Make, device: torch.device) -> torch.Tensor:
    return make(device)


class Lazy(torch.Tensor):
    """A tensor whose values are made anew when an operation needs them, and dropped afterwards.

    Views, copies and joins of it are lazy too, so autograd keeps no values for the backward pass.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _shared: _Values
    _views: tuple[Step, ...]

    def __new__(cls, like: torch.Tensor, device: torch.device, values: _Values, views: tuple[Step, ...] = ()) -> "Lazy":
        self = cls._make_wrapper_subclass(cls, like.shape, like.stride(), dtype=like.dtype, device=device)
        self._shared, self._views = values, views
        return self

    def _meta(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.stride(), dtype=self.dtype, device="meta")

    def _value(self) -> torch.Tensor:
        make, held = self._shared.make, self._shared.held
        return _through(self._views, _made(make, self.device) if held is None else held)

    def _maker(self) -> Make:
        """Of the values as they are now, whatever is written later."""
        make, views = self._shared.make, self._views
        if make is None:
            return partial(self._value().clone().to, copy=True)
        return lambda device: _through(views, make(device))

    def _hold(self) -> None:
        if make := self._shared.make:
            self._shared.make, self._shared.held = None, make(self.device)

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, new: torch.Tensor) -> None:
        lazy = new if isinstance(new, Lazy) else Lazy(new, new.device, _Values(held=new.detach()))
        torch.Tensor.data.__set__(self, lazy)  # type: ignore[attr-defined]
        self._shared, self._views = lazy._shared, lazy._views

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        first, rest, options = args[0], args[1:], kwargs or {}
        # Where autograd is off, operations such as `to` arrive whole, and most of their steps need no values.
        if (result := operation.decompose(*args, **options)) is not NotImplemented:
            return result
        if operation.is_view and isinstance(first, Lazy):
            return _view(first, lambda tensor: operation(tensor, *rest, **options))
        if operation in (aten.clone.default, aten._to_copy.default) and _is_unwritten(first):
            return _copy(first, options)
        if operation in (aten.cat.default, aten.stack.default) and all(map(_is_unwritten, first)):
            return _join(first, lambda tensors: operation(tensors, *rest, **options))

        given = dict(zip((argument.name for argument in operation._schema.arguments), args, strict=False)) | options
        for argument in operation._schema.arguments:
            if argument.is_write:
                tree_map_only(Lazy, Lazy._hold, given.get(argument.name))
        args, options = tree_map_only(Lazy, Lazy._value, (args, options))
        return operation(*args, **options)


def _is_unwritten(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, Lazy) and tensor._shared.held is None


def _through(steps: Iterable[Step], tensor: torch.Tensor) -> torch.Tensor:
    for step in steps:
        tensor = step(tensor)
    return tensor


def _view(tensor: Lazy, view: Callable[[torch.Tensor], Any]) -> Lazy | list[Lazy]:
    """Splitting a tensor gives several."""

    def lazy(like: torch.Tensor, step: Step) -> Lazy:
        return Lazy(like, tensor.device, tensor._shared, (*tensor._views, step))

    def piece(place: int, whole: torch.Tensor) -> torch.Tensor:
        return view(whole)[place]

    like = view(tensor._meta())
    if isinstance(like, torch.Tensor):
        return lazy(like, view)
    return [lazy(one, partial(piece, place)) for place, one in enumerate(like)]


def _copy(tensor: Lazy, options: dict[str, Any]) -> Lazy:
    """One for another device is made there, so that weights travel in their saved precision."""
    form = {name: options[name] for name in ("dtype", "memory_format") if options.get(name) is not None}
    like, make = tensor._meta().to(copy=True, **form), tensor._maker()

    def converted(device: torch.device) -> torch.Tensor:
        made = make(device)
        return made.to(copy=made.stride() != like.stride(), **form)

    return Lazy(like, options.get("device") or tensor.device, _Values(converted))


def _join(tensors: Sequence[Lazy], join: Callable[[list[torch.Tensor]], torch.Tensor]) -> Lazy:
    like, makers = join([tensor._meta() for tensor in tensors]), [tensor._maker() for tensor in tensors]
    return Lazy(like, tensors[0].device, _Values(lambda device: join([make(device) for make in makers])))


def edited(weight: torch.Tensor, edit: Step) -> torch.Tensor:
    """What `edit` gives for a copy of the weight, which it may overwrite. It is lazy if the weight is."""
    if not (isinstance(weight, Lazy) and _is_unwritten(weight)):
        return edit(weight.detach().clone())
    make = weight._maker()
    return Lazy(weight, weight.device, _Values(lambda device: edit(make(device))))


@dataclass(eq=False)
class _Saved:
    path: Path
    name: str
    on_gpu: torch.Tensor | None = None

    def in_float32(self, device: torch.device) -> torch.Tensor:
        """The file is mapped only meanwhile, so its pages do not stay in the process's memory."""
        saved = self.on_gpu
        if saved is None:
            with safe_open(self.path, "pt") as file:
                saved = file.get_tensor(self.name).to(device)
            if device.type == "cuda":
                room = GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
                self.on_gpu = saved if torch.cuda.memory_allocated(device) < room else None
        if device.type != "cpu":
            return saved.to(device, torch.float32, copy=True)
        # NumPy asks for huge pages. With torch's small ones, page faults take as long as the copy.
        return torch.from_numpy(np.empty(saved.shape, np.float32)).copy_(saved)


def lazy_weights(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    """Of safetensors files. Vectors are small, and are read at once."""
    weights: dict[str, torch.Tensor] = {}
    for path in paths:
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118, since it is no dict
                saved = file.get_tensor(name)  # mapped, and not yet read
                if saved.ndim > 1 and saved.is_floating_point():
                    like = torch.empty(saved.shape, dtype=torch.float32, device="meta")
                    weights[name] = Lazy(like, saved.device, _Values(_Saved(path, name).in_float32))
                else:
                    weights[name] = saved.clone()
    return weights
