"""The options of `extract`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from fourworld._audit.runs import options
from fourworld._audit.runs.options import RECORDS, SERVER, Option

if TYPE_CHECKING:
    from fourworld._families.records.memory import Records
    from fourworld._shadows.executors import Progress


@dataclass(frozen=True, kw_only=True)
class ExtractRequest:
    claims: Annotated["Records", Option(f"The works: {RECORDS}", Path, is_positional=True)]
    model: Annotated[str | Path, Option(f"A folder, a LoRA adapter, a hub NAME[@REVISION] or {SERVER}.", str)]
    out: options.OutOfARun = None
    base: Annotated[str | Path | None, Option("The model that it was tuned from. A server needs it.", str)] = None
    controls: Annotated["Records | None", Option("Works of the same kind, known not to be trained on.", Path)] = None
    siblings: Annotated["Records | None", Option("Other versions of the works, such as reprints.", Path)] = None
    alpha: Annotated[float, Option("The chance allowed of naming a version wrongly, for each sibling.")] = 0.01
    seed: Annotated[int, Option("Of the exhibits' random draws. No share depends on it.")] = 0
    text_field: options.TextField = "text"
    id_field: options.IdField = "id"
    encoding: options.Encoding = "utf-8"
    trust_remote_code: options.RemoteCode = False
    allow_pickle: options.AllowPickle = False
    device: options.Device = "auto"
    progress: "Progress | None" = None  # gets each step's parts: those done, and all
