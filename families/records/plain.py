"""Plain text and Markdown."""

import html
from pathlib import Path
from typing import Any

import regex

from fourworld._families.files import read_text
from fourworld._families.records.layout import UNSEEN, without_running_heads
from fourworld._families.records.rows import Reading

MAX_TEXT_BYTES = 64 * 2**20
_LEFT_OUT = "layout was left out of text files; JSON Lines would keep every character"
# A terminal's colours, a typewriter's bold and underlining, and the end of a DOS file.
_FOR_A_DEVICE = regex.compile(r"\x1b\[[\d;]{0,40}[mK]|.\x08|\x1a\Z")
_MARKDOWN = regex.compile(
    r"""
      (?P<code> ^\ {0,3} (?P<fence> `{3,}+ | ~{3,}+ ) (?s:.*?) (?: ^\ {0,3} (?P=fence) | \Z )
              | (?<= \n\n | \A ) (?: (?: \ {4} | \t ) .*+ \n? )++
              | (?P<ticks> `++ ) [^`]{1,2000}+ (?P=ticks)
              | <!-- (?s: (?!-->) . )*+ \Z
              | \\. )
    | \A ---\n (?= [\w-]+: ) (?s:.{0,20000}?) \n---$                                  # front matter
    | \A \+\+\+\n (?s:.{0,20000}?) \n\+\+\+$
    | <!-- (?s:.*?) -->
    | ^\ {0,3} \[\^ [^\]\s]{1,99} \]: .*                                              # a footnote
    | ^\ {0,3} \[ [^\]\n]{1,999} \]: \ *+ \S*[/.\#]\S* (?: \ +["'(].* )? $            # a link's address
    | \[\^ [^\]\s]{1,99} \]                                                           # a footnote's mark
    | ! \[ [^\[\]]{0,999}+ \] (?&address)
    | \[ (?P<words> (?: [^\[\]] | \[ [^\[\]]{0,999}+ \] ){0,999}+ ) \] (?&address)
    | <r[tp]> [^<]{0,999}+ </r[tp]> | </? (?: ruby | wbr ) \ ?/?>
    | (?P<entity> & (?: [a-zA-Z]{2,31} | \#\d{1,7} | \#[xX][0-9a-fA-F]{1,6} ) ; )
    (?(DEFINE) (?P<address> \( (?: [^()\n] | \( [^()\n]{0,99}+ \) ){0,2000}+ \) ))
    """,
    regex.VERBOSE | regex.MULTILINE,
)


def _source(path: Path, reading: Reading) -> str:
    # Editors choose the line ends and add a last one; neither is the author's text.
    return read_text(path, MAX_TEXT_BYTES, reading.fields.encoding).replace("\r\n", "\n").replace("\r", "\n")


def _without_layout(text: str, source: str, path: Path, reading: Reading) -> str:
    text = _FOR_A_DEVICE.sub("", text).translate(UNSEEN)
    if "\f" in text:
        pages, heads = without_running_heads(text.split("\f"))
        text = "\n".join(page.strip("\n") for page in pages)
        reading.left_out.extend(heads)
    if text.strip() != source.strip():
        reading.note(_LEFT_OUT, path)
    return text.strip()


def read_plain(path: Path, reading: Reading) -> str:
    source = _source(path, reading)
    return _without_layout(source, source, path, reading)


def read_markdown(path: Path, reading: Reading) -> str:
    """Without what a reader never sees. Code, and the marks for headings, lists and emphasis, stay as they are."""

    def shown(match: Any) -> str:
        if match["code"]:
            return str(match[0])
        if match["entity"]:
            return html.unescape(match[0])
        reading.left_out.append(match[0])
        return str(_MARKDOWN.sub(shown, match["words"] or ""))

    source = _source(path, reading)
    return _without_layout(_MARKDOWN.sub(shown, source), source, path, reading)
