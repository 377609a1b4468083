"""Settings in YAML that the other side wrote."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.files import read_text
from fourworld._shadows.models.hub import first_line

MAX_YAML_CHARACTERS = 100_000


def number_or_text(value: Any) -> Any:
    """YAML 1.1 reads 1e-5 as text, and the trainers take it for a number."""
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value


def parse_yaml(text: str, path: Path) -> dict[str, Any]:
    import yaml

    try:
        if len(text) > MAX_YAML_CHARACTERS:
            raise ValueError(f"it is longer than the limit of {MAX_YAML_CHARACTERS:,} characters")
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("it uses aliases, which can expand without limit")
        table = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: its YAML cannot be read ({first_line(error)}). Read the file yourself.") from error
    return {str(key): number_or_text(value) for key, value in table.items()} if isinstance(table, dict) else {}


def read_yaml(path: Path) -> dict[str, Any]:
    return parse_yaml(read_text(path, 2**20), path)
