"""The findings of `search`."""

import time
from collections.abc import Callable

from fourworld._audit.cli.display.terminal import note, say, table
from fourworld._audit.findings.text import percent
from fourworld._audit.report.search_files import finding, headline, strongest_first
from fourworld._audit.search.results import SearchResult
from fourworld._audit.search.sentences import counted, where

SHOWN_CLAIMS = 50
PROGRESS_SECONDS = 5


def search_progress() -> Callable[[int], None]:
    last_said = time.monotonic()

    def update(records: int) -> None:
        nonlocal last_said
        if time.monotonic() - last_said >= PROGRESS_SECONDS:
            last_said = time.monotonic()
            note(f"Records read: {records:,}")

    return update


def show_search(result: SearchResult) -> None:
    rows = []
    for _, claim in strongest_first(result)[:SHOWN_CLAIMS]:
        largest = ["", ""]
        if shown := claim.matches or claim.stock_matches:
            match = shown[0]
            largest = [f"{percent(match.covered)} in {match.id}", where(match)]
        rows.append((claim.id, finding(claim), percent(claim.covered), *largest, counted(claim.counts)))
    table(("claim", "finding", "covered", "largest match", "at", "all matches"), rows)
    if len(result.claims) > SHOWN_CLAIMS:
        say(f"These are the strongest {SHOWN_CLAIMS} findings. The report has all {len(result.claims):,}.")
    say(headline(result))
