"""A claim's words beside a record's, within the room of an exhibit's two pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

from fourworld._audit.search.results import Match, Passage, SearchedClaim
from fourworld._families.coverage.passages import CONTEXT_CHARACTERS
from fourworld._families.coverage.rules import Kind

LISTED_OF_EACH_KIND, COMPARED_MATCHES = 3, 3
ROOM, ROOM_OF_A_ROW = 3000, 250  # in widths of a Latin letter; a row has its context and its heading


class Segment(NamedTuple):
    text: str
    is_shared: bool


class _Span(NamedTuple):
    start: int
    text: str

    @property
    def stop(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Row:
    """Neighbouring passages, with the words that differ between them."""

    claim: list[Segment]
    record: list[Segment]
    claim_start: int
    field: str
    record_start: int
    is_exact: bool
    records: int  # that hold the rarest of its phrases
    is_cut: bool  # for lack of room


@dataclass(frozen=True)
class Comparison:
    match: Match
    rows: list[Row]
    passages_left_out: int


def listed_matches(claim: SearchedClaim) -> list[Match]:
    """A few of each kind, so that many relatives hide no excerpt."""
    matches = claim.matches or claim.stock_matches
    return [match for kind in Kind for match in [one for one in matches if one.kind is kind][:LISTED_OF_EACH_KIND]]


def _matched_characters(match: Match) -> set[int]:
    spans = (_Span(passage.claim_start, passage.claim_text) for passage in match.passages)
    return {character for span in spans for character in range(span.start, span.stop)}


def _compared_matches(matches: Sequence[Match]) -> list[Match]:
    """The largest, and then each that is of another kind or holds another part of the claim."""
    chosen: list[Match] = []
    shown_characters: set[int] = set()
    for match in matches:
        characters = _matched_characters(match)
        is_mostly_new = 2 * len(characters - shown_characters) >= len(characters)
        if is_mostly_new or match.kind not in [other.kind for other in chosen]:
            chosen.append(match)
            shown_characters |= characters
    return chosen[:COMPARED_MATCHES]


def _follows(earlier: Passage, later: Passage) -> bool:
    """Whether it comes next in both texts, so closely that the stored context has all that lies between."""
    record_gap = later.record_start - earlier.record_start - len(earlier.record_text)
    claim_gap = later.claim_start - earlier.claim_start - len(earlier.claim_text)
    is_in_order = later.record_start > earlier.record_start and record_gap + len(later.record_text) > 0
    return earlier.field == later.field and is_in_order and max(record_gap, claim_gap) <= 2 * CONTEXT_CHARACTERS


def _neighbours(passages: Sequence[Passage]) -> list[list[Passage]]:
    groups: list[list[Passage]] = []
    for passage in passages:
        if not groups or not _follows(groups[-1][-1], passage):
            groups.append([])
        groups[-1].append(passage)
    return groups


def _segments(source: _Span, shared: Sequence[_Span]) -> Iterator[Segment]:
    """Of the source, from a little before the first shared span to a little after the last."""
    start = max(source.start, shared[0].start - CONTEXT_CHARACTERS)
    stop = min(source.stop, shared[-1].stop + CONTEXT_CHARACTERS)

    def text(first: int, last: int) -> str:
        return source.text[first - source.start : last - source.start]

    lead, trail = text(start, shared[0].start), text(shared[-1].stop, stop)
    # A context of the full length was most likely cut inside a word.
    yield Segment(f"… {lead.split(' ', 1)[-1]}" if len(lead) == CONTEXT_CHARACTERS else lead, False)
    place = shared[0].start
    for span in shared:
        yield Segment(text(place, span.start), False)
        yield Segment(text(max(place, span.start), span.stop), True)
        place = span.stop
    yield Segment(f"{trail.rsplit(' ', 1)[0]} …" if len(trail) == CONTEXT_CHARACTERS else trail, False)


def _record_span(passages: Sequence[Passage]) -> _Span:
    """The stretch of the record that the passages and their contexts make up."""
    start, text = passages[0].record_start - len(passages[0].before), ""
    for passage in passages:
        known = start + len(text) - (passage.record_start - len(passage.before))
        text += (passage.before + passage.record_text + passage.after)[known:]
    return _Span(start, text)


def _within(segments: Iterator[Segment], room: int) -> tuple[list[Segment], bool]:
    """As many as fit, with runs of spaces as one, and whether any text was cut."""
    kept: list[Segment] = []
    for text, is_shared in segments:
        text = " ".join(f"|{text}|".split())[1:-1]
        width = cell_len(text)
        if width > room:
            return [*kept, Segment(text[: len(text) * room // width].rsplit(" ", 1)[0], is_shared)], True
        if text:
            kept.append(Segment(text, is_shared))
        room -= width
    return kept, False


def _row(claim: str, passages: Sequence[Passage], room: int) -> Row:
    in_claim = [_Span(passage.claim_start, passage.claim_text) for passage in passages]
    in_record = [_Span(passage.record_start, passage.record_text) for passage in passages]
    claim_segments, is_claim_cut = _within(_segments(_Span(0, claim), in_claim), room)
    record_segments, is_record_cut = _within(_segments(_record_span(passages), in_record), room)
    return Row(
        claim=claim_segments,
        record=record_segments,
        claim_start=passages[0].claim_start,
        field=passages[0].field,
        record_start=passages[0].record_start,
        is_exact=all(passage.exact for passage in passages),
        records=min(passage.rarest_phrase_records for passage in passages),
        is_cut=is_claim_cut or is_record_cut,
    )


def _comparison(claim: str, match: Match, room: int, stock_records: int) -> Comparison:
    """The room goes to the most words that few records share."""

    def rare_words(group: list[Passage]) -> int:
        return sum(passage.words for passage in group if passage.rarest_phrase_records <= stock_records)

    groups = sorted(_neighbours(match.passages), key=rare_words, reverse=True)
    rows, passages_left_out = [], 0
    for group in groups:
        if room < 2 * ROOM_OF_A_ROW:
            passages_left_out += len(group)
            continue
        row = _row(claim, group, room - ROOM_OF_A_ROW)
        room -= ROOM_OF_A_ROW + max(sum(cell_len(text) for text, _ in side) for side in (row.claim, row.record))
        rows.append(row)
    return Comparison(match, sorted(rows, key=lambda row: row.claim_start), passages_left_out)


def comparisons(claim: SearchedClaim, stock_records: int) -> list[Comparison]:
    matches = _compared_matches([match for match in listed_matches(claim) if match.passages])
    return [_comparison(claim.text, match, ROOM // len(matches), stock_records) for match in matches]
