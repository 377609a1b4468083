"""QLoRA: an adapter that was trained on a base which the trainer quantised as it loaded it."""

from typing import Any

from fourworld._shadows.checkpoint.files import Checkpoint
from fourworld._shadows.checkpoint.pickles import plain
from fourworld._shadows.models.hub import model_folder, split_name
from fourworld._shadows.models.source import ADAPTER_CONFIG, named_base, read_settings

# The trainers' settings that `rounding` reads.
SETTINGS = ("load_in_4bit", "load_in_8bit", "quantization_bit", "model_init_kwargs.quantization_config")


def _table(value: Any) -> dict[str, Any]:
    table = plain(value)
    return table if isinstance(table, dict) else {}


def _bitsandbytes_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """As a `BitsAndBytesConfig` has them, with each trainer's defaults."""
    axolotl, factory = checkpoint.card.axolotl, checkpoint.llama_factory
    if axolotl:
        defaults = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
        return defaults | axolotl | _table(axolotl.get("bnb_config_kwargs"))
    if factory.get("quantization_bit") and factory.get("quantization_method", "bnb") in ("bnb", "bitsandbytes"):
        return {
            f"load_in_{factory['quantization_bit']}bit": True,
            "bnb_4bit_quant_type": factory.get("quantization_type", "nf4"),
            "bnb_4bit_use_double_quant": factory.get("double_quantization", True),
        }
    pickled = _table(_table(checkpoint.arguments.get("model_init_kwargs")).get("quantization_config"))
    return {name.removeprefix("_"): value for name, value in pickled.items()}


def rounding(checkpoint: Checkpoint) -> str:
    """Of an adapter's base, as a model's name may end in it. Empty if the files state none."""
    settings = _bitsandbytes_settings(checkpoint) if checkpoint.adapter else {}
    if settings.get("load_in_4bit"):
        kind = "nf4" if settings.get("bnb_4bit_quant_type") == "nf4" else "fp4"
        return f"{kind}-double" if settings.get("bnb_4bit_use_double_quant") else kind
    return "int8" if settings.get("load_in_8bit") else ""


def trained_base(model: str, base: str | None) -> str | None:
    """`base`, or the name of the quantised base that an adapter's files say it was trained on."""
    settings = read_settings(model_folder(model, [ADAPTER_CONFIG]) / ADAPTER_CONFIG)
    name = base or named_base(settings)
    if not (settings and name) or split_name(name).rounding or split_name(model).gguf_file:
        return base
    stated = rounding(Checkpoint(model, name))
    return f"{name}:{stated}" if stated else base
