"""What any document may hold for the eye or the printer, and is no part of its running text."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import regex

SOFT_HYPHEN = "\xad"
# Places where a line may or may not break, and marks of direction. The two joiners stay: they spell Persian and emoji.
_INVISIBLE = f"{SOFT_HYPHEN}\u200b\u2060\ufeff\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# A font joins these letters, and the author did not. NFKC on the whole text would also rewrite ½, … and ™.
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
UNSEEN = LIGATURES | dict.fromkeys(map(ord, _INVISIBLE), "")
_UNBREAKABLE = str.maketrans("\xa0\u202f\u2007\u2011", "   -")

EDGE_LINES, NEAR_PAGES, MAX_HEAD_CHARACTERS = 3, 4, 200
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
    pages_with: dict[Hashable, set[int]] = defaultdict(set)
    for page, (lines, filled) in enumerate(zip(lines_of, filled_of, strict=True)):
        for place in filled[:EDGE_LINES] + filled[-EDGE_LINES:]:
            for form in _forms(lines[place], page):
                pages_with[form].add(page)

    def repeats(form: Hashable, page: int) -> bool:
        """Two pages can end alike by chance, but hardly with a number that keeps step with them."""
        near = pages_with[form].intersection(range(page - NEAR_PAGES, page + NEAR_PAGES + 1))
        return len(near) >= (3 if isinstance(form, str) and len(pages) > 2 else 2)

    def heads(page: int, places: Iterable[int]) -> list[int]:
        """From the page's edge inwards, up to its first line of text."""
        found: list[int] = []
        for place in places:
            line = lines_of[page][place].strip()
            is_roman = not found and len(pages) > 1 and _ROMAN_NUMBER.fullmatch(line)
            if not (is_roman or any(repeats(form, page) for form in _forms(line, page))):
                break
            found.append(place)
        return found

    kept, taken = [], []
    for page, (lines, filled) in enumerate(zip(lines_of, filled_of, strict=True)):
        places = {*heads(page, filled[:EDGE_LINES]), *heads(page, filled[::-1][:EDGE_LINES])}
        if filled[1:] and lines[filled[-1]].strip(" -–[]") == str(page + 1):  # its own number, even on a lone page
            places.add(filled[-1])
        kept.append("\n".join(line for place, line in enumerate(lines) if place not in places))
        taken += [lines[place].strip() for place in sorted(places)]
    # Pages that are all alike are copies of one text.
    return (kept, taken) if any(map(str.strip, kept)) else (list(pages), [])
