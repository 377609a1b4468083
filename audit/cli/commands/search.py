"""Searching a disclosed training set."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fourworld._audit.cli.commands.options import RECORDS, Encoding, IdField, TextField, app


@app.command()
def search(
    claims: Annotated[Path, Argument(help=f"The claimed texts: {RECORDS}")],
    corpus: Annotated[Path, Option(help="The training set, in any of those forms.")],
    out: Annotated[Path, Option(help="The folder for the report.")],
    expect_records: Annotated[int | None, Option(help="How many records its owner says that the set has.")] = None,
    allow_partial: Annotated[
        bool, Option("--allow-partial", help="Search a set that may not be whole. The report says so.")
    ] = False,
    stock_records: Annotated[int, Option(help="A phrase that more records hold is stock.")] = 20,
    max_matches: Annotated[int, Option(help="How many of each kind to list for a claim. All are counted.")] = 1000,
    max_quoted: Annotated[int, Option(help="How many of its copies, and of its relatives, to quote.")] = 10,
    text_field: TextField = "text",
    id_field: IdField = "id",
    corpus_text_field: Annotated[str | None, Option(help="A column by which to find a table's header.")] = None,
    corpus_id_field: Annotated[str | None, Option(help="The set's id field, if it is not the claims'.")] = None,
    encoding: Encoding = "utf-8",
    jobs: Annotated[int | None, Option(help="Worker processes. By default one for each core.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Compare the records on this Ray cluster.")] = None,
) -> None:
    """Find where a disclosed training set holds a copy, a relative or an excerpt of each claim."""
    arguments = dict(locals())
    from fourworld._audit.api.reported import search
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.search import search_progress

    display.show(search(**arguments, progress=search_progress()), out)
