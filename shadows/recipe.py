"""How a model was, or is to be, fine-tuned."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from shadows.settings import Settings, read_toml

Beta = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "float32", "bfloat16"]


class Lora(Settings):
    """Low-rank adapters on every linear layer but the vocabulary head."""

    rank: PositiveInt = 16
    alpha: PositiveFloat = 32.0
    dropout: Beta = 0.05


class Recipe(Settings):
    """Defaults are those of the transformers `Trainer`, where it has one."""

    epochs: PositiveFloat = 3.0
    learning_rate: PositiveFloat = 5e-5
    batch_size: PositiveInt = 8
    max_tokens: Annotated[int, Field(ge=8)] = 128
    train_size: PositiveInt = 256
    long_records: Literal["cut", "split"] = "cut"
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

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_toml(path), str(path))

    def steps(self, records: int) -> int:
        return math.ceil(self.epochs * math.ceil(records / self.batch_size))
