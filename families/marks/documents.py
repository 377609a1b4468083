"""The files that can be marked, and written again with only the words at their sites changed."""

from collections.abc import Callable, Iterable
from pathlib import Path

import regex

from fourworld._families.errors import InputError
from fourworld._families.files import BOM, encoding_of, read_bytes, read_text
from fourworld._families.marks.prose import Prose
from fourworld._families.marks.protected import verbatim_characters
from fourworld._families.marks.sites import Site, reworded
from fourworld._families.marks.web import html_prose, markdown_prose
from fourworld._families.marks.word import WordFile
from fourworld._families.records.documents import parsing
from fourworld._families.records.formats import format_of
from fourworld._families.records.plain import MAX_TEXT_BYTES
from fourworld._families.records.web import html_encoding


def _plain_prose(source: str) -> Prose:
    start, stop = len(source) - len(source.lstrip()), len(source.rstrip())
    return Prose(source[start:stop], verbatim_characters(source)[start:stop], range(start, stop))


_PROSE_OF: dict[str, Callable[[str], Prose]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_prose),
    **dict.fromkeys((".md", ".markdown"), markdown_prose),
    ".txt": _plain_prose,
}
FORMATS = (*_PROSE_OF, ".docx")
_MARKUP = regex.compile(r"[<>&*_`~\[\]{}|\\]|^[-+=#]")


class TextFile:
    def __init__(self, path: Path, encoding: str) -> None:
        prose_of, stored = _PROSE_OF[format_of(path)], read_bytes(path, MAX_TEXT_BYTES)
        encoding = encoding if encoding == "utf-8" else encoding_of(path, encoding)
        self._encoding = html_encoding(path, encoding) if prose_of is html_prose else encoding
        self.source = read_text(path, MAX_TEXT_BYTES, self._encoding)
        self._opening = BOM if stored.decode(self._encoding).startswith(BOM) else ""
        if self.content(self.source) != stored:
            raise InputError(f"{path}: would not come out of {self._encoding} with the same bytes. Save it as UTF-8.")
        self.prose = prose_of(self.source)

    def can_hold(self, wording: str) -> bool:
        is_encoded = wording.encode(self._encoding, "ignore").decode(self._encoding) == wording
        return is_encoded and not _MARKUP.search(wording)

    def content(self, source: str) -> bytes:
        return (self._opening + source).encode(self._encoding)


Document = TextFile | WordFile


def read_document(path: Path, encoding: str = "utf-8") -> Document:
    """`encoding` is that of the files which are not UTF-8, and do not declare their own."""
    with parsing(path, format_of(path)):
        return WordFile(path) if format_of(path) == ".docx" else TextFile(path, encoding)


def rewritten(document: Document, sites: Iterable[Site]) -> bytes:
    """The file with the alternative at each of these sites of its prose, which are in order."""
    return document.content(reworded(document.source, document.prose.in_source(sites)))
