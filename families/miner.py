"""Mining a corpus for families: MinHash proposes pairs, and exact Jaccard confirms each."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from families.errors import InputError
from families.records import Record
from families.shingles import FAMILY_THRESHOLD, Shingles, Tokenize, Tokens, jaccard, shingles, word_tokens

S = TypeVar("S")

MIN_THRESHOLD = 0.05
PERMUTATIONS = 192
RECALL_AT_THRESHOLD = 0.999


@dataclass(frozen=True)
class Sibling:
    id: str
    jaccard: float


@dataclass(frozen=True)
class Family(Generic[S]):
    """Rule 4: a star around one record, never a chain of neighbours."""

    id: str
    siblings: tuple[S, ...]  # closest first
    copies: tuple[str, ...]


def bands(threshold: float) -> tuple[int, int]:
    """b bands of r rows: the most selective for which 1 − (1 − J^r)^b reaches the recall at J = threshold.

    datasketch's own choice finds about half of the pairs there.
    """
    for rows in range(8, 0, -1):
        hit = min(threshold**rows, 0.99)
        count = math.ceil(math.log1p(-RECALL_AT_THRESHOLD) / math.log1p(-hit))
        if count * rows <= PERMUTATIONS:
            break
    return count, rows


class NearIndex:
    """Records added one at a time, each compared first with those added before."""

    def __init__(self, threshold: float) -> None:
        from datasketch import MinHash, MinHashLSH

        if not MIN_THRESHOLD <= threshold <= 1:
            raise InputError(f"--threshold is {threshold}. Give a Jaccard similarity from {MIN_THRESHOLD} to 1.")
        count, rows = bands(threshold)
        self._threshold = threshold
        self._blank = MinHash(num_perm=count * rows, hashfunc=int, scheme="affine32")  # shingles are hashes already
        self._lsh = MinHashLSH(num_perm=count * rows, params=(count, rows))
        self._shingles: dict[int, Shingles] = {}

    def add(self, key: int, tokens: Tokens, *, only_if_new: bool = False) -> list[tuple[int, float]]:
        """The earlier records within the threshold, with their exact Jaccard."""
        own = shingles(tokens)
        if not own.size:  # two empty sketches would look identical
            return []
        sketch = self._blank.copy()
        sketch.update_batch((own >> np.uint64(32)).tolist())
        scored = ((other, jaccard(own, self._shingles[other])) for other in self._lsh.query(sketch))
        near = [(other, similarity) for other, similarity in scored if similarity >= self._threshold]
        if not (only_if_new and near):
            self._lsh.insert(key, sketch)
            self._shingles[key] = own
        return near


def copy_groups(records: Sequence[Record], tokenize: Tokenize | None) -> list[tuple[Tokens, list[Record]]]:
    """Records that are copies of one another, with their tokens, in order of first appearance.

    Words leave out case and punctuation, which a model sees. So without a tokenizer only spacing may differ.
    """
    texts = [record.text for record in records]
    groups: dict[Hashable, tuple[Tokens, list[Record]]] = {}
    for record, tokens in zip(records, tokenize(texts) if tokenize else map(word_tokens, texts), strict=True):
        groups.setdefault(tokens if tokenize else " ".join(record.text.split()), (tokens, []))[1].append(record)
    return list(groups.values())


def mine(
    records: Sequence[Record], *, threshold: float = FAMILY_THRESHOLD, tokenize: Tokenize | None = None
) -> list[Family[Sibling]]:
    """The family of each record that has siblings or copies, in input order."""
    index = NearIndex(threshold)
    groups = copy_groups([record for record in records if record.text.strip()], tokenize)
    neighbours: list[list[tuple[int, float]]] = [[] for _ in groups]
    for key, (tokens, _) in enumerate(groups):
        for other, similarity in index.add(key, tokens):
            neighbours[key].append((other, similarity))
            neighbours[other].append((key, similarity))

    families = {}
    for (_, members), near in zip(groups, neighbours, strict=True):
        near.sort(key=lambda pair: (-pair[1], pair[0]))
        siblings = tuple(Sibling(record.id, similarity) for other, similarity in near for record in groups[other][1])
        if siblings or len(members) > 1:
            for record in members:
                families[record.id] = Family(record.id, siblings, tuple(r.id for r in members if r is not record))
    return [families[record.id] for record in records if record.id in families]
