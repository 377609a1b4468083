"""Searching a disclosed training set."""

from dataclasses import replace

from fourworld._audit.cli.commands.application import command
from fourworld._audit.search.request import SearchRequest


@command
def search(request: SearchRequest) -> None:
    """Find where a disclosed training set holds a copy, a relative or an excerpt of each claim."""
    from fourworld._audit.api.workflows import SEARCH
    from fourworld._audit.cli import display
    from fourworld._audit.cli.display.search import search_progress

    display.show(SEARCH.run_and_report(replace(request, progress=search_progress())), request.out)
