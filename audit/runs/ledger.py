"""Which bytes a command wrote. Only a hash can tell an output from the same file after its user has edited it."""

import filecmp
import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from fourworld._families.errors import InputError
from fourworld._families.files import LEDGERS, file_sha256, make_folder, read_bytes, write_bytes, writing

CHECKSUMS = "report.sha256"  # the ledger of a run folder
ISSUED = "issued"  # the subfolder for the reports of earlier releases
EARLIER = "earlier"  # the subfolder for other files that stood in an output's way
_HASH_CHARACTERS = 64


@dataclass(frozen=True)
class Ledger:
    """The SHA-256 of each output in a folder, as `sha256sum` lists them."""

    folder: Path
    path: Path

    @classmethod
    def of_run(cls, folder: Path) -> Self:
        return cls(folder, folder / CHECKSUMS)

    @classmethod
    def of_file(cls, output: Path, command: str) -> Self:
        """Each file has its own, so that commands can write into one folder at once."""
        name = hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]
        return cls(output.parent, output.parent / LEDGERS / f"{command}-{name}.sha256")

    def knows(self, output: Path) -> bool:
        """Whether a file of this name has been written."""
        return any(line[_HASH_CHARACTERS:] == self._ending(output) for line in self._lines())

    def lists(self, output: Path) -> bool:
        """Whether the file is as it was written."""
        return self._line(output, output) in self._lines()

    def may_replace(self, output: Path) -> bool:
        return not output.is_file() or not output.stat().st_size or self.lists(output)

    @contextmanager
    def writing(self, output: Path) -> Iterator[Any]:
        with writing(output, partial(self._admit, output)) as file:
            yield file
        others = [line for line in self._lines() if line[_HASH_CHARACTERS:] != self._ending(output)]
        self._save([*others, self._line(output, output)])

    def write(self, output: Path, data: bytes) -> None:
        with self.writing(output) as file:
            file.write(data)

    def _ending(self, output: Path) -> bytes:
        return b"  " + b" ".join(os.fsencode(output.relative_to(self.folder).as_posix()).splitlines())

    def _line(self, output: Path, content: Path) -> bytes:
        return file_sha256(content).encode() + self._ending(output)

    def _lines(self) -> list[bytes]:
        return read_bytes(self.path).splitlines() if self.path.is_file() else []

    def _save(self, lines: list[bytes]) -> None:
        by_name = sorted(lines, key=lambda line: line[_HASH_CHARACTERS:])
        write_bytes(self.path, b"".join(line + b"\n" for line in by_name))

    def _admit(self, output: Path, whole: Path) -> None:
        """Both versions are listed while one replaces the other, so that a killed run leaves no unlisted output."""
        self._save([*self._lines(), self._line(output, whole)])
        if not self.may_replace(output):
            self._keep(output)

    def _keep(self, output: Path) -> None:
        """It was edited while the command worked, or it comes from a release that kept no ledger."""
        copies = (issued / output.relative_to(self.folder) for issued in self.folder.glob(f"{ISSUED}/*"))
        if any(copy.is_file() and filecmp.cmp(copy, output, shallow=False) for copy in copies):
            return
        earlier = self.folder / EARLIER
        if earlier.is_symlink():
            raise InputError(f"{earlier}: is a link, and {output.name} has to be kept there. Move the link away.")
        make_folder(earlier)
        names = (output.name if number == 1 else f"{number}-{output.name}" for number in count(1))
        output.rename(next(earlier / name for name in names if not (earlier / name).exists()))
        warnings.warn(f"Files that may not be fourworld's own were moved to {earlier}, and not replaced.", stacklevel=1)
