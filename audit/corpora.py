"""`mine` and `dedup`, from file to file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import families.dedup
import families.miner
from families.errors import InputError
from families.files import writing
from families.image_search import mine_images
from families.miner import Family
from families.records import Collection, Fields, Record, check_writable, write_records
from families.records.images import each_image, holds_images
from families.sketches import text_batches
from shadows.models.tokenizer import Tokenizer


def _check_apart(corpus: Path, out: Path) -> None:
    if corpus.resolve() in (out.resolve(), *out.resolve().parents):
        raise InputError(f"{out}: would change the corpus, {corpus}. Choose an --out outside it.")


def mine(
    *,
    corpus: str | Path,
    out: str | Path,
    threshold: float | None = None,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
) -> list[Family]:
    """Write a JSON line for each text or image that has siblings or copies. Without a tokenizer, tokens are words."""
    _check_apart(Path(corpus), Path(out))
    given: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
    found: list[Family[Any]]
    if holds_images(Path(corpus)):
        found = mine_images(each_image(Path(corpus)), **given)
    else:
        records = Collection(Path(corpus), Fields(text_field, id_field))
        found = families.miner.mine(records, tokenize=Tokenizer(tokenizer) if tokenizer else None, **given)
    with writing(Path(out)) as file:
        file.writelines(json.dumps(family.line()).encode() + b"\n" for family in found)
    return found


@dataclass(frozen=True)
class _Kept:
    records: Collection
    stays: list[bool]

    def __iter__(self) -> Iterator[Record]:
        return compress(self.records, self.stays)


def dedup(
    *,
    corpus: str | Path,
    out: str | Path,
    threshold: float = families.dedup.DEDUP_THRESHOLD,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
) -> int:
    """Write the corpus without copies and near-duplicates, in the format that `out` names. Gives the number kept."""
    check_writable(Path(out))
    _check_apart(Path(corpus), Path(out))
    records = Collection(Path(corpus), Fields(text_field, id_field))
    stays = families.dedup.survivors(text_batches(records, Tokenizer(tokenizer) if tokenizer else None), threshold)
    write_records(Path(out), _Kept(records, stays.tolist()))
    return int(stays.sum())
