"""Users' text stays text, and figures read the same everywhere."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import regex

from fourworld._audit.metrics.bootstrap import Estimate

# Control characters, and the marks that reverse the direction of whatever follows them.
_UNSEEN = regex.compile(r"[[\p{Cc}\u202a-\u202e\u2066-\u2069\u2028\u2029]--[\n\t]]", regex.VERSION1)
_BREAKS_AND_MARKS = regex.compile(r"[\n\t\p{Bidi_Control}]")


def _escape(match: regex.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def visible(text: str) -> str:
    """With what a terminal or browser would obey written out as an escape."""
    return _UNSEEN.sub(_escape, text)


def one_line(text: str) -> str:
    """For a terminal or a CSV file, in which a line break inside an id would pass for a line of ours."""
    return _BREAKS_AND_MARKS.sub(_escape, visible(text))


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))  # a spreadsheet would run it
    return one_line(f"'{value}" if is_formula else value)


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]))
    writer.writerow({name: _cell(name) for name in rows[0]})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return out.getvalue()


def percent(share: float) -> str:
    """Never rounds a share that is neither 0 nor 1 to either."""
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.1%}" if 0.995 <= share < 1 else f"{share:.0%}"


def _interval(low: str, high: str) -> str:
    """Ends that round alike say nothing."""
    return "" if low == high else f" [{low}, {high}]"


def percent_with_interval(figure: Estimate) -> str:
    if round(figure.high - figure.low, 2) >= 0.9:  # nearly any rate would fit
        return f"{percent(figure.value)} (too few tests to tell)"
    return percent(figure.value) + _interval(percent(figure.low)[:-1], percent(figure.high)[:-1])


def number(value: float) -> str:
    """An AUC of 0.998 must not read as a perfect attack."""
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.3f}" if 0.995 <= value < 1 else f"{value:.2f}"


def number_with_interval(figure: Estimate) -> str:
    return number(figure.value) + _interval(number(figure.low), number(figure.high))


def p_value(p: float | None) -> str:
    """Rounded up, so that a value above α never reads as α."""
    if p is None:
        return "–"
    if p < 1e-4:
        return "< 0.0001"
    unit = 10 ** (math.floor(math.log10(p)) - 1)
    return f"{math.ceil(round(p / unit, 6)) * unit:.2g}"
