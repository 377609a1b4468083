"""Where a model's files are, and the hash that identifies them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256, read_text
from fourworld._shadows.design import digest
from fourworld._shadows.models.hub import model_folder, split_name
from fourworld._shadows.models.stale import check_no_newer_pickle, check_one_layout

TaskName = str  # a module of shadows/tasks, or the full name of any other

SETTINGS_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
PICKLED_FILES = "pytorch_model*.bin"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER_KINDS = ("LORA", "TRAINABLE_TOKENS")
ADAPTER_TASKS = (None, "CAUSAL_LM", "SEQ_2_SEQ_LM")
# These initialisations change the base's weights by the training data or by chance, and peft saves only the adapter.
UNREPEATABLE_STARTS = ("corda", "astra", "lora_ga", "pissa_niter")
MAX_CONFIG_BYTES = 64 * 2**20
NO_SHADOWS = "is an encoder-decoder, whose training shadows cannot imitate."
NO_PICKLES = "Pickled weights can run code, and are not opened. Save them as safetensors, or give --allow-pickle."


@dataclass(frozen=True)
class Trust:
    """What the user has asked for. By default nothing, since the model may come from the other side."""

    code: bool = False
    pickles: bool = False


NO_TRUST = Trust()


@dataclass(frozen=True)
class ModelSource:
    name: str  # as the user gave it
    folder: Path
    sha256: str  # of the configuration and the weights
    task: TaskName = "causal_lm"
    classes: int = 0
    trust: Trust = NO_TRUST
    adapter: Path | None = None  # a folder of LoRA weights, which are merged into those of `folder`
    embeddings: int = 0  # the fewest rows of the embedding table; loading adds those that the files lack
    packed: tuple[Path, ...] = ()  # the files that were handed over, if `folder` was unpacked from them

    @property
    def key(self) -> str:
        if self.embeddings:
            return digest(self.sha256, self.task, self.classes, self.embeddings)
        return digest(self.sha256, self.task, self.classes)

    @property
    def weight_files(self) -> list[Path]:
        return _weight_files(self.folder, self.trust)

    @property
    def quantisation_settings(self) -> dict[str, Any]:
        config = read_settings(self.folder / "config.json")
        for part in (config, config.get("text_config")):
            if isinstance(part, dict) and isinstance(part.get("quantization_config"), dict):
                return part["quantization_config"]
        return {}

    @property
    def quantisation(self) -> str | None:
        """The method's name, or None if the model is not quantised."""
        if not (settings := self.quantisation_settings):
            return None
        if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
            return "bitsandbytes"
        return str(settings.get("quant_method") or "an unnamed method")

    @property
    def checkpoint_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.weight_files)

    @property
    def settings_files(self) -> list[Path]:
        return sorted(path for pattern in _settings_patterns(self.trust) for path in self.folder.glob(pattern))

    @property
    def files(self) -> list[Path]:
        return self.weight_files + self.settings_files

    def moved(self, folder: Path) -> Self:
        """With its files in another folder."""
        return replace(self, folder=folder)


@dataclass(frozen=True)
class Network:
    """An architecture for images, and perhaps a file of its weights. A recipe completes it."""

    name: str
    classes: int
    weights: Path | None = None
    sha256: str = ""  # of the weights
    trust: Trust = NO_TRUST
    task: TaskName = "image_classifier"
    is_base: bool = False  # training starts from its weights, under a new head

    @property
    def key(self) -> str:
        return digest(self.name.lower(), self.classes, self.sha256, *(["base"] if self.is_base else []))

    @property
    def checkpoint_bytes(self) -> int:
        return self.weights.stat().st_size if self.weights else 0

    @property
    def files(self) -> list[Path]:
        return [self.weights] if self.weights else []

    def moved(self, folder: Path) -> Self:
        return replace(self, weights=self.weights and folder / self.weights.name)


@dataclass(frozen=True)
class ObjectSource:
    """A Python object that trains or answers. It has no files, and goes to a worker with each job."""

    name: str
    sha256: str  # of its content
    task: TaskName

    @property
    def key(self) -> str:
        return self.sha256

    @property
    def checkpoint_bytes(self) -> int:
        return 0

    @property
    def files(self) -> list[Path]:
        return []

    def moved(self, folder: Path) -> Self:
        return self


