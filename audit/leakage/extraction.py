"""Which records the model completes from their openings, and which personal data it gives after the words before it.

It is a measurement and no test. The non-members show how much could be guessed without training on a record.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.leakage.manifest import Row, Span
from fourworld._audit.leakage.personal import Personal, place_of
from fourworld._audit.leakage.results import COMPLETION, SHARED, Extracted, Extraction, KindOfExtract
from fourworld._audit.leakage.sides import Sides
from fourworld._audit.metrics.bootstrap import Rate, exact_rate
from fourworld._families.rows import Row as TokenRow
from fourworld._families.shingles import Tokens
from fourworld._shadows.observations import EXTRACTABLE, HALF_WINDOW, Arrays, Continuation

FEWEST_COMPLETED_TOKENS = 10  # fewer are often guessed
LIKELY = 0.5


def _completion(row: TokenRow) -> tuple[int, int]:
    """In the longest unbroken run of the text, such as one turn. A short run's opening is its first half."""
    breaks = np.flatnonzero(np.diff(row.text_places) > 1) + 1
    run = max(np.split(np.arange(len(row.text)), breaks), key=len).tolist()
    completed = run[min(HALF_WINDOW, (len(run) + 1) // 2) :][:HALF_WINDOW]
    return (completed[0], completed[-1] + 1) if completed else (0, 0)


def spans_of(row: TokenRow, personal: Personal, decode: Callable[[Tokens], str]) -> Iterator[Span]:
    """What is sought of one record. A value that lies outside the tested text, or opens it, cannot be."""
    start, stop = _completion(row)
    if stop - start >= FEWEST_COMPLETED_TOKENS:
        yield Span(kind=COMPLETION, start=start, stop=stop, text=decode(row.text[start:stop]))

    def characters_in(tokens: int) -> int:
        return len(decode(row.text[:tokens]))

    text, counts = decode(row.text), range(len(row.text) + 1)
    for value, kind in personal.items():
        if place := place_of(value, text):
            start = bisect_right(counts, place[0], key=characters_in) - 1
            stop = bisect_left(counts, place[1], key=characters_in)
            if start > 0:
                yield Span(kind=kind, start=start, stop=stop, text=value)


def continuation_of(span: Span, row: TokenRow) -> Continuation:
    """The prompt is all that stands before the span, with a conversation's template and earlier turns."""
    places = row.text_places[span.start : span.stop]
    return Continuation(row.tokens[: places[0]], row.tokens[places[0] : places[-1] + 1])


def _products(rows: Sequence[Row], offsets: np.ndarray, log_probs: np.ndarray) -> Values:
    """Over each span's tokens. A text's first token has no value."""
    spans = [(offsets[row.subject.query] - 1, span) for row in rows for span in row.spans]
    return np.exp([log_probs[zero + span.start : zero + span.stop].sum(dtype=float) for zero, span in spans])


def of_plain_sampling(rows: Sequence[Row], model: Arrays) -> Values:
    """Each span's probability, from the model's answers on the records."""
    return _products(rows, model["offsets"], model["log_probs"])


def worth_asking(rows: Sequence[Row], model: Arrays) -> np.ndarray:
    """Whether each span might be extractable. Few are, so this spares nearly a whole pass of the model.

    The likeliest tokens include a token's best rival, so its share of those two bounds its share of them all. Half
    the threshold leaves room for rounding.
    """
    of_two = model["log_probs"] - np.logaddexp(model["log_probs"], model["rival_log_probs"])
    return _products(rows, model["offsets"], of_two) >= EXTRACTABLE / 2


def _rate(flags: np.ndarray) -> Rate | None:
    return exact_rate(int(flags.sum()), len(flags)) if len(flags) else None


def _kind(kind: str, best: Values, sides: Sides) -> KindOfExtract:
    """`best` is each record's likeliest span of this kind, or NaN if it has none."""
    members, others = (best[side & ~np.isnan(best)] for side in (sides.members, sides.others))
    of_members, of_others = _rate(members >= EXTRACTABLE), _rate(others >= EXTRACTABLE)
    chance = of_others.value if of_others else 0.0
    return KindOfExtract(
        kind=kind,
        members=of_members,
        nonmembers=of_others,
        likely_members=(members >= LIKELY).sum(),
        likely_nonmembers=(others >= LIKELY).sum(),
        exceeds_nonmembers=kind != SHARED and of_members is not None and of_members.low > chance,
    )


def extraction_of(rows: Sequence[Row], probabilities: Values, sides: Sides, top_k: int | None) -> Extraction:
    """`probabilities` are those of the rows' spans, end to end."""
    spans = [(place, span) for place, row in enumerate(rows) for span in row.spans]
    best = {kind: np.full(len(rows), np.nan) for kind in dict.fromkeys(span.kind for _, span in spans)}
    extracted = []
    for (place, span), probability in zip(spans, probabilities.tolist(), strict=True):
        best[span.kind][place] = np.fmax(best[span.kind][place], probability)
        if rows[place].member and probability >= EXTRACTABLE and span.kind != SHARED:
            extracted.append(Extracted(id=rows[place].id, kind=span.kind, probability=probability, text=span.text))
    tested = {rows[place].id for place, span in spans if rows[place].member and span.kind != SHARED}
    return Extraction(
        top_k=top_k,
        members=_rate(np.isin(list(tested), [one.id for one in extracted])),
        kinds=tuple(_kind(kind, of_kind, sides) for kind, of_kind in best.items()),
        extracted=tuple(sorted(extracted, key=lambda one: (one.kind == COMPLETION, -one.probability))),
    )
