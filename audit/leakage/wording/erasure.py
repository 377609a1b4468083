"""The sentences on an erasure."""

from collections.abc import Iterator

from fourworld._audit.findings.text import p_value
from fourworld._audit.leakage.results import ErasedFinding, ErasedRecord, Erasure, Gate, Trace
from fourworld._audit.leakage.wording.extraction import kind_name

FINDINGS: dict[ErasedFinding, str] = {"remains": "Still shows", "unclear": "Cannot tell", "gone": "No longer shows"}
WEIGHTS_UNREAD = (
    "Only the model's outputs were read. If it was made to unlearn, and was not retrained, its weights may still show "
    "what was erased."
)


def _subject(erasure: Erasure) -> str:
    return "the erased record" if len(erasure.records) == 1 else "the erased records"


def answer(erasure: Erasure, gate: Gate) -> str:
    subject = _subject(erasure)
    if gate == "passes":
        return f"Yes, as far as these tests can see. The earlier model showed {subject}, and this one does not."
    if gate == "no-clear-pass":
        return "This test cannot tell."
    if not erasure.now.found:
        return f"No. The model still recites from {subject}."
    return f"No. {subject.capitalize()} can still be told from records that were never trained on."


def _obstacle(erasure: Erasure) -> str:
    """To a clear answer."""
    subject = _subject(erasure)
    if erasure.now.found:
        return f"The model tells {subject} from the non-members, but so does a guesser that sees only their words."
    if not erasure.before.found:
        return f"Even the earlier model does not show {subject}, so it says nothing that this one does not."
    if not erasure.change.found:
        return f"Only the earlier model shows {subject}, but the two differ too little to rule out chance."
    if erasure.is_damaged:
        return "The model has grown far worse on other records too, which can hide from its outputs what it holds."
    return f"The model recites from {subject}, but as often from records that it was never trained on."


def reasons(erasure: Erasure, gate: Gate) -> Iterator[str]:
    subject, count = _subject(erasure), len(erasure.records)
    if gate == "no-clear-pass":
        yield _obstacle(erasure)
    elif erasure.now.found:
        if count > 1:
            yield f"Taken together, they show that at least {erasure.now.at_least:,} of the {count:,} left a trace."
        directions = [one.now.direction for one in erasure.records if one.now.found]
        if directions.count("low") > len(directions) / 2:
            yield f"The model shuns {subject}, as it does after training to unlearn."
    if erasure.change.found:
        yield f"The change between the two models gives {subject} away to whoever has both."


def details(erasure: Erasure) -> Iterator[str]:
    records = erasure.records
    if len(records) == 1:
        return
    before, now = sum(one.before.found for one in records), sum(one.now.found for one in records)
    yield (
        f"Taken one by one, which is harder, {now or 'none'} of the {len(records):,} stand out now, and "
        f"{before or 'none'} did in the earlier model. Chance alone marks up to {100 * erasure.alpha:g} in 100, so the "
        "answer rests on all of them together, and it can miss a few that remain among many."
    )


def _told(trace: Trace, high: str = "high", low: str = "low") -> str:
    answer = f"Yes, {high if trace.direction == 'high' else low}" if trace.found else "No"
    return f"{answer} (p = {p_value(trace.p_value)})"


def _recited(record: ErasedRecord) -> str:
    if record.extracted is None:
        return "Not tested"
    return "; ".join(map(kind_name, record.extracted)) or ("No longer" if record.extracted_before else "No")


def erasure_table(erasure: Erasure) -> tuple[list[str], list[list[str]]]:
    """The records that still show come first."""
    records = sorted(erasure.records, key=lambda one: (list(FINDINGS).index(one.finding), one.now.p_value))
    rows = [
        [
            one.id,
            FINDINGS[one.finding],
            _told(one.now),
            _told(one.before),
            _recited(one),
            _told(one.change, "rose", "fell"),
        ]
        for one in records
    ]
    return ["Record", "Finding", "Stands out now", "Stood out before", "Recited", "The change gives it away"], rows
