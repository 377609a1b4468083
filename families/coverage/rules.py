"""What makes a record a copy, a relative or an excerpt of a claim. A position is that of a phrase's first word."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from fourworld._families.shingles import FAMILY_THRESHOLD, SHINGLE_TOKENS
from fourworld._families.words import Places

# Unrelated texts share a phrase here and there. An excerpt has a run of 10 words or, if edited, many close together.
EXCERPT_WORDS = 10
EXCERPT_PHRASES = EXCERPT_WORDS - SHINGLE_TOKENS + 1
EDITED_EXCERPT_PHRASES, EDITED_EXCERPT_WORDS = 10, 30
STOCK_RECORDS = 20  # a phrase is stock if more records hold it, besides the claim's copies and relatives
MAX_MATCHES = 1000  # of each kind, that are listed for a claim
MAX_QUOTED = 10  # of its copies, and of its relatives, whose passages are stored


class Kind(StrEnum):
    COPY = "copy"  # the record holds all of the claim's words, in one unbroken run
    RELATIVE = "relative"  # it covers half of them or more
    EXCERPT = "excerpt"  # it covers less


def is_related(covered_words: Places | int, claim_words: Places | int) -> NDArray[np.bool_]:
    return np.greater_equal(covered_words, FAMILY_THRESHOLD * claim_words)


def covered_words(owners: Places, positions: Places, widths: Places | int, count: int) -> Places:
    """How many words each of `count` owners' phrases cover. They are sorted by owner, and then by position."""
    is_last = np.diff(owners, append=count) > 0
    added = np.where(is_last, widths, np.minimum(np.diff(positions, append=0), widths))
    return np.bincount(owners, added, minlength=count).astype(np.int64)


def covered_mask(is_held: NDArray[np.bool_], claim_words: int) -> NDArray[np.bool_]:
    """For each word of a claim, from whether the phrase at each position is held."""
    mask = np.zeros(claim_words, bool)
    for offset in range(min(SHINGLE_TOKENS, claim_words)):
        mask[offset : offset + len(is_held)] |= is_held
    return mask


def excerpt_owners(owners: Places, positions: Places) -> Places:
    """Those whose phrases lie close enough together to make an excerpt. They are sorted as in `covered_words`."""

    def owners_with(phrases: int, within_words: int) -> Places:
        step = phrases - 1
        is_close = positions[step:] - positions[:-step] <= within_words - SHINGLE_TOKENS
        return owners[step:][is_close & (owners[step:] == owners[:-step])]

    # A run may have a few stock phrases in it. A changed word would take out five.
    unbroken = owners_with(EXCERPT_PHRASES, EXCERPT_WORDS + SHINGLE_TOKENS - 1)
    edited = owners_with(EDITED_EXCERPT_PHRASES, EDITED_EXCERPT_WORDS)
    return np.union1d(unbroken, edited)


def makes_excerpt(positions: Places) -> bool:
    return bool(excerpt_owners(np.zeros_like(positions), positions).size)


def runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Where each run of true values starts and stops."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def runs_of(positions: Places) -> list[tuple[int, int]]:
    """Where each run of consecutive positions starts and stops."""
    lasts = (positions[1:] - positions[:-1] > 1).nonzero()[0]
    starts = [int(positions[0]), *positions[lasts + 1].tolist()]
    stops = [*(positions[lasts] + 1).tolist(), int(positions[-1]) + 1]
    return list(zip(starts, stops, strict=True))
