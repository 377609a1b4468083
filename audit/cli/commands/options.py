"""The application, and the options that its commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fourworld._audit.cli.commands.application import app as app

RECORDS = (
    "JSON Lines, JSON, CSV, TSV, .xlsx, Parquet, .txt, .md, PDF, DOCX or HTML, perhaps as .gz or .zst; a folder of "
    "them; or a save_to_disk folder. A row holds text, messages, or prompt and completion."
)
IMAGES = "Images: a folder for each class, an .npz file, or torchvision:NAME."
SERVER = "a server's http://HOST:PORT/v1#MODEL"
MODEL = f"A folder, a LoRA adapter, a hub NAME[@REVISION] or {SERVER}; for images, a .safetensors file."
Folder = Annotated[Path, Argument(help="The --out folder of an audit, a study, a search, a trace or `leakage`.")]
Out = Annotated[Path, Option(help="The folder for the report. The same command resumes there.")]
TokenizerName = Annotated[str | None, Option(help="A model whose tokens to compare. By default, words.")]
TextField = Annotated[str, Option(help="The field or column that holds the text.")]
IdField = Annotated[str, Option(help="The field or column that holds the id.")]
LabelField = Annotated[str, Option(help="The field or column that holds a classifier's label.")]
Encoding = Annotated[str, Option(help="Of the files of records that are not UTF-8, such as cp1252 or utf-16.")]
Task = Annotated[str, Option(help="causal_lm, diffusion_lm, text_classifier or image_classifier.")]
RemoteCode = Annotated[bool, Option("--trust-remote-code", help="Run the models' own code, with your rights.")]
AllowPickle = Annotated[bool, Option("--allow-pickle", help="Open pickled weights (.bin, .pt) that you trust.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Jobs = Annotated[int | None, Option(help="Worker processes. By default one for each core, or for each GPU.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Train the shadows on this Ray cluster.")]
Store = Annotated[Path | None, Option(help="A folder in which several runs share their shadows.")]
KeepWeights = Annotated[float, Option(help="Disk for shadows' weights, which spare retraining for new queries.")]
OutputsOnly = Annotated[bool, Option("--outputs-only", help="Read what the model says, and not its weights.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and its hash, with its time from a short trial.")]


def without(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}
