"""What was done in training that no key of a recipe can say."""

from collections.abc import Iterator
from typing import Any

from fourworld._shadows.checkpoint import quantisation
from fourworld._shadows.checkpoint.draft import Draft, brief
from fourworld._shadows.checkpoint.files import ARGUMENTS_YAML, AXOLOTL, CARD, Checkpoint
from fourworld._shadows.checkpoint.known import USUAL_VALUES, needs_no_word
from fourworld._shadows.checkpoint.pickles import plain
from fourworld._shadows.models.source import ADAPTER_CONFIG

_TABLES = ("accelerator_config", "model_init_kwargs", "dataset_kwargs", "datasets")  # each of their keys is a setting
_QUANTISED = "the base was quantised while it was trained on"
_BEGUN_EARLIER = "training went on from an earlier adapter"
# What the commonest do. One that is not here is named all the same.
_EFFECTS = {
    "neftune_noise_alpha": "NEFTune adds noise to the embeddings",
    "label_smoothing_factor": "the labels were smoothed",
    "optim_args": "the optimizer had further arguments",
    "group_by_length": "records of like length were batched together",
    "ignore_data_skip": "a resumed run read some records again",
    "fp16": "training was in float16, and the shadows choose between float32 and bfloat16",
    "pure_bf16": "the weights themselves were kept in bfloat16",
    "average_tokens_across_devices": "each device weighed the same, however many tokens it had",
    "truncation_mode": "a long row lost its start, and the shadows cut its end",
    "dataset_kwargs.skip_prepare_dataset": "TRL was given finished rows, so its settings for rows may not apply",
    "mask_history": "only the last turn of a conversation carried loss",
    "load_in_4bit": _QUANTISED,
    "load_in_8bit": _QUANTISED,
    "quantization_bit": _QUANTISED,
    "model_init_kwargs.quantization_config": _QUANTISED,
    "use_qalora": _QUANTISED,
    "lora_model_dir": _BEGUN_EARLIER,
    "adapter_name_or_path": _BEGUN_EARLIER,
    "lora_bias": "the adapter has biases of its own",
    "loraplus_lr_ratio": "LoRA+ gives the two matrices different rates",
    "embedding_learning_rate": "the embeddings had a rate of their own",
    "embedding_lr": "the embeddings had a rate of their own",
    "unfrozen_parameters": "only some weights were trained",
}
_NO_EFFECT_KNOWN = "a recipe has no such setting"
_FASTER_KERNELS = ("LigerPlugin", "CutCrossEntropyPlugin")  # of axolotl's plugins


def _flattened(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        tables = value if isinstance(value, list) else [value]
        if name in _TABLES and all(isinstance(table, dict) for table in tables):
            yield from ((f"{name}.{key}", plain(item)) for table in tables for key, item in table.items())
        else:
            yield name, value


def _every_setting(checkpoint: Checkpoint) -> Iterator[tuple[str, Any, str]]:
    """Each with its value and its file."""
    files = {
        checkpoint.arguments_file: checkpoint.arguments,
        ARGUMENTS_YAML: checkpoint.yaml_arguments,
        AXOLOTL: checkpoint.card.axolotl,
        CARD: {} if checkpoint.arguments else checkpoint.card.arguments,  # it repeats them in looser words
        ADAPTER_CONFIG: checkpoint.adapter,
    }
    for file, settings in files.items():
        yield from ((name, value, file) for name, value in _flattened(settings))


def _is_moot(name: str, value: Any, draft: Draft, checkpoint: Checkpoint) -> bool:
    """Whether the setting, which elsewhere matters, makes no difference in this run."""
    if name in quantisation.SETTINGS:
        return bool(quantisation.rounding(checkpoint))  # the shadows start from the quantised base too
    match name:
        case "average_tokens_across_devices":
            return draft.get("devices") == 1
        case "truncation_mode":
            return bool(draft.get("packing"))
        case "mixed_precision":
            return bool(checkpoint.arguments.get("fp16"))  # which is named itself
        case "pure_bf16" | "model_init_kwargs.dtype" | "model_init_kwargs.torch_dtype":
            return "lora.rank" in draft.settings  # the weights in that type were frozen
        case "chat_template" | "chat_template_path":
            return bool(checkpoint.chat_template)  # the trainer saved it with the tokenizer
        case "eos_token":
            return value == checkpoint.tokenizer.get("eos_token")
        case "plugins":
            return isinstance(value, list) and all(
                isinstance(plugin, str) and plugin.endswith(_FASTER_KERNELS) for plugin in value
            )
    return False


def _spelled(name: str, value: Any) -> str:
    """Other values stay out of the report, since they may be paths or secrets."""
    is_choice = name in USUAL_VALUES and "/" not in brief(value)
    return f"{name} = {brief(value)}" if is_choice or isinstance(value, int | float) else f"{name} is set"


def _add_deepspeed(draft: Draft, checkpoint: Checkpoint) -> None:
    """Its own optimizer and scheduler replace the Trainer's."""
    settings = checkpoint.arguments.get("hf_deepspeed_config")
    config = settings.get("config") if isinstance(settings, dict) else None
    for part in ("optimizer", "scheduler"):
        table = config.get(part) if isinstance(config, dict) else None
        if isinstance(table, dict) and table.get("type") not in ("Adam", "AdamW"):
            sentence = f"DeepSpeed's {part} {brief(table.get('type'))} took the place of the Trainer's."
            draft.depart(f"deepspeed.{part}", sentence)


def add_departures(draft: Draft, checkpoint: Checkpoint) -> None:
    turned_off = set()
    for name, value, file in _every_setting(checkpoint):
        if value in (None, "", [], {}) or needs_no_word(name, value) or _is_moot(name, value, draft, checkpoint):
            continue
        if value or name in USUAL_VALUES:
            draft.depart(name, f"{_spelled(name, value)} ({file}): {_EFFECTS.get(name, _NO_EFFECT_KNOWN)}.")
        elif name not in _EFFECTS:
            turned_off.add(name)
    if turned_off:
        draft.unknown.append(f"What these do. They are off, and taken to do nothing: {', '.join(sorted(turned_off))}.")

    _add_deepspeed(draft, checkpoint)
    if checkpoint.config.get("quantization_config"):
        sentence = "The model was quantised (config.json). The shadows train the weights of --base as they are."
        draft.depart("quantization_config", sentence)
    if checkpoint.arguments.get("parallelism_config"):
        draft.unknown.append("The run had a parallelism_config, so some of its devices may have shared one batch.")
