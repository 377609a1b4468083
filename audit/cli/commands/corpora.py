"""Near-duplicates in a corpus."""

from pathlib import Path
from typing import Annotated

from fourworld._audit.cli.commands.application import command
from fourworld._audit.runs.options import IMAGES, RECORDS, Encoding, IdField, Option, TextField

TokenizerName = Annotated[str | None, Option("A model whose tokens to compare. By default, words.")]


@command
def mine(
    corpus: Annotated[Path, Option(f"{RECORDS} {IMAGES}", is_positional=True)],
    out: Annotated[Path, Option("The JSON Lines file to write.")],
    threshold: Annotated[
        float | None, Option("The least Jaccard of two texts' 5-grams (0.5), or correlation of two images (0.9).")
    ] = None,
    tokenizer: TokenizerName = None,
    text_field: TextField = "text",
    id_field: IdField = "id",
    encoding: Encoding = "utf-8",
) -> None:
    """Find each record's near-duplicates and copies."""
    from fourworld._audit.api.corpora import mine
    from fourworld._audit.cli.display.terminal import say, warning_of_skipped

    with warning_of_skipped():
        families = mine(
            corpus=corpus,
            out=out,
            threshold=threshold,
            tokenizer=tokenizer,
            text_field=text_field,
            id_field=id_field,
            encoding=encoding,
        )
    say(f"{len(families)} records have siblings or copies. Written to {out}.")


@command
def dedup(
    corpus: Annotated[Path, Option(RECORDS, is_positional=True)],
    out: Annotated[Path, Option("The file to write. Its name gives its format.")],
    threshold: Annotated[float, Option("The least Jaccard similarity of two records' 5-grams.")] = 0.8,
    tokenizer: TokenizerName = None,
    text_field: TextField = "text",
    id_field: IdField = "id",
    encoding: Encoding = "utf-8",
    ignore_field: Annotated[
        list[str] | None, Option("A field in which duplicates may differ, as they may in ids, dates and sources.")
    ] = None,
) -> None:
    """Remove copies and near-duplicates, keeping the first of each."""
    from fourworld._audit.api.corpora import dedup
    from fourworld._audit.cli.display.terminal import say, warning_of_skipped

    with warning_of_skipped():
        kept = dedup(
            corpus=corpus,
            out=out,
            threshold=threshold,
            tokenizer=tokenizer,
            text_field=text_field,
            id_field=id_field,
            encoding=encoding,
            ignore_fields=ignore_field or (),
        )
    say(f"{kept} records are kept. Written to {out}.")
