"""What is claimed, as the model would have read it, and which relatives of it are known."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

from audit.claims.fidelity import retyped, typography_notices
from audit.frozen import Frozen, Notice
from families.passages import Passages, joined, split
from families.records import Record, field_of
from families.search import closest_span, contains, overlaps
from families.shingles import FAMILY_THRESHOLD, Tokens, token_jaccard
from shadows.models.tokenizer import Tokenizer
from shadows.recipe import Recipe

MIN_CLAIM_TOKENS = 12
DOCUMENT_PASSAGES = 8  # with long_records = "auto", a longer claim is split and not cut
TRAINED_RELATIVES = 4

Source = Literal["mined", "supplied", "member", "claim"]


class Relative(Frozen):
    id: str
    source: Source
    similarity: float
    text: str
    passages: Passages


class Target(Frozen):
    """A claim's tested tokens, or a decoy's."""

    passages: Passages
    relatives: tuple[Relative, ...] = ()  # closest first

    @property
    def tokens(self) -> Tokens:
        return joined(self.passages)

    @property
    def trained_relatives(self) -> Passages:
        """What a shadow holds of the known family. A document's relatives are long, so it takes only the closest."""
        count = TRAINED_RELATIVES if len(self.passages) == 1 else 1
        return tuple(passage for relative in self.relatives[:count] for passage in relative.passages)


class Claim(Frozen):
    id: str
    tokens: int  # in the whole claim
    pieces: tuple[str, ...]  # the tested text, cut at its tokens
    target: int | None  # none if it is too short to test
    copies: tuple[str, ...] = ()  # records that hold the whole claim
    twins: tuple[str, ...] = ()  # records that hold all of the tested part, and differ after it


@dataclass(frozen=True)
class Known:
    """A record that may be a claim's relative."""

    source: Source
    record: Record
    tokens: Tokens


@dataclass(frozen=True)
class Case:
    claims: list[Claim]
    targets: list[Target]
    notices: list[Notice]


def known_records(source: Source, records: Sequence[Record], tokenizer: Tokenizer) -> list[Known]:
    tokens = tokenizer([record.text for record in records])
    return [Known(source, record, own) for record, own in zip(records, tokens, strict=True) if len(own) > 1]


def tested_part(tokens: Tokens, recipe: Recipe) -> Passages:
    """Nothing of a claim that is too short."""
    if len(tokens) < MIN_CLAIM_TOKENS:
        return ()
    passages = split(tokens, recipe.max_tokens)
    cut = recipe.long_records == "cut" or (recipe.long_records == "auto" and len(passages) <= DOCUMENT_PASSAGES)
    return passages[:1] if cut else passages


def _holds(other: Known, tokens: Tokens, text: str) -> bool:
    """Within a longer page, a text's first and last tokens may merge with their neighbours."""
    return contains(other.tokens, tokens) or (
        text.strip() in other.record.text and contains(other.tokens, tokens[2:-2])
    )


def _target(passages: Passages, near: Sequence[Known], tokenizer: Tokenizer, max_tokens: int) -> Target:
    tokens = joined(passages)
    relatives: dict[Tokens, Relative] = {}
    for other in near:
        span = other.tokens[closest_span(tokens, other.tokens, len(passages) * max_tokens)]
        relative = Relative(
            id=other.record.id,
            source=other.source,
            similarity=token_jaccard(tokens, span),
            text=tokenizer.decode(span),
            passages=split(span, max_tokens),
        )
        relatives.setdefault(span, relative)
    closest = sorted(relatives.values(), key=lambda relative: (-relative.similarity, relative.passages))
    return Target(passages=passages, relatives=tuple(closest))


def _named_siblings(claims: Sequence[Record], others: Sequence[Known]) -> dict[str, list[Known]]:
    """A supplied sibling with a `claim` field belongs to that claim, however little they share."""
    named = defaultdict(list)
    ids = {claim.id for claim in claims}
    for other in others:
        if other.source == "supplied" and (name := field_of(other.record, "claim")) in ids:
            named[name].append(other)
    return named