Source = ModelSource | Network | ObjectSource


def read_settings(path: Path) -> dict[str, Any]:
    """Nothing if there is no such file."""
    try:
        return dict(json.loads(read_text(path, MAX_CONFIG_BYTES))) if path.is_file() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: is not a JSON object ({error}). Save the model again.") from error


def _settings_patterns(trust: Trust) -> list[str]:
    return [*SETTINGS_FILES, "*.py"] if trust.code else SETTINGS_FILES


def _weight_files(folder: Path, trust: Trust) -> list[Path]:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights and trust.pickles:
        return sorted(folder.glob(PICKLED_FILES))
    return weights


def _fetched(name: str, trust: Trust) -> Path:
    patterns = [*_settings_patterns(trust), "*.safetensors"]
    folder = model_folder(name, patterns)
    if trust.pickles and not _weight_files(folder, trust):
        return model_folder(name, [*patterns, PICKLED_FILES])
    return folder


def _check_adapter(name: str, folder: Path, settings: dict[str, Any], trust: Trust) -> None:
    if any(path.name != ADAPTER_WEIGHTS for path in _weight_files(folder, trust)):
        raise InputError(f"{name}: holds both an adapter and a whole model. Keep each in a folder of its own.")
    if settings.get("peft_type") not in ADAPTER_KINDS or settings.get("task_type") not in ADAPTER_TASKS:
        raise InputError(f"{name}: is no LoRA adapter of a language model. Merge it with peft, and give the result.")
    if settings.get("megatron_config"):  # peft would import whichever module the adapter names as megatron_core
        raise InputError(f"{name}: is an adapter for Megatron's layers. Merge it there, and give the result.")
    if (start := str(settings.get("init_lora_weights"))).startswith(UNREPEATABLE_STARTS):
        raise InputError(
            f"{name}: was initialised by {start}, which changed its base in a way that its files do not record. "
            "Ask for the merged model, or for the adapter converted to plain LoRA."
        )
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"{name}: has no {ADAPTER_WEIGHTS}. Save the adapter again, as safetensors.")
    if Path(name).is_dir():
        check_no_newer_pickle(name, [folder / ADAPTER_WEIGHTS], sorted(folder.glob("adapter_model.bin")))


def named_base(settings: dict[str, Any]) -> str:
    """From an adapter's settings. Empty if they name none."""
    base = str(settings.get("base_model_name_or_path") or "")
    has_revision = base and settings.get("revision") and not Path(base).is_dir()
    return f"{base}@{settings['revision']}" if has_revision else base


def _found_named_base(name: str, settings: dict[str, Any], task: TaskName, trust: Trust) -> ModelSource:
    if not (base := named_base(settings)):
        raise InputError(f"{name}: is an adapter that names no base model. Give --base.")
    try:
        return find_base(base, task, trust)
    except InputError as error:
        raise InputError(
            f"{name}: is an adapter, and the base that it names cannot be used. Give the base with --base. ({error})"
        ) from error


def _with_adapter(name: str, folder: Path, task: TaskName, trust: Trust, base: str | None) -> ModelSource:
    settings = read_settings(folder / ADAPTER_CONFIG)
    _check_adapter(name, folder, settings, trust)
    under = find_base(base, task, trust) if base else _found_named_base(name, settings, task, trust)
    hashes = [file_sha256(folder / file) for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS)]
    return replace(under, name=name, sha256=digest(under.sha256, *hashes), adapter=folder)


def _check_named_weights(folder: Path, weights: list[Path]) -> None:
    """An index, or the configuration, could send transformers to a file that is not hashed and not vetted."""
    names = [path.name for path in weights]
    indexes = sorted(folder.glob(f"*{weights[0].suffix}.index.json"))
    for index in indexes:
        shards = read_settings(index).get("weight_map")
        for shard in shards.values() if isinstance(shards, dict) else ():
            if shard not in names:
                raise InputError(f"{index}: names the shard {shard!r}, which is not beside it. Copy the whole model.")
    chosen = read_settings(folder / "config.json").get("transformers_weights")
    if chosen not in (None, *names, *(index.name for index in indexes)):
        raise InputError(
            f"{folder / 'config.json'}: transformers_weights names {chosen!r}, which is not among the weights beside "
            "it. Save the model again."
        )


