"""The table of sites, which the author reviews or brings."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from unicodedata import is_normalized, normalize

import regex

from fourworld._audit.findings.text import csv_text, one_line
from fourworld._families.errors import InputError
from fourworld._families.files import BOM
from fourworld._families.marks.documents import Document
from fourworld._families.marks.history import PUBLISHED
from fourworld._families.marks.protected import fixed_parts, names
from fourworld._families.marks.sites import MarkedText, Site
from fourworld._families.records import Fields
from fourworld._families.records.table_lines import TableLine, table_lines
from fourworld._families.records.tables import NoHeader
from fourworld._families.words import folded

NEEDED_COLUMNS = ("id", "wording", "alternative")
SHOWN_WORDS = 8
MAX_WORDING_CHARACTERS = 200
_UNSEEN = regex.compile(r"[\p{Cc}\p{Default_Ignorable_Code_Point}]|[^\S ]|  ")
_FORMULA_GUARD = regex.compile(r"^'(?=[=+@-])")  # as `csv_text` writes it
_STRAIGHTENED = str.maketrans("‘’“”‐–", "''\"\"--")
_GROUPED_DIGITS = regex.compile(r"[1-9][0-9]{0,2}(?:[,. '’][0-9]{3}){1,2}")  # a start has no fraction
_SPELLED_NUMBER = regex.compile(r"[0-9]{1,9}(?:[.,][0-9]{1,20})?(?:e\+?0?[0-9])?")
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


def _rows(path: Path, encoding: str) -> Iterator[TableLine]:
    """Those that are struck are left out."""
    needs = f"A site needs {', '.join(NEEDED_COLUMNS)}."
    try:
        for line in table_lines(path, Fields(label="wording", encoding=encoding)):
            if missing := [name for name in NEEDED_COLUMNS if not line.has(name)]:
                raise InputError(f"{line.where}: has no {missing[0]!r}. {needs}")
            if line.text("alternative"):
                yield line
    except NoHeader as error:
        raise InputError(f"{path}: has no 'wording' column. {needs}") from error


def _as_typed(words: str) -> str:
    """Without what a spreadsheet, a word processor or another system changes unasked."""
    return folded(words).translate(_STRAIGHTENED)


def _stated_start(line: TableLine) -> int | None:
    stated = folded(line.text("start"))
    if not stated:
        return None
    if _GROUPED_DIGITS.fullmatch(stated):
        return int(regex.sub(r"\D", "", stated))
    if _SPELLED_NUMBER.fullmatch(stated) and (number := float(stated.replace(",", "."))).is_integer():
        return int(number)
    raise InputError(f"{line.where}: its start, {line.text('start')[:40]!r}, is no whole number. Correct or empty it.")


def _site(line: TableLine, text: str) -> Site:
    """The row's wording only finds the place. The site has the text's own characters."""
    wording, alternative = (_FORMULA_GUARD.sub("", line.text(name)) for name in ("wording", "alternative"))
    where, name = line.where, line.text("id")
    if not wording:
        raise InputError(f"{where}: the wording is empty. Give the words of the text that the alternative replaces.")
    alternative = normalize("NFC", alternative) if is_normalized("NFC", text) else alternative
    if (start := _stated_start(line)) is not None:
        longest = 3 * min(len(wording), MAX_WORDING_CHARACTERS)  # a Hangul syllable has up to three letters
        spans = (text[start : start + length] for length in (len(wording), *range(1, longest + 1)))
        if own := next((span for span in spans if _as_typed(span) == _as_typed(wording)), None):
            return Site(start, own, alternative)
        raise InputError(
            f"{where}: text {name!r} does not have {wording!r} at character '{start}', but "
            f"{text[start : start + len(wording) + 10]!r}. If you have changed the text or the wording, or a "
            "spreadsheet has rounded the number, empty the row's start."
        )
    matches = regex.finditer(_in_any_spelling(wording), text)
    sites = [Site(match.start(), match[0], alternative) for match in matches if not _splits_word(text, *match.span())]
    if len(sites) != 1:
        starts = [site.start for site in sites[:8]]
        remedy = f"Give one of these as its start: {starts}" if sites else "Copy it from the text"
        raise InputError(f"{where}: text {name!r} has {wording!r} {len(sites)} times. {remedy}.")
    return sites[0]


def _in_any_spelling(wording: str) -> str:
    """A pattern for the wording, with its accents composed or not, and its apostrophes straight or curly."""
    spellings = (regex.escape(spelling) for spelling in (wording, normalize("NFC", wording), normalize("NFD", wording)))
    return regex.sub("['’]", "['’]", "|".join(spellings))


def _splits_word(text: str, start: int, end: int) -> bool:
    return any(_INSIDE_A_WORD.match(text, place) for place in (start, end))


def _fault(site: Site, text: str, is_verbatim: bytearray, document: Document | None) -> str | None:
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
    if PUBLISHED in is_verbatim[site.start : site.end]:
        return "coins were drawn for its sentence already, and what was published never changes"
    if any(is_verbatim[site.start : site.end]):
        return "it lies in a quotation or in code, or is otherwise no running prose, which a mark never touches"
    if document and not document.can_hold(site.alternative):
        return "its alternative has a character that is markup in that file, or that the file's encoding lacks"
    if fixed_parts(site.wording) != fixed_parts(site.alternative):
        return "it changes a number, a negation or a quotation mark, which a mark never does"
    if names(site.wording, text, site.start) != names(site.alternative, text, site.start):
        return "it changes a name, which a mark never does"
    return None


def read_table(
    path: Path,
    texts: Mapping[str, str],
    verbatim: Mapping[str, bytearray],
    encoding: str = "utf-8",
    *,
    drawn: Mapping[str, Collection[Site]] | None = None,
    documents: Mapping[str, Document] | None = None,
) -> tuple[MarkedText, ...]:
    """The texts with the table's sites, but for those whose coins are `drawn`. The mappings are by id."""
    # An id is also known as `table_text` escapes it, and with its accents composed.
    ids = {normalize("NFC", prefix + one_line(text_id)): text_id for prefix in ("'", "") for text_id in texts}
    ids |= {text_id: text_id for text_id in texts}
    places: dict[str, list[tuple[Site, str]]] = defaultdict(list)
    for line in _rows(path, encoding):
        where, name = line.where, line.text("id")
        text_id = ids.get(name) or ids.get(normalize("NFC", name))
        if text_id is None:
            raise InputError(f"{where}: no text has the id {name!r}. Correct it, or delete the row.")
        site = _site(line, texts[text_id])
        if drawn and site in drawn[text_id]:
            continue
        if fault := _fault(site, texts[text_id], verbatim[text_id], documents.get(text_id) if documents else None):
            raise InputError(f"{where}: cannot be a site, since {fault}. Change the row, or delete it.")
        places[text_id].append((site, where))

    for placed in places.values():
        placed.sort(key=lambda pair: pair[0].start)
        for (earlier, earlier_place), (later, where) in pairwise(placed):
            if later.start < earlier.end:
                raise InputError(f"{where}: overlaps the site of {earlier_place}. Delete one of the two rows.")
    return tuple(MarkedText(name, text, tuple(site for site, _ in places[name])) for name, text in texts.items())
