"""A folder's pages, tables and figures against its report.json."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fourworld._audit.findings.text import csv_text, one_line
from fourworld._audit.runs.editions import report_versions
from fourworld._audit.runs.issued import written_files
from fourworld._audit.runs.ledger import CHECKSUMS, Ledger
from fourworld._audit.runs.migrations import format_2
from fourworld._audit.runs.migrations.tables import TABLES
from fourworld._audit.verification.reports import StatedReport
from fourworld._families.errors import InputError
from fourworld._families.files import MAX_FILE_BYTES, read_bytes

_FIGURE_IN_A_PAGE = re.compile(rb"data:image/svg\+xml;base64,[A-Za-z0-9+/=]*")
_NO_RENDERINGS = ("manifest.json", "queries.json", CHECKSUMS)


@dataclass
class Renderings:
    """The files of a report, by how much is known of each."""

    checked: list[str] = field(default_factory=list)  # it says what report.json says
    as_issued: list[str] = field(default_factory=list)  # other software made it, and it has the listed checksum
    unchecked: list[str] = field(default_factory=list)


def check_renderings(stated: StatedReport, rendered: Mapping[str, bytes]) -> Renderings:
    """For today's edition of the findings, against what this release renders of the stated report."""
    same_matplotlib = stated.content["versions"].get("matplotlib") == report_versions()["matplotlib"]
    folder, renderings = stated.path.parent, Renderings()
    for name, expected in rendered.items():
        stored, is_figure = _read(folder / name), name.startswith("figures/")
        if stored == expected or (not same_matplotlib and _same_but_for_figures(stored, expected)):
            renderings.checked.append(name)
        else:
            is_reworded = stated.is_older and (is_figure or name == "report.html")
            _require(is_reworded or (is_figure and not same_matplotlib), folder / name)
            renderings.as_issued.append(name)
    _check_checksums(folder, rendered)
    return renderings


def check_older_renderings(stated: StatedReport, kind: str) -> Renderings:
    """For an earlier edition of the findings, of which this release can render nothing."""
    folder, checked = stated.path.parent, ["report.json"]
    names = [path.relative_to(folder).as_posix() for path in written_files(folder) if path.name not in _NO_RENDERINGS]
    _require(stated.content["manifest_sha256"].encode() in _read(folder / "report.html"), folder / "report.html")
    if stated.editions.findings > format_2.EDITION:
        _check_checksums(folder, names)
        return Renderings(checked, as_issued=[name for name in names if name not in checked])
    for name, rows_of in TABLES[kind].items():
        _require(_has_rows(_read(folder / name), rows_of(stated.content)), folder / name)
        checked.append(name)
    return Renderings(checked, unchecked=[name for name in names if name not in checked])


def _require(agrees: bool, path: Path) -> None:
    if not agrees:
        raise InputError(
            f"{path}: is missing, or does not say what report.json says. Do not rely on it. "
            "Once it is moved away, `fourworld report` writes it anew."
        )


def _read(path: Path) -> bytes:
    _require(path.is_file(), path)
    return read_bytes(path)


def _check_checksums(folder: Path, names: Iterable[str]) -> None:
    _read(folder / CHECKSUMS)  # to name it, if it is missing
    for name in names:
        _require((folder / name).is_file() and Ledger.of_run(folder).lists(folder / name), folder / name)


def _same_but_for_figures(stored: bytes, expected: bytes) -> bool:
    return _FIGURE_IN_A_PAGE.sub(b"", stored) == _FIGURE_IN_A_PAGE.sub(b"", expected)


def _cells(table: str) -> list[list[str]]:
    """The first release escaped fewer characters."""
    csv.field_size_limit(MAX_FILE_BYTES - 1)
    return [list(map(one_line, row)) for row in csv.reader(io.StringIO(table, newline=""))]


def _has_rows(table: bytes, rows: Iterable[Mapping[str, Any]]) -> bool:
    """In the columns that the table has."""
    stored = _cells(table.decode(errors="replace"))
    if not stored:
        return False
    expected = [{column: row.get(column.removeprefix("'")) for column in stored[0]} for row in rows]
    return stored[1:] == (_cells(csv_text(expected))[1:] if expected else [])
