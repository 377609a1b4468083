"""The first record that holds each passage of a claim, however many others hold it too.

A footer may stand in every claim and every record, so stock phrases are never compared pair by pair. But a passage
that has a record to show needs no second one, and so is compared only until the first is found.
"""

from collections.abc import Iterator

import numpy as np

from fourworld._families.coverage import rules
from fourworld._families.coverage.scanning import Scanned, Scanner
from fourworld._families.words import Places


class FirstHolders:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._is_shown = np.zeros(len(scanner.index.numbers), bool)  # for each position of each claim

    def add(self, scanned: Scanned) -> Iterator[tuple[int, int, Places]]:
        """Each claim and record that make an excerpt of phrases not yet shown, with all the positions that they share.

        The pieces must come in the order of the set. A claim's copies and relatives are left out.
        """
        scanner = self._scanner
        positions = np.flatnonzero((self._unrelated_holders(scanned) > 0) & ~self._is_shown)
        for claim in rules.excerpt_owners(scanner.claims_at(positions), positions).tolist():
            for record, shared_positions in self._of_claim(claim, scanned):
                yield claim, record, shared_positions

    def _unrelated_holders(self, scanned: Scanned) -> Places:
        """For each position of each claim, how many of the piece's records hold its phrase and are no relatives."""
        by_phrase = np.zeros(len(self._scanner.index), np.int64)
        by_phrase[scanned.phrases] = scanned.holders
        by_position = by_phrase[self._scanner.index.numbers]
        for hits in scanned.hits:
            by_position[self._scanner.positions_of(hits.claim)] -= hits.related_holders
        return by_position

    def _of_claim(self, claim: int, scanned: Scanned) -> Iterator[tuple[int, Places]]:
        is_shown = self._is_shown[self._scanner.positions_of(claim)]  # a view
        shared = self._scanner.shared(claim, scanned)
        is_new = ~shared.is_related[shared.records] & ~is_shown[shared.positions]
        for record in rules.excerpt_owners(shared.records[is_new], shared.positions[is_new]).tolist():
            positions = shared.positions_of(record)
            new_positions = positions[~is_shown[positions]]
            if len(new_positions) >= rules.EXCERPT_PHRASES and rules.makes_excerpt(new_positions):
                is_shown[positions] = True
                yield record, positions
