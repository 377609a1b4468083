"""What is claimed, as the model would have read it, and which relatives of it are known."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

from fourworld._audit.design.manifest import MIN_CLAIM_TOKENS, TOO_SHORT
from fourworld._audit.modalities.base import naming
from fourworld._audit.modalities.fidelity import retyped, typography_notices
from fourworld._audit.modalities.text.manifest import Claim, Relative, Rows, Source, Text
from fourworld._audit.runs.frozen import Notice
from fourworld._families.passages import Passages, joined
from fourworld._families.records import Record, field_of
from fourworld._families.records.chat import Completion
from fourworld._families.rows import CONTEXT, Row
from fourworld._families.search import closest_span, contains, overlaps
from fourworld._families.shingles import FAMILY_THRESHOLD, Tokens, token_jaccard
from fourworld._families.words import words
from fourworld._shadows.reading import Reader

DOCUMENT_PASSAGES = 8  # with long_records = "auto", a longer claim is split and not cut

UNUSED_SIBLINGS = "Supplied siblings that resemble no claim, and name none in a 'claim' field"
NO_WORDS = "It holds no words. Claim the text itself."
DROPPED = "The stated training drops records of this length. Claim a part that may have been a record by itself."
PROMPT_TOO_LONG = "Its prompt leaves room for under {} tokens, so training cut off the text that it would have learned."


@dataclass(frozen=True)
class Known:
    """A record that may be a claim's relative."""

    source: Source
    record: Record
    row: Row

    @property
    def tokens(self) -> Tokens:
        return self.row.text


@dataclass(frozen=True)
class Case:
    claims: list[Claim]
    targets: list[Text]
    notices: list[Notice]


def texts_of(rows: Sequence[Row]) -> Passages:
    return tuple(row.text for row in rows)


def text_in(rows: Rows, relatives: Sequence[Relative] = (), *, prompt_unknown: bool = False) -> Text:
    return Text(passages=texts_of(rows), relatives=tuple(relatives), rows=rows, prompt_unknown=prompt_unknown)


def known_records(source: Source, records: Sequence[Record], reader: Reader) -> list[Known]:
    pairs = zip(records, reader.rows(records), strict=True)
    return [Known(source, record, row) for record, row in pairs if len(row.text) > 1]


def tested_rows(row: Row, reader: Reader) -> Rows:
    passages = reader.passages(row)
    is_document = reader.recipe.long_records == "auto" and len(passages) > DOCUMENT_PASSAGES
    return tuple(passages if is_document else reader.trained_passages(row))


def _why_untested(claim: Record, row: Row, reader: Reader) -> str | None:
    if len(row.text) < MIN_CLAIM_TOKENS:
        return TOO_SHORT
    if not words(claim.text):
        return NO_WORDS
    if reader.is_dropped(row):
        return DROPPED
    if reader.adds_markup(row) and len(joined(texts_of(tested_rows(row, reader)))) < MIN_CLAIM_TOKENS:
        return PROMPT_TOO_LONG.format(MIN_CLAIM_TOKENS)
    return None


@dataclass(frozen=True)
class Claimed:
    """A claim as the trainer would have read it."""

    record: Record
    row: Row
    tested: Rows
    untested: str | None  # why no part of it can be tested

    @property
    def passages(self) -> Passages:
        return texts_of(self.tested)


def read_claims(records: Sequence[Record], reader: Reader) -> list[Claimed]:
    claims = []
    for record, row in zip(records, reader.rows(records, longest_prompt=True), strict=True):
        reason = _why_untested(record, row, reader)
        claims.append(Claimed(record, row, () if reason else tested_rows(row, reader), reason))
    return claims


def _holds(other: Known, tokens: Tokens, text: str) -> bool:
    """Within a longer page, a text's first and last tokens may merge with their neighbours."""
    return contains(other.tokens, tokens) or (
        text.strip() in other.record.text and contains(other.tokens, tokens[2:-2])
    )


def _relative(other: Known, claim: Claimed, reader: Reader) -> Relative:
    """The part of the other record that is closest to the claim, and that as many sequences can hold."""
    tokens, count = joined(claim.passages), len(claim.tested)
    room = max(len(reader.cut(other.row).text), len(claim.passages[0]))
    excerpt = other.row.excerpt(closest_span(tokens, other.tokens, count * room))
    # Its own prompt may leave it no room.
    rows = reader.passages(excerpt, count) or reader.passages(claim.tested[0].reworded(excerpt.text), count)
    return Relative(
        id=other.record.id,
        source=other.source,
        similarity=token_jaccard(tokens, excerpt.text),
        text=reader.tokenizer.decode(excerpt.text),
        passages=texts_of(rows),
        rows=tuple(rows),
    )


def _target(claim: Claimed, near: Sequence[Known], reader: Reader) -> Text:
    distinct: dict[Passages, Relative] = {}
    for other in near:
        relative = _relative(other, claim, reader)
        distinct.setdefault(relative.passages, relative)
    closest = sorted(distinct.values(), key=lambda relative: (-relative.similarity, relative.passages))
    return text_in(claim.tested, closest, prompt_unknown=reader.stands_in_turn(claim.record))


def _named_siblings(claims: Sequence[Record], others: Sequence[Known]) -> dict[str, list[Known]]:
    """A supplied sibling with a `claim` field belongs to that claim, however little they share."""
    named = defaultdict(list)
    ids = {claim.id for claim in claims}
    for other in others:
        if other.source == "supplied" and (name := field_of(other.record, "claim")) in ids:
            named[name].append(other)
    return named


