"""A recipe in the making: values with their sources, and what has to be said beside them."""

import reprlib
import textwrap
from dataclasses import dataclass, field
from typing import Any

from fourworld._shadows.recipe import Recipe

MAX_VALUE_CHARACTERS = 50_000
MAX_COMMENT_CHARACTERS = 1000
MAX_DEPARTURES = 50
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def printable(text: str) -> str:
    """One line of limited length, in which control characters are spelled out."""
    cut = text if len(text) <= MAX_COMMENT_CHARACTERS else text[:MAX_COMMENT_CHARACTERS] + "..."
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in cut)


def brief(value: Any) -> str:
    """A value of any size and depth, in a few words."""
    shortener = reprlib.Repr()
    shortener.maxlevel, shortener.maxstring = 2, 80
    try:
        return shortener.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a huge number"


def _escaped(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    return letter if letter.isprintable() else f"\\U{ord(letter):08X}"


def literal(value: Any) -> str:
    """As TOML. tomlkit would leave C1 controls and bidirectional overrides as they are, and a terminal obeys them."""
    if isinstance(value, str):
        value.encode()  # a lone surrogate has no place in TOML, and raises a ValueError here
        return '"' + "".join(map(_escaped, value)) + '"'
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{literal(key)} = {literal(item)}" for key, item in value.items()) + " }"
    if isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError("TOML's integers have 64 bits")
    return str(value).lower()


def comment(text: str, first: str = "# ", rest: str = "# ") -> list[str]:
    options: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}
    return textwrap.wrap(printable(text), 120, initial_indent=first, subsequent_indent=rest, **options)


def _table(values: dict[str, Any]) -> dict[str, Any]:
    """With keys such as lora.rank in a table of their own."""
    table = {key: value for key, value in values.items() if not key.startswith("lora.")}
    if lora := {key.removeprefix("lora."): value for key, value in values.items() if key.startswith("lora.")}:
        table["lora"] = lora
    return table


@dataclass(frozen=True)
class Setting:
    value: Any
    source: str
    stated: bool = True  # False for an assumption, which no recipe contradicts


@dataclass
class Draft:
    settings: dict[str, Setting] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    not_imitated: dict[str, str] = field(default_factory=dict)  # as in a recipe
    steps: int | None = None  # that these weights were trained for
    size_range: tuple[int, int] | None = None  # the least and the most that train_size, or train_tokens, can be

    def put(self, key: str, value: Any, source: str, *, stated: bool = True) -> None:
        """Take the value if a recipe can hold it, and otherwise say that it was left out."""
        if value is None:
            return
        try:
            if isinstance(value, list) and sum(len(item) for item in value if isinstance(item, str)) > 2**20:
                raise ValueError("too long")
            Recipe.model_validate(_table({key: value}))
            if len(literal(value)) > MAX_VALUE_CHARACTERS:
                raise ValueError("too long")
        except ValueError:
            self.depart(key, f"{key} = {brief(value)} ({source}): a recipe cannot hold this value.")
        else:
            self.settings[key] = Setting(value, source, stated)

    def depart(self, name: str, sentence: str) -> None:
        """Note something that the shadows cannot imitate. Of two files that state it, the first is cited."""
        if len(self.not_imitated) >= MAX_DEPARTURES:
            name, sentence = "others", "There are further settings of this kind. Read the trainer's files."
        self.not_imitated.setdefault(printable(name), printable(sentence))

    def get(self, key: str, default: Any = None) -> Any:
        return self.settings[key].value if key in self.settings else default

    def recipe(self) -> Recipe:
        return Recipe.parse(_table({key: setting.value for key, setting in self.settings.items()}), "the recipe")

    def toml(self, title: str) -> str:
        lines = comment(title)
        for remark in self.remarks:
            lines += comment(remark)
        if self.unknown:
            lines += ["#", "# Not known:"]
        for sentence in self.unknown:
            lines += comment(sentence, "# - ", "#   ")
        if self.not_imitated:
            lines += ["", "# Not imitated by the shadows. An audit's report says so."]
        for name, sentence in self.not_imitated.items():  # under a heading, the table would swallow any later key
            lines.append(f"not_imitated.{literal(name)} = {literal(sentence)}")
        lines.append("")
        lora_keys = [key for key in self.settings if key.startswith("lora.")]
        for key in self.settings:
            if key not in lora_keys:
                lines += self._lines(key)
        if lora_keys:
            lines += ["", "[lora]"]
        for key in lora_keys:
            lines += self._lines(key)
        return "\n".join(lines) + "\n"

    def _lines(self, key: str) -> list[str]:
        setting = self.settings[key]
        assignment = f"{key.removeprefix('lora.')} = {literal(setting.value)}"
        source = setting.source if setting.stated else f"assumed: {setting.source}"
        line = f"{assignment}  # {printable(source)}"
        return [line] if len(line) <= 120 else [*comment(source), assignment]