def _saved_model(name: str, task: TaskName, trust: Trust) -> ModelSource:
    folder = _fetched(name, trust)
    is_local = Path(split_name(name).place).is_dir()
    if (folder / ADAPTER_CONFIG).exists():
        raise InputError(f"{name}: is an adapter, and a whole model is needed here. Give its base, or merge the two.")
    weights = _weight_files(folder, trust)
    if not weights and (gguf_file := min(folder.glob("*.gguf"), default=None)):
        raise InputError(f"{name}: holds a model in the GGUF format. Give the file, as {name}/{gguf_file.name}.")
    if not (folder / "config.json").is_file():
        raise InputError(f"{name}: has no config.json. Give a folder written by save_pretrained.")
    if not weights:
        offline = "" if is_local else " If the hub cannot be reached, the cached copy may just lack them."
        raise InputError(f"{name}: has no .safetensors weights. {NO_PICKLES}{offline}")
    check_one_layout(name, weights)
    _check_named_weights(folder, weights)
    if is_local and weights[0].suffix == ".safetensors":  # in the hub's cache, a file's age is that of its download
        check_no_newer_pickle(name, weights, sorted(folder.glob(PICKLED_FILES)))
    code = sorted(folder.glob("*.py")) if trust.code else []
    hashes = [file_sha256(path) for path in (folder / "config.json", *weights, *code)]
    return ModelSource(name, folder, digest(hashes), task, trust=trust)


def _gguf_model(name: str, task: TaskName, trust: Trust, base: ModelSource | None) -> ModelSource:
    from fourworld._shadows.models.unpacking import from_gguf

    file_name = split_name(name).gguf_file
    file = model_folder(name, [file_name]) / file_name
    if not file.is_file():
        raise InputError(f"{name}: no such file. Check the name.")
    folder = from_gguf(name, file, base)
    sha256 = digest(file_sha256(file), file_sha256(folder / "config.json"))
    return ModelSource(name, folder, sha256, task, trust=trust, packed=(file,))


def find_base(name: str, task: TaskName = "causal_lm", trust: Trust = NO_TRUST) -> ModelSource:
    """A whole model."""
    _, gguf_file, rounding = split_name(name)
    if gguf_file:
        return _gguf_model(name, task, trust, None)
    source = _saved_model(name, task, trust)
    is_packed = source.quantisation == "bitsandbytes"
    if not rounding and not (is_packed and task == "causal_lm"):
        return source
    if task != "causal_lm" or (source.quantisation and not is_packed):
        raise InputError(f"{name}: only a language model with unquantised weights can be rounded. Remove :{rounding}.")
    from fourworld._shadows.models.unpacking import from_bitsandbytes

    rounding = "" if is_packed else rounding
    sha256 = digest(source.sha256, rounding) if rounding else source.sha256
    return replace(source, folder=from_bitsandbytes(source, rounding), sha256=sha256, packed=tuple(source.files))


def find_model(
    name: str, task: TaskName = "causal_lm", trust: Trust = NO_TRUST, base: str | None = None
) -> ModelSource:
    """A whole model, or an adapter on `base`: by default, on the one that it names."""
    if split_name(name).gguf_file:
        return _gguf_model(name, task, trust, find_base(base, task, trust) if base else None)
    folder = _fetched(name, trust)
    if (folder / ADAPTER_CONFIG).exists():
        return _with_adapter(name, folder, task, trust, base)
    return find_base(name, task, trust)


def saved_task(name: str) -> TaskName:
    """What the configuration of a Hugging Face model says that it is. `find_model` explains a missing one."""
    config = read_settings(model_folder(name, ["config.json"]) / "config.json")
    classes = str([config.get("architectures"), config.get("auto_map")])
    if "ForSequenceClassification" in classes:
        return "text_classifier"
    if "ForMaskedLM" in classes or config.get("mask_token_id") is not None:
        return "diffusion_lm"
    return "causal_lm"
