"""A command replaces only bytes that it wrote itself. It checks that before it does any work."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fourworld._audit.runs.ledger import CHECKSUMS, Ledger
from fourworld._families.errors import InputError

Paths = Iterable[str | Path | None]  # None stands for an option that was not given

_OF_EVERY_RUN = ("manifest.json", "report.json", "report.html", CHECKSUMS)
_STUDY_FIGURES = tuple(f"figures/{plot}-[0-9]*-*.{suffix}" for plot in ("arm", "sweep") for suffix in ("svg", "pdf"))
WRITTEN = {  # by the command that writes them
    "audit": (*_OF_EVERY_RUN, "claims.csv", "queries.json"),
    "study": (*_OF_EVERY_RUN, "metrics.csv", "findings.csv", *_STUDY_FIGURES),
    "leakage": (*_OF_EVERY_RUN, "scores.csv", "figures/roc.svg", "figures/roc.pdf"),
    "search": (*_OF_EVERY_RUN, "matches.csv", "passages.csv"),
    "trace": (*_OF_EVERY_RUN, "copies.csv"),
    "extract": (*_OF_EVERY_RUN, "claims.csv"),
}
SECRET_KEY, MARKS = "secret.key", "marks.json"  # in the folder that `mark` writes
_OPENING = re.compile(rb'\{\s*"format":\s*\d+,\s*"kind":\s*"([a-z-]+)"')
_OPENING_BYTES = 256


def check_output_file(out: Path, inputs: Paths, command: str) -> Ledger:
    """For a command that writes one file, through the ledger. `inputs` are the files and folders that it reads."""
    given, ledger = _existing(inputs), Ledger.of_file(out, command)
    _check_replaceable(out, given)
    _check_outside(out, given)
    _check_unedited(out, ledger)
    if not ledger.may_replace(out):
        raise InputError(
            f"{out}: exists, and is not an earlier output that this command can safely replace. "
            "Move or delete it, or choose another --out."
        )
    return ledger


def check_output_folder(out: Path, command: str, inputs: Paths = ()) -> None:
    """For a run folder. `inputs` are the files, and the folders of records, that the run reads."""
    given = _existing(inputs)
    _check_outside(out, given)
    _check_apart_from_marks(out)
    existing = [path for pattern in WRITTEN[command] for path in _matching(out, pattern)]
    for path in existing:
        _check_replaceable(path, given)
    owner = _owner(out)
    if owner not in (None, command):
        raise InputError(f"{out}: holds a run of `{owner}`, which `{command}` would overwrite. Choose another --out.")
    ledger = Ledger.of_run(out)
    for path in existing:
        if path.name != "manifest.json":  # a damaged one is kept aside, and written anew
            _check_unedited(path, ledger)
        is_ledger = path == ledger.path and any(ledger.knows(out / name) for name in WRITTEN[command])
        if owner is None and not is_ledger and not _is_query_file(path):
            raise InputError(
                f"{path}: was not written by `fourworld {command}`, which would overwrite it. "
                "Move it, or choose another --out."
            )


def check_apart_from_reports(out: Path) -> None:
    """For the folder of `mark`, which is secret, while a report's folder is handed over whole."""
    reports = [folder for folder in (out, *out.resolve().parents) if _owner(folder) in WRITTEN]
    if _stated_kind(out / MARKS) != "marks":  # marks that are there already may go on
        reports += [path.parent for path in out.rglob("manifest.json") if _owner(path.parent) in WRITTEN]
    if reports:
        raise InputError(
            f"{out}: would hold the secret key, and {reports[0]} holds a report, whose folder is handed over. "
            "Choose an --out that neither lies in a report's folder nor holds one."
        )


def _check_apart_from_marks(out: Path) -> None:
    """Without the key, the copies beside the marks would still give away their coins."""
    marks = [path.parent for path in out.rglob(SECRET_KEY)]
    marks += [path.parent for path in out.rglob(MARKS) if _stated_kind(path) == "marks"]
    if _owner(out) is None:  # a report that is there already may be written again
        marks += [folder for folder in out.resolve().parents if _stated_kind(folder / MARKS) == "marks"]
    if marks:
        raise InputError(
            f"{marks[0]}: holds the secret key or the marks of `fourworld mark`, and a report's folder is handed over. "
            f"Keep the two apart: {out} may neither lie in that folder nor hold it."
        )


def _existing(inputs: Paths) -> list[Path]:
    return [Path(name) for name in inputs if name and Path(name).exists()]


def _matching(folder: Path, pattern: str) -> list[Path]:
    if "*" in pattern:
        return sorted(folder.glob(pattern))
    path = folder / pattern
    return [path] if path.is_symlink() or path.exists() else []  # a glob may miss a broken link


def _check_replaceable(path: Path, inputs: list[Path]) -> None:
    if path.is_dir() and not path.is_symlink():
        raise InputError(f"{path}: is a folder, and a file has to be written there. Choose another --out.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise InputError(f"{path}: is a link, a pipe or a device, which writing would replace. Choose another --out.")
    if path.exists() and any(path.samefile(other) for other in inputs):
        raise InputError(f"{path}: is an input of this command, and would be overwritten. Choose another --out.")


def _check_unedited(path: Path, ledger: Ledger) -> None:
    if ledger.knows(path) and not ledger.may_replace(path):
        raise InputError(
            f"{path}: has been changed since fourworld wrote it, and would be overwritten. "
            "Move or delete it, or choose another --out."
        )


def _check_outside(out: Path, inputs: list[Path]) -> None:
    """What is written into a folder of inputs would be read as an input the next time, unless it is hidden."""
    for folder in inputs:
        if folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            parts = out.resolve().relative_to(folder.resolve()).parts
            if not any(part.startswith(".") for part in parts):
                raise InputError(f"{out}: would change the input {folder}. Choose an --out outside it.")


def _stated_kind(path: Path) -> str | None:
    """Read from the first bytes, which a file that was cut short still has."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        opening = _OPENING.match(file.read(_OPENING_BYTES))
    return opening[1].decode() if opening else None


def _owner(folder: Path) -> str | None:
    """The command whose run the folder holds."""
    kind = _stated_kind(folder / "manifest.json") or _stated_kind(folder / "report.json")
    return kind.removeprefix("classifier-") if kind else None  # format 1 had such a kind of audit


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None


def _is_query_file(path: Path) -> bool:
    """A dry run writes one, and no manifest."""
    content = _json(path) if path.name == "queries.json" else None
    return isinstance(content, dict) and {"format", "base"} <= content.keys()
