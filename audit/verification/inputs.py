"""The files that a run is said to have read, against the hashes that it took of them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fourworld._audit.runs.exhibits import as_file, files_of, name_within
from fourworld._audit.runs.frozen import Exhibit, FileHash
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._families.memory import InMemory
from fourworld._families.records.memory import Records, record_source
from fourworld._shadows.settings import SettingsInMemory

Input = Records | Mapping[str, Any]  # a path, records, or a dict of settings


@dataclass
class CheckedInputs:
    checked: list[str] = field(default_factory=list)  # roles
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_inputs(exhibits: Sequence[Exhibit], given: Sequence[Input], *, find: bool) -> CheckedInputs:
    """Each given input must hold one of the exhibits. With `find`, the others are sought in the current folder."""
    places: dict[Exhibit, Path | InMemory] = {}
    for one in given:
        source = SettingsInMemory(one, "input") if isinstance(one, Mapping) else record_source(one, "input")
        place = source if isinstance(source, InMemory) else Path(source)
        places |= dict.fromkeys(_held_at(place, exhibits), place)
    result = CheckedInputs()
    for exhibit in exhibits:
        if exhibit not in places and find and (found := _in_the_current_folder(exhibit)):
            places[exhibit] = found
        if exhibit in places:
            result.checked.append(exhibit.role)
            result.notes.append(f"Checked: the {exhibit.role}, at {places[exhibit]}.")
        else:
            reason = "Give it as --input" if exhibit.files else "The run recorded no hash of its files"
            result.unchecked.append(exhibit.role)
            result.notes.append(f"Not checked: the {exhibit.role} ({exhibit.name}). {reason}.")
    return result


def _is_same(file: Path | None, recorded: FileHash) -> bool:
    return file is not None and file.stat().st_size == recorded.size and file_sha256(file) == recorded.sha256


def _difference(exhibit: Exhibit, path: Path) -> str | None:
    """The other side wrote the exhibit's names, so they are only looked up among the files that the path holds."""
    if path.is_dir():
        present = {name_within(path, file): file for file in files_of(path, exhibit.role)}
    else:
        present = {"": path} if path.is_file() else {}
    if changed := next((file for file in exhibit.files if not _is_same(present.get(file.name), file)), None):
        return f"{changed.name or 'it'} has changed or gone"
    is_of_records = exhibit.records is not None  # a model's folder may hold more than the model
    if is_of_records and (gained := sorted(present.keys() - {file.name for file in exhibit.files})):
        return f"it has gained {gained[0]}"
    return None


def _held_at(path: Path | InMemory, exhibits: Sequence[Exhibit]) -> list[Exhibit]:
    hashed = [exhibit for exhibit in exhibits if exhibit.files]
    if isinstance(path, Path) and not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not hashed:
        raise InputError(f"{path}: cannot be checked, since this run recorded no hashes of files. Leave out --input.")
    if isinstance(path, InMemory):
        held, causes = [exhibit for exhibit in hashed if exhibit.files == (as_file(path),)], []
    else:
        differences = {exhibit: _difference(exhibit, path) for exhibit in hashed}
        held = [exhibit for exhibit in hashed if not differences[exhibit]]
        namesakes = [exhibit for exhibit in hashed if Path(exhibit.name).name == path.name]
        causes = [f"if it is the {exhibit.role}, {differences[exhibit]}" for exhibit in namesakes]
    if not held:
        cause = causes[0] if causes else "its hashes are not those that the report lists"
        raise InputError(f"{path}: is none of this run's inputs: {cause}. Ask for the files that the run read.")
    return held


def _in_the_current_folder(exhibit: Exhibit) -> Path | None:
    """Under the exhibit's name, unless that leads out of the folder."""
    path = Path(exhibit.name)
    if not exhibit.files or not Path(os.path.realpath(path)).is_relative_to(Path.cwd()) or not path.exists():
        return None
    if difference := _difference(exhibit, path):
        raise InputError(
            f"{path}: is not what the run read as its {exhibit.role}: {difference}. Give the original as --input."
        )
    return path
