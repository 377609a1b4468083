"""Measuring what a model recites."""

from dataclasses import replace
from typing import Annotated

from fourworld._audit.cli.commands.application import command
from fourworld._audit.extract.request import ExtractRequest
from fourworld._audit.runs.options import Option

DryRun = Annotated[bool, Option("Print how much the model would read, and the plan's hash.")]


@command
def extract(request: ExtractRequest, dry_run: DryRun = False) -> None:
    """Measure how much of each work a model recites word for word, and whose wording it follows."""
    from fourworld._audit.api.workflows import EXTRACT
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.terminal import progress

    if dry_run:
        return display.show_preview(EXTRACT.preview(request))
    with progress("Parts of this step") as update:
        result = EXTRACT.run_and_report(replace(request, progress=update))
    display.show(result, request.out)
