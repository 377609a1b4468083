"""How a model was, or is to be, trained."""

import datetime
import math
from collections.abc import Collection
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import tomlkit
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_serializer,
    model_validator,
)

from fourworld._families.errors import InputError
from fourworld._families.labelled import MAX_CLASSES
from fourworld._shadows.settings import Settings, SettingsSource, read_toml

Beta = Annotated[float, Field(ge=0, lt=1)]
Epochs = Annotated[float, Field(gt=0, le=10_000)]
Precision = Literal["auto", "float32", "bfloat16"]
# Those of transformers that need no evaluation, and torch's one-cycle.
Schedule = Literal[
    "linear",
    "cosine",
    "cosine_with_restarts",
    "cosine_with_min_lr",
    "cosine_warmup_with_min_lr",
    "polynomial",
    "constant",
    "constant_with_warmup",
    "inverse_sqrt",
    "warmup_stable_decay",
    "one-cycle",
]
Packing = Literal["bfd", "bfd_split", "wrapped"]  # TRL's
Names = Annotated[list[str], Field(min_length=1)]
Optimizer = Literal["adamw", "sgd"]
Channels = Field(min_length=3, max_length=3)

MAX_RECIPES = 24
ROW_KEYS = {"max_tokens", "long_records", "rows", "chat_template", "date", "loss", "eos"}  # they decide what is tested
RECORD_KEYS = ROW_KEYS | {"train_size", "train_tokens", "packing", "offset", "image_size"}  # they shape the records
SEQUENCE_KEYS = ("packing", "offset", "rows", "chat_template", "date", "loss", "eos", "train_tokens")  # of LMs
OUTPUT_KEYS = {"temperature", "top_k"}  # they change what a model answers, and not its weights
INERT_KEYS = {"micro_batch", "checkpointing", "not_imitated"}  # they change neither
OBJECTIVE = "objective"  # in `not_imitated`: the model was not trained to predict the tokens of its records
PEFT_NAMES = {  # of the settings of `Lora`, where they differ
    "rank": "r",
    "alpha": "lora_alpha",
    "dropout": "lora_dropout",
    "targets": "target_modules",
    "rslora": "use_rslora",
    "dora": "use_dora",
    "saved_modules": "modules_to_save",
}


def _iso_date(value: Any) -> str:
    """From a TOML date, or from a string that holds one."""
    return datetime.date.fromisoformat(str(value)).isoformat()


def _is_empty(value: Any) -> bool:
    return not value


Date = Annotated[str, BeforeValidator(_iso_date)]


class Lora(Settings):
    """Low-rank adapters, by peft's `LoraConfig`."""

    rank: PositiveInt = 16
    alpha: PositiveFloat = 32.0
    dropout: Beta = 0.05
    targets: str | list[str] = "all-linear"  # peft's target_modules: names, or one regular expression
    rslora: bool = False
    dora: bool = False
    saved_modules: Names | None = None  # peft's modules_to_save: they are trained whole
    # The rest have peft's own names.
    target_parameters: Names | None = Field(default=None, exclude_if=_is_empty)  # such as a mixture's fused experts
    exclude_modules: str | Names | None = None
    layers_to_transform: int | list[int] | None = None
    layers_pattern: str | Names | None = None
    rank_pattern: dict[str, PositiveInt] | None = None
    alpha_pattern: dict[str, PositiveFloat] | None = None
    bias: Literal["none", "all", "lora_only"] = "none"
    init_lora_weights: bool | Literal["gaussian", "pissa", "olora"] = True
    ensure_weight_tying: bool = False


class Privacy(Settings):
    """DP-SGD (Abadi et al. 2016). It protects one record: k relatives together get only kε."""

    epsilon: Annotated[float, Field(ge=0.25, le=1000)]
    delta: Annotated[float, Field(ge=1e-9, lt=1)] = 1e-5
    clip: PositiveFloat = 1.0


class EarlyStopping(Settings):
    """Keep the epoch with the least validation loss, and stop after `patience` epochs without a lower one."""

    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.1  # the share of train_size that is held out
    patience: PositiveInt = 1


