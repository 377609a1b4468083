"""PDF, which says where each letter is drawn, and little else."""

import io
import logging
import math
from pathlib import Path
from typing import Any

import regex

from fourworld._families.errors import InputError
from fourworld._families.files import read_bytes
from fourworld._families.records.layout import LIGATURES, SOFT_HYPHEN, UNSEEN, paragraphs, without_running_heads
from fourworld._families.records.rows import MAX_DOCUMENT_BYTES, MAX_RECORD_CHARACTERS, Reading

MAX_PAGES = 5000
SUPERSCRIPT_SIZE = 0.87  # of the text's size; typesetters use from 0.58 to 0.83
_LIGATURES = LIGATURES | {0xF001: "fi", 0xF002: "fl"}  # as some TrueType fonts, such as Liberation, number them
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
_NOTE_MARK = regex.compile(r"\s*(?:\d{1,3}(?:[,–-] ?\d{1,3})*|\[\d{1,3}\]|[*†‡]+)(\s*)")
_TAKES_A_NOTE = regex.compile(r"(?r)(?:\p{L}{4}|[.,;:!?”’\"]|\p{L}{4}\))\s*$")  # and no exponent, as m and 10 do
_WORD = regex.compile(r"\p{L}+(?:[-‐]\p{L}+)*")
_BROKEN_WORD = regex.compile(r"(?<!\p{L})(\p{L}++)(\s?)([-‐])\n(?=(\p{L}+))")  # a hyphen may be set apart
# After a dash, and in a script that has no spaces, the end of a line stands for no space.
_NO_SPACE = regex.compile(r"(?<=\w[-‐–—])\n|(?<=[\p{Han}\p{Hira}\p{Kana}、。，])\n(?=[\p{Han}\p{Hira}\p{Kana}])")
_SOFT_BREAK = regex.compile(rf" ?{SOFT_HYPHEN}\s*\n")


def _stands_for_nothing(tag: dict[str, Any]) -> bool:
    """Browsers draw a soft hyphen or a zero-width space as a blank, and tag it with the character that it is."""
    from pypdf.generic import create_string_object

    actual = tag.get("/ActualText")
    return isinstance(actual, bytes | str) and bool(actual) and not str(create_string_object(actual)).translate(UNSEEN)


class _Page:
    """Its text, without footnote marks and what the file itself tags as a head, a foot or a watermark."""

    def __init__(self, page: Any, left_out: list[str]) -> None:
        self.pieces: list[str] = []
        self._left_out = left_out
        self._open_tags: list[dict[str, Any]] = []  # the properties of each
        self._drawn: list[tuple[bool, float]] = []  # for each string of the next piece: in pagination, and its height
        self._last_size, self._last_height, self._last_piece = 0.0, 0.0, ""
        page.extract_text(
            visitor_operand_before=self._before, visitor_operand_after=self._after, visitor_text=self._on_piece
        )

    def _before(self, operator: bytes, operands: list[Any], cm: list[float], tm: list[float]) -> None:
        if operator in (b"BMC", b"BDC"):
            self._open_tags.append(operands[-1] if operands and isinstance(operands[-1], dict) else {})
        elif operator == b"EMC":
            del self._open_tags[-1:]
        elif operator == b"Tj" and any(map(_stands_for_nothing, self._open_tags)):
            operands[0] = b""

    def _after(self, operator: bytes, operands: list[Any], cm: list[float], tm: list[float]) -> None:
        if operator in _SHOWS_TEXT:
            is_pagination = any(tag.get("/Type") == "/Pagination" for tag in self._open_tags)
            self._drawn.append((is_pagination, tm[4] * cm[1] + tm[5] * cm[3] + cm[5]))

    def _on_piece(self, piece: str, cm: list[float], tm: list[float], font: Any, font_size: float) -> None:
        drawn, self._drawn = self._drawn, []
        if not piece.strip() or not drawn:
            self.pieces.append(piece)
            return
        if all(is_pagination for is_pagination, _ in drawn):
            self._left_out.append(piece)
            self.pieces.append("\n")
            return
        size = font_size * math.hypot(tm[2], tm[3]) * math.hypot(cm[2], cm[3])
        is_raised = 0 < drawn[0][1] - self._last_height < self._last_size
        mark = _NOTE_MARK.fullmatch(piece)
        if mark and is_raised and size < SUPERSCRIPT_SIZE * self._last_size and _TAKES_A_NOTE.search(self._last_piece):
            self.pieces.append(mark[1])
            return
        self.pieces.append(piece)
        self._last_size, self._last_height, self._last_piece = size, drawn[-1][1], piece[-20:]


def read_pdf(path: Path, reading: Reading) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES)))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError(f"{path}: needs a password. Save a copy without one.")
    if len(reader.pages) > MAX_PAGES:
        raise InputError(f"{path}: has more than the limit of {MAX_PAGES:,} pages. Split it.")
    pages, size = [], 0
    for number, page in enumerate(reader.pages, start=1):
        pages.append("".join(_Page(page, reading.left_out).pieces).translate(_LIGATURES))
        if not pages[-1].strip():
            reading.note("PDF pages without text, which may be scans, were skipped", path, f"page {number}")
        size += len(pages[-1])
        if size > MAX_RECORD_CHARACTERS:
            raise InputError(f"{path}: the text is too long: the limit is {MAX_RECORD_CHARACTERS:,} characters.")
        if reading.is_whole:
            annotations = [annotation.get_object() for annotation in page.annotations or ()]
            reading.left_out.extend(str(one[key]) for one in annotations for key in ("/Contents", "/V") if key in one)
    pages, heads = without_running_heads(pages)
    reading.left_out.extend(heads)
    for head in heads:
        reading.note("running heads and page numbers were left out", path, repr(head[:40]))
    text = _running_text(paragraphs(_SOFT_BREAK.sub("", "\n".join(pages))), path, reading)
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
