"""`mine` and `dedup`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from fourworld._audit.runs.outputs import check_output_file
from fourworld._families import miner
from fourworld._families.dedup import DEDUP_THRESHOLD, row_batches, survivors
from fourworld._families.errors import InputError
from fourworld._families.files import each_line, writing
from fourworld._families.image_search import mine_images
from fourworld._families.memory import on_disk
from fourworld._families.miner import Family
from fourworld._families.records import Collection, Fields, Record, check_writable, write_records
from fourworld._families.records.images import each_image, holds_images
from fourworld._families.records.memory import Records, record_source
from fourworld._families.records.whole_rows import WholeRows
from fourworld._shadows.design import digest
from fourworld._shadows.models.tokenizer import Tokenizer


def _holds_families(path: Path) -> bool:
    try:
        return all(json.loads(line).keys() - {"truncated"} == {"id", "siblings", "copies"} for line in each_line(path))
    except (InputError, ValueError, AttributeError, RecursionError):
        return False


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
    check_output_file(Path(out), on_disk(source), _holds_families)
    given: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
    families: list[Family[Any]]
    if holds_images(source):
        families = mine_images(each_image(source, Fields(id=id_field)), **given)
    else:
        records = Collection(source, Fields(text_field, id_field, encoding=encoding))
        families = miner.mine(records, tokenize=Tokenizer(tokenizer) if tokenizer else None, **given)
    with writing(Path(out)) as file:
        file.writelines(json.dumps(family.line()).encode() + b"\n" for family in families)
    return families


@dataclass(frozen=True)
class _Kept:
    records: Collection
    stays: list[bool]

    def __iter__(self) -> Iterator[Record]:
        return compress(self.records, self.stays)


def _is_drawn_from(corpus: Collection, fields: Fields, path: Path) -> bool:
    """Whether the corpus has every record and column of the file, as it has those of an earlier output."""
    missing: set[str] = set()
    missing_columns: set[str] = set()
    try:
        for record in Collection(path, fields):
            missing.add(digest(record.id, record.text))
            missing_columns.update(record.row)
    except InputError:
        return False
    for record in corpus:
        missing.discard(digest(record.id, record.text))
        missing_columns.difference_update(record.row)
    return not missing and not missing_columns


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
    """Write the corpus without copies and near-duplicates, in the format that `out` names. Gives the number kept."""
    check_writable(Path(out))
    source = record_source(corpus, "corpus")
    records = WholeRows(source, Fields(text_field, id_field, encoding=encoding), ignore_fields)
    as_written = Fields(text_field, id_field)  # in UTF-8, whatever was read
    check_output_file(Path(out), on_disk(source), partial(_is_drawn_from, records, as_written))
    stays = survivors(row_batches(records, Tokenizer(tokenizer) if tokenizer else None), threshold)
    write_records(Path(out), _Kept(records, stays.tolist()))
    return int(stays.sum())
