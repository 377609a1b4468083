"""The base of what is stored as JSON, and of typed results."""

from pydantic import BaseModel, ConfigDict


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
