"""Loading a causal LM in float32, whole or not at all."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from families.errors import InputError

Model = Any  # a transformers.PreTrainedModel


def load_config(folder: Path) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: config.json cannot be used ({error}). Save the model again.") from error


def load_causal_lm(folder: Path) -> Model:
    transformers.logging.disable_progress_bar()
    try:
        # Checkpoints are often float16, in which one AdamW step gives non-finite weights.
        model, info = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder}: does not load as a causal LM ({cause}). Check that the copy is whole.") from error
    if info["missing_keys"]:  # transformers would draw them at random
        missing = sorted(info["missing_keys"])
        raise InputError(f"{folder}: {len(missing)} weights are missing, such as {missing[0]}. Save the whole model.")
    with torch.no_grad():
        first, second = model(input_ids=torch.tensor([[1, 2, 3], [1, 2, 4]])).logits[:, :2]
    if not torch.isfinite(first).all():
        raise InputError(f"{folder}: the model gives non-finite outputs. Check that its training did not diverge.")
    if not torch.allclose(first, second, atol=1e-3):
        raise InputError(f"{folder}: is not a causal LM, since later tokens change earlier predictions. Give one.")
    return model
