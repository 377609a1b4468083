"""Frozen settings, read from TOML or a dict and checked once."""

import datetime
import difflib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError

from fourworld._families.errors import InputError
from fourworld._families.files import read_text
from fourworld._families.memory import InMemory, path_name

MAX_TOML_BYTES = 2**20


class SettingsInMemory(InMemory):
    """A dict that stands in for a TOML file. It is read as that file, so that both are checked alike."""

    def __init__(self, table: Mapping[str, Any], role: str) -> None:
        super().__init__(role)
        self.toml = tomlkit.dumps(self._plain(table, role))

    def as_file(self) -> Iterator[bytes]:
        yield self.toml.encode(errors="backslashreplace")

    def _plain(self, value: Any, key: str) -> Any:
        """TOML has no null, so a setting that is None is left out. To an estimator, None is a value of its own."""
        if isinstance(value, Mapping):
            if key == "parameters" and any(inner is None for inner in value.values()):
                raise InputError(f"{self}: one of the parameters is None. Set that one on the estimator itself.")
            return {str(name): self._plain(inner, str(name)) for name, inner in value.items() if inner is not None}
        if hasattr(value, "tolist"):  # NumPy's arrays and scalars
            value = value.tolist()
        if isinstance(value, list | tuple | range):
            return [self._plain(inner, key) for inner in value]
        if isinstance(value, Path):
            return str(value)
        if not isinstance(value, str | int | float | datetime.date):
            raise InputError(f"{self}: {key} is of type {type(value).__name__}. Give text, a number, a list or a dict.")
        return value


SettingsSource = Path | SettingsInMemory


def settings_source(given: object, role: str) -> SettingsSource:
    """From the argument `role` of a public function."""
    if isinstance(given, Mapping):
        return SettingsInMemory(given, role)
    return Path(path_name(given, role, "Give the path of a TOML file, or a dict of its settings."))


def read_toml(path: SettingsSource) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.toml if isinstance(path, SettingsInMemory) else read_text(path, MAX_TOML_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Write each setting as `name = value`.") from error
    if not table:
        raise InputError(f"{path}: is empty. Write each setting as `name = value`.")
    return table


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Check `values`; an error names `source`, the key and the remedy."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{source}: " + " ".join(map(cls._explain, error.errors()))) from error

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            schema = cls.model_json_schema()
            tables = [schema, *schema.get("$defs", {}).values()]
            known = {name for table in tables for name in table.get("properties", ())}
            name = problem["loc"][-1]
            if name in known:
                return f"The key {key!r} is in the wrong table. Move it."
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(sorted(known))}."
            return f"Unknown key {key!r}. {hint}"
        if problem["type"] == "missing":
            return f"The key {key!r} is missing. Add it."
        message = problem["msg"].removeprefix("Value error, ")
        return f"{key} = {problem['input']!r}: {message}." if key else f"{message}."
