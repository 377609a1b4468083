"""The passages that a record shares with a claim, as they stand in the record."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourworld._families.coverage.spelling import Spelling
from fourworld._families.coverage.strings import Layout
from fourworld._families.shingles import SHINGLE_TOKENS, Ragged, all_shingles

CONTEXT_CHARACTERS = 60
TRIED_PLACES = 8  # of a phrase that a record repeats

Run = tuple[int, int, int]  # its first word in the claim, its first word in the record, and how many words it has


@dataclass(frozen=True)
class Shared:
    """A run of the claim's words in a record."""

    first_word: int  # of the claim
    stop_word: int
    field: str  # such as "messages[2].content", or "title to body" if it runs through several strings
    start: int  # the character of the first such string at which `text` starts
    before: str
    text: str
    after: str
    records: int = 1  # that hold the rarest of its phrases; known only once the whole set has been read


class Worded:
    """A claim or a record, with its words."""

    def __init__(self, text: str, spelling: Spelling) -> None:
        self.text = text
        self.tokens, self.starts, self.stops = spelling.located(text)

    def characters(self, first_word: int, stop_word: int) -> slice:
        return slice(int(self.starts[first_word]), int(self.stops[stop_word - 1]))

    @cached_property
    def phrases(self) -> np.ndarray:
        return all_shingles(Ragged(self.tokens, np.array([len(self.tokens)]))).values

    @cached_property
    def sorted_phrases(self) -> tuple[np.ndarray, np.ndarray]:
        """And the position of each."""
        order = self.phrases.argsort(kind="stable")
        return self.phrases[order], order


def _whole_runs(claim: Worded, record: Worded) -> Iterator[Run]:
    claimed, held, size = claim.tokens.tobytes(), record.tokens.tobytes(), claim.tokens.itemsize
    place = held.find(claimed)
    while place >= 0:
        yield 0, place // size, len(claim.tokens)
        place = held.find(claimed, place + len(claimed))


def _partial_runs(claim: Worded, record: Worded) -> Iterator[Run]:
    """From each phrase that no earlier run holds, the longest. Neighbouring runs may share up to four words."""
    sorted_phrases, record_positions = record.sorted_phrases
    firsts, stops = (sorted_phrases.searchsorted(claim.phrases, side) for side in ("left", "right"))

    def phrases_in_common(ours: int, theirs: int) -> int:
        count, most = 1, min(len(claim.phrases) - ours, len(record.phrases) - theirs)
        while count < most and claim.phrases[ours + count] == record.phrases[theirs + count]:
            count += 1
        return count

    next_position = 0
    for position in np.flatnonzero(firsts < stops).tolist():
        if position >= next_position:
            places = record_positions[firsts[position] : stops[position]][:TRIED_PLACES].tolist()
            counts = [phrases_in_common(position, place) for place in places]
            yield position, places[counts.index(max(counts))], max(counts) + SHINGLE_TOKENS - 1
            next_position = position + max(counts)


def _field(span: slice, layout: Layout) -> str:
    first, last = layout.string_at(span.start), layout.string_at(span.stop - 1)
    return layout.fields[first] if first == last else f"{layout.fields[first]} to {layout.fields[last]}"


def _shared(record: Worded, layout: Layout, run: Run, context: int = CONTEXT_CHARACTERS) -> Shared:
    first_word, place, words = run
    span = record.characters(place, place + words)
    field_start, field_stop = layout.starts[layout.string_at(span.start)], layout.stops[layout.string_at(span.stop - 1)]
    return Shared(
        first_word=first_word,
        stop_word=first_word + words,
        field=_field(span, layout),
        start=span.start - field_start,
        before=record.text[max(field_start, span.start - context) : span.start],
        text=record.text[span],
        after=record.text[span.stop : min(field_stop, span.stop + context)],
    )


def field_holding(claim: Worded, phrase_run: tuple[int, int], record: Worded, layout: Layout) -> str:
    """Where the record holds that run of the claim's phrases, or else the first of them. It makes no passage."""
    first, stop = phrase_run
    held, size = record.tokens.tobytes(), record.tokens.itemsize
    run = claim.tokens[first : stop + SHINGLE_TOKENS - 1].tobytes()
    if run not in held:
        run = run[: SHINGLE_TOKENS * size]
    place = held.index(run) // size
    return _field(record.characters(place, place + len(run) // size), layout)


def is_exact(claim: str, shared: Shared) -> bool:
    """Whether the whole claim stands there character for character, with the marks at its ends."""
    return claim.strip() in shared.before + shared.text + shared.after


def shared_passages(claim: Worded, record: Worded, layout: Layout) -> tuple[Shared, ...]:
    """Together they hold just the words that the record covers. A copy has one, which is exact if any of its is."""
    outer_marks = len(claim.text) - int(claim.stops[-1] - claim.starts[0])
    first_copy = None
    for run in _whole_runs(claim, record):
        copy = _shared(record, layout, run, max(CONTEXT_CHARACTERS, outer_marks))
        if is_exact(claim.text, copy):
            return (copy,)
        first_copy = first_copy or copy
    return (first_copy,) if first_copy else tuple(_shared(record, layout, run) for run in _partial_runs(claim, record))
