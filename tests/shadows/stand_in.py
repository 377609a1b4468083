"""A stand-in for a GPU. Its tensors compute on the CPU, and refuse what a GPU's refuse: CPU operands, and NumPy.

It borrows a device of the type meta, since registering a backend of its own would change torch for all later tests.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fourworld._shadows.models.lazy import Lazy

DEVICE = torch.device("meta", 1)
aten = torch.ops.aten
TAKE_CPU_OPERANDS = (aten.copy_, aten.index, aten.index_put_, aten._has_compatible_shallow_copy_type)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        self = cls._make_wrapper_subclass(cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE)
        self.on_cpu = values
        return self

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, new):
        self.on_cpu = new.on_cpu

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return NotImplemented  # the mode has had its turn, or a lazy operand is next


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if Lazy in types:
            return NotImplemented
        kwargs = dict(kwargs or {})
        operands = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        has_ours = any(isinstance(one, OnDevice) for one in operands)
        has_cpus = any(one.is_cpu and one.ndim for one in operands)
        if has_ours and has_cpus and operation.overloadpacket not in TAKE_CPU_OPERANDS:
            raise AssertionError(f"{operation} has operands on two devices")
        target = kwargs.get("device") or next((one for one in args if isinstance(one, torch.device)), None)
        args, kwargs = tree_map_only(
            torch.device, lambda one: torch.device("cpu") if one == DEVICE else one, (args, kwargs)
        )
        args, kwargs = tree_map_only(OnDevice, lambda one: one.on_cpu, (args, kwargs))
        result = operation(*args, **kwargs)
        stays = has_ours if target is None else target == DEVICE
        return tree_map_only(torch.Tensor, OnDevice, result) if stays else result


class Literals(TorchFunctionMode):
    """torch builds a tensor from a list below the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return args[0].on_cpu.new_tensor(*args[1:], **kwargs).to(DEVICE)
        return function(*args, **kwargs)


@contextmanager
def standing_in():
    torch.__future__.set_swap_module_params_on_conversion(True)  # or `Module.to` would untie weights
    try:
        with Literals(), Operations():
            yield str(DEVICE)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
