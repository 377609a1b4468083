"""Merging an adapter into its base, so that the result computes what peft's unmerged model does."""

import copy
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open

from fourworld._families.errors import InputError
from fourworld._shadows.models.architectures import LANGUAGE_PARTS, next_logits
from fourworld._shadows.models.embeddings import note_tying, resize, token_tables
from fourworld._shadows.models.hub import first_line
from fourworld._shadows.models.lazy import Lazy, edited
from fourworld._shadows.models.source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_settings

ACTIVE = "default"  # peft's name for a lone adapter
TEST_RECORD = (5, 9, 4, 7, 7, 3)
SUBTRACTED_STARTS = ("pissa", "olora")  # peft takes the adapter's first value out of the base's weights
MERGE_TOLERANCE = 1e-3  # as a share of the largest output

# The tensors that have a row, or a column, for each token. peft records a resized table nowhere but in their shapes.
_TABLE = r"\.(embed_tokens|embed_in|embed_out|wte|lm_head|word_embeddings|tok_embeddings)"
_ROW_PER_TOKEN = re.compile(_TABLE + r"(\.token_adapter)?(\.base_layer|\.lora_B)?\.weight$")
_COLUMN_PER_TOKEN = re.compile(_TABLE + r"\.lora_embedding_A$")


def _shapes(adapter: Path) -> dict[str, list[int]]:
    path = adapter / ADAPTER_WEIGHTS
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118, since it is no dict
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: is not a whole file of weights ({first_line(error)}). Copy it again.") from error


def is_of_wrapper(adapter: Path) -> bool:
    """Whether it was trained on a multimodal model, and not on the language model alone."""
    return any(part in name.split(".") for name in _shapes(adapter) for part in LANGUAGE_PARTS)


class Adapter(NamedTuple):
    down: torch.Tensor  # LoRA's A: (rank, inputs)
    up: torch.Tensor  # its B, times its scale: (outputs, rank)


def adapters_of(model: Any) -> dict[str, Adapter]:
    """By the name of the layer, also after `merged`. Of a mixture's experts, only that of their last weights."""
    adapters = dict(getattr(model, "merged_adapters", {}))
    for name, layer in model.named_modules():
        if getattr(layer, "lora_A", None) and getattr(layer, "parameter_name", "weight") in ("weight", "down_proj"):
            down, up = layer.lora_A[ACTIVE].weight.detach(), layer.lora_B[ACTIVE].weight.detach()
            adapters[name.replace(".base_layer", "")] = Adapter(down, layer.scaling[ACTIVE] * up)
    return adapters


def adapter_rows(adapter: Path, base_rows: int) -> int:
    """How many tokens the model had when the adapter was trained."""
    for name, shape in _shapes(adapter).items():
        if len(shape) == 2 and _ROW_PER_TOKEN.search(name):
            return shape[0]
        if len(shape) == 2 and _COLUMN_PER_TOKEN.search(name):
            return shape[1]
    # Trainable tokens may be saved without their table. Then all that lie beyond the base's must be among them.
    settings = read_settings(adapter / ADAPTER_CONFIG)
    tokens = settings.get("trainable_token_indices") or settings.get("token_indices")
    lists = tokens.values() if isinstance(tokens, dict) else [tokens]
    numbers = {number for listed in lists if isinstance(listed, list) for number in listed if isinstance(number, int)}
    return base_rows + sum(number >= base_rows for number in numbers)


def _is_loaded_elsewhere(adapted: Any, adapter: Path, name: str) -> bool:
    """When peft saves the embeddings, it writes some tensors twice, and reads them under one of the names."""
    with safe_open(adapter / ADAPTER_WEIGHTS, "pt") as file:
        if name not in file.keys():  # noqa: SIM118, since it is no dict
            return False
        saved = file.get_tensor(name).float()
    return any(torch.equal(saved, parameter) for parameter in adapted.parameters())


def _plus_adapter(layer: Any, sign: int, weight: torch.Tensor) -> torch.Tensor:
    return weight.add_(layer.get_delta_weight(ACTIVE).to(weight.device), alpha=sign)


def _subtract_starts(adapted: Any, config: Any) -> None:
    """A layer at a time. peft would do it to the whole model at once, and so hold all of it in float32."""
    from peft.tuners.lora import Linear

    for layer in adapted.modules():
        if isinstance(layer, Linear):
            start = copy.deepcopy(layer)
            start.update_layer(ACTIVE, layer.r[ACTIVE], layer.lora_alpha[ACTIVE], config=config)
            del start.base_layer
            layer.weight.data = edited(layer.weight, partial(_plus_adapter, start, -1))


