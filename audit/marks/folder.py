"""The publisher's folder: the secret key, the texts and their sites, the commitments, and the copies."""

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import regex
from pydantic import Field, ValidationError

from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.runs.outputs import MARKS, SECRET_KEY
from fourworld._families.errors import InputError
from fourworld._families.files import each_line, read_bytes, read_text, replacing
from fourworld._families.marks.batches import Batch, Channel, Coverage, checkable_commitments, sealed_commitments
from fourworld._families.marks.coins import KEY_BYTES
from fourworld._families.marks.history import History

RESTORE = "Restore the folder from your backup."
_HEXADECIMAL = regex.compile(rf"\b[0-9a-f]{{{2 * KEY_BYTES}}}\b")  # a key, or a SHA-256
_PART_OF_A_KEY = regex.compile(rf"[0-9a-f]{{0,{2 * KEY_BYTES - 1}}}".encode())


class Marks(Frozen):
    """What is fixed once coins are drawn. Only further copies and batches may follow."""

    format: Literal[2] = 2
    kind: Literal["marks"] = "marks"
    copies: tuple[str, ...]  # the channels' names, in the order in which they were made
    batches: tuple[Batch, ...] = Field(min_length=1)

    @cached_property
    def history(self) -> History:
        return History(self.batches)

    @property
    def commitment(self) -> str | None:
        """To all of it. Marks of format 1 have no seals to make one from."""
        return sealed_commitments(self.batches).get(Coverage(len(self.batches), len(self.copies)))


def sealed(batches: Sequence[Batch], channels: Sequence[Channel]) -> tuple[Batch, ...]:
    of_batches = zip(*(channel.seals for channel in channels), strict=True)
    return tuple(replace(batch, seals=seals) for batch, seals in zip(batches, of_batches, strict=True))


def not_the_copy(path: Path, name: str) -> InputError:
    return InputError(
        f"{path}: is not the copy that {SECRET_KEY} gives for {name!r}. If the key was replaced, restore it from your "
        "backup. If the file was swapped, emptied or edited, find out what that channel received, and move the file "
        "away: `fourworld mark` then writes it anew."
    )


def _write_durably(path: Path, text: str, mode: int = 0o666) -> None:
    """Whole or not at all, and on the disk before any copy is: without these files, a copy proves nothing."""
    with replacing(path) as temporary:
        temporary.touch(mode)
        with temporary.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())


def rows_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in each_line(path) if line.strip()]


def _holds_records(path: Path, history: History, channel: Channel) -> bool:
    """The texts of the first batches, each in some version. A run may have been stopped before it wrote the last."""
    try:
        rows = rows_of(path)
    except (InputError, ValueError, RecursionError):
        return False
    of_texts = list(history.by_id.values())
    if len(rows) > len(of_texts) or not rows:
        return False
    if len(rows) < len(of_texts) and of_texts[len(rows)][0].batch == of_texts[len(rows) - 1][0].batch:
        return False
    return all(
        any(row == {"id": version.id, "text": history.worded(version, channel)} for version in reversed(versions))
        for row, versions in zip(rows, of_texts, strict=False)
    )


class MarksFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.key_path, self.marks_path = path / SECRET_KEY, path / MARKS
        self.commitment_path, self.copies_path = path / "commitment.txt", path / "copies"
        self.page_path, self.proposal_path = path / "review.html", path / ".proposal.json"

    def table_path(self, batch: int) -> Path:
        return self.path / (f"sites-{batch + 1}.csv" if batch else "sites.csv")

    def records_path(self, name: str) -> Path:
        return self.copies_path / f"{name}.jsonl"

    def marks(self) -> Marks:
        if not self.marks_path.is_file():
            raise InputError(f"{self.path}: has no marks.json. Give the --out folder of `fourworld mark --copies`.")
        try:
            stored = json.loads(read_bytes(self.marks_path))
            if stored["format"] == 1:
                stored = {"copies": stored["copies"], "batches": [{"texts": stored["texts"]}]}
            marks = Marks.model_validate(stored)
            marks.history  # noqa: B018 - it finds a kept site that no batch has
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
            raise InputError(f"{self.marks_path}: is damaged, or of a newer format ({cause}). {RESTORE}") from error
        if not marks.copies:
            raise InputError(f"{self.marks_path}: names no copy. {RESTORE}")
        return marks

    def committed(self) -> list[str]:
        return _HEXADECIMAL.findall(read_text(self.commitment_path)) if self.commitment_path.is_file() else []

    def channels(self, marks: Marks) -> tuple[Channel, ...]:
        """With their keys, once these are found to fit the marks, every commitment, and every copy of records."""
        channels = self.keyed(marks.copies, len(marks.batches))
        batches = sealed(marks.batches, channels)
        if not set(self.committed()) <= set(checkable_commitments(batches, channels)):
            raise InputError(
                f"{self.commitment_path}: does not fit {SECRET_KEY} and {MARKS}, so one of them has changed. {RESTORE}"
            )
        if marks.batches[0].seals and marks.batches != batches:
            raise InputError(f"{self.key_path}: does not fit {MARKS}, so one of them has changed. {RESTORE}")
        for channel in channels:
            path = self.records_path(channel.name)
            if path.exists() and not _holds_records(path, marks.history, channel):
                raise not_the_copy(path, channel.name)
        return channels

    def check_has_only(self, names: Sequence[str]) -> None:
        """A copy that the marks do not name may be of another key, and no commitment may seem to cover it."""
        for path in sorted(self.copies_path.glob("[!.]*")):
            is_copy = path.is_dir() or path.suffix == ".jsonl"
            if is_copy and (path.name if path.is_dir() else path.stem) not in names:
                raise InputError(
                    f"{path}: is no copy that {MARKS} names. If it is a marked copy, restore the folder from your "
                    "backup. Otherwise move it, or choose another --out."
                )

    def make_key(self) -> None:
        """A run of format 1 that was stopped could leave part of one, from which no coin can have been drawn."""
        if self.marks_path.exists() or self.key_path.is_symlink():
            return
        if not self.key_path.exists() or _PART_OF_A_KEY.fullmatch(read_bytes(self.key_path)):
            _write_durably(self.key_path, secrets.token_hex(KEY_BYTES) + "\n", mode=0o600)

    def commit(self, marks: Marks, earlier: Marks | None) -> None:
        """Before any copy is written. In this order, a run that is stopped at any point is finished by the next."""
        if earlier:
            self._add_commitment(earlier.commitment)
        _write_durably(self.marks_path, marks.model_dump_json())
        self._add_commitment(marks.commitment)

    def _add_commitment(self, commitment: str | None) -> None:
        """Earlier ones stay in the file, since they may have been published."""
        committed = self.committed()
        if commitment and commitment not in committed:
            _write_durably(self.commitment_path, "".join(f"{line}\n" for line in [*committed, commitment]))

    def keyed(self, names: Sequence[str], batches: int) -> tuple[Channel, ...]:
        written = read_text(self.key_path).strip() if self.key_path.is_file() else ""
        if not _HEXADECIMAL.fullmatch(written):
            remedy = RESTORE if self.marks_path.exists() else "Move it, or choose another --out."
            raise InputError(f"{self.key_path}: is missing, or is not a key that `fourworld mark` wrote. {remedy}")
        return tuple(Channel.of(name, bytes.fromhex(written), batches) for name in names)
