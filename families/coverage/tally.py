"""Adding up the pieces of a training set. Their order changes nothing, and memory does not grow with their number."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from fourworld._families.coverage import rules
from fourworld._families.coverage.first_holders import FirstHolders
from fourworld._families.coverage.holdings import Coverage, Holding, StockRun, Unquoted
from fourworld._families.coverage.passages import Worded, field_holding, shared_passages
from fourworld._families.coverage.rules import Kind
from fourworld._families.coverage.scanning import Hits, Scanned, Scanner
from fourworld._families.coverage.training_set import Piece
from fourworld._families.shingles import SHINGLE_TOKENS
from fourworld._families.words import Places

T = TypeVar("T")


class Rank(NamedTuple):
    """The larger comes first."""

    covered_words: int
    is_copy: bool
    is_exact: bool
    earliness: int  # minus the record's number


class _Listed(NamedTuple):
    """A copy or a relative, without its text."""

    id: str
    file: str
    place: str
    field: str
    phrase_runs: list[tuple[int, int]]  # where each run of the positions that it holds starts and stops


@dataclass
class _Largest:
    """Of one kind. Both are heaps."""

    listed: list[tuple[Rank, _Listed]] = field(default_factory=list)
    quoted: list[tuple[Rank, Holding]] = field(default_factory=list)


@dataclass
class _ClaimTally:
    related_holders: Places
    counts: Counter[Kind] = field(default_factory=Counter)
    copies: _Largest = field(default_factory=_Largest)
    relatives: _Largest = field(default_factory=_Largest)
    # Each had a phrase that was not yet stock, so no phrase brings more of them than make it stock.
    excerpts: list[tuple[Rank, Holding, Places]] = field(default_factory=list)
    first_holders: list[tuple[Holding, Places]] = field(default_factory=list)


class Tally:
    def __init__(
        self, scanner: Scanner, max_matches: int = rules.MAX_MATCHES, max_quoted: int = rules.MAX_QUOTED
    ) -> None:
        self._scanner, self._max_matches, self._max_quoted = scanner, max_matches, min(max_quoted, max_matches)
        claims = scanner.claims
        self._claim = cache(lambda number: Worded(claims[number], scanner.spelling))
        self._holders = np.zeros(len(scanner.index), np.int64)
        self._tallies = [_ClaimTally(np.zeros_like(scanner.phrases_of(number))) for number in range(len(claims))]
        self._first_holders = FirstHolders(scanner)
        self._waiting: dict[int, tuple[Piece, Scanned]] = {}  # that a worker finished before an earlier one
        self._next_record = 0

    def add(self, piece: Piece, scanned: Scanned) -> None:
        self._waiting[piece.first] = piece, scanned
        while self._next_record in self._waiting:
            self._add_next(*self._waiting.pop(self._next_record))

    def _add_next(self, piece: Piece, scanned: Scanned) -> None:
        self._next_record += len(piece.texts)
        self._holders[scanned.phrases] += scanned.holders

        @cache  # a record may hold many claims
        def worded(record: int) -> Worded:
            return Worded(piece.texts[record], self._scanner.spelling)

        @cache
        def holding(claim: int, record: int) -> Holding:
            source = piece.sources[record]
            passages = shared_passages(self._claim(claim), worded(record), source.layout)
            return Holding(source.id, source.file, source.place, passages)

        for hits in scanned.hits:
            self._add_related(piece, scanned, hits, worded, holding)
            self._add_excerpts(piece, hits, holding)
        for claim, record, positions in self._first_holders.add(scanned):
            self._tallies[claim].first_holders.append((holding(claim, record), positions))

    def _add_related(
        self,
        piece: Piece,
        scanned: Scanned,
        hits: Hits,
        worded: Callable[[int], Worded],
        holding: Callable[[int, int], Holding],
    ) -> None:
        claim, tally = hits.claim, self._tallies[hits.claim]
        tally.related_holders += hits.related_holders
        tally.counts.update({Kind.COPY: len(hits.copies), Kind.RELATIVE: len(hits.relatives)})
        shared = cache(lambda: self._scanner.shared(claim, scanned))

        def listed(record: int) -> _Listed:
            source, phrase_runs = piece.sources[record], rules.runs_of(shared().positions_of(record))
            longest = max(phrase_runs, key=lambda run: run[1] - run[0])
            field = field_holding(self._claim(claim), longest, worded(record), source.layout)
            return _Listed(source.id, source.file, source.place, field, phrase_runs)

        text, words = self._scanner.claims[claim].strip(), int(self._scanner.words.sizes[claim])
        copies = [Rank(words, True, text in piece.texts[copy], -piece.first - copy) for copy in hits.copies.tolist()]
        sized = zip(hits.relatives.tolist(), hits.relatives_words.tolist(), strict=True)
        relatives = [Rank(covered, False, False, -piece.first - record) for record, covered in sized]
        for largest, ranks in ((tally.copies, sorted(copies, reverse=True)), (tally.relatives, relatives)):
            _keep_largest(largest.listed, self._max_matches, ranks, piece, listed)
            _keep_largest(largest.quoted, self._max_quoted, ranks, piece, lambda record: holding(claim, record))

    def _add_excerpts(self, piece: Piece, hits: Hits, holding: Callable[[int, int], Holding]) -> None:
        is_stock = self._is_stock(hits.claim)
        for record, covered, positions in hits.excerpts:
            if rules.makes_excerpt(positions[~is_stock[positions]]):
                rank = Rank(covered, False, False, -piece.first - record)
                self._tallies[hits.claim].excerpts.append((rank, holding(hits.claim, record), positions))

    def _unrelated_holders(self, claim: int) -> Places:
        return self._holders[self._scanner.phrases_of(claim)] - self._tallies[claim].related_holders

    def _is_stock(self, claim: int) -> np.ndarray:
        """For each position, by the pieces so far. A phrase that is stock stays so."""
        return self._unrelated_holders(claim) > self._scanner.stock_records

    def _stock_runs(self, claim: int) -> tuple[StockRun, ...]:
        holders = self._unrelated_holders(claim)
        return tuple(
            StockRun(first, stop + SHINGLE_TOKENS - 1, int(holders[first:stop].min()))
            for first, stop in rules.runs(self._is_stock(claim))
            if stop - first >= rules.EXCERPT_PHRASES
        )

    def coverage(self, claim: int) -> Coverage:
        tally, is_stock = self._tallies[claim], self._is_stock(claim)
        holders, words = self._holders[self._scanner.phrases_of(claim)], int(self._scanner.words.sizes[claim])

        def is_excerpt(positions: Places) -> bool:
            return rules.makes_excerpt(positions[~is_stock[positions]])

        excerpts = [(rank, holding) for rank, holding, positions in tally.excerpts if is_excerpt(positions)]
        quoted = [*tally.copies.quoted, *tally.relatives.quoted, *heapq.nlargest(self._max_matches, excerpts)]
        quoted_ranks = {rank for rank, _ in quoted}
        listed = sorted([*tally.copies.listed, *tally.relatives.listed], reverse=True)
        stock_holdings = [holding for holding, positions in tally.first_holders if not is_excerpt(positions)]
        holder_counts = holders.tolist()
        return Coverage(
            holdings=tuple(_with_holders(holding, holders) for _, holding in sorted(quoted, reverse=True)),
            unquoted=tuple(
                _unquoted(rank, match, holder_counts, words) for rank, match in listed if rank not in quoted_ranks
            ),
            counts={kind: tally.counts[kind] for kind in Kind} | {Kind.EXCERPT: len(excerpts)},
            covered_runs=tuple(rules.runs(rules.covered_mask(holders > 0, words))),
            stock_runs=self._stock_runs(claim),
            stock_holdings=tuple(_with_holders(holding, holders) for holding in stock_holdings),
        )


def _keep_largest(
    heap: list[tuple[Rank, T]], limit: int, ranks: Iterable[Rank], piece: Piece, entry_of: Callable[[int], T]
) -> None:
    """`ranks` come with the largest first. `entry_of` takes a record's number within the piece."""
    for rank in ranks:
        if len(heap) == limit and rank < heap[0][0]:
            break
        entry = rank, entry_of(-rank.earliness - piece.first)
        if len(heap) < limit:
            heapq.heappush(heap, entry)
        else:
            heapq.heapreplace(heap, entry)


def _unquoted(rank: Rank, match: _Listed, holders: list[int], claim_words: int) -> Unquoted:
    width = min(SHINGLE_TOKENS, claim_words)
    return Unquoted(
        id=match.id,
        file=match.file,
        place=match.place,
        field=match.field,
        is_copy=rank.is_copy,
        is_exact=rank.is_exact,
        runs=tuple((first, stop + width - 1) for first, stop in match.phrase_runs),
        records=min(min(holders[first:stop]) for first, stop in match.phrase_runs),
    )


def _with_holders(holding: Holding, holders: Places) -> Holding:
    """`holders` has, for each position of the claim, how many records hold its phrase."""
    passages = []
    for passage in holding.passages:
        phrases = max(1, passage.stop_word - passage.first_word - SHINGLE_TOKENS + 1)
        fewest = holders[passage.first_word : passage.first_word + phrases].min()
        passages.append(replace(passage, records=int(fewest)))
    return replace(holding, passages=tuple(passages))