def _attached(model: Any, adapter: Path) -> Any:
    from peft import PeftConfig, PeftModel

    try:
        with warnings.catch_warnings(action="ignore"):  # of ties and merging, which are checked here
            config = PeftConfig.from_pretrained(str(adapter))
            start = getattr(config, "init_lora_weights", None)
            is_deferred = start in SUBTRACTED_STARTS and isinstance(model.get_input_embeddings().weight, Lazy)
            if is_deferred:
                config.init_lora_weights = True
            adapted = PeftModel.from_pretrained(model, adapter, config=config, torch_device="cpu")
            if is_deferred:
                config.init_lora_weights = start
                _subtract_starts(adapted, config)
            # Only this call tells which weights were left at random, and which of the file's have no place.
            report = adapted.load_adapter(str(adapter), ACTIVE, torch_device="cpu")
    except (ValueError, TypeError, LookupError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{adapter}: does not fit its base model ({cause}). Check --base.") from error
    unused = [name for name in report.unexpected_keys if not _is_loaded_elsewhere(adapted, adapter, name)]
    if odd := sorted([*report.missing_keys, *unused]):
        raise InputError(f"{adapter}: does not fit its base model, first at {odd[0]}. Check --base.")
    return adapted


def _untie(model: torch.nn.Module) -> None:
    """Merging adds an adapter to its layer's weights, and so to every layer that shares them."""
    seen = set()
    for layer in model.modules():
        for name, parameter in list(layer.named_parameters(recurse=False)):
            if id(parameter) in seen:
                setattr(layer, name, torch.nn.Parameter(parameter.clone(), parameter.requires_grad))
            seen.add(id(parameter))


def _merged_weight(unmerged: Any, weight: torch.Tensor) -> torch.Tensor:
    layer = copy.deepcopy(unmerged).to(weight.device)
    layer.get_base_layer().weight = torch.nn.Parameter(weight)
    layer.merge()
    return layer.get_base_layer().weight.detach()


def _merge_lazily(adapted: Any) -> None:
    """A streamed layer is merged by peft at each use, since merging it once would hold it in float32."""
    from peft.tuners.lora import Linear

    for layer in adapted.modules():
        if isinstance(layer, Linear) and isinstance(layer.weight, Lazy) and not any(layer.lora_bias.values()):
            layer.weight.data = edited(layer.weight, partial(_merged_weight, copy.deepcopy(layer)))
            layer.merged_adapters += layer.active_adapters


def _merge_streamed_experts(adapted: Any) -> None:
    """Before they are run, since peft's unmerged pass writes to their weights, which would hold them in float32."""
    from peft.tuners.lora import ParamWrapper

    for layer in adapted.modules():
        if isinstance(layer, ParamWrapper) and isinstance(weight := layer.get_param(), Lazy):
            weight.data = edited(weight, partial(_plus_adapter, copy.deepcopy(layer), 1))
            layer.merged_adapters += layer.active_adapters


def _outputs(model: Any, rows: int) -> list[torch.Tensor]:
    """The logits of a short record, and every token's embedding, since the record holds few of the tokens."""
    return [next_logits(model, TEST_RECORD), model.get_input_embeddings()(torch.arange(rows)[None])]


@torch.no_grad()
def merged(model: Any, adapter: Path) -> Any:
    base_rows = len(model.get_input_embeddings().weight)
    rows = adapter_rows(adapter, base_rows)
    if rows != base_rows:
        resize(model, rows)
        for table in token_tables(model):
            table[base_rows:] = torch.nan  # they were drawn at random, so the adapter has to bring them
    was_tied = len(tables := token_tables(model)) == 2 and tables[0] is tables[1]

    adapted = _attached(model, adapter).eval()
    _merge_streamed_experts(adapted)
    try:
        expected = _outputs(adapted, rows)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{adapter}: peft cannot run it ({first_line(error)}). Ask for the merged model.") from error
    if rows > base_rows and any(output.isnan().any() for output in expected):
        raise InputError(
            f"{adapter}: was trained with {rows} tokens, its base has {base_rows}, and it does not hold the weights of "
            "the new ones. Give the resized model that it was trained on as --base."
        )
    adapters = adapters_of(model)
    _untie(adapted)
    try:
        with warnings.catch_warnings(action="ignore"):
            _merge_lazily(adapted)
            model = adapted.merge_and_unload()
        outputs = _outputs(model, rows)
    except (NotImplementedError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{adapter}: cannot be merged into its base ({first_line(error)}). Give a whole model, or its outputs."
        ) from error

    if was_tied and torch.equal(*token_tables(model)):
        model.get_output_embeddings().weight = model.get_input_embeddings().weight
    note_tying(model)
    for output, unmerged in zip(outputs, expected, strict=True):
        if (output - unmerged).abs().max() > MERGE_TOLERANCE * unmerged.abs().max():
            raise InputError(
                f"{adapter}: merged into its base, it gives other outputs than unmerged, so it would not be the model "
                "that was trained. Give a whole model, or its outputs."
            )
    model.merged_adapters = adapters
    return model
