"""A claim's text as the report shows it: marked, compared with a relative, and cut to fit a page."""

import difflib
import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import regex

from fourworld._audit.findings.results import ClaimResult, Token
from fourworld._audit.findings.text import visible

SHADES = (0.5, 1.5, 3.0)  # of a token's log likelihood ratio
CONTEXT_WORDS = 6  # shown on each side of a difference
SHORT_TEXT = 300  # characters; such a text is compared whole
LINE_COLUMNS = 90  # a printed line holds about 110 ordinary letters, and fewer bold or capital ones
_WORD = regex.compile(r"\s*(?:\p{Han}|[^\s\p{Han}]+)|\s+")  # with its punctuation, so that a sum stays whole


class Run(NamedTuple):
    style: str  # its CSS classes
    text: str


def _runs(tokens: Sequence[Token], style_of: Callable[[Token], str]) -> list[Run]:
    return [Run(style, "".join(token.text for token in run)) for style, run in groupby(tokens, style_of)]


def marked(claim: ClaimResult) -> list[Run]:
    """With the passages that the evidence supports. A mark means nothing without a bound, so none is shown then."""
    if not (claim.verbatim_at_least and claim.evidence and claim.evidence.tokens):
        return [Run("", claim.text)]
    return _runs(claim.evidence.tokens, lambda token: "supported" if token.supported else "")


def shaded(tokens: Sequence[Token]) -> list[Run]:
    def style_of(token: Token) -> str:
        styles = ["novel"] if token.novel else []
        if level := sum(abs(token.evidence) >= shade for shade in SHADES):
            styles.append(f"up{level}" if token.evidence > 0 else "down")
        return " ".join(styles)

    return _runs(tokens, style_of)


def differences(claim: str, relative: str) -> tuple[list[Run], list[Run]]:
    """Each text whole, with the words marked in which it differs from the other.

    Either may have been cut for the test, even inside a word. Where one merely goes on, that is an edge.
    """
    claim_words, relative_words = _WORD.findall(claim), _WORD.findall(relative)
    matcher = difflib.SequenceMatcher(None, claim_words, relative_words, autojunk=len(claim_words) > 1000)
    changes, of_claim, of_relative = matcher.get_opcodes(), [], []
    for number, (kind, claim_start, claim_end, relative_start, relative_end) in enumerate(changes):
        in_claim = "".join(claim_words[claim_start:claim_end])
        in_relative = "".join(relative_words[relative_start:relative_end])
        shorter, longer = sorted((in_claim.strip(), in_relative.strip()), key=len)
        starts_earlier = number == 0 and longer.endswith(shorter)
        ends_later = number == len(changes) - 1 and longer.startswith(shorter)
        style = "" if kind == "equal" else "edge" if starts_earlier or ends_later else "differs"
        of_claim.append(Run(style, in_claim))
        of_relative.append(Run(style, in_relative))
    return [run for run in of_claim if run.text], [run for run in of_relative if run.text]


def _shortened(run: Run) -> list[Run]:
    words = _WORD.findall(run.text)
    if run.style or len(words) <= 3 * CONTEXT_WORDS:
        return [run]
    before, after = "".join(words[:CONTEXT_WORDS]), "".join(words[-CONTEXT_WORDS:])
    return [Run("", before), Run("omitted", " (the same in both)"), Run("", after)]


def compared(claim: str, relative: str) -> list[list[Run]]:
    """The two sides. Of long texts, the middle of each long shared run is left out."""
    sides = differences(claim, relative)
    if max(len(claim), len(relative)) <= SHORT_TEXT:
        return list(sides)
    return [[part for run in side for part in _shortened(run)] for side in sides]


def _columns(character: str) -> int:
    if character == "\t":
        return 8
    return 2 if unicodedata.east_asian_width(character) in "WF" else len(visible(character))


def fitted(runs: Sequence[Run], lines: int, columns: int = LINE_COLUMNS) -> tuple[list[Run], bool]:
    """As much as so many printed lines hold, and whether that is all."""
    line, column = 1, 0
    for number, run in enumerate(runs):
        for place, character in enumerate(run.text):
            column += _columns(character)
            if character == "\n" or column > columns:
                line, column = line + 1, 0
            if line > lines:
                return [*runs[:number], Run(run.style, run.text[:place])], False
    return list(runs), True
