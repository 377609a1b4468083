r"""Characters that a crawler or an export left spelled out, such as &nbsp;, &#233;, \u00e9, \n and %20."""

import html
import re
from html.entities import html5

import numpy as np

from fourworld._families.words import Places

# A text that was escaped twice has &amp;nbsp; or \\n, and some JSON writers spell & as \u0026.
_ESCAPE = re.compile(
    r"""
    (?=[&\\%]) (?:
        (?: & | (?<!\\) \\++ u0026 ) (?:amp;)*
            (?P<entity> \#[0-9]{1,7};? | \#[xX][0-9a-fA-F]{1,6};? | [a-zA-Z][a-zA-Z0-9]{1,31}; | nbsp )
      | (?<!\\) (?P<utf_16> (?: \\++ u [0-9a-fA-F]{4} ){1,2}? (?<![dD][89abAB]..) )
      | (?<!\\) \\++ U (?P<code_point> 000[0-9a-fA-F]{5} )
      | (?<!\\) \\++ [nrt]
      | (?P<bytes> (?<!\\) (?: \\++ x [0-9a-fA-F]{2} )+ | %[0-7][0-9A-F] | (?: %[89A-F][0-9A-F] )+ )
    )
    """,
    re.VERBOSE,
)
_NOT_HEXADECIMAL = re.compile("[^0-9a-fA-F]")


def _bytes_of(escape: str) -> bytes:
    return bytes.fromhex(_NOT_HEXADECIMAL.sub("", escape))


def _meaning(escape: re.Match[str]) -> str:
    if entity := escape["entity"]:
        is_known = entity.startswith("#") or entity in html5
        return html.unescape(f"&{entity}") if is_known else f"&{entity}"
    if escape["utf_16"]:
        return _bytes_of(escape["utf_16"]).decode("utf-16-be", errors="replace")
    if escape["code_point"]:
        return _bytes_of(escape["code_point"]).decode("utf-32-be", errors="replace")
    if escape["bytes"]:
        try:
            return _bytes_of(escape["bytes"]).decode()
        except UnicodeDecodeError:  # Python prints a no-break space as \xa0, which is its code point
            return _bytes_of(escape["bytes"]).decode("latin-1")
    return "\n"


def unescaped(text: str) -> str:
    may_have_escapes = "&" in text or "\\" in text or "%" in text  # far quicker than the pattern
    return _ESCAPE.sub(_meaning, text) if may_have_escapes else text


def escaped_spans(text: str) -> tuple[Places, Places]:
    """For each character of `unescaped(text)`, where its spelling starts and stops in the text."""
    starts, stops, place = [], [], 0
    for escape in _ESCAPE.finditer(text):
        plain, length = np.arange(place, escape.start()), len(_meaning(escape))
        starts += [plain, np.full(length, escape.start())]
        stops += [plain + 1, np.full(length, escape.end())]
        place = escape.end()
    rest = np.arange(place, len(text))
    return np.concatenate([*starts, rest]), np.concatenate([*stops, rest + 1])
