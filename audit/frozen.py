"""The base of what is stored as JSON, and of typed results."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from families.records import Record, records_sha256


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Notice(Frozen):
    """A warning in a report. Programs match on `kind`."""

    kind: str
    message: str


class Exhibit(Frozen):
    """Something that was examined."""

    role: str
    name: str
    sha256: str
    records: int | None = None

    @classmethod
    def of(cls, role: str, name: str, records: Sequence[Record]) -> Self:
        return cls(role=role, name=name, sha256=records_sha256(records), records=len(records))
