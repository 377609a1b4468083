"""What a document sets apart from its running prose. Its text alone no longer shows that.

The reader of each format decides what the text is. So the parts are bracketed in a copy of the document, the copy is
read in the same way, and the brackets tell where they stand.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import regex

from fourworld._families.files import encoding_of, read_text
from fourworld._families.marks.protected import SET_APART_TAGS, Span, mask_of, quoted_spans, verbatim_characters
from fourworld._families.records import Fields, Record, file_rows, record_files
from fourworld._families.records.documents import DOCUMENTS, EXTRACTED, parsing
from fourworld._families.records.formats import format_of
from fourworld._families.records.memory import RecordSource
from fourworld._families.records.plain import MAX_TEXT_BYTES
from fourworld._families.records.rows import Reading
from fourworld._families.records.skipped import Tally
from fourworld._families.records.web import html_source, is_aside
from fourworld._families.records.word import office_file

OPEN, CLOSE = "\ufdd0", "\ufdd1"  # Unicode keeps these for a program's own use
_WORDS = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}])?", regex.DOTALL)

_SET_APART_CLASSES = {"quote", "quotation", "blockquote", "pullquote", "epigraph", "code", "sourcecode", "footer"}
_SET_APART_ROLES = {"blockquote", "code", "navigation", "contentinfo", "doc-epigraph", "doc-pullquote"}
# Word stores the names of its own styles in English. The others are pandoc's, LibreOffice's and publishers'.
_SET_APART_STYLE = regex.compile(
    r"(?i)quot|block text|epigraph|extract|code|source text|verbatim|preformatted|macro|plain text"
    r"|html (?:cite|keyboard|sample|typewriter|address)"
)
_MONOSPACED_FONT = regex.compile(r"(?i)courier|consol|menlo|monaco|mono\b|\bcode\b|typewriter")


def _bracketed(text: str | None) -> str | None:
    """Inside its white space, which a reader may trim."""
    return text and _WORDS.sub(lambda words: OPEN + words[0] + CLOSE, text)


def _is_set_apart(element: Any) -> bool:
    classes, roles = (set(element.get(name, "").lower().split()) for name in ("class", "role"))
    return element.tag in SET_APART_TAGS or bool(classes & _SET_APART_CLASSES or roles & _SET_APART_ROLES)


def _bracket_page(path: Path, reading: Reading, out: Path) -> None:
    from lxml import html

    tree = html.document_fromstring(html_source(path, reading).encode(), html.HTMLParser(encoding="utf-8"))
    inside = set()
    for element in tree.iter():  # parents come first
        is_inside = element.getparent() in inside
        if is_inside:
            element.tail = _bracketed(element.tail)
        # The reader drops a comment or an aside, and knows a footnote's mark only without brackets.
        is_read = isinstance(element.tag, str) and not is_aside(element)
        if is_read and (is_inside or _is_set_apart(element)):
            inside.add(element)
            element.text = _bracketed(element.text)
    out.write_text(html.tostring(tree, encoding="unicode"), "utf-8-sig")


def _is_set_off(properties: Any) -> bool:
    """A style, a paragraph or a run that is laid out as quotations or code are. A list's item is indented too."""
    if any(map(_MONOSPACED_FONT.search, properties.xpath("w:rPr/w:rFonts/@w:ascii"))):
        return True
    return bool(properties.xpath("w:pPr[not(w:numPr)]/w:ind[(@w:left > 0 or @w:start > 0) and not(@w:hanging)]"))


def _set_apart_styles(styles: Any) -> set[str]:
    set_apart = set()
    for style in styles.xpath("w:style[not(@w:default='1')]"):
        name = style.name_val or ""
        if _SET_APART_STYLE.search(name) or (_is_set_off(style) and not name.lower().startswith("list")):
            set_apart.add(style.styleId)
    all_styles = styles.xpath("w:style")
    while heirs := {style.styleId for style in all_styles if style.basedOn_val in set_apart} - set_apart:
        set_apart |= heirs
    return set_apart


def _bracket_word_file(path: Path, reading: Reading, out: Path) -> None:
    from docx import Document

    document = Document(office_file(path))
    set_apart = _set_apart_styles(document.styles.element)
    for run in document.element.body.xpath(".//w:r"):
        styles = run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p/w:pPr/w:pStyle/@w:val")
        if not set_apart.isdisjoint(styles) or any(map(_is_set_off, [run, *run.xpath("ancestor::w:p")])):
            for piece in run.xpath("w:t"):
                piece.text = _bracketed(piece.text)
    document.save(str(out))


_BRACKETING: dict[str, Callable[[Path, Reading, Path], None]] = {
    ".html": _bracket_page,
    ".htm": _bracket_page,
    ".docx": _bracket_word_file,
}


def _set_apart_spans(path: Path, text: str, fields: Fields) -> Iterator[Span]:
    suffix = format_of(path)
    with tempfile.TemporaryDirectory() as folder, parsing(path, suffix):
        copy = Path(folder, f"bracketed{suffix}")
        _BRACKETING[suffix](path, Reading(fields, Tally(path)), copy)
        ((_, row),) = file_rows(copy, Reading(Fields(), Tally(copy)))
    pieces = regex.split(f"[{OPEN}{CLOSE}]", row["text"])
    if "".join(pieces) != text:  # nothing is then known to be prose
        yield 0, len(text)
        return
    start = 0
    for number, piece in enumerate(pieces):
        if number % 2:
            yield start, start + len(piece)
        start += len(piece)


def _laid_out(path: Path, text: str, fields: Fields) -> tuple[str, bytearray]:
    """The text to mark, and 1 for each of its characters that is no running prose."""
    if format_of(path) in _BRACKETING:
        return text, mask_of(text, [*quoted_spans(text), *_set_apart_spans(path, text, fields)])
    if format_of(path) in EXTRACTED:
        return text, mask_of(text, quoted_spans(text))

    # A copy is for publishing, so it keeps the links, the front matter and all else that a reader of records drops.
    written = read_text(path, MAX_TEXT_BYTES, encoding_of(path, fields.encoding))
    written = written.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    indentation = len(written) - len(written.lstrip())
    return written[indentation:], verbatim_characters(written)[indentation:]


def document_files(source: RecordSource) -> dict[str, Path]:
    """The files that are one record each, by its id."""
    files = {}
    for file in record_files(source):
        if format_of(file) in DOCUMENTS:
            name = file.name if file == Path(str(source)) else file.relative_to(str(source)).as_posix()
            files[name.encode(errors="backslashreplace").decode()] = file
    return files


def with_layout(
    records: Iterable[Record], source: RecordSource, fields: Fields
) -> tuple[list[Record], dict[str, bytearray]]:
    """The records to mark and, by id, 1 for each character that a mark must leave alone."""
    files = document_files(source)
    to_mark, verbatim = [], {}
    for record in records:
        if record.id in files and record.text:
            text, verbatim[record.id] = _laid_out(files[record.id], record.text, fields)
            to_mark.append(replace(record, text=text))
        else:
            verbatim[record.id] = verbatim_characters(record.text)
            to_mark.append(record)
    return to_mark, verbatim
