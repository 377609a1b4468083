"""The owner's assessment."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from fourworld._audit.cli.commands.options import (
    IMAGES,
    MODEL,
    RECORDS,
    AllowPickle,
    Device,
    Encoding,
    IdField,
    Jobs,
    LabelField,
    Out,
    OutputsOnly,
    RemoteCode,
    Task,
    TextField,
    app,
    without,
)

TABLES = "Without it, the members and non-members are tables of a label and a p_CLASS for each class."


@app.command()
def leakage(
    members: Annotated[Path, Option(help=f"Records that it was trained on. Text: {RECORDS} {IMAGES}")],
    nonmembers: Annotated[Path, Option(help="Records from the same source that it was not trained on.")],
    out: Out,
    model: Annotated[str | None, Option(help=f"{MODEL} {TABLES}")] = None,
    base: Annotated[str | None, Option(help="The model that it was tuned from; for images, an architecture.")] = None,
    fail_above: Annotated[
        float | None, Option(help="Exit with status 1 unless every attack is shown to stay within this AUC.")
    ] = None,
    show_text: Annotated[
        bool, Option("--show-text", help="Quote the most exposed members, and keep all records' text in the folder.")
    ] = False,
    score: Annotated[list[str] | None, Option(help="By default all but the costly ones. May be repeated.")] = None,
    outputs_only: OutputsOnly = False,
    sample: Annotated[int | None, Option(help="Test so many members and non-members each, drawn at random.")] = None,
    seed: Annotated[int, Option(help="Of --sample.")] = 0,
    random_membership: Annotated[
        bool, Option("--random-membership", help="Chance alone chose the members. Adds a lower bound on ε.")
    ] = False,
    delta: Annotated[float, Option(help="The δ at which ε is bounded.")] = 1e-5,
    recipe: Annotated[Path | None, Option(help="As TOML: max_tokens, a network's settings, shadows' training.")] = None,
    corpus: Annotated[Path | None, Option(help="For a diffusion LM: other text, for shadow transfer.")] = None,
    text_field: TextField = "text",
    id_field: IdField = "id",
    label_field: LabelField = "label",
    encoding: Encoding = "utf-8",
    task: Task = "auto",
    trust_remote_code: RemoteCode = False,
    allow_pickle: AllowPickle = False,
    device: Device = "auto",
    jobs: Jobs = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, with its time from a few records.")] = False,
) -> None:
    """For a model's owner: run every attack, and say how much the model leaks."""
    arguments = without(locals(), "score", "dry_run")
    from fourworld._audit.api.reported import leakage
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display import terminal
    from fourworld._audit.leakage.workflow import plan_leakage

    terminal.note("Reading the records and the model." if model else "Reading the tables.")
    if dry_run:
        return display.show_preview(plan_leakage(**arguments, scores=score or ()))
    with terminal.progress("Parts") as progress:
        result = leakage(**arguments, scores=score or (), progress=progress)
    display.show(result, out)
    raise Exit(int(result.failed))
