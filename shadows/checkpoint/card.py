"""What a model card says about training: its front matter, the Trainer's list and table, and axolotl's YAML."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fourworld._families.files import read_text
from fourworld._shadows.checkpoint.yaml_settings import number_or_text, parse_yaml

MAX_CARD_BYTES = 2**20

# The Trainer's list renames some of its arguments.
_ARGUMENT_OF_LINE = {
    "train_batch_size": "per_device_train_batch_size",
    "num_devices": "world_size",
    "lr_scheduler_warmup_steps": "warmup_steps",
    "lr_scheduler_warmup_ratio": "warmup_ratio",
    "training_steps": "max_steps",
    "num_epochs": "num_train_epochs",
}
# It leaves these out where they have their default.
_UNLISTED = {"gradient_accumulation_steps": 1, "world_size": 1, "warmup_steps": 0}


@dataclass(frozen=True)
class Card:
    metadata: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)  # under the names of `TrainingArguments`
    axolotl: dict[str, Any] = field(default_factory=dict)
    steps_per_epoch: float | None = None  # from the table of results


def _between(text: str, start: str, end: str) -> str:
    return text.partition(start)[2].partition(end)[0]


def _optimizer(line: str) -> dict[str, Any]:
    """From "Use OptimizerNames.ADAMW_TORCH with betas=(0.9,0.999) and epsilon=1e-08", or the older "Adam with ..."."""
    name = line.removeprefix("Use ").partition(" ")[0].removeprefix("OptimizerNames.").lower()
    arguments: dict[str, Any] = {"optim": "adamw_torch" if name == "adam" else name}  # old cards call AdamW "Adam"
    if numbers := re.search(r"betas=\(([\d.]+), ?([\d.]+)\) and epsilon=([\d.e-]+)", line[:200]):
        values = map(number_or_text, numbers.groups())
        arguments |= dict(zip(("adam_beta1", "adam_beta2", "adam_epsilon"), values, strict=True))
    further = line.partition("optimizer_args=")[2]
    if not further.startswith("No additional"):
        arguments["optim_args"] = further
    return arguments


def _listed_arguments(text: str) -> dict[str, Any]:
    section = _between(text, "The following hyperparameters were used during training:", "\n#")
    lines = dict(re.findall(r"^- (\w+): (.*)$", section, re.MULTILINE))
    if "learning_rate" not in lines:
        return {}
    arguments = dict(_UNLISTED)
    for name, value in lines.items():
        arguments[_ARGUMENT_OF_LINE.get(name, name)] = number_or_text(value.strip())
    if "optimizer" in lines:
        return arguments | _optimizer(lines["optimizer"])
    return arguments


def _steps_per_epoch(text: str) -> float | None:
    lines = _between(text, "### Training results", "\n#").strip().split("\n")
    heads, last_row = ([cell.strip() for cell in line.split("|")] for line in (lines[0], lines[-1]))
    try:
        return float(last_row[heads.index("Step")]) / float(last_row[heads.index("Epoch")])
    except (ValueError, IndexError, ZeroDivisionError):
        return None


def read_card(path: Path) -> Card:
    text = read_text(path, MAX_CARD_BYTES).replace("\r\n", "\n")
    front_matter = _between(text, "---\n", "\n---") if text.startswith("---\n") else ""
    axolotl = _between(text.partition("See axolotl config")[2], "```yaml\n", "\n```")
    return Card(
        parse_yaml(front_matter, path), _listed_arguments(text), parse_yaml(axolotl, path), _steps_per_epoch(text)
    )
