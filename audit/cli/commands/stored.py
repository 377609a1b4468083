"""What can be done with a run folder."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from fourworld._audit.cli.commands.application import Folder, app

NOT_CONFIRMED = 3  # an exit status


@app.command()
def report(
    folder: Folder,
    alpha: Annotated[list[float] | None, Option(help="Another error rate. A study takes several.")] = None,
    score: Annotated[list[str] | None, Option(help="For a study: a score to report. May be repeated.")] = None,
    calibrator: Annotated[list[str] | None, Option(help="For a study: a calibrator. May be repeated.")] = None,
) -> None:
    """Write the report again from what is stored. Trains nothing."""
    from fourworld._audit.api.stored import report
    from fourworld._audit.cli.display import show

    show(report(folder=folder, alphas=alpha or (), scores=score or (), calibrators=calibrator or ()), folder)


@app.command()
def verify(
    folder: Folder,
    plan: Annotated[str | None, Option(metavar="HASH", help="The plan's hash, as the dry run printed it.")] = None,
    commitment: Annotated[str | None, Option(metavar="HASH", help="For a trace: the published commitment.")] = None,
    inputs: Annotated[
        list[Path] | None, Option("--input", help="A file or folder that the run read. May be repeated.")
    ] = None,
    find_inputs: Annotated[bool, Option(help="Seek the other inputs by their names in the current folder.")] = False,
) -> None:
    """Check a folder against itself, its plan and its inputs, and recompute every finding.

    Exits with 3 if the files are whole, but an earlier release wrote a finding that today's tests do not confirm.
    """
    from fourworld._audit.api.verified import NotConfirmed, verify
    from fourworld._audit.cli.display import show_verification
    from fourworld._audit.cli.display.terminal import note

    try:
        verified = verify(folder=folder, plan=plan, commitment=commitment, inputs=inputs or (), find_inputs=find_inputs)
    except NotConfirmed as outcome:
        show_verification(outcome.verification)
        note(str(outcome))
        raise Exit(NOT_CONFIRMED) from outcome
    show_verification(verified)