class Training(Settings):
    """What every task's recipe has. Defaults are those of the transformers `Trainer`, where it has one."""

    FIXED_KEYS: ClassVar[set[str]]  # they decide what is tested, so all of a run's shadows share them

    HAS_STEPS: ClassVar[bool] = True  # whether it trains by gradient steps, with a rate and a precision
    EPOCHS_TO_MATCH: ClassVar[tuple[float, ...]] = (2.0, 1.0, 4.0)  # tried where neither they nor the rate are stated

    epochs: Epochs = 3.0
    learning_rate: PositiveFloat = 5e-5
    max_steps: Annotated[int, Field(gt=0, le=10_000_000)] | None = None  # it overrides `epochs`
    batch_size: PositiveInt = 8  # on one device, before accumulation
    accumulation: PositiveInt = 1
    devices: PositiveInt = 1
    train_size: PositiveInt = 256
    classes: Annotated[int, Field(ge=2, le=MAX_CLASSES)] | None = None
    optimizer: Optimizer = "adamw"
    schedule: Schedule = "linear"
    schedule_options: dict[str, int | float | str] | None = None  # the `Trainer`'s lr_scheduler_kwargs
    warmup_steps: NonNegativeInt = 0
    warmup_ratio: Beta = 0.0  # as a share of all steps, where warmup_steps is 0
    weight_decay: NonNegativeFloat = 0.0
    momentum: Beta = 0.9
    adam_beta1: Beta = 0.9
    adam_beta2: Beta = 0.999
    adam_epsilon: PositiveFloat = 1e-8
    max_grad_norm: NonNegativeFloat = 1.0  # 0 turns clipping off
    dropout: Beta | None = None  # by default the model's own
    early_stopping: EarlyStopping | None = None
    privacy: Privacy | None = None
    temperature: Annotated[float, Field(ge=0.01, le=1000)] = 1.0
    top_k: PositiveInt | None = None
    precision: Precision = "auto"
    engine: Literal["auto", "plain", "stacked"] = "auto"

    @classmethod
    def is_to_be_matched(cls, stated: Collection[str]) -> bool:
        """Whether an audit whose recipe has these keys must search for the learning rate."""
        return cls.HAS_STEPS and "learning_rate" not in stated

    @property
    def is_ordinary(self) -> bool:
        """Whether the faster engines can train by it."""
        return self.engine != "plain" and not (self.privacy or self.early_stopping)

    def thriftier(self) -> Self | None:
        """The same training in less memory, if there is a way."""
        return None

    @property
    def validation_size(self) -> int:
        return math.ceil(self.early_stopping.validation * self.train_size) if self.early_stopping else 0

    @property
    def room(self) -> int:
        """The records that are trained on."""
        return self.train_size - self.validation_size

    @property
    def total_batch(self) -> int:
        """The records of one step. The `Trainer` averages over all of their tokens, so they act as one batch."""
        return self.batch_size * self.accumulation * self.devices

    def steps(self, records: int) -> int:
        return self.max_steps or math.ceil(self.epochs * math.ceil(records / self.total_batch))

    def toml(self) -> str:
        """The settings that were given, as a recipe file."""
        return tomlkit.dumps(self.model_dump(exclude_unset=True, exclude_none=True))


