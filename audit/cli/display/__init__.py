"""What the commands print."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from fourworld._audit.api.verified import Verification
from fourworld._audit.api.workflows import Result
from fourworld._audit.cli.display.audit import show_audit
from fourworld._audit.cli.display.extract import show_extraction
from fourworld._audit.cli.display.leakage import show_leakage
from fourworld._audit.cli.display.marks import show_trace
from fourworld._audit.cli.display.search import show_search
from fourworld._audit.cli.display.study import show_study
from fourworld._audit.cli.display.terminal import close, say
from fourworld._audit.runs.options import out_folder
from fourworld._audit.runs.preview import Preview

_SHOW: dict[str, Callable[[Any], None]] = {  # by the result's kind
    "audit": show_audit,
    "study": show_study,
    "leakage": show_leakage,
    "search": show_search,
    "trace": show_trace,
    "extract": show_extraction,
}


def show(result: Result, out: str | Path | None) -> None:
    _SHOW[result.kind](result)
    close(result.warnings, out_folder(out))


def show_preview(preview: Preview) -> None:
    if preview.shadows:
        say(f"Shadows: {preview.shadows}")
    if preview.seconds:
        say(f"Time on this machine, from an empty store: about {timedelta(seconds=round(preview.seconds))}")
    if preview.memory_bytes and preview.disk_bytes:
        say(f"Memory for each worker: roughly {decimal(int(preview.memory_bytes))}")
        say(f"Disk: roughly {decimal(int(preview.disk_bytes))}")
    for line in preview.notes:
        say(line)
    if preview.plan_sha256:
        say(f"The plan's hash is {preview.plan_sha256}. Lodge it before the run: `verify --plan` checks against it.")


def show_verification(verification: Verification) -> None:
    names = [name for name in verification.files if not name.startswith("figures/")]
    if figures := len(verification.files) - len(names):
        names.append(f"{figures} files of figures")
    if not verification.unconfirmed:
        say(f"Verified: the findings in these follow from the stored observations: {', '.join(names)}.")
    say(f"The manifest's SHA-256 is {verification.manifest_sha256}.")
    for line in verification.notes:
        say(line)
    for line in verification.unconfirmed:
        say(f"Not confirmed: {line}")
