"""Four-world studies."""

from dataclasses import replace

from fourworld._audit.cli.commands.application import DryRun, command
from fourworld._audit.study.request import StudyRequest


@command
def study(request: StudyRequest, dry_run: DryRun = False) -> None:
    """Run a four-world intervention, and write its tables and plots."""
    from fourworld._audit.api.workflows import STUDY
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display import terminal

    if dry_run:
        return display.show_preview(STUDY.preview(request))
    with terminal.progress() as progress:
        result = STUDY.run_and_report(replace(request, progress=progress))
    display.show(result, request.out)
