"""A text as windows of 100 tokens, 10 characters apart (Cooper et al. 2025, arXiv:2505.12546).

They tokenise each window anew, even inside a word. Here it begins at the next token of the whole text, as in training.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.extract.manifest import Window
from fourworld._families.records import Record
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import HALF_WINDOW, Continuation
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Recipe

STRIDE = 10  # characters
TOP_K = 40


@dataclass(frozen=True, eq=False)
class Tokenised:
    """A text in one form in which it is put to a model. A window is named by the first token of its second half."""

    text: int
    opening: Tokens  # before every prompt: a start token, a chat template, or the record's own prompt
    tokens: Tokens
    edges: NDArray[np.int64]  # (tokens + 1,): the character at which each token begins
    prompt_length: int  # under HALF_WINDOW only where the text or the model's context is short
    is_reflowed: bool = False

    @cached_property
    def starts(self) -> list[int]:
        """Of every window. The last one ends with the text."""
        edges = self.edges[np.searchsorted(self.edges, range(0, self.edges[-1], STRIDE))]
        firsts = np.searchsorted(self.edges, edges, side="right") - 1  # never the rest of a character's bytes
        last = len(self.tokens) - HALF_WINDOW
        starts = [self.prompt_length, *(firsts + self.prompt_length).clip(max=last).tolist(), last]
        return sorted(set(starts))

    @property
    def tiles(self) -> list[int]:
        """The fewest windows whose second halves cover as much as those of all."""
        tiles = self.starts[:1]
        for start, following in zip(self.starts[1:], [*self.starts[2:], np.inf], strict=False):
            if following > tiles[-1] + HALF_WINDOW:
                tiles.append(start)
        return tiles

    def prompt(self, start: int) -> Tokens:
        return self.opening + self.tokens[max(0, start - self.prompt_length) : start]

    def query(self, start: int) -> Continuation:
        return Continuation(self.prompt(start), self.tokens[start : start + HALF_WINDOW])

    def window(self, start: int) -> Window:
        return Window(self.text, *self.edges[[start - self.prompt_length, start, start + HALF_WINDOW]].tolist())


def _tokenised(number: int, row: Row, pieces: Sequence[str], context: int | None) -> Tokenised | None:
    inner = row[len(row.opening) : len(row) - len(row.closing)]
    room = context - len(row.opening) if context else 2 * HALF_WINDOW
    prompt_length = min(2 * HALF_WINDOW, len(inner), room) - HALF_WINDOW
    if prompt_length < 1:
        return None
    lengths = np.zeros(len(inner), np.int64)  # the markup between two turns has no characters
    lengths[inner.text_places] = list(map(len, pieces))
    return Tokenised(number, row.opening.tokens, inner.tokens, np.append(0, lengths.cumsum()), prompt_length)


def _reflowed(text: str) -> tuple[str, NDArray[np.int64]]:
    """With each paragraph on one line; and where each of its characters, and its end, stand in the text."""
    parts: list[str] = []
    places: list[int] = []
    for match in re.finditer(r"(?<!\s)(\s*)(\S+)", text):
        space, word = match.groups()
        gap = "\n\n" if space.count("\n") > 1 else " " if parts else ""
        parts.append(gap + word)
        places += [*range(match.start(), match.start() + len(gap)), *range(*match.span(2))]
    return "".join(parts), np.array([*places, len(text)])


class Forms:
    """A model recites a text only in the form in which it learned it, so it is asked in each likely one.

    A text with broken lines may have been learned with whole paragraphs, as on a web page. A chat model may have
    learned a text as it is, or as an answer.
    """

    def __init__(self, tokenizer: Tokenizer, context: int | None) -> None:
        forms = ("text", "chat") if tokenizer.pretrained.chat_template else ("text",)
        self._readers = [Reader(tokenizer, Recipe.model_validate({"rows": form}), "causal_lm") for form in forms]
        self._context = context

    def _as_written(self, number: int, record: Record) -> tuple[str, list[Tokenised]]:
        pieces = self._readers[0].pieces(record)
        rows = dict.fromkeys(reader.rows([record], longest_prompt=True)[0] for reader in self._readers)
        forms = (_tokenised(number, row, pieces, self._context) for row in rows)
        return "".join(pieces), list(filter(None, forms))

    def of(self, number: int, record: Record) -> tuple[str, list[Tokenised]]:
        """The record's text, and those of its forms that hold a window."""
        text, forms = self._as_written(number, record)
        if record.parts is None and "\n" in text.strip():
            reflowed, places = _reflowed(text)
            if reflowed != text.strip():
                _, further = self._as_written(number, Record(record.id, reflowed))
                forms += [replace(form, edges=places[form.edges], is_reflowed=True) for form in further]
        return text, forms
