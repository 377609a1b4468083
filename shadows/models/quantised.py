"""Quantised checkpoints, which are turned back into float32 wherever transformers can do that."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch

from fourworld._families.errors import InputError
from fourworld._shadows.models.source import ModelSource

_REMEDY = "Give the model as it was before quantisation, or its outputs."
_SCALES = re.compile(r"\.(weight_scale\w*|scales|SCB|absmax|qweight|qzeros)$")


def refusal(source: ModelSource, cause: str) -> InputError:
    return InputError(
        f"{source.name}: is quantised with {source.quantisation}, which transformers cannot load here ({cause}). "
        f"Install what it lacks, or give the model as it was before quantisation."
    )


def loading_options(source: ModelSource) -> dict[str, Any]:
    from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING, AutoQuantizationConfig

    method = source.quantisation
    # transformers would pass over a method that it does not know, and take the stored integers for weights.
    if method not in (None, "bitsandbytes", *AUTO_QUANTIZATION_CONFIG_MAPPING):
        raise InputError(f"{source.name}: is quantised with {method}, which transformers does not know. {_REMEDY}")
    if method in ("fp8", "mxfp4"):  # otherwise they need a GPU, and kernels from the hub
        settings = source.quantisation_settings | {"dequantize": True}
        return {"quantization_config": AutoQuantizationConfig.from_dict(settings)}
    return {}


def in_float32(model: Any, source: ModelSource, unused_weights: Iterable[str]) -> Any:
    """A method that has no way back keeps its own layers."""
    if scales := sorted(filter(_SCALES.search, unused_weights)):
        raise InputError(
            f"{source.name}: holds quantised weights, such as {scales[0]}, that its config.json does not describe. "
            f"{_REMEDY}"
        )
    if getattr(model, "hf_quantizer", None) is not None:
        with suppress(NotImplementedError):
            model = model.dequantize(torch.float32)
    return model
