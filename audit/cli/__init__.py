"""The command line: parse, call one workflow, print."""

import io
import sys
import warnings

from fourworld._audit.cli.commands import app
from fourworld._families.errors import InputError, RunError

INTERRUPTED = 130  # what typer makes of Ctrl-C


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of an id
    warnings.formatwarning = _warning_line
    try:
        app()
    except SystemExit as stopped:
        if stopped.code != INTERRUPTED:
            raise
        _fail("Interrupted. Finished work is kept: run the same command again to go on.", 1)
    except (InputError, RunError) as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except (OSError, MemoryError) as error:
        _fail(f"{str(error) or 'Out of memory'}. Finished work is kept: mend this and run the same command again.", 1)


def _warning_line(message: Warning | str, *place: object, **options: object) -> str:
    from fourworld._audit.findings.text import one_line

    return f"Warning: {one_line(str(message))}\n"


def _fail(message: str, status: int) -> None:
    from fourworld._audit.findings.text import one_line

    print(f"error: {one_line(message)}", file=sys.stderr)
    sys.exit(status)
