"""Where a model's files are, and the hash that identifies them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from families.errors import InputError
from families.files import file_sha256, read_text
from shadows.design import digest
from shadows.tasks import TaskName

# Never *.bin, and *.py only if asked: the model may come from the other side.
TOKENIZER_FILES = ["*.json", "*.txt", "*.model"]
WEIGHT_FILES = ["*.safetensors"]


@dataclass(frozen=True)
class ModelSource:
    name: str  # as the user gave it
    folder: Path
    sha256: str  # of the configuration and the weights
    task: TaskName = "causal_lm"
    classes: int = 0
    remote_code: bool = False  # whether the user has asked for its own code to be run

    @property
    def key(self) -> str:
        return self.sha256 if self.task == "causal_lm" else digest(self.sha256, self.task, self.classes)

    @property
    def checkpoint_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*.safetensors"))

    @property
    def files(self) -> list[Path]:
        patterns = TOKENIZER_FILES + WEIGHT_FILES + ["*.py"] * self.remote_code
        return [path for pattern in patterns for path in self.folder.glob(pattern)]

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
    task: TaskName = "image_classifier"

    @property
    def key(self) -> str:
        return digest(self.name.lower(), self.classes, self.sha256)

    @property
    def checkpoint_bytes(self) -> int:
        return self.weights.stat().st_size if self.weights else 0

    @property
    def files(self) -> list[Path]:
        return [self.weights] if self.weights else []

    def moved(self, folder: Path) -> Self:
        return replace(self, weights=self.weights and folder / self.weights.name)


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


def find_model(name: str, task: TaskName = "causal_lm", remote_code: bool = False) -> ModelSource:
    if remote_code and task != "diffusion_lm":
        raise InputError(f"--trust-remote-code is for diffusion LMs, and the task is {task}. Leave it out.")
    folder = model_folder(name, TOKENIZER_FILES + WEIGHT_FILES + ["*.py"] * remote_code)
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
    files = [folder / "config.json", *weights, *sorted(folder.glob("*.py") if remote_code else ())]
    return ModelSource(name, folder, digest(list(map(file_sha256, files))), task, remote_code=remote_code)


def saved_task(name: str) -> TaskName:
    """What the configuration of a Hugging Face model says that it is. `find_model` explains a missing one."""
    config = model_folder(name, ["config.json"]) / "config.json"
    text = read_text(config) if config.is_file() else ""
    if "ForSequenceClassification" in text:
        return "text_classifier"
    return "diffusion_lm" if "ForMaskedLM" in text or '"mask_token_id"' in text else "causal_lm"
