"""The publisher's folder: the secret key, the texts and their sites, the commitment, and the copies."""

import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import regex
from pydantic import ValidationError

from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.runs.outputs import MARKS, SECRET_KEY
from fourworld._families.errors import InputError
from fourworld._families.files import each_line, read_bytes, read_text, replacing
from fourworld._families.marks.coins import KEY_BYTES, Copy, checkable_commitments, commitments
from fourworld._families.marks.sites import MarkedText
from fourworld._families.records import Record, write_records

RESTORE = "Restore the folder from your backup."
_HEXADECIMAL = regex.compile(rf"\b[0-9a-f]{{{2 * KEY_BYTES}}}\b")  # a key, or a SHA-256
_PART_OF_A_KEY = regex.compile(rf"[0-9a-f]{{0,{2 * KEY_BYTES - 1}}}".encode())


class Marks(Frozen):
    """What is fixed once coins are drawn. Only further copies may follow."""

    format: Literal[1, 2] = 2
    kind: Literal["marks"] = "marks"
    copies: tuple[str, ...]  # their names, in the order in which they were made
    seals: tuple[str, ...] = ()  # which tell the right key even if no other file is left; format 1 has none
    texts: tuple[MarkedText, ...]


def _write_durably(path: Path, text: str, mode: int = 0o666) -> None:
    """Whole or not at all, and on the disk before any copy is: without these files, a copy proves nothing."""
    with replacing(path) as temporary:
        temporary.touch(mode)
        with temporary.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())


def _records(copy: Copy, texts: Sequence[MarkedText]) -> list[Record]:
    return [Record(text.id, copy.worded(text)) for text in texts]


def _holds(path: Path, records: Sequence[Record]) -> bool:
    try:
        rows = [json.loads(line) for line in each_line(path) if line.strip()]
    except (InputError, ValueError, RecursionError):
        return False
    return rows == [{"id": record.id, "text": record.text} for record in records]


class MarksFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.key_path, self.marks_path = path / SECRET_KEY, path / MARKS
        self.table_path, self.commitment_path = path / "sites.csv", path / "commitment.txt"

    def copy_path(self, name: str) -> Path:
        return self.path / "copies" / f"{name}.jsonl"

    def marks(self) -> Marks:
        if not self.marks_path.is_file():
            raise InputError(f"{self.path}: has no marks.json. Give the --out folder of `fourworld mark --copies`.")
        try:
            return Marks.model_validate_json(read_bytes(self.marks_path))
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{self.marks_path}: is damaged, or of a newer format ({cause}). {RESTORE}") from error

    def committed(self) -> list[str]:
        return _HEXADECIMAL.findall(read_text(self.commitment_path)) if self.commitment_path.is_file() else []

    def copies(self, marks: Marks) -> tuple[Copy, ...]:
        """With their keys, once these are found to fit the marks, every commitment, and every copy in the folder."""
        copies = self._keyed(marks.copies)
        seals = tuple(copy.seal for copy in copies)
        if not set(self.committed()) <= set(checkable_commitments(marks.texts, seals, copies)):
            raise InputError(
                f"{self.commitment_path}: does not fit {SECRET_KEY} and {MARKS}, so one of them has changed. {RESTORE}"
            )
        if marks.seals and marks.seals != seals:
            raise InputError(f"{self.key_path}: does not fit {MARKS}, so one of them has changed. {RESTORE}")
        for copy in copies:
            path = self.copy_path(copy.name)
            if path.exists() and not _holds(path, _records(copy, marks.texts)):
                raise InputError(
                    f"{path}: is not the copy that {SECRET_KEY} gives for {copy.name!r}. If the key was replaced, "
                    "restore it from your backup. If the file was swapped, emptied or edited, find out what that "
                    "channel received, and move the file away: `fourworld mark` then writes it anew."
                )
        return copies

    def check_has_only(self, names: Sequence[str]) -> None:
        """A copy that the marks do not name may be of another key, and no commitment may seem to cover it."""
        for path in sorted(self.path.glob("copies/*.jsonl")):
            if path.stem not in names:
                raise InputError(
                    f"{path}: is no copy that {MARKS} names. If it is a marked copy, restore the folder from your "
                    "backup. Otherwise move it, or choose another --out."
                )

    def draw(self, names: Sequence[str], texts: Sequence[MarkedText]) -> str:
        """Gives the commitment. In this order, a run that is stopped at any point is finished by the next one."""
        if not self.marks_path.exists() and self._lacks_key():
            _write_durably(self.key_path, secrets.token_hex(KEY_BYTES) + "\n", mode=0o600)
        copies = self._keyed(names)
        marks = Marks(copies=tuple(names), seals=tuple(copy.seal for copy in copies), texts=tuple(texts))
        _write_durably(self.marks_path, marks.model_dump_json())

        # Earlier commitments stay in the file, since they may have been published.
        commitment, earlier = commitments(texts, marks.seals)[-1], self.committed()
        if commitment not in earlier:
            _write_durably(self.commitment_path, "".join(f"{line}\n" for line in [*earlier, commitment]))
        for copy in copies:
            if not self.copy_path(copy.name).exists():
                write_records(self.copy_path(copy.name), _records(copy, texts))
        return commitment

    def _lacks_key(self) -> bool:
        """A run of format 1 that was stopped could leave part of one, from which no coin can have been drawn."""
        if self.key_path.is_symlink():
            return False
        return not self.key_path.exists() or bool(_PART_OF_A_KEY.fullmatch(read_bytes(self.key_path)))

    def _keyed(self, names: Sequence[str]) -> tuple[Copy, ...]:
        written = read_text(self.key_path).strip() if self.key_path.is_file() else ""
        if not _HEXADECIMAL.fullmatch(written):
            remedy = RESTORE if self.marks_path.exists() else "Move it, or choose another --out."
            raise InputError(f"{self.key_path}: is missing, or is not a key that `fourworld mark` wrote. {remedy}")
        return tuple(Copy.of(name, bytes.fromhex(written)) for name in names)
