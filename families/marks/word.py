"""The running prose of a Word file. Its source is its runs' texts, so a site lies in one run and keeps its style."""

import io
import zipfile
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import regex

from fourworld._families.marks.prose import Prose, placeholder, words_without
from fourworld._families.records.word import body_text, office_file, word_document

_BETWEEN_RUNS = "\0"  # XML cannot hold it
_WORDS = regex.compile(words_without(_BETWEEN_RUNS))
# Word stores the names of its own styles in English. The others are pandoc's, LibreOffice's and publishers'.
_SET_APART_STYLE = regex.compile(
    r"(?i)quot|block text|epigraph|extract|code|source text|verbatim|preformatted|macro|plain text"
    r"|html (?:cite|keyboard|sample|typewriter)|address|heading|title|^toc|bibliography|hyperlink"
)
_MONOSPACED_FONT = regex.compile(r"(?i)courier|consol|menlo|monaco|mono\b|\bcode\b|typewriter")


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


def _pieces_of_prose(document: Any) -> Iterator[Any]:
    """A field's text is not among them, since Word writes it anew."""
    set_apart, open_fields = _set_apart_styles(document.styles.element), 0
    for run in document.element.body.xpath(".//w:r"):
        field_marks = run.xpath("w:fldChar/@w:fldCharType")
        open_fields += field_marks.count("begin") - field_marks.count("end")
        if open_fields > 0 or field_marks or run.xpath("ancestor::w:hyperlink | ancestor::w:fldSimple"):
            continue
        styles = run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p/w:pPr/w:pStyle/@w:val")
        if set_apart.isdisjoint(styles) and not any(map(_is_set_off, [run, *run.xpath("ancestor::w:p")])):
            yield from run.xpath("w:t")


class WordFile:
    def __init__(self, path: Path) -> None:
        self._archive, self._document = zipfile.ZipFile(office_file(path)), word_document(path)
        self._pieces = list(_pieces_of_prose(self._document))
        self.source = _BETWEEN_RUNS.join(piece.text or "" for piece in self._pieces)
        self._fill(_WORDS.sub(lambda match: placeholder(match, match.start()), self.source))
        self.prose = Prose.of(body_text(self._document, left_out=[]), self.source)

    def _fill(self, source: str) -> None:
        for piece, text in zip(self._pieces, source.split(_BETWEEN_RUNS), strict=False):
            piece.text = text or None

    def can_hold(self, wording: str) -> bool:
        return wording.isprintable()

    def content(self, source: str) -> bytes:
        """Every part but the body is passed on as it is."""
        self._fill(source)
        body, content = self._document.part, io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for member in self._archive.infolist():
                is_body = member.filename == body.partname.membername
                archive.writestr(copy(member), body.blob if is_body else self._archive.read(member))
        return content.getvalue()
