"""The base of what is stored as JSON, and of typed results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from fourworld._families.records import Record, records_sha256

USUAL_UNREAD_SHARE = 0.1  # norms, biases and position embeddings, which are never read, stay under it


def without_folders(name: str) -> str:
    """A run's folder is handed over, and an absolute path would give away names of users, clients and machines."""
    return Path(name).name if Path(name).is_absolute() else name


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Notice(Frozen):
    """A warning in a report. Programs match on `kind`."""

    kind: str
    message: str

    @classmethod
    def of_skipped(cls, sentences: Iterable[str]) -> tuple[Self, ...]:
        """From what the readers of records say that they left out."""
        return tuple(cls(kind="input-skipped", message=sentence) for sentence in sentences)

    @classmethod
    def of_unread(cls, observation: Mapping[str, Any]) -> tuple[Self, ...]:
        """From what the reader of weights says that it left out."""
        (share,) = observation.get("unread", [0])
        if share <= USUAL_UNREAD_SHARE:
            return ()
        message = (
            f"Of the weights that differ from the base's, {share:.0%} are of a kind that cannot be read, as are an "
            "encoder's and a vision tower's. A trace that lies only there would be missed."
        )
        return (cls(kind="weights-unread", message=message),)


class FileHash(Frozen):
    name: str  # within the folder; empty if the exhibit is this one file
    size: NonNegativeInt  # in bytes
    sha256: str  # as `sha256sum` gives it


class Exhibit(Frozen):
    """Something that was examined."""

    role: str
    name: str
    sha256: str  # of the file, if it is one; otherwise a fingerprint of the records or of the model
    records: int | None = None
    files: tuple[FileHash, ...] = Field(default=(), repr=False)

    @classmethod
    def of(cls, role: str, name: str, records: Sequence[Record]) -> Self:
        return cls(role=role, name=name, sha256=records_sha256(records), records=len(records))


def is_absent(value: object) -> bool:
    """For a field that only some runs have. The others store no such field, and so keep their hashes."""
    return value is None
