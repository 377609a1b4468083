"""What a mark never touches: quotations, code, front matter, names, numbers and negations."""

from collections.abc import Iterable, Iterator

import regex
from markdown_it import MarkdownIt

Span = tuple[int, int]  # of characters

SET_APART_TAGS = (
    *("blockquote", "q", "cite"),
    *("pre", "code", "kbd", "samp", "tt", "xmp", "listing", "textarea", "script", "style"),
    *("nav", "footer", "address"),
)
_SET_APART_TAG = regex.compile(r"<(?P<closes>/?)\L<tags>(?![\w-])", regex.IGNORECASE, tags=SET_APART_TAGS)
FRONT_MATTER = regex.compile(r"\A\s*(---|\+\+\+)[ \t\r]*\n.*?^(?:\1|\.\.\.)[ \t\r]*$", regex.DOTALL | regex.MULTILINE)
_LINE_END = regex.compile(r"\r\n?|\n")
# What a site's generator reads: Liquid's and Hugo's blocks of code or quotation, other tags, links and formulas.
_TEMPLATE = regex.compile(
    r"""
      \{(?:%-?|\{[<%]) \s* (highlight|raw|\w*code\w*|\w*quote) \b .{0,20000}? \{(?:%-?|\{[<%]) \s* (?:end|/) \s* \1
    | \{\{ .{0,2000}? \}\} | \{% .{0,2000}? %\} | \[\[ .{0,2000}? \]\] | \$\$ .{0,2000}? \$\$ | <\? .{0,2000}? \?>
    """,
    regex.DOTALL | regex.VERBOSE,
)
_MARKDOWN_BLOCKS = MarkdownIt("commonmark").disable("inline")

# A quotation that is never closed runs to the end of its paragraph, as one of several paragraphs does.
_IN_PARAGRAPH = r"(?:(?!\n\s*\n).)"
_PARAGRAPH_END = r"(?=\n\s*\n)|\Z"
_VERBATIM = regex.compile(
    "|".join(
        [
            r"```.*?(?:```|\Z)",
            r"</?[a-zA-Z][^<>]*>",
            r"\b(?:https?://|www\.)[^\s\"“<]+",
            r"^(?:[ \t]*>|[ \t]*[—―])[^\n]*",  # a quoted block, or speech after a dash
            rf"(?:``|[“„«]){_IN_PARAGRAPH}*?(?:''|[”“»\"]|{_PARAGRAPH_END})",
            # A straight mark that stands before a word opens a quotation, even if the last one was not closed.
            rf"(?<!\d)\"{_IN_PARAGRAPH}*?(?:(?<!\s)\"|\"(?!\w)|”|{_PARAGRAPH_END})",
            rf"&quot;{_IN_PARAGRAPH}*?(?:&quot;|{_PARAGRAPH_END})",
            rf"`{_IN_PARAGRAPH}*?`",
            # An apostrophe inside a word, or after a plural's s, closes nothing.
            rf"(?<![\w>.])(?:‘|'(?!s\b|\d)(?=\w)){_IN_PARAGRAPH}*?(?:(?<![s\s])['’](?!\w)|{_PARAGRAPH_END})",
        ]
    ),
    regex.DOTALL | regex.MULTILINE,
)
_NEGATION = r"\b(?:not|no|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|hardly|scarcely)\b|n['’]t\b"
_SPELT_NUMBER = (
    r"\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion|trillion)\b"
)
_FIXED = regex.compile(rf"{_NEGATION}|{_SPELT_NUMBER}|\p{{N}}+(?:[.,]\p{{N}}+)*|[\"“”„«»]", regex.IGNORECASE)
_AFTER_NEGATION = regex.compile(rf"(?<=(?:{_NEGATION})(?:\s+\w+)?\s+)", regex.IGNORECASE)
_CAPITALISED = regex.compile(r"\b(?!I\b)\p{Lu}\w*")
_SENTENCE_START = regex.compile(r"(?<=(?:\A|[\n.!?:][\"'”’)]*)\s*)")
_LINK_IN_A_NAME = regex.compile(r"(?<=\b\p{Lu}\w* )(?:among|amid|toward|until|upon|on|before|after)\w* (?:the )?\p{Lu}")


def quoted_spans(text: str) -> Iterator[Span]:
    """What punctuation shows to be a quotation, code or a tag."""
    return (match.span() for match in _VERBATIM.finditer(text))


def template_spans(text: str) -> Iterator[Span]:
    return (match.span() for match in _TEMPLATE.finditer(text))


def line_starts(text: str) -> list[int]:
    """By the numbers that markdown-it gives the lines, and then the text's end."""
    return [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]


def _element_spans(text: str) -> Iterator[Span]:
    """Of HTML that stands in the text as it is written. Elements may nest, and one that is not closed never ends."""
    depth = start = 0
    for tag in _SET_APART_TAG.finditer(text):
        if not tag["closes"]:
            start = start if depth else tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield start, tag.end()
    if depth:
        yield start, len(text)


def _markdown_spans(text: str) -> Iterator[Span]:
    """Plain text is read so too, since it sets off quotations and code by the same indentation."""
    if front_matter := FRONT_MATTER.match(text):
        yield front_matter.span()
    starts = line_starts(text)
    for token in _MARKDOWN_BLOCKS.parse(text):
        if token.map and token.type in ("blockquote_open", "code_block", "fence"):
            first_line, stop_line = token.map
            yield starts[first_line], starts[stop_line]


def mask_of(text: str, spans: Iterable[Span]) -> bytearray:
    mask = bytearray(len(text))
    for start, stop in spans:
        mask[start:stop] = b"\1" * (stop - start)
    return mask


def verbatim_characters(text: str) -> bytearray:
    """1 for each character of a quotation, of code, of front matter or of markup."""
    return mask_of(text, [*quoted_spans(text), *template_spans(text), *_element_spans(text), *_markdown_spans(text)])


def fixed_parts(wording: str) -> list[str]:
    """Its numbers, negations and quotation marks, which both wordings of a site must share."""
    return _FIXED.findall(wording.lower())


def follows_negation(text: str, start: int) -> bool:
    """Words that mean the same often part ways under one: "not nearly" is not "not almost"."""
    return bool(_AFTER_NEGATION.match(text, start))


def names(wording: str, text: str, start: int) -> list[str]:
    """The capitalised words of a wording that stands at `start`, but for the first word of a sentence."""
    is_first_word_plain = bool(_SENTENCE_START.match(text, start))
    return [match[0] for match in _CAPITALISED.finditer(wording) if match.start() or not is_first_word_plain]


def is_inside_name(text: str, start: int) -> bool:
    """As the second word of "Strangers among Us" is."""
    return bool(_LINK_IN_A_NAME.match(text, start))
