"""The Trainer's arguments as settings: the optimizer, the batch and the schedule."""

import json
from contextlib import suppress
from typing import Any

from fourworld._shadows.checkpoint.draft import Draft, brief
from fourworld._shadows.checkpoint.files import ARGUMENTS_YAML, AXOLOTL, CARD, Checkpoint, positive

# axolotl's names for the Trainer's arguments, where they differ.
_AXOLOTL_NAMES = {
    "per_device_train_batch_size": "micro_batch_size",
    "num_train_epochs": "num_epochs",
    "lr_scheduler_type": "lr_scheduler",
    "optim": "optimizer",
}
_SAME_NAMES = ("learning_rate", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "max_grad_norm")
_EXACT_ADAMW = (
    *("adamw_torch", "adamw_torch_fused", "adamw_torch_xla", "adamw_torch_npu_fused"),
    *("adamw_hf", "adamw_apex_fused", "paged_adamw_32bit"),
)


def _processes(arguments: dict[str, Any]) -> float | None:
    """Among which a step's batches are spread. One process may drive several GPUs."""
    state, accelerator = arguments.get("distributed_state"), arguments.get("accelerator_config")
    if not isinstance(state, dict) or not (processes := positive(state.get("num_processes"))):
        return None
    if isinstance(accelerator, dict) and accelerator.get("split_batches"):
        processes = 1
    return processes * (positive(arguments.get("_n_gpu")) or 1)


def argument(checkpoint: Checkpoint, name: str) -> tuple[Any, str]:
    """Its value and source, from the most reliable file that has it. The value is None if none has."""
    axolotl_name = _AXOLOTL_NAMES.get(name, name)
    if name in checkpoint.arguments:
        return checkpoint.arguments[name], f"{checkpoint.arguments_file}: {name}"
    if checkpoint.yaml_arguments.get(name) is not None:
        return checkpoint.yaml_arguments[name], f"{ARGUMENTS_YAML}: {name}"
    if checkpoint.card.axolotl.get(axolotl_name) is not None:
        return checkpoint.card.axolotl[axolotl_name], f"{AXOLOTL}: {axolotl_name}"
    return checkpoint.card.arguments.get(name), f"the hyperparameters in {CARD}"


def add_batch(draft: Draft, checkpoint: Checkpoint) -> None:
    draft.put("batch_size", *argument(checkpoint, "per_device_train_batch_size"))
    settled_batch = checkpoint.state.get("train_batch_size")  # of one process
    if checkpoint.arguments.get("auto_find_batch_size") or "batch_size" not in draft.settings:
        if isinstance(settled_batch, int):
            settled_batch //= int(positive(checkpoint.arguments.get("_n_gpu")) or 1) or 1
        draft.put("batch_size", settled_batch, f"{checkpoint.state_file}: train_batch_size")
    draft.put("accumulation", *argument(checkpoint, "gradient_accumulation_steps"))
    if processes := _processes(checkpoint.arguments):
        draft.put("devices", processes, f"{checkpoint.arguments_file}: distributed_state")
    else:
        draft.put("devices", *argument(checkpoint, "world_size"))


def add_optimizer(draft: Draft, checkpoint: Checkpoint) -> None:
    name, source = argument(checkpoint, "optim")
    if name == "sgd":
        draft.put("optimizer", "sgd", source)
        draft.put("momentum", 0.0, "the Trainer's SGD has none by default")
    elif name in _EXACT_ADAMW:
        draft.put("optimizer", "adamw", source)
    elif name is not None:
        draft.put("optimizer", "adamw", "it stands in for an optimizer that the shadows lack", stated=False)
        draft.depart("optim", f"The optimizer was {brief(name)} ({source}). The shadows use plain AdamW.")
    for key in _SAME_NAMES:
        draft.put(key, *argument(checkpoint, key))


def add_precision(draft: Draft, checkpoint: Checkpoint) -> None:
    bfloat16, source = argument(checkpoint, "bf16")
    float16, _ = argument(checkpoint, "fp16")
    if bfloat16 is True:
        draft.put("precision", "auto", f"{source}, so bfloat16 where the hardware has it; emulating it is too slow")
    elif bfloat16 is False and not float16:
        draft.put("precision", "float32", source)


def add_schedule(draft: Draft, checkpoint: Checkpoint) -> None:
    draft.put("schedule", *argument(checkpoint, "lr_scheduler_type"))
    options, source = argument(checkpoint, "lr_scheduler_kwargs")
    if isinstance(options, str):
        with suppress(ValueError, RecursionError):
            options = json.loads(options)
    # transformers passes the options to every schedule but these.
    if draft.get("schedule") not in (None, "constant", "constant_with_warmup"):
        draft.put("schedule_options", options or None, source)

    if draft.get("schedule") == "constant":
        draft.put("warmup_steps", 0, "the Trainer's constant schedule ignores warm-up")
        return
    steps, steps_source = argument(checkpoint, "warmup_steps")
    ratio, ratio_source = argument(checkpoint, "warmup_ratio")
    if positive(steps) and steps < 1:  # since transformers 5, a fraction is a share of all steps
        draft.put("warmup_ratio", steps, steps_source)
    elif not steps and ratio:
        draft.put("warmup_ratio", ratio, ratio_source)
    else:
        draft.put("warmup_steps", int(steps) if positive(steps) or steps == 0 else steps, steps_source)
