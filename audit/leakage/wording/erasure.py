"""The sentences on an erasure."""

from collections.abc import Iterator

from fourworld._audit.findings.text import p_value
from fourworld._audit.leakage.results import ErasedFinding, ErasedRecord, Erasure, Gate, Trace
from fourworld._audit.leakage.wording.extraction import kind_name

FINDINGS: dict[ErasedFinding, str] = {"remains": "Still shows", "unclear": "Cannot tell", "gone": "No longer shows"}
UNSEEN = "records that were never trained on"


def _subject(erasure: Erasure) -> str:
    return "the erased record" if len(erasure.records) == 1 else "the erased records"


def answer(erasure: Erasure, gate: Gate) -> str:
    count, subject = len(erasure.records), _subject(erasure)
    if gate == "passes":
        return f"Yes, as far as these tests can see. The earlier model showed {subject}, and this one does not."
    if gate == "no-clear-pass":
        return "This test cannot tell."
    if not erasure.now.found:
        return f"No. The model still recites from {subject}."
    which = "The erased record" if count == 1 else f"At least {erasure.now.at_least:,} of the {count:,} erased records"
    return f"No. {which} can still be told from {UNSEEN}."


def reasons(erasure: Erasure, gate: Gate) -> Iterator[str]:
    subject = _subject(erasure)
    directions = [one.now.direction for one in erasure.records if one.now.found]
    if erasure.now.found and gate != "fails":
        yield f"The model tells {subject} from the non-members, but so does a guesser that sees only their words."
    elif erasure.now.found and directions.count("low") > len(directions) / 2:
        yield f"The model is less inclined to {subject} than to such records, as after training it to unlearn."
    elif not erasure.now.found and not erasure.before.found:
        yield f"Even the earlier model does not show {subject}, so it says nothing that this one does not."
    elif not erasure.now.found and not erasure.change.found:
        yield f"Only the earlier model shows {subject}, but the two differ too little to rule out chance."
    if erasure.change.found:
        yield f"Whoever has both models can identify {subject} by the change between them."


def details(erasure: Erasure) -> Iterator[str]:
    records = erasure.records
    if len(records) == 1:
        return
    before, now = sum(one.before.found for one in records), sum(one.now.found for one in records)
    yield (
        f"Taken one by one, {now or 'none'} of the {len(records):,} stand out now, and {before or 'none'} did in the "
        f"earlier model. Chance alone marks up to {100 * erasure.alpha:g} in 100, so the answer rests on all of them "
        "together, and it can miss a few that remain among many."
    )


def _told(trace: Trace) -> str:
    return f"{f'Yes, {trace.direction}' if trace.found else 'No'} (p = {p_value(trace.p_value)})"


def _recited(record: ErasedRecord) -> str:
    if record.extracted is None:
        return "Not tested"
    return "; ".join(map(kind_name, record.extracted)) or ("No longer" if record.extracted_before else "No")


def erasure_table(erasure: Erasure) -> tuple[list[str], list[list[str]]]:
    """The records that still show come first."""
    records = sorted(erasure.records, key=lambda one: (list(FINDINGS).index(one.finding), one.now.p_value))
    rows = [
        [one.id, FINDINGS[one.finding], _told(one.now), _told(one.before), _recited(one), _told(one.change)]
        for one in records
    ]
    return ["Record", "Finding", "Stands out now", "Stood out before", "Recited", "The change gives it away"], rows