class Recipe(Training):
    """For a model that reads text."""

    FIXED_KEYS: ClassVar[set[str]] = ROW_KEYS | {"classes"}

    max_tokens: Annotated[int, Field(ge=8)] = 128
    long_records: Literal["auto", "cut", "split", "drop"] = "auto"
    rows: Literal["auto", "text", "prompt-completion", "chat"] = "auto"  # the form that a plain text is put into
    chat_template: str | None = None  # Jinja; by default the tokenizer's own
    date: Date | None = Field(default=None, exclude_if=_is_empty)  # that a chat template prints as today's
    loss: Literal["auto", "all", "completion", "assistant"] = "auto"  # "auto" is TRL's default
    eos: bool = False  # a row that is no conversation gets the end-of-text token
    packing: bool | Packing = False
    train_tokens: PositiveInt | None = None  # in one epoch; it stands in for a train_size that is not known
    offset: NonNegativeInt = 0
    lora: Lora | None = None
    from_scratch: bool = False
    micro_batch: PositiveInt | None = None  # records in each backward pass; their gradients are accumulated
    checkpointing: bool = False
    # By the trainer's name for it, a sentence on each thing that was done in training and that no other key can say.
    not_imitated: dict[str, str] | None = Field(default=None, exclude_if=_is_empty)

    @model_validator(mode="after")
    def _privacy_sees_whole_batches(self) -> Self:
        if self.privacy and (self.micro_batch or self.checkpointing):
            raise ValueError("privacy works without micro_batch and checkpointing. Remove them")
        return self

    @property
    def is_ordinary(self) -> bool:
        return super().is_ordinary and not (self.micro_batch or self.checkpointing)

    @property
    def splits_long_records(self) -> bool:
        """These kinds of packing carry the end of a long row over into the next sequence."""
        carries_over = self.packing in (True, "wrapped", "bfd_split")
        return self.long_records == "split" or (self.long_records == "auto" and carries_over)

    def thriftier(self) -> Self | None:
        if self.privacy or (self.checkpointing and (self.micro_batch or self.total_batch) == 1):
            return None
        if not self.checkpointing:
            return self.model_copy(update={"checkpointing": True})
        return self.model_copy(update={"micro_batch": (self.micro_batch or self.total_batch) // 2})

    def check_one_record_a_sequence(self, source: str) -> None:
        shaped = [key for key in SEQUENCE_KEYS if getattr(self, key) != Recipe.model_fields[key].default]
        if self.long_records in ("split", "drop"):
            shaped.append("long_records")
        if shaped:
            raise InputError(f"{source}: a classifier reads one cut record. Remove {', '.join(shaped)}.")

    def check_no_loss_mask(self, task: str) -> None:
        if self.loss in ("completion", "assistant") or self.packing in ("bfd", "bfd_split"):
            raise InputError(f"The recipe's loss or packing is for causal LMs, and the task is {task}. Remove it.")


class Normalise(Settings):
    """Of red, green and blue, on a scale from 0 to 1. The defaults are CIFAR-10's."""

    mean: Annotated[list[float], Channels] = Field(default_factory=lambda: [0.4914, 0.4822, 0.4465])
    std: Annotated[list[PositiveFloat], Channels] = Field(default_factory=lambda: [0.2470, 0.2435, 0.2616])


class ImageRecipe(Training):
    """For an image classifier. The defaults are a common recipe for CIFAR."""

    FIXED_KEYS: ClassVar[set[str]] = {"architecture", "image_size", "classes", "width", "norm", "normalise"}
    EPOCHS_TO_MATCH: ClassVar[tuple[float, ...]] = (30.0,)

    architecture: str | None = Field(default=None, exclude_if=lambda name: name is None)  # if the base is weights
    epochs: Epochs = 30.0
    learning_rate: PositiveFloat = 0.1
    batch_size: PositiveInt = 256
    train_size: PositiveInt = 1024
    optimizer: Optimizer = "sgd"
    schedule: Schedule = "one-cycle"
    weight_decay: NonNegativeFloat = 5e-4
    max_grad_norm: NonNegativeFloat = 0.0
    image_size: Annotated[int, Field(ge=8, le=1024)] | None = None
    width: Annotated[int, Field(ge=1, le=512)] = 64  # of the first layer of resnet9 and vgg11
    norm: Literal["batch", "group"] = "batch"
    normalise: Normalise = Normalise()
    crop: Annotated[int, Field(ge=0, le=256)] = 4  # the largest random shift, in pixels
    flip: bool = True

    @model_validator(mode="after")
    def _records_stay_apart(self) -> Self:
        if self.privacy and self.norm == "batch":
            raise ValueError('Batch norm mixes records, which voids privacy. Set norm = "group"')
        return self


class TableRecipe(Training):
    """For a classifier of tables. The estimator has its own settings, so those of gradient steps do not apply."""

    FIXED_KEYS: ClassVar[set[str]] = set()
    HAS_STEPS: ClassVar[bool] = False
    KEYS: ClassVar[tuple[str, ...]] = ("train_size", "parameters")

    parameters: dict[str, Any] = Field(default_factory=dict)  # for the estimator's `set_params`

    @model_validator(mode="before")
    @classmethod
    def _has_only_its_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and (others := [key for key in table if key not in cls.KEYS]):
            raise ValueError(
                f"A table's recipe has only train_size and parameters. If {others[0]!r} is a setting of the "
                f"estimator, write parameters = {{ {others[0]} = ... }}"
            )
        return table

    @model_serializer(mode="wrap")
    def _with_only_its_keys(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.KEYS}

    def steps(self, records: int) -> int:
        return 1


R = TypeVar("R", bound=Training)


def read_recipes(path: SettingsSource, kind: type[R]) -> list[R]:
    """An audit's recipes: one for each combination of the file's lists. A list means that the value is not known."""
    choices = {key: value if isinstance(value, list) else [value] for key, value in read_toml(path).items()}
    for key, values in choices.items():
        if not values:
            raise InputError(f"{path}: the list for {key!r} is empty. Give at least one value.")
        if len(values) > 1 and key in kind.FIXED_KEYS:
            raise InputError(f"{path}: {key} cannot be a list: it decides what is tested. Audit once for each value.")
        if key in OUTPUT_KEYS:
            raise InputError(f"{path}: {key} is for studies. An audit reads the model's own outputs, so remove it.")
    if (count := math.prod(map(len, choices.values()))) > MAX_RECIPES:
        raise InputError(f"{path}: the lists make {count} recipes, and the limit is {MAX_RECIPES}. Shorten them.")
    tables = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    recipes = distinct([kind.parse(table, str(path)) for table in tables])
    if len({recipe.splits_long_records for recipe in recipes if isinstance(recipe, Recipe)}) > 1:
        raise InputError(
            f"{path}: one packing in the list cuts a long record and another keeps it whole, which decides what is "
            "tested. Give long_records, or audit once for each packing."
        )
    return recipes


def distinct(recipes: list[R]) -> list[R]:
    return [recipe for number, recipe in enumerate(recipes) if recipe not in recipes[:number]]
