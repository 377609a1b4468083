"""Removing copies and near-duplicates from a corpus."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fourworld._families.miner import MAX_LISTED
from fourworld._families.records import batches
from fourworld._families.records.skipped import note
from fourworld._families.records.whole_rows import WholeRows
from fourworld._families.shingles import Ragged, Tokenize
from fourworld._families.sketches import Batch, Numbers, Sketches, sketched, text_batches

DEDUP_THRESHOLD = 0.8


def row_batches(rows: WholeRows, tokenize: Tokenize | None) -> Iterator[Batch]:
    """Each text is salted with the rest of its row, so that rows which differ there have no shingle in common."""
    compared: set[str] = set()
    for batch in batches(rows):
        ((identities, tokens),) = text_batches(batch, tokenize)
        digests = [rows.rest_digest(record) for record in batch]
        salts = np.frombuffer(b"".join(digest[:8] for digest in digests), np.uint64)
        yield (
            [digest + identity for digest, identity in zip(digests, identities, strict=True)],
            Ragged(tokens.values ^ salts.repeat(tokens.sizes), tokens.sizes),
        )
        compared.update(name for record in batch for name in rows.rest(record))
    if compared:
        names = ", ".join(map(repr, sorted(compared)[:12]))
        note(f"Records that differ in {names} were all kept. Give --ignore-field for a field that is not trained on.")


def _buckets_by_record(sketches: Sketches) -> Iterator[tuple[int, Numbers]]:
    """In order, each record that shares a bucket with another, and the numbers of all such buckets."""
    members, sizes = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for band_members, band_sizes in sketches.buckets():
        members.append(band_members)
        sizes.append(band_sizes)
    records, bucket_sizes = np.concatenate(members), np.concatenate(sizes)
    buckets = np.arange(len(bucket_sizes)).repeat(bucket_sizes)
    order = records.argsort(kind="stable")
    numbers, starts = np.unique(records[order], return_index=True)
    return zip(numbers, np.split(buckets[order], starts)[1:], strict=True)


def survivors(corpus: Iterable[Batch], threshold: float = DEDUP_THRESHOLD) -> NDArray[np.bool_]:
    """Each record stays, in order, unless it is a copy of an earlier one or within the threshold of one that stayed.

    A removed record removes nothing but its copies, so every record that goes has a close one that stays.
    """
    with sketched(corpus, threshold) as sketches:
        kept = sketches.originals == np.arange(len(sketches.originals))
        stayed: dict[int, list[int]] = defaultdict(list)  # by bucket
        for number, buckets in _buckets_by_record(sketches):
            lists = [stayed[bucket] for bucket in buckets.tolist()]
            others = np.fromiter(set().union(*lists), np.int64)
            if others.size:
                others = others[sketches.likely(others, np.full_like(others, number))]
                kept[number] = not (sketches.jaccards(others, np.full_like(others, number)) >= threshold).any()
            for earlier in lists:
                if kept[number] and len(earlier) < MAX_LISTED:  # so that a crowd's time grows only with its size
                    earlier.append(number)
    return kept
