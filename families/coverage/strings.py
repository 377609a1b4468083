"""Every string of a record, at any depth, laid end to end as one text."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from fourworld._families.records.rows import Row, fold

SPOKEN_KEYS = ("prompt", "completion", "content", "value", "text")  # the parts of one conversation
LEAST_TOKEN_IDS = 10  # a shorter list of numbers cannot hold an excerpt
MAX_KEY_CHARACTERS = 80  # as a field is named in a report


class Unread(StrEnum):
    """What may stand for a text, and cannot be searched."""

    NUMBERS = "numbers"
    BYTES = "bytes"


OnUnread = Callable[[Unread, str], None]  # also hears the field's key


class _String(NamedTuple):
    field: str  # such as "messages[2].content"
    key: str  # the last of the field's keys
    text: str


class Layout(NamedTuple):
    """Where each of a record's strings lies in its searched text."""

    fields: tuple[str, ...]
    starts: tuple[int, ...]
    stops: tuple[int, ...]

    def string_at(self, character: int) -> int:
        return bisect_right(self.starts, character) - 1


def _in_object(value: dict[Any, Any], field: str, on_unread: OnUnread) -> Iterator[_String]:
    for key, inner in value.items():
        name = str(key)
        inner_field = f"{field}.{name[:MAX_KEY_CHARACTERS]}" if field else name[:MAX_KEY_CHARACTERS]
        yield from _strings(inner, inner_field, name, on_unread)


def _in_text(text: str, field: str, key: str, on_unread: OnUnread) -> Iterator[_String]:
    """JSON is searched by its strings, and then as it stands, since a claim may itself be JSON."""
    if text.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            yield from list(_strings(json.loads(text), field, key, on_unread))
            key = f"JSON of {key}"
    yield _String(field, key, text)


def _strings(value: Any, field: str, key: str, on_unread: OnUnread) -> Iterator[_String]:
    if isinstance(value, str):
        if value and not value.isspace():
            yield from _in_text(value, field, key, on_unread)
    elif isinstance(value, bytes):  # Parquet's older writers do not mark their strings as text
        try:
            yield from _strings(value.decode(), field, key, on_unread)
        except UnicodeDecodeError:
            on_unread(Unread.BYTES, key)
    elif isinstance(value, dict):
        yield from _in_object(value, field, on_unread)
        yield from _prose_keys(value, field)
    elif isinstance(value, list | tuple):
        if len(value) >= LEAST_TOKEN_IDS and all(type(item) is int for item in value):
            on_unread(Unread.NUMBERS, key)
            return
        for index, item in enumerate(value):
            if not isinstance(item, float):  # an embedding has thousands
                yield from _strings(item, f"{field}[{index}]", key, on_unread)


def _prose_keys(value: dict[Any, Any], field: str) -> Iterator[_String]:
    """A file may map each question to its answer."""
    for key in value:
        if isinstance(key, str) and not (key.isascii() and key.isidentifier()):
            yield _String(f"a key of {field or 'the record'}", "a key", key)


def _in_reading_order(strings: list[_String]) -> list[_String]:
    """Strings of one key follow one another, so that roles and time stamps do not part what was said."""
    by_key: dict[str, list[_String]] = {"": []}
    for string in strings:
        key = fold(string.key)
        by_key.setdefault("" if key in SPOKEN_KEYS else key, []).append(string)
    by_key[""].sort(key=lambda string: not fold(string.field).startswith("prompt"))
    return [string for group in by_key.values() for string in group]


def searched_text(row: Row, on_unread: OnUnread, *, with_keys: bool = True) -> tuple[str, Layout]:
    """Each string is on a line of its own, but a completion continues its prompt, as it does in training."""
    strings = _in_reading_order(list(_strings(row, "", "", on_unread) if with_keys else _in_object(row, "", on_unread)))
    continues_prompt = [fold(string.field) for string in strings[:2]] == ["prompt", "completion"]
    if continues_prompt and (strings[0].text[-1] + strings[1].text[0]).isalnum():
        strings += strings[:2]  # again apart, since joining them made one word of two

    pieces, starts, stops, length = [], [], [], 0
    for number, string in enumerate(strings):
        separator = "" if number == 0 or (number == 1 and continues_prompt) else "\n"
        pieces += [separator, string.text]
        starts.append(length + len(separator))
        length = starts[-1] + len(string.text)
        stops.append(length)
    return "".join(pieces), Layout(tuple(string.field for string in strings), tuple(starts), tuple(stops))
