"""A report that was issued outlives the release that wrote it, which alone could render it again."""

import json
from pathlib import Path

from fourworld._audit.runs.editions import Editions, todays_editions
from fourworld._audit.runs.ledger import ISSUED
from fourworld._audit.runs.outputs import WRITTEN
from fourworld._families.files import file_sha256, read_bytes, write_bytes


def written_files(folder: Path) -> list[Path]:
    """Those of a run of any kind, but for its store."""
    patterns = {pattern for of_command in WRITTEN.values() for pattern in of_command}
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _is_of_an_earlier_release(report: Path) -> bool:
    try:
        return Editions.of(json.loads(report.read_bytes())["versions"]).is_behind(todays_editions())
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False  # there is no report, or a damaged one


def keep_issued_report(folder: Path) -> None:
    """Copy an earlier release's report, with its manifest, before either is written anew."""
    report = folder / "report.json"
    if not _is_of_an_earlier_release(report):
        return
    kept = folder / ISSUED / file_sha256(report)[:12]
    if (kept / report.name).exists():
        return
    for path in sorted(written_files(folder), key=report.__eq__):  # the report goes last, to show that all are there
        copy = kept / path.relative_to(folder)
        if path.is_file() and not path.is_symlink() and not copy.exists():  # a run that was cut short has copied some
            write_bytes(copy, read_bytes(path))
