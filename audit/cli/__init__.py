"""The command line: parse, call one workflow, print."""

import io
import sys

from audit.cli.commands import app
from families.errors import InputError, RunError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of an id
    try:
        app()
    except (InputError, RunError, OSError) as error:
        from audit.report.text import visible

        kept = " Finished work is kept: mend this and run the same command again." * isinstance(error, OSError)
        print(f"error: {visible(str(error))}{kept}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
