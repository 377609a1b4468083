"""A site is a place in a text that can be worded in two ways."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import regex

from fourworld._families.marks.english import ENGLISH
from fourworld._families.marks.protected import follows_negation, is_inside_name, names, verbatim_characters
from fourworld._families.marks.rules import Rule

_MOST_CHARACTERS_A_WORD = 20  # bounds a context in a script that has no spaces
_WORD_AND_SPACE = regex.compile(r"\S+\s*")
_SPACE_AND_WORD = regex.compile(r"\s*\S+")
SENTENCE = regex.compile(r"\S.*?(?:[.!?](?=\s)|$)", regex.MULTILINE)  # or the part of one that is on one line
_AFTER_ARTICLE = regex.compile(r"(?<=\ban?\s+)", regex.IGNORECASE)


@dataclass(frozen=True)
class Site:
    start: int  # in characters of the unmarked text
    wording: str  # the text's own
    alternative: str

    @property
    def end(self) -> int:
        return self.start + len(self.wording)

    def before(self, text: str, words: int) -> str:
        near = text[max(0, self.start - words * _MOST_CHARACTERS_A_WORD) : self.start]
        return "".join(_WORD_AND_SPACE.findall(near)[-words:])

    def after(self, text: str, words: int) -> str:
        near = text[self.end : self.end + words * _MOST_CHARACTERS_A_WORD]
        return "".join(_SPACE_AND_WORD.findall(near)[:words])


@dataclass(frozen=True)
class MarkedText:
    id: str
    text: str  # unmarked
    sites: tuple[Site, ...]  # in order, and none overlaps another


def reworded(text: str, sites: Iterable[Site]) -> str:
    """With the alternative at each of these sites, which are in order."""
    pieces, position = [], 0
    for site in sites:
        pieces += [text[position : site.start], site.alternative]
        position = site.end
    return "".join([*pieces, text[position:]])


@cache
def _rules_by_wording() -> dict[str, list[Rule]]:
    by_wording = defaultdict(list)
    for rule in ENGLISH:
        by_wording[rule.wording].append(rule)
    return by_wording


@cache
def _wordings() -> regex.Pattern[str]:
    """As words of their own, and so not inside a compound or an address."""
    return regex.compile(r"(?<![^\s(])\L<wordings>(?=[.,;:!?)]*(?:\s|$))", wordings=list(_rules_by_wording()))


def _upsets_article(text: str, start: int, rule: Rule) -> bool:
    changes_onset = (rule.wording[0] in "aeiou") != (rule.alternative[0] in "aeiou")
    return changes_onset and bool(_AFTER_ARTICLE.match(text, start))


def _is_beside(earlier: Sequence[Site], text: str, start: int) -> bool:
    """A rule vouches for a wording beside its present neighbours, so these must stay as they are."""
    return bool(earlier) and not text[earlier[-1].end : start].strip()


def find_sites(text: str, is_verbatim: bytearray | None = None) -> list[Site]:
    """In order, and none overlaps another. `is_verbatim` is for a text whose layout shows more than its characters."""
    is_verbatim, whole_text = is_verbatim or verbatim_characters(text), text.strip()
    sites: list[Site] = []
    for match in _wordings().finditer(text, overlapped=True):
        start = match.start()
        if any(is_verbatim[start : match.end()]) or _is_beside(sites, text, start) or follows_negation(text, start):
            continue
        if is_inside_name(text, start) or names(match[0], text, start) or match[0] == whole_text:
            continue
        for rule in _rules_by_wording()[match[0]]:
            if rule.fits(text, start) and not _upsets_article(text, start, rule):
                sites.append(Site(start, rule.wording, rule.alternative))
                break
    return sites


def propose_sites(
    texts: Mapping[str, str], verbatim: Mapping[str, bytearray], others: Iterable[str] = ()
) -> tuple[MarkedText, ...]:
    """By id. A sentence that several texts have, or one of the `others`, must stay the same, as a legal notice must."""
    texts_with = Counter(sentence for text in [*texts.values(), *others] for sentence in set(SENTENCE.findall(text)))
    proposed = []
    for text_id, text in texts.items():
        stays = verbatim[text_id].copy()
        for sentence in SENTENCE.finditer(text):
            if texts_with[sentence[0]] > 1:
                stays[sentence.start() : sentence.end()] = b"\1" * len(sentence[0])
        proposed.append(MarkedText(text_id, text, tuple(find_sites(text, stays))))
    return tuple(proposed)
