"""The trial's claims and corpora. Families are split once, by hash, into a development half and a test half."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from experiments.trial.setups import Setup, Split
from fourworld._families.files import file_sha256, read_bytes, write_bytes
from fourworld._families.miner import mine
from fourworld._families.records import Record, read_records
from fourworld._families.search import apart, contains, separate_groups, unrelated
from fourworld._families.shingles import FAMILY_THRESHOLD, Tokens, token_jaccard
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.design import digest, generator
from fourworld._shadows.models.tokenizer import Tokenizer

HALVES = ("dev", "test")
AUDITOR_RECORDS = 4000


@dataclass(frozen=True)
class TrialFamily:
    id: str
    record: Tokens
    sibling: Tokens  # natural
    others: tuple[Tokens, ...]  # three more siblings: natural ones, then another family's edits made on this record


@dataclass(frozen=True)
class Ground:
    families: list[TrialFamily]
    owner: list[Tokens]  # the background of the target models, which the auditor never sees
    auditor: list[Tokens]


def _transplant(record: Tokens, donor: tuple[Tokens, Tokens]) -> Tokens:
    """The record with the edits that lead from one of the donor's texts to the other."""
    edits = difflib.SequenceMatcher(None, *donor, autojunk=False).get_opcodes()
    spans = (record[a:b] if kind == "equal" else donor[1][c:d] for kind, a, b, c, d in edits)
    return tuple(token for span in spans for token in span)


def _is_sibling(record: Tokens, other: Tokens) -> bool:
    return token_jaccard(record, other) >= FAMILY_THRESHOLD and not contains(other, record)


def passages(texts: Sequence[str], tokenizer: Tokenizer, max_tokens: int) -> list[Tokens]:
    """The start of each text, or no tokens where that start, written out, would be read as other tokens."""
    cut = [tokens[:max_tokens] for tokens in tokenizer(texts)]
    read_again = tokenizer([tokenizer.decode(tokens) for tokens in cut])
    return [tokens if tokens == again else () for tokens, again in zip(cut, read_again, strict=True)]


def _split_families(corpus: Path | None, split: Split, half: str) -> tuple[dict[str, list[Tokens]], list[Tokens]]:
    """The half's families by id, each a record and then its siblings, and the passages that resemble no family."""
    tokenizer = Tokenizer(split.tokenizer)
    records = read_records(corpus) if corpus else state_of_the_union()
    starts = passages([record.text for record in records], tokenizer, split.max_tokens)
    kept = {
        passage: Record(record.id, tokenizer.decode(passage))
        for record, passage in zip(records, starts, strict=True)
        if len(passage) >= split.min_tokens
    }
    tokens = {record.id: passage for passage, record in kept.items()}

    # One claim from each group of overlapping records, so that the halves share no family.
    mined = sorted(mine(list(kept.values()), tokenize=tokenizer), key=lambda family: digest(*split.salt, family.id))
    groups = [[tokens[family.id], *(tokens[sibling.id] for sibling in family.siblings)] for family in mined]
    related = [text for group in groups for text in group]
    groups = [group for group in groups if any(_is_sibling(group[0], other) for other in group[1:])]
    families = {}
    for index in separate_groups(groups)[HALVES.index(half) :: 2]:
        record, *others = groups[index]
        siblings = [other for other in others if _is_sibling(record, other)]
        families[kept[record].id] = [record, *sorted(siblings, key=digest)]

    everything = list(kept)
    return families, [everything[index] for index in unrelated(related, everything)]


def _recut(
    families: dict[str, list[Tokens]], rest: list[Tokens], setup: Setup
) -> tuple[dict[str, list[Tokens]], list[Tokens]]:
    """The same in the ground's own tokens. A family whose first sibling differs only after the cut is left out."""
    source, tokenizer = Tokenizer(setup.split.tokenizer), Tokenizer(setup.base)

    def recut(texts: Sequence[Tokens]) -> list[Tokens]:
        return passages([source.decode(text) for text in texts], tokenizer, setup.passage_tokens)

    shorter = {name: recut(texts) for name, texts in families.items()}
    related = [text for texts in shorter.values() for text in texts if text]
    candidates = {}
    for name, (record, sibling, *others) in shorter.items():
        if record and sibling and _is_sibling(record, sibling):
            siblings = dict.fromkeys(other for other in (sibling, *others) if other and _is_sibling(record, other))
            candidates[name] = [record, *siblings]
    # Shorter passages may overlap where the longer ones did not.
    names = [list(candidates)[index] for index in separate_groups(list(candidates.values()))]
    rest = list(dict.fromkeys(filter(None, recut(rest))))
    return {name: candidates[name] for name in names}, [rest[index] for index in unrelated(related, rest)]


def lay_ground(corpus: Path | None, setup: Setup, half: str) -> Ground:
    """With no corpus, the State of the Union messages."""
    tokenizer, max_tokens = Tokenizer(setup.base), setup.passage_tokens
    natural, rest = _split_families(corpus, setup.split, half)
    if (setup.base, max_tokens) != (setup.split.tokenizer, setup.split.max_tokens):
        natural, rest = _recut(natural, rest, setup)
    members = list(natural.values())[: setup.claims]

    families = []
    for name, (record, sibling, *others) in zip(natural, members, strict=False):
        for donor in generator(0, "donors", record).permutation(len(members)):
            made = _transplant(record, (members[donor][0], members[donor][1]))
            if made != sibling and made not in others and _is_sibling(record, made):
                others += tokenizer([tokenizer.decode(made)])
                others = [other[:max_tokens] for other in others if _is_sibling(record, other[:max_tokens])]
            if len(others) >= 3:
                break
        families.append(TrialFamily(name, record, sibling, tuple(others[:3])))

    order = np.argsort([digest(half, text) for text in rest])
    auditor = min(AUDITOR_RECORDS, len(rest) // 2)
    return Ground(families, [rest[index] for index in order[auditor:]], [rest[index] for index in order[:auditor]])


def with_more_families(ground: Ground, count: int, tokenizer: Tokenizer) -> Ground:
    """Up to this count, the owner's passages become records. Other families' natural edits make their siblings."""
    families, donors = list(ground.families), cycle(ground.families)
    others = (ground.owner[index] for index in unrelated(ground.auditor, ground.owner))
    for number, record in enumerate(apart(list(others), 2 * count)):
        donor = next(donors)
        made = _transplant(record, (donor.record, donor.sibling))
        (sibling,) = passages([tokenizer.decode(made)], tokenizer, len(record))
        if len(families) < count and sibling and _is_sibling(record, sibling):
            families.append(TrialFamily(f"transplant-{number}", record, sibling, (sibling,)))
    related = [text for family in families for text in (family.record, family.sibling)]
    return Ground(families, [ground.owner[index] for index in unrelated(related, ground.owner)], ground.auditor)


def stored_ground(corpus: Path | None, setup: Setup, half: str, store: Path) -> Ground:
    """Laid once, because mining a corpus takes a minute."""
    corpus_hash = file_sha256(corpus) if corpus else None
    key = digest(corpus_hash, half, asdict(setup.split), setup.base, setup.passage_tokens, setup.claims)
    path, json_form = store / f"{key[:16]}.json", TypeAdapter(Ground)
    if not path.exists():
        write_bytes(path, json_form.dump_json(lay_ground(corpus, setup, half)))
    return json_form.validate_json(read_bytes(path))
