"""What the manifest of a search must satisfy."""

from collections import Counter
from itertools import pairwise

import numpy as np

from fourworld._audit.runs.exhibits import TRAINING_SET
from fourworld._audit.search.analysis import kind_of
from fourworld._audit.search.manifest import SearchManifest, StoredClaim
from fourworld._audit.verification.consistency import (
    Observations,
    check_observations_are_used,
    require,
    require_distinct,
)
from fourworld._families.coverage.holdings import Holding, Unquoted
from fourworld._families.coverage.passages import Worded
from fourworld._families.coverage.rules import Kind
from fourworld._families.coverage.spelling import Spelling


def check_search(manifest: SearchManifest, observations: Observations) -> None:
    check_observations_are_used(manifest, [])
    require([exhibit.role for exhibit in manifest.exhibits] == ["claims", TRAINING_SET], "exhibits", "one is missing")
    require(manifest.exhibits[0].records == len(manifest.claims), "claims", "they are not those of the exhibit")
    require_distinct((claim.id for claim in manifest.claims), "claims")
    require(not manifest.warnings, "warnings", "a search stores none")
    spelling = manifest.spelling()
    for stored in manifest.claims:
        worded = Worded(stored.text, spelling)
        _check_runs(stored, worded)
        _check_spelling(stored, spelling)
        _check_counts(stored, worded, manifest)


def _check_runs(stored: StoredClaim, claim: Worded) -> None:
    place, coverage, words = f"claim {stored.id!r}", stored.coverage, len(claim.tokens)
    edges = [-1, *(edge for run in coverage.covered_runs for edge in run), words + 1]
    require(all(first < second for first, second in pairwise(edges)), place, "its covered runs are not in order")
    is_covered = np.zeros(words, bool)
    for first, stop in coverage.covered_runs:
        is_covered[first:stop] = True

    holdings: list[Holding | Unquoted] = [*coverage.holdings, *coverage.unquoted, *coverage.stock_holdings]
    spans = {run for holding in holdings for run in holding.runs}
    spans |= {(run.first_word, run.stop_word) for run in coverage.stock_runs}
    for first, stop in spans:
        is_within = 0 <= first < stop <= words and is_covered[first:stop].all()
        require(is_within, place, "a passage lies outside its covered words")
    require(all(holding.runs for holding in holdings), place, "a match has no passage")


def _check_spelling(stored: StoredClaim, spelling: Spelling) -> None:
    """By the letters themselves, where the search went by their hashes."""
    place, claim_words = f"claim {stored.id!r}", spelling.words(stored.text)
    for holding in (*stored.coverage.holdings, *stored.coverage.stock_holdings):
        for passage in holding.passages:
            claimed = "".join(claim_words[passage.first_word : passage.stop_word])
            require(claimed in spelling.letters(passage.text), place, "a passage does not have its words")


def _check_counts(stored: StoredClaim, claim: Worded, manifest: SearchManifest) -> None:
    place, coverage = f"claim {stored.id!r}", stored.coverage
    quoted = Counter(kind_of(claim, holding) for holding in coverage.holdings)
    unquoted = Counter(kind_of(claim, holding) for holding in coverage.unquoted)
    for kind in Kind:
        listed = min(coverage.counts[kind], manifest.max_matches)
        to_quote = listed if kind is Kind.EXCERPT else min(listed, manifest.max_quoted)
        is_counted = quoted[kind] == to_quote and unquoted[kind] == listed - to_quote
        require(is_counted, place, "its matches are not those counted")
    texts = (manifest.training_set.records or 0) + manifest.asides
    require(sum(coverage.counts.values()) <= texts, place, "it has more matches than the set has records")
    stock_kinds = {kind_of(claim, holding) for holding in coverage.stock_holdings}
    require(stock_kinds <= {Kind.EXCERPT}, place, "a copy or a relative is given as a stock passage")
    holdings: list[Holding | Unquoted] = [*coverage.holdings, *coverage.unquoted, *coverage.stock_holdings]
    require_distinct(((holding.file, holding.place) for holding in holdings), place)
