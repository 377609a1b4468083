"""The trial's claims and corpora. Families are split once, by hash, into a development half and a test half."""

import difflib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from families.miner import mine
from families.records import Record, read_records
from families.search import contains, separate_groups, unrelated
from families.shingles import FAMILY_THRESHOLD, Tokens, token_jaccard
from families.speeches import state_of_the_union
from shadows.design import digest, generator
from shadows.models.tokenizer import Tokenizer

MIN_TOKENS = 48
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


def lay_ground(corpus: Path | None, tokenizer: Tokenizer, max_tokens: int, half: str, claims: int) -> Ground:
    """With no corpus, the State of the Union messages."""
    records = read_records(corpus) if corpus else state_of_the_union()
    cut = [tokens[:max_tokens] for tokens in tokenizer([record.text for record in records])]
    texts = [tokenizer.decode(tokens) for tokens in cut]
    usable = zip(records, cut, texts, tokenizer(texts), strict=True)
    kept = {own: Record(r.id, text) for r, own, text, again in usable if own == again and len(own) >= MIN_TOKENS}
    tokens = {record.id: own for own, record in kept.items()}

    # One claim from each group of overlapping records, so that the halves share no family.
    found = sorted(mine(list(kept.values()), tokenize=tokenizer), key=lambda family: digest(family.id))
    groups = [[tokens[family.id], *(tokens[sibling.id] for sibling in family.siblings)] for family in found]
    flat = [text for group in groups for text in group]
    groups = [group for group in groups if any(_is_sibling(group[0], other) for other in group[1:])]
    members = [
        [record, *sorted((other for other in others if _is_sibling(record, other)), key=digest)]
        for record, *others in map(groups.__getitem__, separate_groups(groups))
    ][["dev", "test"].index(half) :: 2][:claims]

    families = []
    for record, sibling, *others in members:
        for donor in generator(0, "donors", record).permutation(len(members)):
            made = _transplant(record, (members[donor][0], members[donor][1]))
            if made != sibling and made not in others and _is_sibling(record, made):
                others += tokenizer([tokenizer.decode(made)])
                others = [other[:max_tokens] for other in others if _is_sibling(record, other[:max_tokens])]
            if len(others) >= 3:
                break
        families.append(TrialFamily(kept[record].id, record, sibling, tuple(others[:3])))

    everything = list(kept)
    rest = [everything[index] for index in unrelated(flat, everything)]
    order = np.argsort([digest(half, text) for text in rest])
    auditor = min(AUDITOR_RECORDS, len(rest) // 2)
    return Ground(families, [rest[index] for index in order[auditor:]], [rest[index] for index in order[:auditor]])
