"""Takes the absolute paths out of a study's settings, for its folder and its plan."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fourworld._shadows.settings import Settings

_PATH_SETTINGS = ("base", "corpus", "generator", "neighbour_model")


def _absolute_paths(value: Any, setting: str = "") -> Iterator[str]:
    if isinstance(value, Settings):
        for name, child in value:
            yield from _absolute_paths(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _absolute_paths(child, setting)
    elif setting in _PATH_SETTINGS and isinstance(value, str) and Path(value).is_absolute():
        yield value


def short_names(specs: Iterable[Settings]) -> dict[str, str]:
    """Each path's last part. Those that share it, as a sweep's checkpoints may, keep enough to tell them apart."""
    paths = {given: Path(given) for spec in specs for given in _absolute_paths(spec)}
    names = {}
    for given, path in paths.items():
        common = os.path.commonpath([other.parent for other in paths.values() if other.name == path.name])
        names[given] = path.relative_to(common).as_posix()
    return names


def renamed(value: Any, names: dict[str, str]) -> Any:
    """Settings, or swept values, with each of those paths replaced by its name."""
    if isinstance(value, Settings):
        changed = {name: new for name, child in value if (new := renamed(child, names)) != child}
        return value.model_copy(update=changed)
    if isinstance(value, dict):
        return {key: renamed(child, names) for key, child in value.items()}
    if isinstance(value, list):
        return [renamed(child, names) for child in value]
    return names.get(value, value) if isinstance(value, str) else value
