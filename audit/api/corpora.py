"""`mine` and `dedup`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from fourworld._audit.runs.outputs import check_output_file
from fourworld._families import miner
from fourworld._families.dedup import DEDUP_THRESHOLD, row_batches, survivors
from fourworld._families.image_search import mine_images
from fourworld._families.memory import on_disk
from fourworld._families.miner import Family
from fourworld._families.records import Collection, Fields, Record, check_writable, write_records
from fourworld._families.records.images import each_image, holds_images
from fourworld._families.records.memory import Records, record_source
from fourworld._families.records.whole_rows import WholeRows
from fourworld._shadows.models.tokenizer import Tokenizer


def mine(
    *,
    corpus: Records,
    out: str | Path,
    threshold: float | None = None,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
    encoding: str = "utf-8",
) -> list[Family]:
    """Write a JSON line for each text or image that has siblings or copies. Without a tokenizer, tokens are words."""
    source = record_source(corpus, "corpus")
    ledger = check_output_file(Path(out), on_disk(source), "mine")
    given: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
    families: list[Family[Any]]
    if holds_images(source):
        families = mine_images(each_image(source, Fields(id=id_field)), **given)
    else:
        records = Collection(source, Fields(text_field, id_field, encoding=encoding))
        families = miner.mine(records, tokenize=Tokenizer(tokenizer) if tokenizer else None, **given)
    with ledger.writing(Path(out)) as file:
        file.writelines(json.dumps(family.line()).encode() + b"\n" for family in families)
    return families


@dataclass(frozen=True)
class _Kept:
    records: Collection
    stays: list[bool]

    def __iter__(self) -> Iterator[Record]:
        return compress(self.records, self.stays)


def dedup(
    *,
    corpus: Records,
    out: str | Path,
    threshold: float = DEDUP_THRESHOLD,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
    encoding: str = "utf-8",
    ignore_fields: Sequence[str] = (),
) -> int:
    """Write the corpus without copies and near-duplicates, in the format that `out` names. Gives the number kept.

    Only the text is compared loosely. All other fields must be equal, but for `ignore_fields`, ids, dates and sources.
    """
    check_writable(Path(out))
    source = record_source(corpus, "corpus")
    ledger = check_output_file(Path(out), on_disk(source), "dedup")
    ignored = [ignore_fields] if isinstance(ignore_fields, str) else ignore_fields
    rows = WholeRows(source, Fields(text_field, id_field, encoding=encoding), ignored)
    stays = survivors(row_batches(rows, Tokenizer(tokenizer) if tokenizer else None), threshold)
    write_records(Path(out), _Kept(rows, stays.tolist()), ledger.writing)
    return int(stays.sum())
