"""One pass over a corpus of any size: every record that resembles a claim is kept, and a sample of the others."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace

from audit.claims.case import Known, known_records, tested_part
from audit.claims.fidelity import without_typography
from families.passages import joined
from families.records import Record, batches
from families.search import Search
from shadows.design import digest
from shadows.models.tokenizer import Tokenizer
from shadows.recipe import Recipe

SAMPLE_RECORDS, SAMPLE_TRAINING_SETS = 20_000, 4
SAMPLE_PASSAGES = 16  # of each record


def scan(
    corpus: Iterable[Record], claims: Sequence[Record], tokenizer: Tokenizer, recipes: Sequence[Recipe]
) -> list[Known]:
    """In the corpus's order. The sample goes by each text's hash, so that order does not change it."""
    size = max(SAMPLE_RECORDS, SAMPLE_TRAINING_SETS * max(recipe.train_size for recipe in recipes))
    claimed = [joined(tested_part(own, recipes[0])) for own in tokenizer([claim.text for claim in claims])]
    plain = {without_typography(claim.text) for claim in claims}
    search, length, count = Search(claimed), SAMPLE_PASSAGES * recipes[0].max_tokens, 0
    near: list[tuple[int, Known]] = []
    sample: list[tuple[str, int, Known]] = []
    for batch in batches(corpus):
        known = known_records("mined", batch, tokenizer)
        found = {overlap.record for overlap in search([own.tokens for own in known])}
        for place, own in enumerate(known):
            if place in found or without_typography(own.record.text) in plain:
                near.append((count + place, own))
            else:
                short = replace(own, record=Record(own.record.id, ""), tokens=own.tokens[:length])
                (heapq.heappush if len(sample) < size else heapq.heappushpop)(
                    sample, (digest(own.record.text), count + place, short)
                )
        count += len(known)
    return [own for _, own in sorted([*near, *(entry[1:] for entry in sample)])]
