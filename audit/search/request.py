"""The options of `search`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from fourworld._audit.runs import options
from fourworld._audit.runs.options import RECORDS, Option

if TYPE_CHECKING:
    from fourworld._families.records.memory import Records


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    claims: Annotated["Records", Option(f"The claimed texts: {RECORDS}", Path, is_positional=True)]
    corpus: Annotated["Records", Option("The training set, in any of those forms.", Path)]
    out: Annotated[str | Path, Option("The folder for the report.", Path)]
    expect_records: Annotated[int | None, Option("How many records its owner says that the set has.")] = None
    allow_partial: Annotated[bool, Option("Search a set that may not be whole. The report says so.")] = False
    stock_records: Annotated[int, Option("A phrase that more records hold is stock.")] = 20
    max_matches: Annotated[int, Option("How many of each kind to list for a claim. All are counted.")] = 1000
    max_quoted: Annotated[int, Option("How many of its copies, and of its relatives, to quote.")] = 10
    text_field: options.TextField = "text"
    id_field: options.IdField = "id"
    corpus_text_field: Annotated[str | None, Option("A column by which to find a table's header.")] = None
    corpus_id_field: Annotated[str | None, Option("The set's id field, if it is not the claims'.")] = None
    encoding: options.Encoding = "utf-8"
    jobs: Annotated[int | None, Option("Worker processes. By default one for each core.")] = None
    ray: Annotated[str | None, Option("Compare the records on this Ray cluster.", metavar="ADDRESS")] = None
    progress: Callable[[int], None] | None = None  # gets the number of records that have been read so far
