"""Signs that a training set was cut short, although each file that is there can be read.

The files' names and sizes show some. The others take a look at the files themselves, which a search stores.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path

from fourworld._families.files import last_bytes, visible_files
from fourworld._families.records.arrow import has_closing_mark
from fourworld._families.records.documents import DOCUMENTS
from fourworld._families.records.formats import READERS, format_of

ROW_FORMATS = READERS.keys() - DOCUMENTS.keys()
TAIL_BYTES = 8
_SHARD = re.compile(r"(?P<name>.*?)(?P<number>[0-9]+)[-_]of[-_](?P<count>[0-9]+)")  # train-00002-of-00008.parquet


class Damage(StrEnum):
    BROKEN_LINK = "broken link"
    NO_LINE_END = "no line end"
    NO_CLOSING_MARK = "no closing mark"


_CLAUSES = {
    Damage.BROKEN_LINK: "is a link to a file that is missing",
    Damage.NO_LINE_END: "does not end with a line end",
    Damage.NO_CLOSING_MARK: "does not end with Arrow's closing mark",
}


def _name(file: Path, path: Path) -> str:
    name = file.name if file == path else file.relative_to(path).as_posix()
    return name.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8


def file_sizes(path: Path) -> dict[str, int]:
    files = visible_files(path, with_hidden=True) if path.is_dir() else [path]
    return {_name(file, path): file.stat().st_size for file in files}


def damaged_files(path: Path) -> dict[str, Damage]:
    skipped: list[Path] = []
    files = visible_files(path, lambda _, file: skipped.append(file), with_hidden=True) if path.is_dir() else [path]
    damaged = {link: Damage.BROKEN_LINK for link in skipped if format_of(link) in READERS and not link.exists()}
    damaged |= {file: damage for file in files if file.stat().st_size and (damage := _missing_end(file))}
    return {_name(file, path): damaged[file] for file in sorted(damaged)}


def _missing_end(file: Path) -> Damage | None:
    """A file may have been cut before it was compressed. Other formats cannot be parsed if cut inside a record."""
    if format_of(file) == ".arrow" and not has_closing_mark(file):
        return Damage.NO_CLOSING_MARK
    if format_of(file) in (".csv", ".tsv"):
        tail = last_bytes(file, TAIL_BYTES).rstrip(b"\0")  # UTF-16 follows a line end with a zero
        return None if tail.endswith((b"\n", b"\r")) else Damage.NO_LINE_END
    return None


def signs_of_cutting(sizes: Mapping[str, int], damaged: Mapping[str, Damage]) -> Iterator[str]:
    """Each is a clause that begins with a file's name."""
    yield from (f"{name}: {_CLAUSES[damage]}" for name, damage in damaged.items())
    tables = sorted(name for name in sizes if format_of(Path(name)) in ROW_FORMATS)
    yield from (f"{name}: is empty" for name in tables if not sizes[name])
    yield from _missing_shards(map(Path, tables))


def _missing_shards(files: Iterable[Path]) -> Iterator[str]:
    series: dict[tuple[Path, str, int], dict[int, str]] = defaultdict(dict)
    for file in files:
        if shard := _SHARD.match(file.name):
            series[file.parent, shard["name"], int(shard["count"])][int(shard["number"])] = file.as_posix()
    for (_, _, count), shards in series.items():
        if len(shards) < count:
            yield f"{shards[min(shards)]}: is one of {count:,} shards by its name, and the set has {len(shards):,}"
