"""Marking texts for each channel, and tracing a model to a copy."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fourworld._audit.cli.commands.application import command
from fourworld._audit.marks.request import TraceRequest
from fourworld._audit.runs.options import RECORDS, Encoding, IdField, Option, TextField

DryRun = Annotated[bool, Option("Print what would be asked, and the plan's hash.")]


@command
def mark(
    texts: Annotated[Path, Option(f"The texts, before they are published: {RECORDS}", is_positional=True)],
    out: Annotated[Path, Option("The folder for the copies, the secret key and the commitment.")],
    copies: Annotated[
        list[str] | None,
        Option("A name for each channel. Without it, only the sites are written, for review.", metavar="A,B"),
    ] = None,
    sites: Annotated[Path | None, Option("A table of your own sites: id, wording, alternative.")] = None,
    text_field: TextField = "text",
    id_field: IdField = "id",
    encoding: Encoding = "utf-8",
) -> None:
    """For a publisher: write a copy for each channel, each with its own secret choice of wordings."""
    from fourworld._audit.cli.display.marks import show_marked
    from fourworld._audit.marks.marking import mark

    names = ",".join(copies) if copies else ()
    marked = mark(
        texts=texts, out=out, copies=names, sites=sites, text_field=text_field, id_field=id_field, encoding=encoding
    )
    show_marked(marked, out)


@command
def trace(request: TraceRequest, dry_run: DryRun = False) -> None:
    """Find which marked copy a model was trained on, with an exact p-value."""
    from fourworld._audit.api.workflows import TRACE
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.marks import request_progress

    if dry_run:
        return display.show_preview(TRACE.preview(request))
    names = ",".join(request.disclose or ())  # each --disclose may hold several
    display.show(TRACE.run_and_report(replace(request, disclose=names, progress=request_progress)), request.out)
