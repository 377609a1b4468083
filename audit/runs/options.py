"""The options that several workflows share, and how a request's field says that it is an option of the command too.

A request is the one spelling of a workflow's options: the public function and the command both take their names and
defaults from it. Its module imports nothing heavy, so that `--help` answers at once.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fourworld._families.errors import InputError


@dataclass(frozen=True)
class Option:
    """In a field's `Annotated` type. Only Python callers can give a field that has none."""

    help: str
    parsed_as: object = None  # on the command line, where the field's own type allows more
    flag: str | None = None  # if it is not the field's name
    metavar: str | None = None
    is_positional: bool = False


RECORDS = (
    "JSON Lines, JSON, CSV, TSV, .xlsx, Parquet, .txt, .md, PDF, DOCX or HTML, perhaps as .gz or .zst; a folder of "
    "them; or a save_to_disk folder. A row holds text, messages, or prompt and completion."
)
IMAGES = "Images: a folder for each class, an .npz file, or torchvision:NAME."
SERVER = "a server's http://HOST:PORT/v1#MODEL"
MODEL = f"A folder, a LoRA adapter, a hub NAME[@REVISION] or {SERVER}; for images, a .safetensors file."
BASE = "The model that it was tuned from; for images, an architecture or a file of weights."
OUT = Option("The folder for the report. The same command resumes there.", Path)

Out = Annotated[str | Path, OUT]
OutOfARun = Annotated[str | Path | None, OUT]  # which a dry run does without
TextField = Annotated[str, Option("The field or column that holds the text.")]
IdField = Annotated[str, Option("The field or column that holds the id.")]
LabelField = Annotated[str, Option("The field or column that holds a classifier's label.")]
Encoding = Annotated[str, Option("Of the files of records that are not UTF-8, such as cp1252 or utf-16.")]
Task = Annotated[str, Option("causal_lm, diffusion_lm, text_classifier or image_classifier.")]
RemoteCode = Annotated[bool, Option("Run the models' own code, with your rights.")]
AllowPickle = Annotated[bool, Option("Open pickled weights (.bin, .pt) that you trust.")]
Device = Annotated[str, Option("auto, cpu, cuda, cuda:1 and so on.")]
Jobs = Annotated[int | None, Option("Worker processes. By default one for each core, or for each GPU.")]
Ray = Annotated[str | None, Option("Train the shadows on this Ray cluster.", metavar="ADDRESS")]
SharedStore = Annotated[str | Path | None, Option("A folder in which several runs share their shadows.", Path)]
KeepWeights = Annotated[float, Option("Disk for shadows' weights, which spare retraining for new queries.")]
OutputsOnly = Annotated[bool, Option("Read what the model says, and not its weights.")]


def out_folder(out: str | Path | None) -> Path:
    if out is None:
        raise InputError("Give --out, the folder for the report.")
    return Path(out)
