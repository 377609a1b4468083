"""From a search's manifest to its result. It reads no record, so `report` and `verify` need only the folder."""

from collections.abc import Iterable

import numpy as np

from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.search.manifest import SearchManifest, StoredClaim
from fourworld._audit.search.notices import notices
from fourworld._audit.search.results import Match, Passage, SearchedClaim, SearchResult, StockPassage
from fourworld._audit.search.sentences import sentence
from fourworld._families.coverage.holdings import Coverage, Holding, Unquoted
from fourworld._families.coverage.passages import Shared, Worded, is_exact
from fourworld._families.coverage.rules import Kind, is_related
from fourworld._families.files import file_sha256


def covered_words(claim: Worded, holdings: Iterable[Holding | Unquoted]) -> int:
    is_covered = np.zeros(len(claim.tokens), bool)
    for holding in holdings:
        for first, stop in holding.runs:
            is_covered[first:stop] = True
    return int(np.count_nonzero(is_covered))


def kind_of(claim: Worded, holding: Holding | Unquoted) -> Kind:
    words = len(claim.tokens)
    is_copy = holding.is_copy if isinstance(holding, Unquoted) else (0, words) in holding.runs
    if is_copy:
        return Kind.COPY
    return Kind.RELATIVE if is_related(covered_words(claim, [holding]), words) else Kind.EXCERPT


def _passage(claim: Worded, shared: Shared) -> Passage:
    span = claim.characters(shared.first_word, shared.stop_word)
    return Passage(
        words=shared.stop_word - shared.first_word,
        exact=claim.text[span] == shared.text,
        rarest_phrase_records=shared.records,
        claim_start=span.start,
        claim_text=claim.text[span],
        field=shared.field,
        record_start=shared.start,
        record_text=shared.text,
        before=shared.before,
        after=shared.after,
    )


def _match(claim: Worded, holding: Holding) -> Match:
    kind = kind_of(claim, holding)
    longest = max(holding.passages, key=lambda shared: shared.stop_word - shared.first_word)
    return Match(
        id=holding.id,
        kind=kind,
        covered=covered_words(claim, [holding]) / len(claim.tokens),
        exact=kind is Kind.COPY and is_exact(claim.text, holding.passages[0]),
        file=holding.file,
        place=holding.place,
        field=longest.field,
        rarest_phrase_records=min(shared.records for shared in holding.passages),
        passages=tuple(_passage(claim, shared) for shared in holding.passages),
    )


def _unquoted_match(claim: Worded, unquoted: Unquoted) -> Match:
    return Match(
        id=unquoted.id,
        kind=Kind.COPY if unquoted.is_copy else Kind.RELATIVE,
        covered=covered_words(claim, [unquoted]) / len(claim.tokens),
        exact=unquoted.is_exact,
        file=unquoted.file,
        place=unquoted.place,
        field=unquoted.field,
        rarest_phrase_records=unquoted.records,
        passages=(),
    )


def _is_mostly_in_passages(claim: Worded, coverage: Coverage) -> bool:
    """Then its stock passages are no boilerplate around the work. They are the work, often copied."""
    excerpts = [holding for holding in coverage.holdings if kind_of(claim, holding) is Kind.EXCERPT]
    return bool(is_related(covered_words(claim, [*excerpts, *coverage.stock_holdings]), len(claim.tokens)))


def _searched_claim(stored: StoredClaim, claim: Worded, manifest: SearchManifest) -> SearchedClaim:
    coverage, words = stored.coverage, len(claim.tokens)
    holdings, stock_holdings, counts = coverage.holdings, coverage.stock_holdings, dict(coverage.counts)
    if _is_mostly_in_passages(claim, coverage):
        counts[Kind.EXCERPT] += len(stock_holdings)
        holdings, stock_holdings = holdings + stock_holdings, ()
    matches = [_match(claim, holding) for holding in holdings]
    matches += [_unquoted_match(claim, unquoted) for unquoted in coverage.unquoted]
    stock_passages = [
        StockPassage(
            text=claim.text[claim.characters(run.first_word, run.stop_word)],
            words=run.stop_word - run.first_word,
            records=run.records,
        )
        for run in coverage.stock_runs
    ]
    result = SearchedClaim(
        id=stored.id,
        covered=sum(stop - first for first, stop in coverage.covered_runs) / max(1, words),
        covered_by_matches=covered_words(claim, [*holdings, *coverage.unquoted]) / max(1, words),
        sentence="",
        words=words,
        counts={kind: counts[kind] for kind in Kind},
        matches=_largest_first(matches),
        stock_matches=_largest_first(_match(claim, holding) for holding in stock_holdings),
        stock_passages=tuple(stock_passages),
        text=stored.text,
    )
    return result.model_copy(update={"sentence": sentence(result, manifest)})


def _largest_first(matches: Iterable[Match]) -> tuple[Match, ...]:
    return tuple(sorted(matches, key=lambda match: (match.covered, match.kind is Kind.COPY, match.exact), reverse=True))


def analyse(folder: RunFolder) -> SearchResult:
    return result_of(folder.read(SearchManifest), file_sha256(folder.manifest_path))


def result_of(manifest: SearchManifest, manifest_sha256: str) -> SearchResult:
    spelling = manifest.spelling()
    claims = [_searched_claim(claim, Worded(claim.text, spelling), manifest) for claim in manifest.claims]
    return SearchResult(
        stock_records=manifest.stock_records,
        max_matches=manifest.max_matches,
        max_quoted=manifest.max_quoted,
        expected_records=manifest.expected_records,
        warnings=notices(manifest, claims),
        claims=tuple(claims),
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=manifest_sha256,
    )
