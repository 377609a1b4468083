"""One pass over a corpus of any size: every record that resembles a claim is kept, and a sample of the others."""

import heapq
from collections.abc import Iterable, Sequence

from fourworld._audit.modalities.fidelity import without_typography
from fourworld._audit.modalities.text.case import Claimed, Known, known_records
from fourworld._families.passages import joined
from fourworld._families.records import Record, batches
from fourworld._families.search import OverlapFinder
from fourworld._shadows.design import digest
from fourworld._shadows.reading import Reader

SAMPLE_RECORDS, SAMPLE_TRAINING_SETS = 20_000, 4
SAMPLE_PASSAGES = 16  # of each record


def scan(corpus: Iterable[Record], claims: Sequence[Claimed], reader: Reader, train_size: int) -> list[Known]:
    """In the corpus's order. The sample goes by each text's hash, so that order does not change it."""
    sample_size = max(SAMPLE_RECORDS, SAMPLE_TRAINING_SETS * train_size)
    kept_tokens = slice(SAMPLE_PASSAGES * reader.recipe.max_tokens)
    find = OverlapFinder([joined(claim.passages) for claim in claims])
    retyped = {without_typography(claim.record.text) for claim in claims}
    # Shadows are trained on these records' prompts, so they could not serve as controls.
    lenders = {record.id for record in reader.lenders}
    near: list[tuple[int, Known]] = []
    sample: list[tuple[str, int, Known]] = []  # a heap
    seen = 0
    for batch in batches(corpus):
        known = known_records("mined", batch, reader)
        overlapping = {overlap.record for overlap in find([other.tokens for other in known])}
        for place, other in enumerate(known):
            if place in overlapping or without_typography(other.record.text) in retyped:
                near.append((seen + place, other))
            elif other.record.id not in lenders:
                short = Known(other.source, Record(other.record.id, ""), other.row.excerpt(kept_tokens))
                heapq.heappush(sample, (digest(other.record.text), seen + place, short))
                if len(sample) > sample_size:
                    heapq.heappop(sample)
        seen += len(known)
    return [other for _, other in sorted([*near, *(entry[1:] for entry in sample)])]
