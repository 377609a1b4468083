"""Files that are one record each. What is laid out for the eye is read as a person would copy it."""

import io
import logging
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import regex

from fourworld._families.errors import InputError
from fourworld._families.files import check_inflation, encoding_of, first_bytes, read_bytes, read_text
from fourworld._families.records.rows import MAX_RECORD_CHARACTERS, Reading

MAX_TEXT_BYTES, MAX_DOCUMENT_BYTES, MAX_PAGES = 64 * 2**20, 512 * 2**20, 5000
# A font joins these letters, and the author did not. NFKC on the whole text would also rewrite ½, … and ™.
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
LIGATURES |= {0xF001: "fi", 0xF002: "fl"}  # as some TrueType fonts, such as Liberation, number them
_WORD = regex.compile(r"\p{L}+(?:[-‐]\p{L}+)*")
_BROKEN_WORD = regex.compile(r"(?<!\p{L})(\p{L}++)(\s?)([-‐\xad])\n(?=(\p{L}+))")  # a hyphen may be set apart
# After a dash or a soft hyphen, and in a script that has no spaces, the end of a line stands for no space.
_NO_SPACE = regex.compile(
    r"\xad\n?|(?<=\w[-‐–—])\n|(?<=[\p{Han}\p{Hira}\p{Kana}、。，])\n(?=[\p{Han}\p{Hira}\p{Kana}])"
)
_HIDING_STYLE = regex.compile(r"(?i)(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)\b")
_VANISHES = "w:rPr/w:vanish[not(@w:val='0' or @w:val='false' or @w:val='off')]"


def _paragraphs(lines: Iterable[str]) -> str:
    return "\n".join(filter(None, map(str.strip, lines)))


def _plain(path: Path, reading: Reading) -> str:
    # Editors choose the line ends and add a last one; neither is the author's text.
    text = read_text(path, MAX_TEXT_BYTES, reading.fields.encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _pdf(path: Path, reading: Reading) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES)))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError(f"{path}: needs a password. Save a copy without one.")
    if len(reader.pages) > MAX_PAGES:
        raise InputError(f"{path}: has more than the limit of {MAX_PAGES:,} pages. Split it.")
    pages, size = [], 0
    for number, page in enumerate(reader.pages, start=1):
        pages.append(page.extract_text().translate(LIGATURES))
        if not pages[-1].strip():
            reading.note("PDF pages without text, which may be scans, were skipped", path, f"page {number}")
        size += len(pages[-1])
        if size > MAX_RECORD_CHARACTERS:
            raise InputError(f"{path}: the text is too long: the limit is {MAX_RECORD_CHARACTERS:,} characters.")
    text = _running_text(_paragraphs("\n".join(pages).split("\n")), path, reading)
    if not text:
        raise InputError(f"{path}: holds no text, as a scan does not. Run OCR on it, and check the result.")
    return text


def _running_text(lines: str, path: Path, reading: Reading) -> str:
    """A PDF says neither where its paragraphs end nor which hyphens are the typesetter's."""
    words = set(_WORD.findall(lines.casefold()))

    def mend(broken: Any) -> str:
        start, gap, hyphen, end = broken.groups()
        is_known = (start + end).casefold() in words
        if gap == " " and hyphen == "-" and not is_known:  # a dash, as it is typed
            return str(broken[0])
        starts_a_name = end[0].isupper() and not (start + end).isupper()
        if starts_a_name or (start + hyphen + end).casefold() in words:
            return start + hyphen
        if not is_known:
            reading.note("words that a line's end parted were joined without their hyphen", path, start + end)
        return start

    return " ".join(_NO_SPACE.sub("", _BROKEN_WORD.sub(mend, lines)).split())


def office_file(path: Path) -> io.BytesIO:
    content = io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES))
    with zipfile.ZipFile(content) as archive:
        check_inflation(path, sum(member.file_size for member in archive.infolist()))
    return content


def _hiding_styles(styles: Any) -> set[str]:
    hiding = set(styles.xpath(f"w:style[{_VANISHES}]/@w:styleId"))
    heirs = styles.xpath("w:style[w:basedOn and not(w:rPr/w:vanish)]")
    while more := {style.styleId for style in heirs if style.basedOn_val in hiding} - hiding:
        hiding |= more
    return hiding


def _docx(path: Path, reading: Reading) -> str:
    """The body with its tables, as if every tracked change were accepted."""
    from docx import Document

    document = Document(office_file(path))
    hiding_styles = _hiding_styles(document.styles.element)

    def is_hidden(run: Any) -> bool:
        if run.xpath("w:rPr/w:vanish"):  # the run's own setting comes before its styles
            return bool(run.xpath(_VANISHES))
        styles = run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p/w:pPr/w:pStyle/@w:val")
        return not hiding_styles.isdisjoint(styles)

    shown = "[not(ancestor::w:txbxContent or ancestor::w:moveFrom or ancestor::w:del)]"
    lines = []
    for paragraph in document.element.body.xpath(f".//w:p{shown}"):
        runs = paragraph.xpath(f".//w:r{shown}")
        lines.append("".join(run.text for run in runs if not is_hidden(run)))
    return _paragraphs(lines)


def _html_source(path: Path, reading: Reading) -> str:
    from w3lib.encoding import html_body_declared_encoding, read_bom

    encoding = reading.fields.encoding
    if reading.fields.is_utf8:
        head = first_bytes(path, 4096)
        if declared := read_bom(head)[0] or html_body_declared_encoding(head):
            encoding = encoding_of(path, declared)  # a crawler saves a page as UTF-8, and leaves its old declaration
    return read_text(path, MAX_TEXT_BYTES, encoding)


def _html(path: Path, reading: Reading) -> str:
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig
    from lxml import etree, html

    source = _html_source(path, reading)
    if not source.strip():
        return ""
    parser = html.HTMLParser(encoding="utf-8")
    tree = html.document_fromstring(source.encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():  # the parser would drop the rest in silence
        raise InputError(
            f"{path}, line {fatal[0].line}: is past a limit of the parser ({fatal[0].message}). Save its text."
        )
    etree.strip_elements(tree, "template", "noscript", "iframe", "datalist", "title", "rp", with_tail=False)
    for element in tree.xpath("body//*[@hidden or @style] | body//dialog[not(@open)]"):
        closed = element.tag == "dialog" and "open" not in element.attrib
        if closed or "hidden" in element.attrib or _HIDING_STYLE.search(element.get("style", "")):
            element.drop_tree()
    for element in tree.iter("li", "td", "th", "tr", "table"):  # with no bullets, and no columns side by side
        element.tag = "div"
    return _paragraphs(Inscriptis(tree, ParserConfig(css=CSS_PROFILES["strict"])).get_text().split("\n"))


Reader = Callable[[Path, Reading], str]

EXTRACTED: dict[str, Reader] = {".pdf": _pdf, ".docx": _docx, ".html": _html, ".htm": _html}
DOCUMENTS: dict[str, Reader] = {".txt": _plain, ".md": _plain, **EXTRACTED}


@contextmanager
def parsing(path: Path, suffix: str) -> Iterator[None]:
    """Turns the failure of a document's parser into a message."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{path}: reading it needs {error.name}. Install fourworld with its extra, [documents]."
        ) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged file these parsers raise errors of any class
        raise InputError(f"{path}: is not a whole {suffix} file ({error}). Export it again.") from error
