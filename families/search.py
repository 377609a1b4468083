"""Exact search of a corpus for the copies and relatives of a few targets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fourworld._families.shingles import (
    FAMILY_THRESHOLD,
    SHINGLE_TOKENS,
    Ragged,
    Tokens,
    all_shingles,
    ordered_shingles,
    shingles,
)

RECORDS_AT_ONCE = 1024
SIEVE_CELLS_PER_SHINGLE, MAX_SIEVE_BITS = 16, 26


@dataclass(frozen=True)
class Overlap:
    """A record that is too close to a target to serve as background or control."""

    target: int
    record: int
    coverage: float  # the share of the target's shingles that the record holds


class ShingleIndex:
    """The distinct shingles of some targets, numbered in sorted order, and a quick way to find them in records."""

    def __init__(self, targets: Ragged) -> None:
        self._shingles, self.numbers = np.unique(targets.values, return_inverse=True)  # a number for each position
        self.counts = _counts(targets.owners, self.numbers, (len(targets.sizes), len(self)))  # (targets, shingles)
        # Few of a corpus's shingles are any target's. A table of leading bits spares most of them the binary search.
        bits = min(max(1, SIEVE_CELLS_PER_SHINGLE * len(self)).bit_length(), MAX_SIEVE_BITS)
        self._shift = np.uint64(64 - bits)
        self._sieve = np.zeros(2**bits, bool)
        self._sieve[self._shingles >> self._shift] = True

    def __len__(self) -> int:
        return len(self._shingles)

    def held_by(self, records: Ragged) -> sparse.csr_array:
        """(records, shingles), with 1 where the record holds the shingle."""
        places = np.flatnonzero(self._sieve.take((records.values >> self._shift).view(np.int64)))
        numbers = self._shingles.searchsorted(records.values[places])
        is_hit = self._shingles.take(numbers, mode="clip") == records.values[places]
        owners = records.sizes.cumsum().searchsorted(places[is_hit], side="right")
        return _counts(owners, numbers[is_hit], (len(records.sizes), len(self))).sign()


def _counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape)


class OverlapFinder:
    """Finds each pair in which one side holds at least half of the other's shingles.

    Jaccard misses a short record inside a long page. Containment is never below Jaccard, so it covers both.
    """

    def __init__(self, targets: Sequence[Tokens]) -> None:
        self._index = ShingleIndex(all_shingles(Ragged.of(targets)))
        self._targets = self._index.counts.sign().T.tocsr()
        self._sizes = self._targets.sum(axis=0)

    def __call__(self, records: Sequence[Tokens], first: int = 0) -> Iterator[Overlap]:
        """In order of record. They are numbered from `first`."""
        shared = (self._index.held_by(all_shingles(Ragged.of(records))) @ self._targets).sorted_indices()
        for record in np.flatnonzero(np.diff(shared.indptr)).tolist():
            span = slice(*shared.indptr[record : record + 2])
            targets, counts, size = shared.indices[span], shared.data[span], len(shingles(records[record]))
            near = counts >= FAMILY_THRESHOLD * np.minimum(self._sizes[targets], size)
            for target, count in zip(targets[near].tolist(), counts[near].tolist(), strict=True):
                yield Overlap(target, first + record, count / int(self._sizes[target]))


def overlaps(targets: Sequence[Tokens], records: Sequence[Tokens]) -> Iterator[Overlap]:
    find = OverlapFinder(targets)
    for first in range(0, len(records), RECORDS_AT_ONCE):
        yield from find(records[first : first + RECORDS_AT_ONCE], first)


def unrelated(targets: Sequence[Tokens], records: Sequence[Tokens]) -> list[int]:
    """The indices of the records that remain when every target's copies and relatives are purged."""
    purged = {overlap.record for overlap in overlaps(targets, records)}
    return [index for index in range(len(records)) if index not in purged]


def apart(candidates: Sequence[Tokens], count: int) -> list[Tokens]:
    """Up to `count` of the candidates, none related to an earlier one."""
    first = candidates[: 2 * count]
    related = {overlap.record for overlap in overlaps(first, first) if overlap.target < overlap.record}
    return [text for index, text in enumerate(first) if index not in related][:count]


def separate_groups(groups: Sequence[Sequence[Tokens]]) -> list[int]:
    """The indices of the groups that remain when each one that overlaps an earlier remaining one is dropped."""
    owners = [index for index, group in enumerate(groups) for _ in group]
    texts = [text for group in groups for text in group]
    touches = defaultdict(set)
    for overlap in overlaps(texts, texts):
        touches[owners[overlap.target]].add(owners[overlap.record])
    chosen: list[int] = []
    for index in range(len(groups)):
        if touches[index].isdisjoint(chosen):
            chosen.append(index)
    return chosen


def contains(record: Tokens, target: Tokens) -> bool:
    """Whether the target's tokens stand in the record as one unbroken span."""
    starts = (start for start, token in enumerate(record) if token == target[0])
    return any(record[start : start + len(target)] == target for start in starts)


def closest_span(target: Tokens, record: Tokens, length: int) -> slice:
    """The first span of `length` tokens in the record that holds the most of the target's shingles."""
    if len(record) <= length:
        return slice(0, length)
    hits = np.isin(ordered_shingles(record), shingles(target)).astype(int)
    start = int(np.convolve(hits, np.ones(length - SHINGLE_TOKENS + 1, dtype=int), "valid").argmax())
    return slice(start, start + length)
