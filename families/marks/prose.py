"""A document's text, and where each character of its running prose stands in the document's source.

Parsers say what a text is, but not where it stood. So each stretch of words is replaced by a placeholder that holds
its place, the parser reads that, and the placeholders that come out as prose are the only words that a mark may change.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import regex

from fourworld._families.marks.protected import mask_of, quoted_spans, template_spans
from fourworld._families.marks.sites import Site
from fourworld._families.records.layout import paragraphs

NOWHERE = -1
_PLACEHOLDER = regex.compile(r"\ufdd0(\d+)-(\d+)\ufdd1")  # Unicode keeps these two for a program's own use


def words_without(characters: str) -> str:
    """A pattern for words with single spaces between them. Other white space is for the parser to read."""
    word = rf"[^\s\ufdd0\ufdd1{regex.escape(characters)}]++"
    return rf"(?P<words>{word}(?: {word})*+)|(?P<reserved>[\ufdd0\ufdd1])"


def placeholder(match: regex.Match[str], place: int) -> str:
    """For a match of `words_without`, which stands at this place of the source."""
    if match["reserved"]:
        return "\ufffd"
    if not match["words"] or place == NOWHERE:
        return str(match[0])
    return f"\ufdd0{place}-{place + len(match[0])}\ufdd1"


def spelt_out(parsed: str, source: str) -> str:
    """With its words again, which are then part of the text and no prose."""
    return str(_PLACEHOLDER.sub(lambda match: source[int(match[1]) : int(match[2])], parsed))


@dataclass(frozen=True)
class Prose:
    text: str
    verbatim: bytearray  # 1 for each character of the text that a mark must leave alone
    places: "array[int] | range"  # for each of the others, its place in the source

    @classmethod
    def of(cls, parsed: str, source: str) -> Self:
        """`parsed` has a paragraph on each line, and placeholders for its prose."""
        parsed = paragraphs(parsed)
        places, position = array("q"), 0
        for match in _PLACEHOLDER.finditer(parsed):
            touches_earlier = bool(position) and match.start() == position
            places.extend([NOWHERE] * (match.start() - position))
            first = len(places)
            places.extend(range(int(match[1]), int(match[2])))
            if touches_earlier:  # markup stands between the two, and no site may span it
                places[first] = NOWHERE
            position = match.end()
        places.extend([NOWHERE] * (len(parsed) - position))

        text, in_template = spelt_out(parsed, source), mask_of(source, template_spans(source))
        verbatim = mask_of(text, quoted_spans(text))
        for index, place in enumerate(places):
            if place == NOWHERE or in_template[place]:
                verbatim[index] = 1
        return cls(text, verbatim, places)

    def in_source(self, sites: Iterable[Site]) -> list[Site]:
        return [replace(site, start=self.places[site.start]) for site in sites]
