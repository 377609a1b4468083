"""Auditing a model, and what comes before it."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fourworld._audit.cli.commands.options import (
    IMAGES,
    MODEL,
    RECORDS,
    SERVER,
    AllowPickle,
    Device,
    DryRun,
    Encoding,
    IdField,
    Jobs,
    KeepWeights,
    LabelField,
    Out,
    OutputsOnly,
    Ray,
    RemoteCode,
    Store,
    Task,
    TextField,
    app,
    without,
)
from fourworld._shadows.endpoint import is_endpoint


@app.command()
def demo(out: Out = Path("fourworld-demo"), device: Device = "auto", jobs: Jobs = None) -> None:
    """Fine-tune a small model on a known truth, and audit it."""
    from fourworld._audit.api.demo import demo
    from fourworld._audit.cli.display import terminal
    from fourworld._audit.cli.display.audit import show_demo

    terminal.note("Mining the State of the Union messages for reprints, and fine-tuning the model to be audited.")
    with terminal.progress() as progress:
        result = demo(out=out, device=device, jobs=jobs, progress=progress)
    show_demo(result, out)


@app.command()
def recipe(
    checkpoint: Annotated[str, Argument(help="The folder that the trainer wrote, or a hub NAME[@REVISION].")],
    out: Annotated[Path, Option(help="The TOML file to write.")],
) -> None:
    """Write the recipe that a checkpoint's own files state, with the source of each value."""
    from fourworld._audit.cli.display.terminal import note, say
    from fourworld._shadows.checkpoint import recipe

    for line in recipe(checkpoint=checkpoint, out=out).splitlines():
        say(line)
    note(f"Written to {out}.")


@app.command()
def audit(
    claims: Annotated[Path, Argument(help=f"The claimed records. Text: {RECORDS} {IMAGES}")],
    base: Annotated[str, Option(help="The model that it was tuned from; for images, an architecture.")],
    out: Out,
    corpus: Annotated[Path | None, Option(help="Records of the kind that the model was trained on.")] = None,
    model: Annotated[str | None, Option(help=MODEL)] = None,
    observations: Annotated[Path | None, Option(help="What `observe` wrote. Replaces --model.")] = None,
    recipe: Annotated[Path | None, Option(help="How it was trained, as TOML. For an LM, searched by default.")] = None,
    shadows: Annotated[
        int | None, Option(help="0 or a multiple of 4. By default what --alpha needs, or 0 without --corpus.")
    ] = None,
    budget: Annotated[
        float | None, Option(help="The most fine-tunes to train. If the shadows need more, none is trained.")
    ] = None,
    alpha: Annotated[float, Option(help="The error rate allowed for each claim.")] = 0.01,
    siblings: Annotated[Path | None, Option(help="Relatives of the claims that you know of.")] = None,
    controls: Annotated[
        Path | None, Option(help="Records from the claims' source, known not to be trained on.")
    ] = None,
    members: Annotated[Path | None, Option(help="Records known to be trained on. They help to check recipes.")] = None,
    search: Annotated[Path | None, Option(help="The folder of a search for the same claims, to cite.")] = None,
    pair_arm: Annotated[bool, Option(help="Test against two different relatives together.")] = True,
    outputs_only: OutputsOnly = False,
    seed: Annotated[int, Option(help="Of the design.")] = 0,
    text_field: TextField = "text",
    id_field: IdField = "id",
    label_field: LabelField = "label",
    encoding: Encoding = "utf-8",
    task: Task = "auto",
    trust_remote_code: RemoteCode = False,
    allow_pickle: AllowPickle = False,
    device: Device = "auto",
    jobs: Jobs = None,
    ray: Ray = None,
    store: Store = None,
    keep_weights_gb: KeepWeights = 2.0,
    dry_run: DryRun = False,
) -> None:
    """Attribute each claimed text or image to a model, or abstain."""
    arguments = without(locals(), "dry_run")
    if dry_run:
        print("Planning the audit. No shadow is trained in full.", file=sys.stderr)  # before the slow imports
    from fourworld._audit.api.reported import audit
    from fourworld._audit.claims.workflow import plan_audit
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display import terminal

    if dry_run:
        planned = plan_audit(**without(arguments, "observations", "ray", "store"), status=terminal.note)
        return display.show_preview(planned)
    if is_endpoint(model):
        terminal.note("The server is asked about every query before any shadow is trained.")
    with terminal.progress() as progress:
        result = audit(**arguments, progress=progress)
    display.show(result, out)


@app.command()
def observe(
    queries: Annotated[Path, Argument(help="The auditor's queries.json.")],
    model: Annotated[str, Option(help=f"Your model: a folder, a hub name or {SERVER}.")],
    out: Annotated[Path, Option(help="The file to send back. It holds no weights.")],
    base: Annotated[
        str | None, Option(help="Its base, if not at the name that the queries or an adapter give.")
    ] = None,
    outputs_only: OutputsOnly = False,
    trust_remote_code: RemoteCode = False,
    allow_pickle: AllowPickle = False,
    device: Device = "auto",
) -> None:
    """For the model's owner: answer an auditor's queries."""
    arguments = dict(locals())
    from fourworld._audit.claims.exchange import observe
    from fourworld._audit.cli.display.terminal import progress, say

    with progress("Parts") as update:
        observe(**arguments, progress=update)
    say(f"Send {out} to the auditor.")
