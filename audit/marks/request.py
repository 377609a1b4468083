"""The options of `mark` and of `trace`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from fourworld._audit.runs import options
from fourworld._audit.runs.options import RECORDS, SERVER, Option

if TYPE_CHECKING:
    from fourworld._families.records.memory import Records
    from fourworld._shadows.executors import Progress


@dataclass(frozen=True, kw_only=True)
class MarkRequest:
    texts: Annotated[
        "Records",
        Option(
            f"The unmarked texts: a folder with HTML, Markdown, Word or text files, or else records: {RECORDS}",
            Path,
            is_positional=True,
        ),
    ]
    out: Annotated[str | Path, Option("The folder for the copies, the secret key and the commitments.", Path)]
    copies: Annotated[
        str | Sequence[str],
        Option("A name for each channel. Without it, new sites are only listed, for review.", list[str], metavar="A,B"),
    ] = ()
    sites: Annotated[str | Path | None, Option("A table of your own sites: id, wording, alternative.", Path)] = None
    text_field: options.TextField = "text"
    id_field: options.IdField = "id"
    encoding: options.Encoding = "utf-8"


@dataclass(frozen=True, kw_only=True)
class TraceRequest:
    marks: Annotated[str | Path, Option("The --out folder of `mark`.", Path, is_positional=True)]
    model: Annotated[str | Path, Option(f"A folder, a LoRA adapter, a hub NAME[@REVISION] or {SERVER}.", str)]
    out: options.OutOfARun = None
    base: Annotated[str | Path | None, Option("Its base, whose weights help most, or any public model.", str)] = None
    alpha: Annotated[float, Option("The greatest chance of naming any copy wrongly.")] = 0.01
    before: Annotated[
        str | None, Option("Test only the batches that were marked before this day.", metavar="YYYY-MM-DD")
    ] = None
    disclose: Annotated[
        str | Sequence[str],
        Option(
            "The copies whose keys the report's folder holds. By default, those that are found.",
            list[str],
            metavar="A,B",
        ),
    ] = ()
    outputs_only: options.OutputsOnly = False
    trust_remote_code: options.RemoteCode = False
    allow_pickle: options.AllowPickle = False
    device: options.Device = "auto"
    progress: "Progress | None" = None  # gets a server's requests: those done, and all
