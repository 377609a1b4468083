"""A claim's finding in plain words."""

from fourworld._audit.findings.text import percent
from fourworld._audit.search.manifest import SearchManifest
from fourworld._audit.search.results import Match, SearchedClaim
from fourworld._families.coverage.rules import EXCERPT_WORDS, Kind
from fourworld._families.shingles import FAMILY_THRESHOLD, SHINGLE_TOKENS

NO_WORDS = "It has no words, so it was not searched for."
UNSEARCHED_FIELDS = "Some fields, which may stand for text, were not searched."
NOTABLE_SHARE = 0.05  # by which the matches together must exceed the largest, to be mentioned
_PLURALS = {Kind.COPY: "copies", Kind.RELATIVE: "relatives", Kind.EXCERPT: "excerpts"}


def counted(counts: dict[Kind, int]) -> str:
    """Such as "1 copy, 2 excerpts"."""
    return ", ".join(f"{count:,} {kind if count == 1 else _PLURALS[kind]}" for kind, count in counts.items() if count)


def where(match: Match) -> str:
    """Such as "train.jsonl, line 12, in messages[2].content". A document's running text needs no field's name."""
    is_running_text = not match.place and match.field == "text"
    field = f"in {match.field}" if match.field and not is_running_text else ""
    return ", ".join(part for part in (match.file, match.place, field) if part)


def _largest_match(match: Match) -> str:
    record = f"Record “{match.id}” ({where(match)})"
    if match.exact:
        return f"{record} holds the whole text, character for character."
    if match.kind is Kind.COPY:
        return f"{record} holds the whole text word for word, with other case, punctuation or spacing."
    return f"No record holds the whole text unbroken. {record} holds the most: {percent(match.covered)} of its words."


def _without_matches(claim: SearchedClaim) -> str:
    if claim.stock_matches:
        first = claim.stock_matches[0]
        finding = (
            f"The set holds only stock passages of it, which many records share. Record “{first.id}” ({where(first)}) "
            f"is one, and holds {percent(first.covered)} of its words"
        )
    elif claim.stock_passages:
        finding = "No record holds a copy, a relative or an excerpt of it, apart from stock passages that many share"
    else:
        finding = "No record holds a copy, a relative or an excerpt of it"
    if not claim.covered:
        return f"{finding}."
    finding += (
        f". Of its words, {percent(claim.covered)} stand in stock or scattered phrases of {SHINGLE_TOKENS} or more."
    )
    if claim.covered >= FAMILY_THRESHOLD:
        finding += " The text may follow a formula, or stand in the set cut into very short records."
    return finding


def sentence(claim: SearchedClaim, manifest: SearchManifest) -> str:
    if not claim.words:
        return NO_WORDS
    if not claim.matches:
        return f"{_without_matches(claim)} {UNSEARCHED_FIELDS}" if manifest.unread_fields else _without_matches(claim)
    largest = claim.matches[0]
    sentences = [_largest_match(largest)]
    if sum(claim.counts.values()) > 1:
        rarest_phrases = [match.rarest_phrase_records for match in claim.matches if match.kind is Kind.EXCERPT]
        has_uncounted = max(rarest_phrases, default=0) > manifest.stock_records  # a stock passage counts only once
        sentences.append(f"In all, the set has {'at least ' if has_uncounted else ''}{counted(claim.counts)}.")
    if claim.covered_by_matches >= largest.covered + NOTABLE_SHARE:
        sentences.append(f"Together they hold {percent(claim.covered_by_matches)} of its words.")
    if largest.kind is not Kind.COPY and largest.rarest_phrase_records > manifest.stock_records:
        sentences.append(
            f"Every phrase of the largest match stands in at least {largest.rarest_phrase_records:,} records, so it "
            "is either boilerplate or much reprinted."
        )
    if claim.words < EXCERPT_WORDS:
        sentences.append("A text as short as this one can recur by chance.")
    return " ".join(sentences)
