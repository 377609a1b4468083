"""The files in which a checkpoint describes its training. Their values come from the other side, and are unchecked."""

import filecmp
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fourworld._families.errors import InputError
from fourworld._families.files import read_text
from fourworld._shadows.checkpoint.card import Card, read_card
from fourworld._shadows.checkpoint.pickles import Described, plain, read_object
from fourworld._shadows.checkpoint.yaml_settings import read_yaml
from fourworld._shadows.models.source import ADAPTER_CONFIG, SETTINGS_FILES, model_folder, read_settings

ARGUMENTS, STATE, CARD = "training_args.bin", "trainer_state.json", "README.md"
TOKENIZER = "tokenizer.json"
ARGUMENTS_YAML = "training_args.yaml"  # LLaMA-Factory writes it
AXOLOTL = f"axolotl's settings in {CARD}"
_OTHER_SETTINGS = ("*.yaml", "*.yml", "*args.json", "training_*.json")  # as of torchtune, ms-swift and AutoTrain
_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")

T = TypeVar("T")


def positive(value: Any) -> float | None:
    """The value, if it is a number that a count of steps, records or tokens could be."""
    return value if type(value) in (int, float) and 1e-12 < value < 1e15 else None


def _weights(folder: Path) -> dict[str, Path]:
    return {path.name: path for pattern in _WEIGHT_FILES for path in folder.glob(pattern) if path.is_file()}


def _same_weights(folder: Path, other: Path) -> bool:
    weights, other_weights = _weights(folder), _weights(other)
    if not weights or weights.keys() != other_weights.keys():
        return False
    return all(filecmp.cmp(path, other_weights[name], shallow=False) for name, path in weights.items())


def _saved_steps(folder: Path) -> list[Path]:
    """The Trainer's folders that hold a state, the latest first."""
    states = [*folder.glob(f"checkpoint-*/{STATE}"), *folder.glob(f"last-checkpoint/{STATE}")]
    return sorted((path.parent for path in states), key=lambda step: (len(step.name), step.name), reverse=True)


def _scalars(arguments: Described) -> dict[str, Any]:
    return {name: value for name, value in arguments.attributes.items() if isinstance(value, int | float | str)}


class Checkpoint:
    def __init__(self, name: str, base: str | None = None) -> None:
        self.name = name
        self.folder = model_folder(name, [*SETTINGS_FILES, *_OTHER_SETTINGS, ARGUMENTS, CARD])
        self.problems: list[str] = []  # a sentence for each file that cannot be read
        self.adapter = self._read(self.folder / ADAPTER_CONFIG, read_settings) or {}
        self.config = self._read(self.folder / "config.json", read_settings) or {}
        self.card = self._read(self.folder / CARD, read_card) or Card()
        self.yaml_arguments = self._read(self.folder / ARGUMENTS_YAML, read_yaml) or {}
        self.tokenizer = self._read(self.folder / "tokenizer_config.json", read_settings) or {}

        saved_steps = _saved_steps(self.folder)
        twin = next((step for step in saved_steps if _same_weights(self.folder, step)), None)
        arguments_path = self.folder / ARGUMENTS
        if twin and not arguments_path.exists():  # save_pretrained writes none
            arguments_path = twin / ARGUMENTS
        saved = self._read(arguments_path, read_object)
        self.arguments_file = arguments_path.relative_to(self.folder).as_posix()
        self.arguments_class = saved.name if saved else ""
        self.arguments = {key: plain(value) for key, value in saved.attributes.items()} if saved else {}

        # A state that was saved with other weights of the same run still gives the size of an epoch.
        has_state = (self.folder / STATE).exists()
        self.state_is_of_weights = twin is not None or has_state
        state_folder = twin or self.folder
        if saved and not self.state_is_of_weights:
            state_folder = next((step for step in saved_steps if self._is_same_run(step, saved)), self.folder)
        self.state = self._read(state_folder / STATE, read_settings) or {}
        self.state_file = (state_folder / STATE).relative_to(self.folder).as_posix()

        self.chat_template = self._chat_template()
        self.config_folder = self.folder if self.config else self._base_folder(base)

    def _read(self, path: Path, reader: Callable[[Path], T]) -> T | None:
        try:
            return reader(path) if path.is_file() else None
        except InputError as error:
            self.problems.append(str(error).removeprefix(str(self.folder)).lstrip("/\\"))
            return None

    def _is_same_run(self, step: Path, arguments: Described) -> bool:
        step_arguments = self._read(step / ARGUMENTS, read_object)
        return step_arguments is not None and _scalars(step_arguments) == _scalars(arguments)

    def _chat_template(self) -> Any:
        template = self._read(self.folder / "chat_template.jinja", lambda path: read_text(path, 2**20))
        return template or self.tokenizer.get("chat_template")

    @property
    def llama_factory(self) -> dict[str, Any]:
        """Its settings. Other scripts give their Trainer's arguments the same file name."""
        is_its_own = self.yaml_arguments.keys() & {"stage", "finetuning_type", "cutoff_len"}
        return self.yaml_arguments if is_its_own else {}

    @property
    def is_classifier(self) -> bool:
        is_whole_classifier = "ForSequenceClassification" in str(self.config.get("architectures"))
        return is_whole_classifier or self.adapter.get("task_type") == "SEQ_CLS"

    @property
    def unread_files(self) -> list[str]:
        """Those that may hold another trainer's settings."""
        names = {path.name for pattern in _OTHER_SETTINGS for path in self.folder.glob(pattern)}
        return sorted(names - {ARGUMENTS_YAML})

    @property
    def named_bases(self) -> dict[str, str]:
        """The base model, by the place that names it."""
        names = {
            ADAPTER_CONFIG: self.adapter.get("base_model_name_or_path"),
            AXOLOTL: self.card.axolotl.get("base_model"),
            ARGUMENTS_YAML: self.yaml_arguments.get("model_name_or_path"),
            CARD: self.card.metadata.get("base_model"),
            "config.json": self.config.get("_name_or_path"),
        }
        names = {place: name[0] if isinstance(name, list) and name else name for place, name in names.items()}
        return {place: name for place, name in names.items() if isinstance(name, str) and name}

    def _base_folder(self, base: str | None) -> Path | None:
        """An adapter has no configuration of its own. Its base's is used where it can be had."""
        base = base or self.named_bases.get(ADAPTER_CONFIG)
        try:
            return model_folder(base, ["config.json"]) if base else None
        except InputError:
            return None

    def context_tokens(self) -> float | None:
        config = self.config
        if self.config_folder and not config:
            config = self._read(self.config_folder / "config.json", read_settings) or {}
        return positive(config.get("max_position_embeddings") or config.get("n_positions"))

    def tokenized_length(self) -> float | None:
        """A tokenizer is saved with the settings of its last call. run_clm's cuts no text."""
        truncation = (self._read(self.folder / TOKENIZER, read_settings) or {}).get("truncation")
        return positive(truncation.get("max_length")) if isinstance(truncation, dict) else None
