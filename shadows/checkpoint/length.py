"""How long the run was, where in it these weights were saved, and how much data an epoch held."""

import math
from dataclasses import dataclass
from typing import Any

from fourworld._shadows.checkpoint.arguments import argument
from fourworld._shadows.checkpoint.draft import Draft
from fourworld._shadows.checkpoint.files import CARD, STATE, Checkpoint, positive

TOKENS_TOLERANCE = 0.1  # of train_tokens, where it is scaled up from a part of an epoch


@dataclass(frozen=True)
class RowCount:
    """Of one epoch."""

    in_full_batches: int
    least: int
    most: int
    source: str


def _count(value: Any) -> int | None:
    return int(value) if positive(value) and value >= 1 else None


def _log(state: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries that say when they were made, and last the state itself."""
    history = state.get("log_history")
    entries = [*history] if isinstance(history, list) else []
    entries.append({"step": state.get("global_step"), "epoch": state.get("epoch")})
    entries = [entry for entry in entries if isinstance(entry, dict)]
    return [entry for entry in entries if _count(entry.get("step")) and positive(entry.get("epoch"))]


def _step_of_weights(checkpoint: Checkpoint) -> int | None:
    state = checkpoint.state
    if not checkpoint.state_is_of_weights:
        return _count(state.get("max_steps"))
    # After the run, the Trainer may have gone back to its best weights. Only its last state has a runtime.
    is_final = any("train_runtime" in entry for entry in _log(state))
    best = state.get("best_model_checkpoint")
    if is_final and checkpoint.arguments.get("load_best_model_at_end") and isinstance(best, str):
        number = best.rpartition("-")[2]
        if number.isdecimal() and len(number) < 10:
            return _count(int(number))
    return _count(state.get("global_step"))


def _stop_early(draft: Draft, step: int, planned: int, state_file: str) -> None:
    """A recipe's schedule ends with its last step. So give one whose rates are the first `step` of those planned."""
    recipe = draft.recipe()
    warmup = recipe.warmup_steps or math.ceil(recipe.warmup_ratio * planned)
    draft.remarks.append(f"These weights are from the MIDDLE of a run: step {step} of {planned}.")
    draft.put("max_steps", step, f"{state_file}: the step at which these weights were saved")
    draft.settings.pop("epochs", None)
    if draft.settings.pop("warmup_ratio", None):
        draft.put("warmup_steps", warmup, f"{recipe.warmup_ratio:g} of the {planned} steps that were planned")
    if "schedule" not in draft.settings or recipe.schedule in ("constant", "constant_with_warmup", "inverse_sqrt"):
        return  # their rates do not depend on the run's length

    source = f"it gives the rates of the first {step} steps of the run's {recipe.schedule} schedule"
    progress = (step - warmup) / max(1, planned - warmup)
    if step <= warmup and recipe.schedule in ("linear", "cosine"):
        draft.put("schedule", "constant_with_warmup", source)
        draft.settings.pop("schedule_options", None)
    elif recipe.schedule == "linear":
        draft.put("schedule", "polynomial", source)
        draft.put("schedule_options", {"power": 1.0, "lr_end": recipe.learning_rate * (1 - progress)}, "the same")
    elif recipe.schedule == "cosine" and not recipe.schedule_options:
        draft.put("schedule_options", {"num_cycles": progress / 2}, source)
    else:
        draft.depart("schedule", f"The schedule was cut off at step {step}. The shadows run all of it by that step.")


def add_length(draft: Draft, checkpoint: Checkpoint) -> None:
    max_steps, source = argument(checkpoint, "max_steps")
    planned = _count(checkpoint.state.get("max_steps"))
    if positive(max_steps):
        draft.put("max_steps", max_steps, source)
    else:
        draft.put("epochs", *argument(checkpoint, "num_train_epochs"))
    if "epochs" not in draft.settings and "max_steps" not in draft.settings:
        draft.put("max_steps", planned, f"{checkpoint.state_file}: max_steps")

    step = _step_of_weights(checkpoint)
    if not checkpoint.state:
        draft.unknown.append(f"Whether the run reached its end: there is no {STATE}. The recipe takes it that it did.")
    elif not checkpoint.state_is_of_weights:
        draft.unknown.append(
            f"Whether the run reached its end: no saved step is known to have these weights. {checkpoint.state_file} "
            "is of a run with the same arguments, and gives only the size of an epoch."
        )
    elif checkpoint.state_file != STATE:
        draft.remarks.append(f"{checkpoint.state_file} is used, since the weights beside it are these very weights.")
    if step and planned and step < planned:
        _stop_early(draft, step, planned, checkpoint.state_file)
    draft.steps = draft.get("max_steps", step)


def _batches_per_epoch(checkpoint: Checkpoint, accumulation: int) -> tuple[int, int, str] | None:
    """The least and the most that it can be, on one device, and how that is known."""
    if log := _log(checkpoint.state):
        # An epoch's last step may have fewer batches than the others, so the quotient can fall short of a whole number.
        steps = max(1, math.ceil(log[-1]["step"] / log[-1]["epoch"] - 1e-6))
        source = checkpoint.state_file
    elif quotient := positive(checkpoint.card.steps_per_epoch):
        steps = max(1, math.ceil(quotient - 0.01))  # the table's epochs are rounded
        source = f"the results in {CARD}"
    else:
        return None
    least, most = (steps - 1) * accumulation + 1, steps * accumulation
    for entry in log:
        # Within an epoch, the Trainer logs the share of its batches that are done. That gives their exact number.
        if share := entry["epoch"] % 1:
            batches = entry["step"] % steps * accumulation / share
            if abs(batches - round(batches)) < 1e-6 and least <= round(batches) <= most:
                least = most = round(batches)
                break
    return least, most, f"{source}: {steps} steps an epoch"


def _tokens_per_epoch(checkpoint: Checkpoint) -> int | None:
    counted: list[dict[str, Any]] = []
    for entry in _log(checkpoint.state):
        if not positive(entry.get("num_tokens")):
            continue
        if counted and entry["num_tokens"] < counted[-1]["num_tokens"]:
            break  # TRL starts its count again when a run is resumed
        counted.append(entry)
    whole_epochs = [entry for entry in counted if entry["epoch"] % 1 == 0]
    if not counted:
        return None
    entry = (whole_epochs or counted)[-1]
    return round(entry["num_tokens"] / entry["epoch"])


def rows_per_epoch(draft: Draft, checkpoint: Checkpoint) -> RowCount | None:
    recipe = draft.recipe()
    batches = _batches_per_epoch(checkpoint, recipe.accumulation)
    if batches is None or "batch_size" not in draft.settings:
        return None
    fewest_batches, most_batches, source = batches
    batch_rows = recipe.batch_size * recipe.devices
    rows = most_batches * batch_rows
    if checkpoint.arguments.get("dataloader_drop_last"):
        return RowCount(rows, fewest_batches * batch_rows, rows + batch_rows - 1, source)
    return RowCount(rows, (fewest_batches - 1) * batch_rows + 1, rows, source)


def add_size(draft: Draft, checkpoint: Checkpoint) -> None:
    recipe = draft.recipe()
    if recipe.packing and (tokens := _tokens_per_epoch(checkpoint)):
        draft.put("train_tokens", tokens, f"{checkpoint.state_file}: num_tokens, for each epoch")
        draft.size_range = round(tokens * (1 - TOKENS_TOLERANCE)), round(tokens * (1 + TOKENS_TOLERANCE))
        return
    rows = rows_per_epoch(draft, checkpoint)
    if rows is None:
        return
    source = f"{rows.source}, so {rows.least} to {rows.most}"
    if not recipe.packing:
        stated = "accumulation" in draft.settings and "devices" in draft.settings
        draft.put("train_size", rows.in_full_batches, f"{source} records", stated=stated)
        draft.size_range = rows.least, rows.most
    elif not recipe.train_tokens:
        tokens = rows.in_full_batches * recipe.max_tokens
        draft.put("train_tokens", tokens, f"{source} packed rows, which are taken to be full", stated=False)
    planned_epochs = checkpoint.state.get("num_train_epochs")
    if isinstance(planned_epochs, int) and planned_epochs > 2**30:  # the Trainer's mark for data of unknown length
        draft.unknown.append("The size of the data set, which was streamed. The recipe counts the rows that were read.")
