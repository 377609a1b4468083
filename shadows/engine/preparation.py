"""A base model as a recipe has it before training."""

import copy
import warnings
from typing import Any

import torch

from fourworld._families.errors import InputError
from fourworld._shadows.engine.defences import set_dropout
from fourworld._shadows.models.hub import first_line
from fourworld._shadows.models.loading import Model
from fourworld._shadows.recipe import PEFT_NAMES, Lora, Recipe


def prepared(model: Model, kind: Any, recipe: Recipe | None, name: str) -> Model:
    """With the recipe's random weights, dropout and adapters. A new head is trained beside the adapters."""
    if recipe is None:
        return model
    if recipe.from_scratch:
        model = kind.from_config(model.config, dtype=torch.float32, trust_remote_code=model.is_remote_code())
    set_dropout(model, recipe, name)
    if recipe.checkpointing and model.supports_gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    if recipe.lora:
        _add_adapters(model, recipe.lora, name)
    return model


def _adapts_experts(config: Any, model: Model) -> bool:
    """peft turns the names of a mixture's layers into those of its fused parameters."""
    from peft.utils.transformers_weight_conversion import convert_peft_config_for_transformers

    converted = copy.deepcopy(config)
    convert_peft_config_for_transformers(converted, model, None)
    return bool(converted.target_parameters)


def _add_adapters(model: Model, lora: Lora, name: str) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    settings = {PEFT_NAMES.get(key, key): value for key, value in lora.model_dump(exclude_none=True).items()}
    has_new_head = model.get_output_embeddings() is None
    try:
        with warnings.catch_warnings(action="ignore"):  # of GPT-2's transposed layers, and of tied ones
            config = LoraConfig(**settings)
            if _adapts_experts(config, model):
                config.lora_dropout = 0.0  # peft has none there
            inject_adapter_in_model(config, model.base_model if has_new_head else model)
    except (ValueError, TypeError) as error:
        cause = first_line(error)
        raise InputError(f"{name}: peft cannot add the recipe's lora to it ({cause}). Check its targets.") from error
