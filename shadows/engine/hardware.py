"""The device, and the precision that pays on it."""

import time

import torch

from fourworld._families.errors import InputError
from fourworld._shadows.models.hub import first_line
from fourworld._shadows.recipe import Precision


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {name} cannot be used here ({first_line(error)}). Try --device cpu.") from error
    return device


def gpus_of(device: torch.device) -> int:
    """How many GPUs it stands for, if it names no single one."""
    return torch.cuda.device_count() if device.type == "cuda" and device.index is None else 0


def operations_per_second(name: str, side: int = 1024, repeats: int = 8) -> float:
    """The best rate of a few float32 products of square matrices."""
    matrix, seconds = torch.ones(side, side, device=find_device(name)), []
    for _ in range(repeats):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def choose_precision(asked: Precision, name: str) -> Precision:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if asked != "auto":
        return asked
    if (device := find_device(name)).type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        native = device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bfloat16" if native else "float32"
