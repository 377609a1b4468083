"""How a model was, or is to be, fine-tuned."""

import math
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from families.errors import InputError
from shadows.settings import Settings, read_toml

Beta = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "float32", "bfloat16"]

MAX_RECIPES = 24
RECORD_KEYS = {"max_tokens", "train_size", "long_records", "packing", "offset"}  # they shape the training records


class Lora(Settings):
    """Low-rank adapters on every linear layer but the vocabulary head."""

    rank: PositiveInt = 16
    alpha: PositiveFloat = 32.0
    dropout: Beta = 0.05


class Recipe(Settings):
    """Defaults are those of the transformers `Trainer`, where it has one."""

    epochs: Annotated[float, Field(gt=0, le=10_000)] = 3.0
    learning_rate: PositiveFloat = 5e-5
    batch_size: PositiveInt = 8
    max_tokens: Annotated[int, Field(ge=8)] = 128
    train_size: PositiveInt = 256
    long_records: Literal["auto", "cut", "split"] = "auto"
    packing: bool = False
    offset: NonNegativeInt = 0
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup_steps: NonNegativeInt = 0
    weight_decay: NonNegativeFloat = 0.0
    adam_beta1: Beta = 0.9
    adam_beta2: Beta = 0.999
    adam_epsilon: PositiveFloat = 1e-8
    max_grad_norm: NonNegativeFloat = 1.0  # 0 turns clipping off
    lora: Lora | None = None
    from_scratch: bool = False
    precision: Precision = "auto"
    engine: Literal["auto", "plain"] = "auto"

    def steps(self, records: int) -> int:
        return math.ceil(self.epochs * math.ceil(records / self.batch_size))

    def toml(self) -> str:
        """The settings that were given, as a recipe file."""
        return tomlkit.dumps(self.model_dump(exclude_unset=True, exclude_none=True))


def read_recipes(path: Path) -> list[Recipe]:
    """One recipe for each combination of the file's lists. A list means that the value is not known."""
    choices = {key: value if isinstance(value, list) else [value] for key, value in read_toml(path).items()}
    for key, values in choices.items():
        if not values:
            raise InputError(f"{path}: the list for {key!r} is empty. Give at least one value.")
        if len(values) > 1 and key in ("max_tokens", "long_records"):
            raise InputError(f"{path}: {key} cannot be a list: it decides which text is tested. Audit once for each.")
    if (count := math.prod(map(len, choices.values()))) > MAX_RECIPES:
        raise InputError(f"{path}: the lists make {count} recipes, and the limit is {MAX_RECIPES}. Shorten them.")
    tables = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return list(dict.fromkeys(Recipe.parse(table, str(path)) for table in tables))
