"""Where a model's files are, and the hash that identifies them."""

from dataclasses import dataclass
from pathlib import Path

from families.errors import InputError
from families.files import file_sha256, read_text
from shadows.design import digest
from shadows.tasks import TaskName

# Never *.bin or *.py: the model may come from the other side.
TOKENIZER_FILES = ["*.json", "*.txt", "*.model"]
WEIGHT_FILES = ["*.safetensors"]


@dataclass(frozen=True)
class ModelSource:
    name: str  # as the user gave it
    folder: Path
    sha256: str  # of the configuration and the weights
    task: TaskName = "causal_lm"
    classes: int = 0

    @property
    def key(self) -> str:
        return digest(self.sha256, self.task, self.classes) if self.classes else self.sha256

    @property
    def checkpoint_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*.safetensors"))


@dataclass(frozen=True)
class Network:
    """An architecture for images, and perhaps a file of its weights. A recipe completes it."""

    name: str
    classes: int
    weights: Path | None = None
    sha256: str = ""  # of the weights
    task: TaskName = "image_classifier"

    @property
    def key(self) -> str:
        return digest(self.name.lower(), self.classes, self.sha256)

    @property
    def checkpoint_bytes(self) -> int:
        return self.weights.stat().st_size if self.weights else 0


Source = ModelSource | Network


def model_folder(name: str, patterns: list[str]) -> Path:
    """A local folder, or the files of a hub repository that match `patterns`."""
    if Path(name).is_dir():
        return Path(name).resolve()
    remedy = "Give a folder written by save_pretrained, or a name on the Hugging Face hub."
    if Path(name).exists() or Path(name).is_absolute() or name.startswith((".", "~")):
        raise InputError(f"{name}: no such model folder. {remedy}")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name}: is no folder, and the hub did not give it ({cause}). {remedy}") from error


def find_model(name: str) -> ModelSource:
    folder = model_folder(name, TOKENIZER_FILES + WEIGHT_FILES)
    weights = sorted(folder.glob("*.safetensors"))
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{name}: has no config.json. Give a folder written by save_pretrained; merge a LoRA adapter first."
        )
    if not weights:
        raise InputError(
            f"{name}: has no .safetensors weights. Pickled weights can run code and are not opened; "
            "save the model again as safetensors."
        )
    return ModelSource(name, folder, digest([file_sha256(path) for path in [folder / "config.json", *weights]]))


def saved_task(name: str) -> TaskName:
    """What the configuration of a Hugging Face model says that it is. `find_model` explains a missing one."""
    config = model_folder(name, ["config.json"]) / "config.json"
    return "text_classifier" if config.is_file() and "ForSequenceClassification" in read_text(config) else "causal_lm"
