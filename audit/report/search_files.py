"""A search's report, as files."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from fourworld._audit.findings.text import csv_text
from fourworld._audit.report.pages import render
from fourworld._audit.report.side_by_side import comparisons, listed_matches
from fourworld._audit.search.results import SearchedClaim, SearchResult
from fourworld._audit.search.sentences import UNSEARCHED_FIELDS, counted, where
from fourworld._families.coverage import rules
from fourworld._families.coverage.rules import Kind

QUESTION = "Does this training set hold the claimed texts?"
_HELD = {Kind.COPY: "a whole copy", Kind.RELATIVE: "half or more", Kind.EXCERPT: "an excerpt"}
MATCH_COLUMNS = ("claim", "record", "kind", "covered", "exact", "file", "place", "rarest_phrase_records", "field")
PASSAGE_COLUMNS = (
    *("claim", "record", "file", "place", "words", "exact", "rarest_phrase_records"),
    *("claim_start", "record_start", "claim_text", "record_text", "field"),
)


def finding(claim: SearchedClaim) -> str:
    """In a word or two."""
    if claim.matches:
        return "exact copy" if claim.matches[0].exact else claim.matches[0].kind.value
    if claim.stock_matches or claim.stock_passages:
        return "stock passage"
    return "not found" if claim.words else "not searched"


def _answer(result: SearchResult) -> str:
    """It names only the kinds of match that were found."""
    kinds, claims = Counter(claim.kind for claim in result.claims), len(result.claims)
    texts = "the claimed text" if claims == 1 else f"the {claims:,} claimed texts"
    held = [(words, kinds[kind]) for kind, words in _HELD.items() if kinds[kind]]
    if not held:
        return f"The search found no copy or excerpt of {texts}."
    (largest, count), *others = held
    phrases = [f"{largest} of {texts}" if count == claims else f"{largest} of {count:,} of {texts}"]
    phrases += [f"{words} of another {count:,}" for words, count in others]
    if others:
        phrases[-1] = f"and {phrases[-1]}"
    verdict = "Yes" if kinds[Kind.COPY] == claims else "Some of them" if kinds[Kind.COPY] else "In part"
    return f"{verdict}. It holds {', '.join(phrases)}."


def _rest_of_answer(result: SearchResult) -> str:
    findings, sentences = Counter(map(finding, result.claims)), []
    if stock := findings["stock passage"]:
        sentences.append(f"Of {stock:,}, it holds only passages that many records share.")
    if 0 < findings["not found"] < len(result.claims):
        sentences.append(f"Not found: {findings['not found']:,}.")
    if result.has_unsearched_fields:
        sentences.append(UNSEARCHED_FIELDS)
    if result.is_partial:
        sentences.append("The set may not be whole.")
    return " ".join(sentences)


def headline(result: SearchResult) -> str:
    return f"{QUESTION} {_answer(result)} {_rest_of_answer(result)}".strip()


def strongest_first(result: SearchResult) -> list[tuple[int, SearchedClaim]]:
    """Each claim with its number, which counts from 1 in the order of the claims' file."""

    def strength(numbered: tuple[int, SearchedClaim]) -> tuple[bool, bool, float, float]:
        claim = numbered[1]
        return claim.kind is Kind.COPY, claim.kind is Kind.RELATIVE, claim.covered_by_matches, claim.covered

    return sorted(enumerate(result.claims, start=1), key=strength, reverse=True)


def _match_rows(result: SearchResult) -> Iterator[dict[str, Any]]:
    for claim in result.claims:
        for match in claim.matches:
            yield {"claim": claim.id, "record": match.id} | match.model_dump(mode="json", exclude={"id", "passages"})


def _passage_rows(result: SearchResult) -> Iterator[dict[str, Any]]:
    for claim in result.claims:
        for match in (*claim.matches, *claim.stock_matches):
            source = {"claim": claim.id, "record": match.id, "file": match.file, "place": match.place}
            yield from (source | passage.model_dump() for passage in match.passages)


def _table(columns: tuple[str, ...], rows: Iterator[dict[str, Any]]) -> bytes:
    """A search that finds nothing still writes the header."""
    cells = [{name: row[name] for name in columns} for row in rows]
    return (csv_text(cells) if cells else ",".join(columns) + "\r\n").encode()


def search_files(result: SearchResult) -> dict[str, bytes]:
    functions = (comparisons, counted, finding, listed_matches, where)
    page = render(
        "search.html",
        result=result,
        question=QUESTION,
        answer=_answer(result),
        rest_of_answer=_rest_of_answer(result),
        findings=Counter(map(finding, result.claims)),
        ranked=strongest_first(result),
        rules=rules,
        **{function.__name__: function for function in functions},
    )
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": page.encode(),
        "matches.csv": _table(MATCH_COLUMNS, _match_rows(result)),
        "passages.csv": _table(PASSAGE_COLUMNS, _passage_rows(result)),
    }
