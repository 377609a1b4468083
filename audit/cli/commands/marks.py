"""Marking texts for each channel, and tracing a model to a copy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fourworld._audit.cli.commands.options import (
    RECORDS,
    SERVER,
    AllowPickle,
    Device,
    Encoding,
    IdField,
    Out,
    OutputsOnly,
    RemoteCode,
    TextField,
    app,
    without,
)


@app.command()
def mark(
    texts: Annotated[Path, Argument(help=f"The texts, before they are published: {RECORDS}")],
    out: Annotated[Path, Option(help="The folder for the copies, the secret key and the commitment.")],
    copies: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="A name for each channel. Without it, only the sites are written, for review."),
    ] = None,
    sites: Annotated[Path | None, Option(help="A table of your own sites: id, wording, alternative.")] = None,
    text_field: TextField = "text",
    id_field: IdField = "id",
    encoding: Encoding = "utf-8",
) -> None:
    """For a publisher: write a copy for each channel, each with its own secret choice of wordings."""
    arguments = without(locals(), "copies")
    from fourworld._audit.cli.display.marks import show_marked
    from fourworld._audit.marks.marking import mark

    show_marked(mark(**arguments, copies=",".join(copies) if copies else ()), out)


@app.command()
def trace(
    marks: Annotated[Path, Argument(help="The --out folder of `mark`.")],
    model: Annotated[str, Option(help=f"A folder, a LoRA adapter, a hub NAME[@REVISION] or {SERVER}.")],
    out: Out,
    base: Annotated[str | None, Option(help="Its base, whose weights help most, or any public model.")] = None,
    alpha: Annotated[float, Option(help="The greatest chance of naming any copy wrongly.")] = 0.01,
    disclose: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="The copies whose keys the report's folder holds. By default, those that are found."
        ),
    ] = None,
    outputs_only: OutputsOnly = False,
    trust_remote_code: RemoteCode = False,
    allow_pickle: AllowPickle = False,
    device: Device = "auto",
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be asked, and the plan's hash.")] = False,
) -> None:
    """Find which marked copy a model was trained on, with an exact p-value."""
    arguments = without(locals(), "out", "disclose", "device", "dry_run")
    from fourworld._audit.api.reported import trace
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.marks import request_progress
    from fourworld._audit.marks.tracing import plan_trace

    if dry_run:
        display.show_preview(plan_trace(**arguments))
    else:
        result = trace(
            **arguments, out=out, disclose=",".join(disclose or ()), device=device, progress=request_progress
        )
        display.show(result, out)
