"""The other side may have made the folder, so nothing that is read in it may lead elsewhere."""

import os
from pathlib import Path

from fourworld._audit.runs.outputs import WRITTEN
from fourworld._families.errors import InputError

_SUBFOLDERS = ("figures", "store", "store/observations")  # each after the one that holds it


def _check_inside(path: Path, folder: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise InputError(
            f"{path}: is a link to a place outside the folder, which `verify` does not open. Ask for the folder with "
            "the files themselves, as `cp -rL` copies it."
        )


def check_self_contained(folder: Path) -> None:
    for name in _SUBFOLDERS:
        _check_inside(folder / name, folder)
    names = {name for of_command in WRITTEN.values() for name in of_command if "/" not in name}
    paths = [*(folder / name for name in names), *folder.glob("figures/*"), *folder.glob("store/observations/*")]
    for path in sorted(paths):
        _check_inside(path, folder)
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise InputError(f"{path}: is a pipe or a device, and no file of a run. Ask for the folder as written.")
