"""Auditing a model, and what comes before it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.cli.commands.application import DryRun, command
from fourworld._audit.runs import options
from fourworld._audit.runs.options import SERVER, Option
from fourworld._shadows.endpoint import is_endpoint


@command
def demo(
    out: options.Out = Path("fourworld-demo"),
    shadows: Annotated[int, Option("With 0, a quick audit of a larger training set, with no reprints.")] = 64,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Fine-tune a small model on a known truth, and audit it."""
    from fourworld._audit.api.demo import demo
    from fourworld._audit.cli.display import terminal
    from fourworld._audit.cli.display.audit import show_demo

    terminal.note("Reading the State of the Union messages, and fine-tuning the model to be audited.")
    with terminal.progress() as progress:
        result = demo(out=out, shadows=shadows, device=device, jobs=jobs, progress=progress)
    show_demo(result, Path(out))


@command
def recipe(
    checkpoint: Annotated[
        str, Option("The folder that the trainer wrote, or a hub NAME[@REVISION].", is_positional=True)
    ],
    out: Annotated[Path, Option("The TOML file to write.")],
    base: Annotated[
        list[str] | None, Option("A candidate for the base; give several to rank them. It shows a merged LoRA too.")
    ] = None,
    trust_remote_code: options.RemoteCode = False,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Write the recipe that a checkpoint's own files state, with the source of each value."""
    from fourworld._audit.cli.display.terminal import note, say
    from fourworld._shadows.checkpoint import recipe

    trust = {"trust_remote_code": trust_remote_code, "allow_pickle": allow_pickle}
    for line in recipe(checkpoint=checkpoint, out=out, base=base or (), **trust).splitlines():
        say(line)
    note(f"Written to {out}.")


@command
def audit(request: AuditRequest, dry_run: DryRun = False) -> None:
    """Attribute each claimed text or image to a model, or abstain."""
    if dry_run:
        print("Planning the audit. No shadow is trained in full.", file=sys.stderr)  # before the slow imports
    from fourworld._audit.api.workflows import AUDIT
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display import terminal

    if dry_run:
        return display.show_preview(AUDIT.preview(replace(request, status=terminal.note)))
    if is_endpoint(request.model):
        terminal.note("The server is asked about every query before any shadow is trained.")
    with terminal.progress("Jobs") as progress:  # shadows, and the parts in which a large model is asked
        result = AUDIT.run_and_report(replace(request, progress=progress))
    display.show(result, request.out)


@command
def observe(
    queries: Annotated[Path, Option("The auditor's queries.json.", is_positional=True)],
    model: Annotated[str, Option(f"Your model: a folder, a hub name or {SERVER}.")],
    out: Annotated[Path, Option("The file to send back. It holds no weights.")],
    base: Annotated[str | None, Option("Its base, if not at the name that the queries or an adapter give.")] = None,
    outputs_only: options.OutputsOnly = False,
    trust_remote_code: options.RemoteCode = False,
    allow_pickle: options.AllowPickle = False,
    device: options.Device = "auto",
) -> None:
    """For the model's owner: answer an auditor's queries."""
    from fourworld._audit.claims.exchange import observe
    from fourworld._audit.cli.display.terminal import progress, say

    with progress("Parts") as update:
        observe(
            queries=queries,
            model=model,
            out=out,
            base=base,
            outputs_only=outputs_only,
            trust_remote_code=trust_remote_code,
            allow_pickle=allow_pickle,
            device=device,
            progress=update,
        )
    say(f"Send {out} to the auditor.")
