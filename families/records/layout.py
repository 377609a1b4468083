"""What any document may hold for the eye or the printer, and is no part of its running text."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence

import regex

SOFT_HYPHEN = "\xad"
# Places where a line may or may not break, and marks of direction. The two joiners stay: they spell Persian and emoji.
_INVISIBLE = f"{SOFT_HYPHEN}\u200b\u2060\ufeff\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# A font joins these letters, and the author did not. NFKC on the whole text would also rewrite ½, … and ™.
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
UNSEEN = LIGATURES | dict.fromkeys(map(ord, _INVISIBLE), "")
_UNBREAKABLE = str.maketrans("\xa0\u202f\u2007\u2011", "   -")

MAX_HEAD_CHARACTERS = 200
_TOP, _BOTTOM = (0, 1, 2), (-1, -2, -3)  # the lines of a page that may be heads or feet
_NUMBER = regex.compile(r"(?<!\d)\d{1,5}(?!\d)")
_ROMAN_NUMBER = regex.compile(r"(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})")


def paragraphs(text: str) -> str:
    """One on a line, without layout characters."""
    lines = text.translate(UNSEEN).translate(_UNBREAKABLE).splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))


def _forms(line: str, page: int) -> list[Hashable]:
    """The line itself, and then the line with each of its numbers counted from the page's."""
    line = " ".join(line.split())
    if len(line) > MAX_HEAD_CHARACTERS:
        return []
    numbers = _NUMBER.finditer(line)
    return [line, *((line[: found.start()], int(found[0]) - page, line[found.end() :]) for found in numbers)]


def without_running_heads(pages: Sequence[str]) -> tuple[list[str], list[str]]:
    """The pages, and the lines that were taken from their tops and bottoms: heads, feet and page numbers."""
    lines_of = [page.split("\n") for page in pages]
    filled_of = [[place for place, line in enumerate(lines) if line.strip()] for lines in lines_of]
    pages_with: dict[tuple[int, Hashable], set[int]] = defaultdict(set)  # by a line's place from the edge, and its form
    for page, (lines, filled) in enumerate(zip(lines_of, filled_of, strict=True)):
        for rank in (*_TOP[: len(filled)], *_BOTTOM[: len(filled)]):
            for form in _forms(lines[filled[rank]], page):
                pages_with[rank, form].add(page)

    def repeats(rank: int, form: Hashable, page: int) -> bool:
        """On pages in a row, or on every other one. Two can end alike by chance, but hardly with a number in step."""
        if isinstance(form, tuple) and form[0] == form[2] == "":  # a chapter's first page has only its number
            return len(pages_with[rank, form]) > 1
        needed = 3 if isinstance(form, str) and len(pages) > 2 else 2
        starts = ((page - step * before, step) for step in (1, 2) for before in range(needed))
        return any(
            pages_with[rank, form].issuperset(range(start, start + needed * step, step)) for start, step in starts
        )

    def heads(page: int, ranks: Sequence[int]) -> list[int]:
        """From the page's edge inwards, up to its first line of text."""
        found: list[int] = []
        for rank in ranks[: len(filled_of[page])]:
            line = lines_of[page][filled_of[page][rank]].strip()
            is_roman = not found and len(pages) > 1 and _ROMAN_NUMBER.fullmatch(line)
            if not (is_roman or any(repeats(rank, form, page) for form in _forms(line, page))):
                break
            found.append(filled_of[page][rank])
        return found

    kept, taken = [], []
    for page, (lines, filled) in enumerate(zip(lines_of, filled_of, strict=True)):
        places = {*heads(page, _TOP), *heads(page, _BOTTOM)}
        if filled[1:] and lines[filled[-1]].strip(" -–[]") == str(page + 1):  # its own number, even on a lone page
            places.add(filled[-1])
        kept.append("\n".join(line for place, line in enumerate(lines) if place not in places))
        taken += [lines[place].strip() for place in sorted(places)]
    # Pages that are all alike are copies of one text.
    return (kept, taken) if any(map(str.strip, kept)) else (list(pages), [])
