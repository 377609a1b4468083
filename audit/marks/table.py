"""The table of sites, which the author reviews or brings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import regex

from fourworld._audit.findings.text import csv_text, one_line
from fourworld._families.errors import InputError
from fourworld._families.files import BOM
from fourworld._families.marks.protected import fixed_parts, names
from fourworld._families.marks.sites import MarkedText, Site
from fourworld._families.records import Fields, Record, record_files
from fourworld._families.records.formats import READERS, format_of
from fourworld._families.records.rows import Reading, fold
from fourworld._families.records.skipped import Tally

NEEDED_COLUMNS = ("id", "wording", "alternative")
SHOWN_WORDS = 8
MAX_WORDING_CHARACTERS = 200
_UNSEEN = regex.compile(r"[\p{Cc}\p{Default_Ignorable_Code_Point}]|[^\S ]|  ")
_FORMULA_GUARD = regex.compile(r"^'(?=[=+@-])")  # as `csv_text` writes it
_INSIDE_A_WORD = regex.compile(r"(?<=[\p{Latin}\d])(?=[\p{Latin}\d])")


def table_text(texts: Sequence[MarkedText]) -> str:
    """With a byte order mark, without which Excel misreads UTF-8."""
    rows = [
        {
            "id": text.id,
            "start": site.start,
            "before": " ".join(site.before(text.text, SHOWN_WORDS).split()),
            "wording": site.wording,
            "alternative": site.alternative,
            "after": " ".join(site.after(text.text, SHOWN_WORDS).split()),
        }
        for text in texts
        for site in text.sites
    ]
    return BOM + csv_text(rows)


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each with its place. Those that are struck are left out."""
    reading = Reading(Fields(text="wording", encoding=encoding), Tally(path))
    for file in record_files(path):
        for place, row in READERS[format_of(file)](file, reading):
            where = f"{file}, {place}" if place else str(file)
            cells = {fold(name): "" if value is None else str(value).strip() for name, value in row.items()}
            if missing := [name for name in NEEDED_COLUMNS if name not in cells]:
                raise InputError(f"{where}: has no {missing[0]!r}. A site needs {', '.join(NEEDED_COLUMNS)}.")
            cells |= {name: _FORMULA_GUARD.sub("", cells[name]) for name in ("wording", "alternative")}
            if cells["alternative"]:
                yield where, cells
    reading.skipped.tell()


def _start(cells: Mapping[str, str], text: str, where: str) -> int:
    wording, stated = cells["wording"], cells.get("start", "").removesuffix(".0")
    if not wording:
        raise InputError(f"{where}: the wording is empty. Give the words of the text that the alternative replaces.")
    if regex.fullmatch("[0-9]{1,9}", stated) and text.startswith(wording, int(stated)):
        return int(stated)
    if stated:
        raise InputError(
            f"{where}: text {cells['id']!r} does not have {wording!r} at character {stated!r}. If you have changed "
            "the text or the wording, empty the row's start."
        )
    starts = [match.start() for match in regex.finditer(regex.escape(wording), text)]
    starts = [start for start in starts if not _splits_word(text, start, start + len(wording))]
    if len(starts) != 1:
        remedy = f"Give one of these as its start: {starts[:8]}" if starts else "Copy it from the text"
        raise InputError(f"{where}: text {cells['id']!r} has {wording!r} {len(starts)} times. {remedy}.")
    return starts[0]


def _splits_word(text: str, start: int, end: int) -> bool:
    return any(_INSIDE_A_WORD.match(text, place) for place in (start, end))


def _fault(site: Site, text: str, is_verbatim: bytearray) -> str | None:
    wordings = site.wording, site.alternative
    if site.wording == site.alternative:
        return "its two wordings are the same"
    if max(map(len, wordings)) > MAX_WORDING_CHARACTERS:
        return f"a wording is past the limit of {MAX_WORDING_CHARACTERS} characters"
    if site.wording == text.strip():
        return "its wording is the whole text"
    if any(map(_UNSEEN.search, wordings)):
        return "it has a line break, unusual spacing or an invisible character, which a crawler may remove"
    if _splits_word(text, site.start, site.end):
        return "it begins or ends inside a word"
    if any(is_verbatim[site.start : site.end]):
        return "it lies in a quotation or in code, which a mark never touches"
    if fixed_parts(site.wording) != fixed_parts(site.alternative):
        return "it changes a number, a negation or a quotation mark, which a mark never does"
    if names(site.wording, text, site.start) != names(site.alternative, text, site.start):
        return "it changes a name, which a mark never does"
    return None


def read_table(
    path: Path, records: Sequence[Record], verbatim: Mapping[str, bytearray], encoding: str = "utf-8"
) -> tuple[MarkedText, ...]:
    """The texts with the table's sites, and no others. `verbatim` has, by id, 1 for each character that must stay."""
    # An id is also known as `table_text` escapes it.
    by_id = {prefix + one_line(record.id): record for prefix in ("'", "") for record in records}
    by_id |= {record.id: record for record in records}
    places: dict[str, list[tuple[Site, str]]] = defaultdict(list)
    for where, cells in _rows(path, encoding):
        if cells["id"] not in by_id:
            raise InputError(f"{where}: no text has the id {cells['id']!r}. Correct it, or delete the row.")
        record = by_id[cells["id"]]
        site = Site(_start(cells, record.text, where), cells["wording"], cells["alternative"])
        if fault := _fault(site, record.text, verbatim[record.id]):
            raise InputError(f"{where}: cannot be a site, since {fault}. Change the row, or delete it.")
        places[record.id].append((site, where))

    for placed in places.values():
        placed.sort(key=lambda pair: pair[0].start)
        for (earlier, earlier_place), (later, where) in pairwise(placed):
            if later.start < earlier.end:
                raise InputError(f"{where}: overlaps the site of {earlier_place}. Delete one of the two rows.")
    return tuple(MarkedText(record.id, record.text, tuple(site for site, _ in places[record.id])) for record in records)
