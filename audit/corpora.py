"""`mine` and `dedup`, from file to file."""

import json
from dataclasses import asdict
from pathlib import Path

import families.dedup
import families.miner
from families.errors import InputError
from families.files import write_text
from families.miner import Family
from families.records import Fields, Record, check_writable, read_records, write_records
from families.shingles import FAMILY_THRESHOLD
from shadows.models.tokenizer import Tokenizer


def _read(corpus: Path, out: Path, fields: Fields) -> list[Record]:
    if corpus.resolve() in (out.resolve(), *out.resolve().parents):
        raise InputError(f"{out}: would change the corpus, {corpus}. Choose an --out outside it.")
    return read_records(corpus, fields)


def mine(
    *,
    corpus: str | Path,
    out: str | Path,
    threshold: float = FAMILY_THRESHOLD,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
) -> list[Family]:
    """Write a JSON line for each record that has siblings or copies. Without a tokenizer, tokens are words."""
    records = _read(Path(corpus), Path(out), Fields(text_field, id_field))
    found = families.miner.mine(records, threshold=threshold, tokenize=Tokenizer(tokenizer) if tokenizer else None)
    write_text(Path(out), "".join(json.dumps(asdict(family)) + "\n" for family in found))
    return found


def dedup(
    *,
    corpus: str | Path,
    out: str | Path,
    threshold: float = families.dedup.DEDUP_THRESHOLD,
    tokenizer: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
) -> list[Record]:
    """Write the corpus without copies and near-duplicates, in the format that `out` names, and return what is kept."""
    check_writable(Path(out))
    records = _read(Path(corpus), Path(out), Fields(text_field, id_field))
    kept = families.dedup.dedup(records, threshold=threshold, tokenize=Tokenizer(tokenizer) if tokenizer else None)
    write_records(Path(out), kept)
    return kept
