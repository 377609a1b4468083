"""Comparing one piece of a training set with every claim. It is a worker's part of the search."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fourworld._families.chunks import chunks_by_weight
from fourworld._families.coverage import rules
from fourworld._families.coverage.spelling import Spelling
from fourworld._families.records import BATCH_CHARACTERS
from fourworld._families.search import ShingleIndex
from fourworld._families.shingles import SHINGLE_TOKENS, Ragged, all_shingles
from fourworld._families.words import Places


def weight(text: str) -> int:
    return 16 + len(text)  # an empty record costs something too


@dataclass(frozen=True)
class Hits:
    """What a piece holds of one claim. Records are numbered within the piece."""

    claim: int
    copies: Places
    relatives: Places  # the largest first
    relatives_words: Places  # that each covers
    related_holders: Places  # for each position, how many of those copies and relatives hold its phrase
    excerpts: list[tuple[int, int, Places]]  # a record, the words that it covers, and their positions


@dataclass(frozen=True)
class Scanned:
    phrases: Places  # the numbers of those that the piece holds
    held: sparse.csr_array  # (those phrases, records)
    hits: list[Hits] = field(default_factory=list)

    @property
    def holders(self) -> Places:
        """How many records hold each of the phrases."""
        return np.diff(self.held.indptr)


@dataclass(frozen=True)
class SharedPhrases:
    """Those that a piece shares with one claim, sorted by record and then by position."""

    records: Places
    positions: Places
    bounds: Places  # where each record's start, and where the last one's stop
    covered_words: Places  # for each record of the piece, as is the next
    is_related: NDArray[np.bool_]

    def positions_of(self, record: int) -> Places:
        return self.positions[self.bounds[record] : self.bounds[record + 1]].copy()


class Scanner:
    """A claim of fewer than five words is its own single phrase."""

    def __init__(self, claims: Sequence[str], stock_records: int = rules.STOCK_RECORDS) -> None:
        self.claims, self.stock_records = claims, stock_records
        self.spelling = Spelling(claims)
        self.words = self._tokens(claims)[0]
        self._word_starts = self.words.starts
        self._widths = np.clip(self.words.sizes, 1, SHINGLE_TOKENS)
        self._distinct_widths = np.unique(self._widths).tolist()

        by_claim = [all_shingles(self._claim(number), width) for number, width in enumerate(self._widths.tolist())]
        phrases = Ragged.joined(by_claim)
        self.index = ShingleIndex(phrases)
        self._phrase_bounds = np.append(0, phrases.sizes.cumsum())

    def _claim(self, claim: int) -> Ragged:
        start, sizes = self._word_starts[claim], self.words.sizes[claim : claim + 1]
        return Ragged(self.words.values[start : start + sizes[0]], sizes)

    def _tokens(self, texts: Sequence[str]) -> tuple[Ragged, list[Ragged]]:
        batches = list(map(self.spelling.tokens, chunks_by_weight(texts, weight, BATCH_CHARACTERS)))
        return Ragged.joined(batches), batches

    def positions_of(self, claim: int) -> slice:
        """Among those of all claims, end to end."""
        return slice(self._phrase_bounds[claim], self._phrase_bounds[claim + 1])

    def claims_at(self, positions: Places) -> Places:
        return self._phrase_bounds.searchsorted(positions, side="right") - 1

    def phrases_of(self, claim: int) -> Places:
        """The number of the phrase at each of its positions."""
        return self.index.numbers[self.positions_of(claim)]

    def _held_by(self, records: Ragged) -> sparse.csr_array:
        first, *others = (self.index.held_by(all_shingles(records, width)) for width in self._distinct_widths)
        return sum(others, first)

    def __call__(self, texts: Sequence[str]) -> Scanned:
        words, batches = self._tokens(texts)
        held = sparse.vstack(list(map(self._held_by, batches)), format="csr").T.tocsr()  # (phrases, records)
        holders = np.diff(held.indptr)
        phrases = np.flatnonzero(holders)
        scanned = Scanned(phrases, held[phrases])
        hits = [self._hits(claim, scanned, words) for claim in self._worth_comparing(held, holders)]
        return replace(scanned, hits=hits)

    def _worth_comparing(self, held: sparse.csr_array, holders: Places) -> list[int]:
        """The claims that may have a match here.

        A footer that all claims and all records share would make every pair a candidate. So only the rare phrases are
        counted pair by pair, and each record is given credit for all the common ones.
        """
        is_common = holders > self.stock_records
        rare = np.flatnonzero((holders > 0) & ~is_common)
        most_rare_phrases = (self.index.counts[:, rare] @ held[rare]).max(axis=1).toarray().ravel()

        common_positions = np.flatnonzero(is_common[self.index.numbers])
        claims = self.claims_at(common_positions)
        common_words = rules.covered_words(claims, common_positions, self._widths[claims], len(self._widths))

        most_words = common_words + self._widths * most_rare_phrases
        may_be_related = rules.is_related(most_words, self.words.sizes) & (most_words > 0)
        return np.flatnonzero(may_be_related | (most_rare_phrases >= rules.EXCERPT_PHRASES)).tolist()

    def shared(self, claim: int, scanned: Scanned) -> SharedPhrases:
        """The piece must hold some phrase of some claim."""
        phrases = self.phrases_of(claim)
        rows = scanned.phrases.searchsorted(phrases)
        held_positions = np.flatnonzero(scanned.phrases.take(rows, mode="clip") == phrases)
        by_record = scanned.held[rows[held_positions]].T.tocsr()
        phrase_counts = np.diff(by_record.indptr)
        records, positions = np.arange(len(phrase_counts)).repeat(phrase_counts), held_positions[by_record.indices]
        covered = rules.covered_words(records, positions, self._widths[claim], len(phrase_counts))
        is_related = rules.is_related(covered, self.words.sizes[claim])
        return SharedPhrases(records, positions, by_record.indptr, covered, is_related)

    def _hits(self, claim: int, scanned: Scanned, words: Ragged) -> Hits:
        shared, claim_phrases = self.shared(claim, scanned), len(self.phrases_of(claim))
        records, positions, covered = shared.records, shared.positions, shared.covered_words
        copies = self._copies(claim, words, np.flatnonzero(np.diff(shared.bounds) == claim_phrases))
        relatives = np.setdiff1d(np.flatnonzero(shared.is_related), copies, assume_unique=True)
        relatives = relatives[np.argsort(-covered[relatives], kind="stable")]
        in_related = shared.is_related[records]
        related_holders = np.bincount(positions[in_related], minlength=claim_phrases)

        # A phrase that is stock in this piece is stock in the whole set.
        is_stock = np.bincount(positions[~in_related], minlength=claim_phrases) > self.stock_records
        telling = ~in_related & ~is_stock[positions]
        owners = rules.excerpt_owners(records[telling], positions[telling]).tolist()
        excerpts = [(record, int(covered[record]), shared.positions_of(record)) for record in owners]
        return Hits(claim, copies, relatives, covered[relatives], related_holders, excerpts)

    def _copies(self, claim: int, words: Ragged, candidates: Places) -> Places:
        """A record may hold every phrase of the claim, and yet in another order."""
        run = self._claim(claim).values.tobytes()
        bounds = zip(words.starts[candidates].tolist(), words.sizes[candidates].tolist(), strict=True)
        is_copy = [run in words.values[start : start + size].tobytes() for start, size in bounds]
        return candidates[np.array(is_copy, bool)]
