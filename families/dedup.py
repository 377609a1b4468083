"""Removing copies and near-duplicates from a corpus."""

from collections.abc import Sequence

from families.miner import NearIndex, copy_groups
from families.records import Record
from families.shingles import Tokenize

DEDUP_THRESHOLD = 0.8


def dedup(
    records: Sequence[Record], *, threshold: float = DEDUP_THRESHOLD, tokenize: Tokenize | None = None
) -> list[Record]:
    """Keep each record, in order, unless it is a copy of a kept one or within the threshold of one.

    A removed record removes nothing, so every record that goes has a close one that stays.
    """
    index = NearIndex(threshold)
    groups = copy_groups(records, tokenize)
    return [members[0] for key, (tokens, members) in enumerate(groups) if not index.add(key, tokens, only_if_new=True)]
