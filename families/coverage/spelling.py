"""The words of a text, whatever its case, quotes, escapes and layout, and the place at which each stands."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from fourworld._families.coverage.escapes import escaped_spans, unescaped
from fourworld._families.shingles import Ragged
from fourworld._families.words import Places, WordSpans, folded

HYPHENS = [ord("-"), ord("\N{HYPHEN}")]
# Unicode takes these apostrophes for letters or accents.
_APOSTROPHES = re.compile("[ʼʻʹ´]")
_SOFT_HYPHEN_AT_A_BREAK = re.compile(r"\N{SOFT HYPHEN}(?=\s)")
_UNSEEN = regex.compile(r"[\p{Cf}\p{Variation_Selector}]+")
_BEYOND_ASCII = re.compile(r"(?s).?[^\x00-\x7f]+")  # with the letter before, which may carry an accent
_BETWEEN_WORDS = regex.compile(r"\W+")
_GRAPHEME = regex.compile(r"\X")


class Located(NamedTuple):
    """One text's words."""

    tokens: NDArray[np.uint64]
    starts: Places  # in the text as it was given
    stops: Places


def _plain_marks(text: str) -> str:
    """Of the same length. An underscore is Markdown's emphasis, and no letter."""
    if not text.isascii():
        text = _SOFT_HYPHEN_AT_A_BREAK.sub("-", _APOSTROPHES.sub("'", text))
    return text.replace("_", " ")


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else folded(_UNSEEN.sub("", text))


def _comparable(text: str) -> str:
    return _fold(_plain_marks(text))


def _folded_stops(text: str) -> Places:
    """For each character, where its grapheme ends in `_comparable(text)`. Folding makes "ß" two letters, for one."""
    text, lengths = _plain_marks(text), np.ones(len(text), np.int64)
    for run in _BEYOND_ASCII.finditer(text):
        graphemes = _GRAPHEME.findall(run[0])
        if "".join(map(_fold, graphemes)) != _fold(run[0]):  # Korean letters can merge
            graphemes = [run[0]]
        lengths[run.start() : run.end()] = 0
        starts = run.start() + np.cumsum([0, *map(len, graphemes[:-1])])
        lengths[starts] = [len(_fold(grapheme)) for grapheme in graphemes]
    return lengths.cumsum()


def _hyphenated(spans: WordSpans) -> tuple[Places, NDArray[np.bool_]]:
    """The words that a hyphen ties to the next, and whether a space or a line's end follows that hyphen."""
    firsts = np.flatnonzero(np.isin(spans.codes[spans.stops[:-1]], HYPHENS))
    hyphens, resumptions = spans.stops[firsts], spans.starts[firsts + 1]
    is_broken = spans.codes[hyphens + 1] <= ord(" ")
    is_tie = is_broken | (resumptions == hyphens + 1)
    is_tie &= spans.text_stops.searchsorted(hyphens) == spans.text_stops.searchsorted(resumptions)
    is_tie &= (spans.codes[hyphens - 1] > ord("9")) & (spans.codes[resumptions] > ord("9"))  # 1-2 is not 12
    return firsts[is_tie], is_broken[is_tie]


class Spelling:
    """Reads claims and records alike.

    Nothing says whether a hyphen at a line's end is the author's. So two words with a hyphen between them are read as
    one if the claims have that word, whole or broken over a line, and otherwise as two.
    """

    def __init__(self, claims: Sequence[str], reads_escapes: bool = True) -> None:
        self._reads_escapes = reads_escapes
        claimed = [np.zeros(1, np.uint64)]  # so that there is always something to look up
        for claim in claims:
            spans = WordSpans([self._comparable(claim)])
            firsts, is_broken = _hyphenated(spans)
            claimed += [np.unique(spans.tokens().values), spans.joined_tokens(firsts[is_broken])]
        self._vocabulary = np.unique(np.concatenate(claimed))

    def _unescaped(self, text: str) -> str:
        return unescaped(text) if self._reads_escapes else text

    def _comparable(self, text: str) -> str:
        return _comparable(self._unescaped(text))

    def letters(self, text: str) -> str:
        """Of its words, end to end. Comparing these needs no hash."""
        return _BETWEEN_WORDS.sub("", self._comparable(text))

    def _read(self, spans: WordSpans) -> tuple[NDArray[np.uint64], Places]:
        """The tokens, and the words that were joined to the next."""
        firsts, _ = _hyphenated(spans)
        joined = spans.joined_tokens(firsts)
        is_claimed = self._vocabulary.take(self._vocabulary.searchsorted(joined), mode="clip") == joined
        firsts, joined = firsts[is_claimed], joined[is_claimed]
        is_free = np.diff(firsts, prepend=-2) > 1  # a word joins only one of its neighbours
        tokens = spans.tokens().values
        tokens[firsts[is_free]] = joined[is_free]
        return np.delete(tokens, firsts[is_free] + 1), firsts[is_free]

    def tokens(self, texts: Sequence[str]) -> Ragged:
        spans = WordSpans(list(map(self._comparable, texts)))
        tokens, joined = self._read(spans)
        return Ragged(tokens, spans.sizes(spans.starts) - spans.sizes(spans.starts[joined]))

    def words(self, text: str) -> list[str]:
        """The letters of each token."""
        plain = self._comparable(text)
        spans = WordSpans([plain])
        spelled = [plain[start - 1 : stop - 1] for start, stop in zip(spans.starts, spans.stops, strict=True)]
        _, joined = self._read(spans)
        for first in reversed(joined.tolist()):
            spelled[first : first + 2] = [spelled[first] + spelled[first + 1]]
        return spelled

    def located(self, text: str) -> Located:
        plain = self._unescaped(text)
        spans = WordSpans([_comparable(plain)])
        tokens, joined = self._read(spans)
        starts, stops = np.delete(spans.starts, joined + 1) - 1, np.delete(spans.stops, joined) - 1
        if not plain.isascii():
            folded_stops = _folded_stops(plain)
            last_graphemes = folded_stops.take(folded_stops.searchsorted(stops), mode="clip")
            starts = folded_stops.searchsorted(starts, side="right")
            stops = folded_stops.searchsorted(last_graphemes, side="right")
        if plain != text:
            escaped_starts, escaped_stops = escaped_spans(text)
            starts, stops = escaped_starts[starts], escaped_stops[stops - 1]
        return Located(tokens, starts, stops)