def build_case(claims: Sequence[Record], others: Sequence[Known], tokenizer: Tokenizer, recipe: Recipe) -> Case:
    """Claims whose tested tokens are equal share a target. Rule 3: claims are searched as relatives too."""
    whole = tokenizer([claim.text for claim in claims])
    tested = [tested_part(tokens, recipe) for tokens in whole]
    number = {passages: index for index, passages in enumerate(dict.fromkeys(filter(None, tested)))}
    known = [*others, *(Known("claim", c, tokens) for c, tokens in zip(claims, whole, strict=True) if len(tokens) > 1)]

    near: list[list[Known]] = [[] for _ in number]
    for overlap in overlaps([joined(passages) for passages in number], [other.tokens for other in known]):
        if overlap.coverage >= FAMILY_THRESHOLD:
            near[overlap.target].append(known[overlap.record])
    named, same_words = _named_siblings(claims, others), retyped(claims, (other.record for other in others))
    of_record = {id(other.record): other for other in others}
    for claim, passages in zip(claims, tested, strict=True):
        if passages:
            near[number[passages]] += named[claim.id] + [of_record[id(own)] for own in same_words.get(claim.id, [])]

    targets, holders = [], []
    for passages, found in zip(number, near, strict=True):
        tokens = joined(passages)
        text = tokenizer.decode(tokens)
        holds = [_holds(other, tokens, text) for other in found]
        holders.append(list(compress(found, holds)))
        relatives = [other for other, whole_text in zip(found, holds, strict=True) if not whole_text]
        targets.append(_target(passages, relatives, tokenizer, recipe.max_tokens))

    built = []
    for claim, tokens, passages in zip(claims, whole, tested, strict=True):
        pieces = tuple(tokenizer.pieces(claim.text)[: len(joined(passages)) if passages else None])
        same = [other for other in holders[number[passages]] if other.record is not claim] if passages else []
        whole_ones = dict.fromkeys(other.record.id for other in same if _holds(other, tokens, claim.text))
        twins = dict.fromkeys(other.record.id for other in same if not _holds(other, tokens, claim.text))
        target = number[passages] if passages else None
        built.append(
            Claim(id=claim.id, tokens=len(tokens), pieces=pieces, target=target, copies=(*whole_ones,), twins=(*twins,))
        )
    used = {other.record.id for found in near for other in found if other.source == "supplied"}
    unused = [other.record.id for other in others if other.source == "supplied" and other.record.id not in used]
    # A tokenizer may undo the difference, and then the record is a copy.
    copies = {(claim.id, name) for claim in built for name in claim.copies}
    differing = {name: [one for one in own if (name, one.id) not in copies] for name, own in same_words.items()}
    return Case(built, targets, _notices(built, targets, unused, recipe.max_tokens) + typography_notices(differing))


def _notices(claims: Sequence[Claim], targets: Sequence[Target], unused: list[str], max_tokens: int) -> list[Notice]:
    tested = [(claim, len(targets[claim.target].passages)) for claim in claims if claim.target is not None]
    affected = {
        ("claim-too-short", f"Claims of under {MIN_CLAIM_TOKENS} tokens are not tested"): [
            claim.id for claim in claims if claim.target is None
        ],
        ("claim-cut", f"Only the first {max_tokens} tokens are tested, as the recipe's max_tokens asks, of"): [
            claim.id for claim, passages in tested if passages == 1 and claim.tokens > max_tokens
        ],
        ("claim-split", f"Split into passages of {max_tokens} tokens, and tested as one document each"): [
            claim.id for claim, passages in tested if passages > 1
        ],
        ("sibling-unused", "Supplied siblings that resemble no claim, and name none in a 'claim' field"): unused,
    }
    return [
        Notice(kind=kind, message=f"{text}: {', '.join(ids[:8])}{f' and {len(ids) - 8} more' * (len(ids) > 8)}.")
        for (kind, text), ids in affected.items()
        if ids
    ]
