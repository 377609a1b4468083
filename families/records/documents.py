"""Files that are one record each. What is laid out for the eye is read as a person would copy it."""

import io
import logging
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from families.errors import InputError
from families.files import check_inflation, read_bytes, read_text

MAX_TEXT_BYTES, MAX_DOCUMENT_BYTES, MAX_PAGES = 64 * 2**20, 512 * 2**20, 5000
MAX_RECORD_CHARACTERS = 10_000_000
# A font joins these letters, and the author did not. NFKC on the whole text would also rewrite ½, … and ™.
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def _paragraphs(lines: Iterable[str]) -> str:
    return "\n".join(filter(None, map(str.strip, lines)))


def _plain(path: Path) -> str:
    # Editors choose the line ends and add a last one; neither is the author's text.
    return re.sub(r"\r\n?", "\n", read_text(path, MAX_TEXT_BYTES)).strip()


def _pdf(path: Path) -> str:
    """A PDF does not say where its paragraphs end, so all of its lines are joined."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader, pages, size = PdfReader(io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES))), [], 0
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError(f"{path}: needs a password. Save a copy without one.")
    if len(reader.pages) > MAX_PAGES:
        raise InputError(f"{path}: has more than the limit of {MAX_PAGES:,} pages. Split it.")
    for page in reader.pages:
        pages.append(page.extract_text().translate(LIGATURES))
        if (size := size + len(pages[-1])) > MAX_RECORD_CHARACTERS:  # the record is refused for its length
            break
    if not (text := " ".join(" ".join(pages).split())):
        raise InputError(f"{path}: holds no text, as a scan does not. Run OCR on it, and check the result.")
    return text


def _docx(path: Path) -> str:
    """The body with its tables, as if every tracked change were accepted."""
    from docx import Document

    content = io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES))
    with zipfile.ZipFile(content) as archive:
        check_inflation(path, sum(member.file_size for member in archive.infolist()))
    shown = "[not(ancestor::w:txbxContent or ancestor::w:moveFrom or ancestor::w:del)]"
    paragraphs = Document(content).element.body.xpath(f".//w:p{shown}")
    return _paragraphs("".join(run.text for run in own.xpath(f".//w:r{shown}")) for own in paragraphs)


def _html(path: Path) -> str:
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig
    from lxml import etree, html

    parser = html.HTMLParser(encoding="utf-8")
    tree = html.document_fromstring(read_text(path, MAX_TEXT_BYTES).encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():  # the parser would drop the rest in silence
        raise InputError(
            f"{path}, line {fatal[0].line}: is past a limit of the parser ({fatal[0].message}). Save its text."
        )
    etree.strip_elements(tree, "template", "noscript", with_tail=False)
    for element in tree.iter("li", "td", "th", "tr", "table"):  # with no bullets, and no columns side by side
        element.tag = "div"
    return _paragraphs(Inscriptis(tree, ParserConfig(css=CSS_PROFILES["strict"])).get_text().split("\n"))


EXTRACTED: dict[str, Callable[[Path], str]] = {".pdf": _pdf, ".docx": _docx, ".html": _html, ".htm": _html}
DOCUMENTS = (".txt", *EXTRACTED)


def read_document(path: Path, suffix: str) -> str:
    if suffix not in EXTRACTED:
        return _plain(path)
    try:
        return EXTRACTED[suffix](path)
    except ImportError as error:
        raise InputError(
            f"{path}: reading it needs {error.name}. Install fourworld with its extra, [documents]."
        ) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged file these parsers raise errors of any class
        raise InputError(f"{path}: is not a whole {suffix} file ({error}). Export it again.") from error