def _part_with_loss(claim: Claimed, reader: Reader) -> str:
    parts = claim.record.parts
    if parts is None or CONTEXT not in claim.row.roles:
        return ""
    is_completion = isinstance(parts, Completion) or (parts.prompt_turns and reader.recipe.loss != "assistant")
    return "completion" if is_completion else "assistant's turns"


def _claim(claim: Claimed, target: int | None, holders: Sequence[Known], reader: Reader) -> Claim:
    """`holders` hold all of the tested part."""
    record, whole = claim.record, claim.row.text
    pieces = reader.pieces(record)
    others = [other for other in holders if other.record is not record]
    return Claim(
        id=record.id,
        tokens=len(whole),
        pieces=tuple(pieces[: len(joined(claim.passages))] if claim.tested else pieces),
        target=target,
        untested=claim.untested or "",
        part=_part_with_loss(claim, reader),
        copies=tuple(dict.fromkeys(other.record.id for other in others if _holds(other, whole, record.text))),
        twins=tuple(dict.fromkeys(other.record.id for other in others if not _holds(other, whole, record.text))),
    )


def build_case(claims: Sequence[Claimed], others: Sequence[Known], reader: Reader) -> Case:
    """Claims whose tested tokens are equal share a target. Claims are searched as relatives too."""
    testable = [claim for claim in claims if claim.tested]
    firsts: dict[Passages, Claimed] = {}
    for claim in testable:
        firsts.setdefault(claim.passages, claim)
    known = [*others, *(Known("claim", claim.record, claim.row) for claim in claims if len(claim.row.text) > 1)]

    near: dict[Passages, list[Known]] = {passages: [] for passages in firsts}
    tested = list(firsts)
    for overlap in overlaps(list(map(joined, tested)), [other.tokens for other in known]):
        if overlap.coverage >= FAMILY_THRESHOLD:
            near[tested[overlap.target]].append(known[overlap.record])
    named = _named_siblings([claim.record for claim in claims], others)
    same_words = retyped([claim.record for claim in testable], (other.record for other in others))
    of_record = {id(other.record): other for other in others}
    for claim in testable:
        near[claim.passages] += named[claim.record.id]
        near[claim.passages] += [of_record[id(record)] for record in same_words.get(claim.record.id, [])]

    targets, holders = [], {}
    for passages, claim in firsts.items():
        tokens = joined(passages)
        text = reader.tokenizer.decode(tokens)
        holds = [_holds(other, tokens, text) for other in near[passages]]
        holders[passages] = list(compress(near[passages], holds))
        relatives = [other for other, is_holder in zip(near[passages], holds, strict=True) if not is_holder]
        targets.append(_target(claim, relatives, reader))

    numbers = {passages: number for number, passages in enumerate(firsts)}
    built = [_claim(claim, numbers.get(claim.passages), holders.get(claim.passages, []), reader) for claim in claims]
    used = {other.record.id for candidates in near.values() for other in candidates if other.source == "supplied"}
    unused = [other.record.id for other in others if other.source == "supplied" and other.record.id not in used]
    # A tokenizer may undo the difference, and then the record is a copy.
    copies = {(claim.id, name) for claim in built for name in claim.copies}
    differing = {name: [one for one in alike if (name, one.id) not in copies] for name, alike in same_words.items()}
    notices = [*_notices(claims, reader), *naming("sibling-unused", UNUSED_SIBLINGS, unused)]
    return Case(built, targets, notices + typography_notices(differing))


def _notices(claims: Sequence[Claimed], reader: Reader) -> list[Notice]:
    max_tokens = reader.recipe.max_tokens
    kinds: list[tuple[str, str, Callable[[Claimed], object]]] = [
        (
            "claim-too-short",
            f"Claims with no words, or under {MIN_CLAIM_TOKENS} tokens that carry loss, are not tested",
            lambda claim: claim.untested and claim.untested != DROPPED,
        ),
        (
            "claim-dropped",
            f"The recipe drops rows of over {max_tokens} tokens, so these claims are not tested",
            lambda claim: claim.untested == DROPPED,
        ),
        (
            "claim-cut",
            f"Only the first {max_tokens} tokens are tested, as the recipe's max_tokens asks, of",
            lambda claim: len(claim.tested) == 1 and len(claim.passages[0]) < len(claim.row.text),
        ),
        (
            "claim-split",
            f"Split into passages of {max_tokens} tokens, and tested as one document each",
            lambda claim: len(claim.tested) > 1,
        ),
        (
            "tokens-untested",
            "Prompts carry no loss under this recipe, so they cannot be tested. Only the answers are, of",
            lambda claim: claim.tested and _part_with_loss(claim, reader),
        ),
        (
            "prompt-unknown",
            "The training rows have prompts and these claims have none, so shadows read them after varied prompts",
            lambda claim: claim.tested and reader.stands_in_turn(claim.record),
        ),
        (
            "special-tokens",
            "The text of a special token is read as that one token, as trainers read it, and is not tested, in",
            lambda claim: reader.tokenizer.holds_special_token(claim.record.text),
        ),
    ]
    notices = []
    for kind, text, applies in kinds:
        notices += naming(kind, text, [claim.record.id for claim in claims if applies(claim)])
    return notices
