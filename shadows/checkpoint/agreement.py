"""Whether a recipe means what a checkpoint's files say, however the two spell it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from fourworld._shadows.checkpoint.adapter import TARGET_KEYS
from fourworld._shadows.checkpoint.draft import Draft, brief
from fourworld._shadows.checkpoint.files import Checkpoint
from fourworld._shadows.checkpoint.skeleton import adapted_layers
from fourworld._shadows.models.source import ADAPTER_CONFIG
from fourworld._shadows.recipe import Lora, Recipe

_BATCH_KEYS = ("batch_size", "accumulation", "devices")


@dataclass(frozen=True)
class Check:
    """One thing that the files state."""

    stated: str
    source: str
    agrees: Callable[[Recipe], bool]
    given: Callable[[Recipe], Any]  # what a recipe has in its place


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-6)
    if isinstance(first, list) and isinstance(second, list):
        return set(first) == set(second)
    return first == second or not (first or second)


def _total_steps(recipe: Recipe) -> int | None:
    """None where it depends on how the records pack."""
    if recipe.max_steps or recipe.packing or recipe.train_tokens:
        return recipe.max_steps
    return recipe.steps(recipe.train_size)


def _length(recipe: Recipe) -> str:
    return f"max_steps = {recipe.max_steps}" if recipe.max_steps else f"epochs = {recipe.epochs:g}"


def _same_length(stated: Recipe, steps: int | None, recipe: Recipe) -> bool:
    if not stated.max_steps and not recipe.max_steps:
        return _equal(stated.epochs, recipe.epochs)
    recipe_steps = _total_steps(recipe)
    return steps is None or recipe_steps is None or steps == recipe_steps


def _warmup(recipe: Recipe) -> str:
    if recipe.warmup_ratio and not recipe.warmup_steps:
        return f"warmup_ratio = {recipe.warmup_ratio:g}"
    return f"warmup_steps = {recipe.warmup_steps}"


def _same_warmup(stated: Recipe, steps: int | None, recipe: Recipe) -> bool:
    if _warmup(stated) == _warmup(recipe):
        return True
    total = steps or _total_steps(recipe)
    if total is None:  # then a share and a count cannot be told apart
        has_count = bool(stated.warmup_steps) != bool(recipe.warmup_steps)
        return has_count and all(side.warmup_steps or side.warmup_ratio for side in (stated, recipe))
    return len({side.warmup_steps or math.ceil(side.warmup_ratio * total) for side in (stated, recipe)}) == 1


def _same_loss(stated: str, recipe: Recipe) -> bool:
    """The default puts the loss on a completion where a row has one, and otherwise on everything."""
    losses = {stated, recipe.loss}
    if losses == {"auto", "all"}:
        return recipe.rows != "prompt-completion"
    return len(losses) == 1 or losses == {"auto", "completion"}


def _same_value(key: str, stated: Any, recipe: Recipe) -> bool:
    value = getattr(recipe, key)
    if key == "schedule":  # a recipe's constant schedule warms up too, and warm-up is compared apart
        return value.removesuffix("_with_warmup") == stated.removesuffix("_with_warmup")
    if key == "loss":
        return _same_loss(stated, recipe)
    if key == "packing" and value is True:
        return stated == "wrapped"
    if key == "eos" and recipe.rows == "chat":
        return True
    if key == "long_records" and stated == "split":
        return recipe.splits_long_records
    if value == "auto":  # precision and long_records then follow the machine and the claims
        return stated != "drop"
    return _equal(stated, value)


def _same_size(key: str, size_range: tuple[int, int], recipe: Recipe) -> bool:
    if (key == "train_tokens") != (recipe.train_tokens is not None):
        return True  # records and tokens cannot be compared without the records
    return size_range[0] <= getattr(recipe, key) <= size_range[1]


def _targets(lora: Lora) -> list[Any]:
    return [getattr(lora, key) for key in TARGET_KEYS]


def _lora_checks(draft: Draft, checkpoint: Checkpoint, stated: Lora) -> Iterator[Check]:
    source = ADAPTER_CONFIG if checkpoint.adapter else "the trainer's settings"
    yield Check("a LoRA adapter", source, lambda recipe: recipe.lora is not None, lambda _: "no [lora] table")

    @cache
    def stated_layers() -> frozenset[str] | None:
        return adapted_layers(stated, checkpoint.config_folder)

    def same_layers(recipe: Recipe) -> bool:
        if recipe.lora is None or all(map(_equal, _targets(stated), _targets(recipe.lora))):
            return True
        return stated_layers() is not None and stated_layers() == adapted_layers(recipe.lora, checkpoint.config_folder)

    def same_value(key: str, recipe: Recipe) -> bool:
        return recipe.lora is None or _equal(getattr(stated, key), getattr(recipe.lora, key))

    def given(key: str, recipe: Recipe) -> str:
        return brief(getattr(recipe.lora, key, None))

    if "lora.targets" in draft.settings:
        choice = ", ".join(f"{key} = {brief(value)}" for key in TARGET_KEYS if (value := draft.get(f"lora.{key}")))
        if checkpoint.config_folder is None:
            source += "; its base is not at hand, so only the names were compared"
        yield Check(f"lora.{choice}", source, same_layers, partial(given, "targets"))
    for key in Lora.model_fields:
        is_stated = f"lora.{key}" in draft.settings or (checkpoint.adapter and key != "init_lora_weights")
        if key not in TARGET_KEYS and is_stated:
            value = brief(getattr(stated, key))
            yield Check(f"lora.{key} = {value}", source, partial(same_value, key), partial(given, key))


def checks(draft: Draft, checkpoint: Checkpoint) -> Iterator[Check]:
    stated = draft.recipe()

    def given(key: str, recipe: Recipe) -> str:
        return brief(getattr(recipe, key))

    for key, setting in draft.settings.items():
        if not setting.stated or key.startswith("lora.") or key in (*_BATCH_KEYS, "chat_template"):
            continue
        if key in ("epochs", "max_steps"):
            yield Check(_length(stated), setting.source, partial(_same_length, stated, draft.steps), _length)
        elif key in ("warmup_steps", "warmup_ratio"):
            yield Check(_warmup(stated), setting.source, partial(_same_warmup, stated, draft.steps), _warmup)
        elif key in ("train_size", "train_tokens") and draft.size_range:
            sizes = f"{key} from {draft.size_range[0]} to {draft.size_range[1]}"
            yield Check(sizes, checkpoint.state_file, partial(_same_size, key, draft.size_range), partial(given, key))
        else:
            same_value = partial(_same_value, key, getattr(stated, key))
            yield Check(f"{key} = {brief(setting.value)}", setting.source, same_value, partial(given, key))

    if all(key in draft.settings for key in _BATCH_KEYS):
        yield Check(
            f"an effective batch (batch_size × accumulation × devices) of {stated.total_batch}",
            draft.settings["batch_size"].source,
            lambda recipe: recipe.total_batch == stated.total_batch,
            lambda recipe: recipe.total_batch,
        )
    template = checkpoint.chat_template or stated.chat_template
    if isinstance(template, str):
        yield Check(
            "a chat_template",
            "the tokenizer's files" if checkpoint.chat_template else draft.settings["chat_template"].source,
            lambda recipe: recipe.chat_template is None or recipe.chat_template.strip() == template.strip(),
            lambda _: "another",
        )
    if stated.lora:
        yield from _lora_checks(draft, checkpoint, stated.lora)
