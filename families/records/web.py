"""HTML pages."""

from pathlib import Path
from typing import Any

import regex

from fourworld._families.errors import InputError
from fourworld._families.files import encoding_of, first_bytes, read_text
from fourworld._families.records.layout import paragraphs
from fourworld._families.records.plain import MAX_TEXT_BYTES
from fourworld._families.records.rows import Fields, Reading

DECLARATION_BYTES = 4096
_ASIDE_TAGS = (
    *("title", "script", "style", "template", "datalist", "select"),
    *("noscript", "noembed", "noframes", "iframe", "object", "video", "audio", "canvas"),  # they hold a fallback
    *("rt", "rp", "rtc", "annotation", "annotation-xml", "desc", "metadata", "defs"),  # of ruby, MathML and SVG
    *("del", "nav"),
)
_ASIDE_ROLES = {"navigation", "banner", "contentinfo", "tooltip", "noteref", "backlink", "pagebreak", "footnote"}
_ASIDE_CLASSES = {"pagenum", "mw-editsection", "msocomanchor"}  # as Project Gutenberg, MediaWiki and Word write them
_HIDING_STYLE = regex.compile(r"(?i)(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse))\b")
_NOTE_MARK = regex.compile(r"\s*(?:[\[(]?(?:\d{1,4}|[a-z]|[*†‡§]+)[\])]?|\[[^\]]{1,12}\])\s*")
# With no bullets and no columns side by side. The others are blocks that inscriptis would run together.
_BLOCKS = (
    *("li", "td", "th", "tr", "table", "caption", "section", "dl", "dt", "dd", "details", "summary"),
    *("center", "hr", "form", "fieldset", "legend", "dialog", "menu"),
)
_TEXT_ATTRIBUTES = "//@alt | //@title | //@content | //@value | //@aria-label | //@*[starts-with(name(), 'data-')]"


def html_encoding(path: Path, named: str) -> str:
    """The one that the page declares, unless another than UTF-8 is named."""
    from w3lib.encoding import html_body_declared_encoding, read_bom

    if Fields(encoding=named).is_utf8:
        head = first_bytes(path, DECLARATION_BYTES)
        if declared := read_bom(head)[0] or html_body_declared_encoding(head):
            return encoding_of(path, declared)  # a crawler saves a page as UTF-8, and leaves its old declaration
    return named


def _is_note_mark(element: Any) -> bool:
    """A raised or bracketed sign that links to a place in the page."""
    if element.tag not in ("a", "sup") or not _NOTE_MARK.fullmatch(sign := element.text_content()):
        return False
    is_set_apart = element.xpath("descendant-or-self::sup") or "[" in sign
    return bool(is_set_apart and element.xpath("descendant-or-self::a[contains(@href, '#')]"))


def is_aside(element: Any) -> bool:
    if element.tag in _ASIDE_TAGS or _is_note_mark(element):
        return True
    if element.tag == "footer":  # the page's own, and not that of an article or a quotation
        return not element.xpath("ancestor::*[self::article or self::main or self::section or self::blockquote]")
    roles = f"{element.get('role', '')} {element.get('epub:type', '')}".replace("doc-", "").split()
    if _ASIDE_ROLES.intersection(roles) or _ASIDE_CLASSES.intersection(element.get("class", "").split()):
        return True
    is_closed = element.tag == "dialog" and "open" not in element.attrib
    is_hidden = element.get("hidden") not in (None, "until-found")
    return is_closed or is_hidden or bool(_HIDING_STYLE.search(element.get("style", "")))


def read_html(path: Path, reading: Reading) -> str:
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig
    from lxml import html

    source = read_text(path, MAX_TEXT_BYTES, html_encoding(path, reading.fields.encoding))
    if not source.strip():
        return ""
    parser = html.HTMLParser(encoding="utf-8")
    tree = html.document_fromstring(source.encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():  # the parser would drop the rest in silence
        raise InputError(
            f"{path}, line {fatal[0].line}: is past a limit of the parser ({fatal[0].message}). Save its text."
        )
    if reading.is_whole:
        reading.left_out.extend(map(str, tree.xpath(_TEXT_ATTRIBUTES)))
        reading.left_out.extend(comment.text or "" for comment in tree.xpath("//comment()"))
    for element in tree.xpath("*//*"):
        if tree in element.iterancestors() and is_aside(element):  # it may have gone with an ancestor
            for block in element.iter("p", "div", "br", *_BLOCKS):
                block.text = f"\n{block.text or ''}"
            reading.left_out.append(element.text_content())
            element.drop_tree()
    for element in tree.iter(*_BLOCKS):
        element.tag = "div"
    return paragraphs(Inscriptis(tree, ParserConfig(css=CSS_PROFILES["strict"])).get_text())
