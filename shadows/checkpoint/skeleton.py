"""The model that was trained, laid out from its configuration with no weights."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._shadows.checkpoint.adapter import TARGET_KEYS
from fourworld._shadows.recipe import PEFT_NAMES, Lora

_UNUSABLE = InputError, ValueError, TypeError, RuntimeError, re.error


def _laid_out(config_folder: Path, lora: Lora | None, keys: Iterable[str]) -> Any:
    """With an adapter that has those of its settings."""
    import peft
    import torch
    import transformers

    from fourworld._shadows.models.loading import load_config

    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        model = transformers.AutoModelForCausalLM.from_config(load_config(config_folder), trust_remote_code=False)
        if lora is None:
            return model
        options = {PEFT_NAMES.get(key, key): getattr(lora, key) for key in keys}
        return peft.get_peft_model(model, peft.LoraConfig(**options))


def adapted_layers(lora: Lora, config_folder: Path | None) -> frozenset[str] | None:
    """The layers that peft adapts in a model of this configuration, or None if the model cannot be laid out."""
    if config_folder is None:
        return None
    import peft

    try:
        return frozenset(_laid_out(config_folder, lora, TARGET_KEYS).base_model.targeted_module_names)
    except peft.NoMatchingPeftModuleError:
        return frozenset()
    except _UNUSABLE:
        return None


def counted_parameters(lora: Lora | None, config_folder: Path | None) -> int | None:
    """Those that the Trainer counts operations for, or None if this is no causal LM that can be laid out."""
    if config_folder is None:
        return None
    try:
        model = _laid_out(config_folder, lora, lora.model_fields_set if lora else ())
    except _UNUSABLE:
        return None
    if lora is None and type(model).__name__ not in (model.config.architectures or ()):
        return None
    return model.num_parameters(exclude_embeddings=True)
