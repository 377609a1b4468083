"""Word files. Element names are those of ECMA-376, part 1, section 17."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.files import check_inflation, read_bytes
from fourworld._families.records.layout import paragraphs
from fourworld._families.records.rows import MAX_DOCUMENT_BYTES, Reading

_NAMESPACES = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}
_W = f"{{{_NAMESPACES['w']}}}"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_IS_ON = "[not(@w:val='0' or @w:val='false' or @w:val='off')]"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Tracked removals, a phonetic guide, a text box, and the newer of two forms of one content.
_ASIDE = ("del", "moveFrom", "rt", "txbxContent", "Choice")
_PROPERTIES = ("pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr", "rubyPr")
_LAYOUT_FIELDS = ("PAGE", "NUMPAGES", "SECTIONPAGES", "PAGEREF", "NOTEREF", "TOC", "INDEX")  # by a code's first word
_OTHER_PARTS = ("footnotes", "endnotes", "header", "footer", "comments")


def office_file(path: Path) -> io.BytesIO:
    content = io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES))
    if content.getbuffer()[: len(_COMPOUND_FILE)] == _COMPOUND_FILE:
        raise InputError(f"{path}: needs a password, or is of Office 2003. Save a copy in today's format without one.")
    with zipfile.ZipFile(content) as archive:
        check_inflation(path, sum(member.file_size for member in archive.infolist()))
    return content


def _find(element: Any, xpath: str) -> Any:
    from lxml import etree

    return etree.ElementBase.xpath(element, xpath, namespaces=_NAMESPACES)  # python-docx's own takes no namespaces


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _all_text(element: Any) -> str:
    pieces = ("\n" if _name(inner) == "p" else _characters(inner) for inner in element.iter())
    return "".join(pieces)


def _characters(element: Any) -> str:
    return (element.text or "") if _name(element) in ("t", "delText") else _CHARACTERS.get(_name(element), "")


def _hiding_styles(styles: Any) -> set[str]:
    hiding = set(styles.xpath(f"w:style[w:rPr/w:vanish{_IS_ON}]/@w:styleId"))
    heirs = styles.xpath("w:style[w:basedOn and not(w:rPr/w:vanish)]")
    while more := {style.styleId for style in heirs if style.basedOn_val in hiding} - hiding:
        hiding |= more
    return hiding


def _is_layout_field(code: str) -> bool:
    return "".join(code.upper().split()[:1]) in _LAYOUT_FIELDS


class _Body:
    """A walk through the body that sees what a reader would, once every tracked change is accepted."""

    def __init__(self, styles: Any, left_out: list[str]) -> None:
        self._hiding_styles, self._left_out = _hiding_styles(styles), left_out
        self._codes: list[str] = []  # of each field that is open, outermost first
        self._shows_result: list[bool] = []  # for each of them, whether the walk is in a result that is text

    def pieces(self, element: Any) -> Iterator[str]:
        name = _name(element)
        if name in _PROPERTIES:
            return
        if self._is_aside(element, name):
            self._left_out.append(_all_text(element))
        elif name == "r":
            yield from self._run(element)
        else:
            for child in element:
                yield from self.pieces(child)
            if name == "p" and not self._runs_on(element):
                yield "\n"

    def _is_aside(self, element: Any, name: str) -> bool:
        if name == "sdt":  # a template's prompt, such as "Click here to enter text"
            return bool(_find(element, f"w:sdtPr/w:showingPlcHdr{_IS_ON}"))
        if name == "tr":
            return bool(_find(element, "w:trPr/w:del"))
        if name == "fldSimple":
            return _is_layout_field(element.get(f"{_W}instr", ""))
        return name in _ASIDE

    def _runs_on(self, paragraph: Any) -> bool:
        """Its end is deleted or hidden, or it is only the large first letter of the next."""
        removed = f"w:pPr/w:rPr[w:del or w:moveFrom or w:vanish{_IS_ON}]"
        return bool(_find(paragraph, f"{removed} | w:pPr/w:framePr[@w:dropCap='drop' or @w:dropCap='margin']"))

    def _is_hidden(self, run: Any) -> bool:
        if _find(run, "w:footnoteReference[@w:customMarkFollows] | w:endnoteReference[@w:customMarkFollows]"):
            return True
        if _find(run, "w:rPr/w:vanish"):  # the run's own setting comes before its styles
            return bool(_find(run, f"w:rPr/w:vanish{_IS_ON}"))
        styles = _find(run, "w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val")
        return not self._hiding_styles.isdisjoint(styles)

    def _run(self, run: Any) -> Iterator[str]:
        is_hidden = self._is_hidden(run)
        for child in run:
            name = _name(child)
            if name == "fldChar":
                self._pass_field_mark(child.get(f"{_W}fldCharType"))
            elif name == "instrText" and self._codes:
                self._codes[-1] += child.text or ""
            elif is_hidden or not all(self._shows_result):
                self._left_out.append(_all_text(child))
            elif name == "AlternateContent":  # an emoji, for one, has its character in the fallback
                yield from map(_characters, child.iterfind("{*}Fallback/*"))
                yield from self.pieces(child)
            else:
                yield _characters(child)
                yield from self.pieces(child)

    def _pass_field_mark(self, kind: str) -> None:
        if kind == "begin":
            self._codes.append("")
            self._shows_result.append(False)
        elif kind == "separate" and self._codes:
            self._shows_result[-1] = not _is_layout_field(self._codes[-1])
        elif kind == "end":
            del self._codes[-1:], self._shows_result[-1:]


def word_document(path: Path) -> Any:
    from docx import Document

    content = office_file(path)
    if b"purl.oclc.org/ooxml" in zipfile.ZipFile(content).read("_rels/.rels"):
        raise InputError(f"{path}: is a Strict Open XML Document. Save it as a Word Document.")
    document = Document(content)
    if _find(document.element.body, ".//w:altChunk"):
        raise InputError(f"{path}: embeds text in another format, which only Word unpacks. Save it again in Word.")
    return document


def body_text(document: Any, left_out: list[str]) -> str:
    """With its tables."""
    return paragraphs("".join(_Body(document.styles.element, left_out).pieces(document.element.body)))


def read_word(path: Path, reading: Reading) -> str:
    from docx.oxml import parse_xml

    document = word_document(path)
    if reading.is_whole:
        others = (link for link in document.part.rels.values() if link.reltype.endswith(_OTHER_PARTS))
        reading.left_out.extend(_all_text(parse_xml(link.target_part.blob)) for link in others)
    return body_text(document, reading.left_out)
