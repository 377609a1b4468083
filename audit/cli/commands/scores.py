"""A run's scores, for analysis elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fourworld._audit.cli.commands.application import Folder, app


@app.command()
def scores(folder: Folder, out: Annotated[Path, Option(help="The .parquet file to write.")]) -> None:
    """Write every score of every record in every shadow, with its world."""
    from fourworld._audit.api.scores import scores
    from fourworld._audit.cli.display.terminal import say

    say(f"Wrote {len(scores(folder=folder, out=out)):,} rows to {out}.")
