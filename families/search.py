"""Exact search of a corpus for the copies and relatives of a few targets."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from families.shingles import FAMILY_THRESHOLD, SHINGLE_TOKENS, Tokens, ordered_shingles, shingles


@dataclass(frozen=True)
class Overlap:
    """A record that is too close to a target to serve as background or control."""

    target: int
    record: int
    coverage: float  # the share of the target's shingles that the record holds


def overlaps(targets: Sequence[Tokens], records: Sequence[Tokens]) -> Iterator[Overlap]:
    """Each pair in which one side holds at least half of the other's shingles, in order of record.

    Rule 3: Jaccard misses a short record inside a long page. Containment is never below Jaccard, so it covers both.
    """
    sets = [shingles(target) for target in targets]
    owners = defaultdict(list)
    for index, own in enumerate(sets):
        for shingle in own.tolist():
            owners[shingle].append(index)
    for record, tokens in enumerate(records):
        theirs = set(ordered_shingles(tokens).tolist())
        counts = Counter(target for shingle in theirs & owners.keys() for target in owners[shingle])
        for target, count in sorted(counts.items()):
            if count >= FAMILY_THRESHOLD * min(sets[target].size, len(theirs)):
                yield Overlap(target, record, count / sets[target].size)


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
