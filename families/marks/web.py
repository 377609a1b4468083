"""The running prose of HTML, and of Markdown, which is read as the HTML that it gives."""

from collections.abc import Iterator
from typing import Any

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline

from fourworld._families.marks.prose import NOWHERE, Prose, placeholder, spelt_out, words_without
from fourworld._families.marks.protected import FRONT_MATTER, SET_APART_TAGS, line_starts
from fourworld._families.records.web import is_aside

# Other pages link to a heading by its words, and a link's words often name another page.
_SET_APART_TAGS = {*SET_APART_TAGS, "h1", "h2", "h3", "h4", "h5", "h6", "header", "menu", "var", "math", "svg"}
_SET_APART_TAGS |= {"button", "label", "summary"}
_SET_APART_ROLES = {"blockquote", "code", "heading", "menu", "menubar", "doc-epigraph", "doc-pullquote", "doc-toc"}
_SET_APART_NAME = regex.compile(  # a class or an id
    r".*(?:quote|quotation|footer|breadcrumbs?)|quoteblock|epigraph|testimonial|(?:source)?code|highlight"
    r"|nav(?:bar|igation|header)?|menu|sidebar|toc|address|copyright|legal(?:notice)?"
)
_INLINE_TAGS = {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "dfn", "em", "font", "i", "img"),
    *("ins", "kbd", "mark", "q", "ruby", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u"),
    *("var", "wbr"),
}
_COMMENT_TAG_OR_ENTITY = r"""<!--.*?(?:-->|\Z)|<[a-zA-Z/!?](?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+>?|&\#?\w*;?"""
_HTML_WORDS = regex.compile(f"{_COMMENT_TAG_OR_ENTITY}|{words_without('<&')}", regex.DOTALL)
_MARKDOWN_WORDS = regex.compile(words_without("\\`~*_[]!<&"))  # with those, Markdown's inline rules begin
_WHITE_SPACE = regex.compile(r"[ \t\r\n\f]+")


def _is_set_apart(element: Any) -> bool:
    if element.tag in _SET_APART_TAGS or (element.tag == "a" and "href" in element.attrib):
        return True
    if element.tag in ("html", "body"):  # their classes describe the page, as "has-footer" does
        return False
    names = f"{element.get('class', '')} {element.get('id', '')}".lower().split()
    roles = element.get("role", "").lower().split()
    return any(map(_SET_APART_NAME.fullmatch, names)) or not _SET_APART_ROLES.isdisjoint(roles)


def _text_of(element: Any, source: str) -> str:
    # A stray quotation mark in a block of code would seem to open a quotation.
    if is_aside(element) or element.tag in ("head", "pre"):
        return "" if element.tag in _INLINE_TAGS else "\n"
    pieces = [_WHITE_SPACE.sub(" ", element.text or "")]
    for child in element:
        pieces += [_text_of(child, source), _WHITE_SPACE.sub(" ", child.tail or "")]
    text = spelt_out("".join(pieces), source) if _is_set_apart(element) else "".join(pieces)
    return text if element.tag in _INLINE_TAGS else f"\n{text}\n"


def _prose(page: str, source: str) -> Prose:
    """`page` is HTML with placeholders."""
    from lxml import etree, html

    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    tree = etree.fromstring(page.encode(), parser) if page.strip() else None
    text = "" if tree is None else _text_of(tree, source)
    return Prose.of(regex.sub("  +", " ", text), source)


def _without_front_matter(source: str) -> str:
    """Every character keeps its place."""
    return str(FRONT_MATTER.sub(lambda match: regex.sub(r"[^\r\n]", " ", match[0]), source))


def html_prose(source: str) -> Prose:
    page = _HTML_WORDS.sub(lambda match: placeholder(match, match.start()), _without_front_matter(source))
    return _prose(page, source)


def _places(content: str, source: str, start: int, stop: int) -> Iterator[int]:
    """A block's content is its lines of the source, without their indentation and their marks for lists and cells."""
    for line in content.split("\n"):
        found = source.find(line.strip(), start, stop)
        if found < 0:  # the parser has taken an escape out of it
            start = stop
            yield from [NOWHERE] * (len(line) + 1)
            continue
        first = found - (len(line) - len(line.lstrip()))
        yield from range(first, first + len(line) + 1)
        start = found + len(line.strip())


def _read_blocks(state: StateCore) -> None:
    """As markdown-it's rule `inline`, which keeps no places. Raw HTML gets none: generators differ on it."""
    source, position = state.env["source"], 0
    starts = line_starts(source)
    for token in state.tokens:
        if token.map and token.type == "inline":
            start, stop = starts[token.map[0]], starts[token.map[1]]
            places = list(_places(token.content, source, max(start, min(position, stop)), stop))
            position = stop if NOWHERE in places else min(places[-1], stop)  # the cells of a row share a line
            token.children = state.md.inline.parse(token.content, state.md, {**state.env, "places": places}, [])


def _read_words(state: StateInline, silent: bool) -> bool:
    """As markdown-it's rule `text`."""
    match = _MARKDOWN_WORDS.match(state.src, state.pos, state.posMax)
    if match:
        if not silent:
            state.pending += placeholder(match, state.env["places"][state.pos])
        state.pos = match.end()
    return bool(match)


_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_MARKDOWN.core.ruler.at("inline", _read_blocks)
_MARKDOWN.inline.ruler.at("text", _read_words)


def markdown_prose(source: str) -> Prose:
    return _prose(_MARKDOWN.render(_without_front_matter(source), {"source": source}), source)
