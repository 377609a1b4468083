"""The parts of a rendered report, from which its contents and its page numbers follow."""

import re
from string import ascii_uppercase
from typing import NamedTuple

from markupsafe import Markup

# Users' text is escaped, so only a template can write these.
_SHEET = re.compile(r'<section class="sheet[^"]*" id="([\w-]+)" aria-label="([^"]*)"(.*?)</section>', re.DOTALL)
_HEADING = re.compile(r'<h[23] id="([\w-]+)">([^<]*)</h[23]>')


class Sheet(NamedTuple):
    anchor: str
    title: Markup
    label: str | int  # its pages are LABEL-1, LABEL-2 and so on
    headings: list[tuple[str, Markup]]  # anchors and titles


def sheets(body: str) -> list[Sheet]:
    """One whose anchor ends in a number, as an exhibit's does, is labelled with that. The first page is A."""
    letters, found = iter(ascii_uppercase[1:]), []
    for anchor, title, content in _SHEET.findall(body):
        number = anchor.rpartition("-")[2]
        headings = [(target, Markup(heading)) for target, heading in _HEADING.findall(content)]
        if number.isdigit():
            found.append(Sheet(anchor, Markup(title.partition(":")[0]), int(number), headings))
        else:
            found.append(Sheet(anchor, Markup(title), next(letters), headings))
    return found
