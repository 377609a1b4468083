"""The owner's assessment."""

from dataclasses import replace
from typing import Annotated

from typer import Exit

from fourworld._audit.cli.commands.application import command
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.runs.options import Option

DryRun = Annotated[bool, Option("Print the plan, with its time from a few records.")]


@command
def leakage(request: LeakageRequest, dry_run: DryRun = False) -> None:
    """For a model's owner: how much does the model leak, and did an erasure work?"""
    from fourworld._audit.api.workflows import LEAKAGE
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display import terminal

    terminal.note("Reading the records and the model." if request.model else "Reading the tables.")
    if dry_run:
        return display.show_preview(LEAKAGE.preview(request))
    with terminal.progress("Parts") as progress:
        result = LEAKAGE.run_and_report(replace(request, progress=progress))
    display.show(result, request.out)
    raise Exit(int(result.failed))
