"""Marking texts for each channel, and tracing a model to a copy."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fourworld._audit.cli.commands.application import command
from fourworld._audit.marks.request import MarkRequest, TraceRequest
from fourworld._audit.runs.options import Option
from fourworld._shadows.endpoint import is_endpoint

DryRun = Annotated[bool, Option("Print what would be asked, and the plan's hash.")]


@command
def mark(request: MarkRequest) -> None:
    """For a publisher: write a copy for each channel, each with its own secret choice of wordings."""
    from fourworld._audit.api.marks import mark_with_page
    from fourworld._audit.cli.display.marks import show_marked

    names = ",".join(request.copies or ())  # each --copies may hold several
    show_marked(mark_with_page(replace(request, copies=names or ())), Path(request.out))


@command
def trace(request: TraceRequest, dry_run: DryRun = False) -> None:
    """Find which marked copy a model was trained on, with an exact p-value."""
    from fourworld._audit.api.workflows import TRACE
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.marks import request_progress
    from fourworld._audit.cli.display.terminal import progress

    if dry_run:
        return display.show_preview(TRACE.preview(request))
    names = ",".join(request.disclose or ())  # each --disclose may hold several
    with progress("Parts") as of_parts:
        shown = request_progress if is_endpoint(request.model) else of_parts
        result = TRACE.run_and_report(replace(request, disclose=names, progress=shown))
    display.show(result, request.out)
