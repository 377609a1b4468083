"""The reader of each file format."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from fourworld._families.files import compression_of
from fourworld._families.records.arrow import read_arrow, read_parquet
from fourworld._families.records.documents import DOCUMENTS, parsing
from fourworld._families.records.json_files import read_json, read_json_lines
from fourworld._families.records.layout import paragraphs
from fourworld._families.records.rows import Reading, Rows
from fourworld._families.records.tables import read_delimited, read_workbook


def format_of(path: Path) -> str:
    name = path.stem if compression_of(path) else path.name
    return Path(name).suffix.lower()


def _read_document(path: Path, reading: Reading) -> Rows:
    reading = replace(reading, left_out=[])
    with parsing(path, format_of(path)):
        text = DOCUMENTS[format_of(path)](path, reading)
    other_text = paragraphs("\n".join(reading.left_out)) if reading.is_whole else ""
    yield "", {reading.fields.text: text} | ({"other text": other_text} if other_text else {})


READERS: dict[str, Callable[[Path, Reading], Rows]] = {
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json,
    ".csv": partial(read_delimited, usual=","),
    ".tsv": partial(read_delimited, usual="\t"),
    ".xlsx": read_workbook,
    ".parquet": read_parquet,
    ".arrow": read_arrow,
    **dict.fromkeys(DOCUMENTS, _read_document),
}
BINARY = (".xlsx", ".parquet", ".arrow", ".pdf", ".docx")  # these have no use for --encoding
