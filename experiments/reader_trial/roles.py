"""Which passages an owner trains on, and which the auditor gets as claims, controls and reference text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from experiments.trial.ground import Ground, passages, with_more_families
from experiments.trial.rows import Rows
from fourworld._families.files import read_text, write_text
from fourworld._families.search import apart, unrelated
from fourworld._families.shingles import Tokens
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.design import World, generator
from fourworld._shadows.models.tokenizer import Tokenizer

MEMBERS, PAIRS = 300, 320
MOST_OUTSIDERS, MOST_REFERENCE = 1000, 3000
LEAST_LEFT = 2000  # openings of articles that are kept from the owner
SOURCE_TRAINED, SOURCE_CLAIMS, SOURCE_CONTROLS = 120, 150, 200
AUTHOR_YEARS, OTHER_AUTHOR_YEARS = range(1978, 1982), range(1946, 1954)  # Carter's messages, and Truman's
SUBJECT = re.compile(r"\boil\b", re.IGNORECASE)
# The worlds in which only one version was trained on are the ones that a named reprint has to tell apart.
PAIR_WORLDS = (World.H10, World.H01, World.H10, World.H01, World.H10, World.H01, World.H00, World.H11)


@dataclass(frozen=True)
class Pair:
    record: Tokens
    reprint: Tokens
    world: World
    is_natural: bool  # or else the reprint is the record with another pair's edits


@dataclass(frozen=True)
class Roles:
    texts: dict[str, list[Tokens]]  # by role; "trained" is the whole training set
    pairs: list[Pair]


def _shuffled(texts: Sequence[Tokens], seed: int) -> list[Tokens]:
    return [texts[index] for index in generator(seed, "roles").permutation(len(texts))]


def _take(texts: Iterator[Tokens], count: int) -> list[Tokens]:
    taken = list(islice(texts, count))
    if len(taken) < count:
        raise ValueError(f"the corpus has {count - len(taken)} passages too few")
    return taken


def _speeches(years: range, tokenizer: Tokenizer, length: int, seed: int) -> Iterator[Tokens]:
    texts = [record.text for record in state_of_the_union() if int(record.id[:4]) in years]
    whole = [passage for passage in passages(texts, tokenizer, length) if len(passage) == length]
    return iter(apart(_shuffled(whole, seed), len(whole)))


def _pairs(ground: Ground) -> list[Pair]:
    return [
        Pair(family.record, family.sibling, PAIR_WORLDS[number % len(PAIR_WORLDS)], "transplant" not in family.id)
        for number, family in enumerate(ground.families)
    ]


def _later_passages(articles: Sequence[Tokens], length: int) -> list[Tokens]:
    return [text[start : start + length] for text in articles for start in range(length, len(text) - length, length)]


def draw_roles(
    ground: Ground, articles: Mapping[Tokens, Tokens], tokenizer: Tokenizer, size: int, lengths: range, seed: int
) -> Roles:
    """`articles` are by their openings. No passage is related to a claim or a control, but for the two of a pair."""
    pool = _shuffled([text for text in ground.owner + ground.auditor if len(text) in lengths], seed)
    families = [ground.families[index] for index in generator(seed, "pairs").permutation(len(ground.families))]
    ground = with_more_families(Ground(families, apart(pool, len(pool)), []), PAIRS, tokenizer)
    pairs, pool = _pairs(ground), ground.owner

    author = _speeches(AUTHOR_YEARS, tokenizer, lengths[-1], seed)
    texts = {
        "author_trained": _take(author, SOURCE_TRAINED),
        "author_claims": _take(author, SOURCE_CLAIMS),
        "author_controls": _take(author, SOURCE_CONTROLS),
        "other_author_controls": _take(_speeches(OTHER_AUTHOR_YEARS, tokenizer, lengths[-1], seed), SOURCE_CONTROLS),
    }
    on_subject = [text for text in pool if SUBJECT.search(tokenizer.decode(text))]
    if len(on_subject) >= SOURCE_TRAINED + SOURCE_CLAIMS + SOURCE_CONTROLS:
        subject = iter(on_subject)
        texts["subject_trained"] = _take(subject, SOURCE_TRAINED)
        texts["subject_claims"] = _take(subject, SOURCE_CLAIMS)
        texts["subject_controls"] = _take(subject, SOURCE_CONTROLS)

    used = {text for role in texts.values() for text in role}
    rest = iter(_shuffled([text for text in pool if text not in used], seed))
    texts["members"] = _take(rest, MEMBERS)
    trained = texts["members"] + texts["author_trained"] + texts.get("subject_trained", [])
    trained += [pair.record for pair in pairs if pair.world.has_record]
    trained += [pair.reprint for pair in pairs if pair.world.has_relatives]
    left = list(rest)
    filler = left[: min(size - len(trained), len(left) - LEAST_LEFT)]
    left = left[len(filler) :]
    if lacking := size - len(trained) - len(filler):  # the owner then goes on into the filler's articles
        later = _later_passages([articles[text] for text in filler if text in articles], lengths[-1])
        others = [*left, *chain(*texts.values()), *chain(*((pair.record, pair.reprint) for pair in pairs))]
        filler += _take(iter(_shuffled([later[index] for index in unrelated(others, later)], seed)), lacking)
    texts["trained"] = trained + filler

    outsiders = min(MOST_OUTSIDERS, len(left) // 4)
    texts["outsiders"], texts["controls"] = left[:outsiders], left[outsiders : 2 * outsiders]
    texts["reference"] = left[2 * outsiders :][:MOST_REFERENCE]
    return Roles(texts, pairs)


def whole_articles(texts: Mapping[str, list[Tokens]], articles: Mapping[Tokens, Tokens]) -> dict[str, list[Tokens]]:
    """In place of their openings. An untrained one that proves to be a relative of a trained one is left out."""
    wholes = {role: [articles[text] for text in texts[role] if text in articles] for role in texts}
    untrained = ("outsiders", "controls", "reference")
    clean = {role: [wholes[role][index] for index in unrelated(wholes["trained"], wholes[role])] for role in untrained}
    return {"members": wholes["members"], "trained": wholes["trained"]} | clean


def read_rows(folder: Path, role: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in read_text(folder / f"{role}.jsonl").splitlines()]


def _write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def write_roles(roles: Roles, rows: Rows, folder: Path) -> None:
    for role, texts in roles.texts.items():
        named = [{"id": f"{role}-{number}"} | rows.row(text) for number, text in enumerate(texts)]
        _write_rows(folder / f"{role}.jsonl", named)
    pairs = [
        {
            "id": f"pairs-{number}",
            "text": rows.tokenizer.decode(pair.record),
            "reprint": rows.tokenizer.decode(pair.reprint),
            "world": pair.world.name,
            "natural": pair.is_natural,
        }
        for number, pair in enumerate(roles.pairs)
    ]
    _write_rows(folder / "pairs.jsonl", pairs)
