"""The settings of a LoRA adapter."""

from typing import Any

from fourworld._shadows.checkpoint.draft import Draft, brief
from fourworld._shadows.checkpoint.files import ARGUMENTS_YAML, AXOLOTL, Checkpoint
from fourworld._shadows.checkpoint.quantisation import rounding
from fourworld._shadows.models.source import ADAPTER_CONFIG
from fourworld._shadows.recipe import PEFT_NAMES, Lora

# These are always written, since a recipe's defaults differ from peft's.
_PEFT_DEFAULTS = {"rank": 8, "alpha": 8, "dropout": 0.0}
_AXOLOTL_NAMES = {
    "rank": "lora_r",
    "alpha": "lora_alpha",
    "dropout": "lora_dropout",
    "targets": "lora_target_modules",
    "rslora": "peft_use_rslora",
    "dora": "peft_use_dora",
    "saved_modules": "lora_modules_to_save",
    "layers_to_transform": "peft_layers_to_transform",
}
_LLAMA_FACTORY_NAMES = {
    "rank": "lora_rank",
    "alpha": "lora_alpha",
    "dropout": "lora_dropout",
    "targets": "lora_target",
    "rslora": "use_rslora",
    "dora": "use_dora",
    "saved_modules": "additional_target",
}
# Together they choose the layers that are adapted.
TARGET_KEYS = ("targets", "target_parameters", "exclude_modules", "layers_to_transform", "layers_pattern")


def _put(draft: Draft, key: str, value: Any, source: str) -> None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = sorted(value)  # peft saves a set, in any order
    is_default = key not in (*_PEFT_DEFAULTS, "targets") and value == Lora.model_fields[key].default
    if value not in ([], {}) and not is_default:
        draft.put(f"lora.{key}", value, source)


def _add_peft(draft: Draft, checkpoint: Checkpoint) -> None:
    config = checkpoint.adapter
    if config.get("peft_type") != "LORA":
        draft.depart("peft_type", f"The adapter is of the kind {brief(config.get('peft_type'))}, and not LoRA.")
        return
    for key in Lora.model_fields:
        name = PEFT_NAMES.get(key, key)
        _put(draft, key, config.get(name, _PEFT_DEFAULTS.get(key)), f"{ADAPTER_CONFIG}: {name}")
    if config.get("target_parameters") and not config.get("target_modules"):
        draft.put("lora.targets", [], f"{ADAPTER_CONFIG}: target_modules")
    if stated := rounding(checkpoint):
        draft.remarks.append(f"The base was quantised in training (QLoRA), so an audit takes it as BASE:{stated}.")
    else:
        draft.unknown.append("Whether the base was quantised in training (QLoRA). If so, give --base as BASE:nf4.")


def _add_llama_factory(draft: Draft, settings: dict[str, Any]) -> None:
    for key, default in {"rank": 8, "dropout": 0.0, "targets": "all-linear"}.items():
        _put(draft, key, default, "LLaMA-Factory's default")
    for key, name in _LLAMA_FACTORY_NAMES.items():
        value = settings.get(name)
        if key in ("targets", "saved_modules") and isinstance(value, str):
            value = "all-linear" if value == "all" else [module.strip() for module in value.split(",")]
        _put(draft, key, value, f"{ARGUMENTS_YAML}: {name}")
    if "lora.alpha" not in draft.settings:
        _put(draft, "alpha", 2 * draft.get("lora.rank"), "LLaMA-Factory's default is twice the rank")


def add_adapter(draft: Draft, checkpoint: Checkpoint) -> None:
    axolotl = checkpoint.card.axolotl
    if checkpoint.adapter:
        _add_peft(draft, checkpoint)
    elif checkpoint.llama_factory:
        if checkpoint.llama_factory.get("finetuning_type", "lora") == "lora":
            _add_llama_factory(draft, checkpoint.llama_factory)
    elif axolotl.get("adapter") in ("lora", "qlora"):
        _put(draft, "dropout", 0.0, "axolotl's default")
        for key, name in _AXOLOTL_NAMES.items():
            _put(draft, key, axolotl.get(name), f"{AXOLOTL}: {name}")
        if axolotl.get("lora_target_linear"):
            _put(draft, "targets", "all-linear", f"{AXOLOTL}: lora_target_linear")
