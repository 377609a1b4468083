"""HTML pages that open offline: no script, and nothing fetched."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fourworld._audit.findings import text
from fourworld._audit.metrics.bootstrap import Rate
from fourworld._audit.report.outline import sheets
from fourworld._shadows.design import World

WORLD_COLOURS = dict(zip(World, ("#6b7280", "#d55e00", "#0072b2", "#009e73"), strict=True))  # Okabe and Ito's
WORLD_LINES = dict(zip(World, (":", "--", "-", "-."), strict=True))  # for a page in black and white
WORLD_NAMES = dict(zip(World, ("nothing related", "only relatives", "the record", "record and relatives"), strict=True))
HEAD_CHARACTERS = 90  # two lines of half a page's width


def running_head(head: str) -> str:
    """A CSS string for a page's margin. Only letters and digits go unescaped, so a name cannot end the string."""
    line = text.one_line(head)
    if len(line) > HEAD_CHARACTERS:
        half = HEAD_CHARACTERS // 2
        line = f"{line[:half]}…{line[-half:]}"
    escaped = "".join(character if character.isalnum() else f"\\{ord(character):x} " for character in line)
    return f'"{escaped}"'


def misses(power: Rate) -> Rate:
    return Rate(value=1 - power.value, low=1 - power.high, high=1 - power.low, k=power.n - power.k, n=power.n)


def _shown(value: Any) -> Any:
    return text.visible(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    """It keeps the templates that it has compiled."""
    environment = Environment(
        loader=PackageLoader("fourworld._audit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (text.percent, text.percent_with_interval, text.number, text.number_with_interval, text.p_value)
    environment.filters |= {function.__name__: function for function in (*formats, running_head, misses, sheets)}
    return environment


def render(template: str, **values: Any) -> str:
    page = _environment().get_template(template)
    return page.render(worlds=list(World), world_colours=WORLD_COLOURS, world_names=WORLD_NAMES, **values)
