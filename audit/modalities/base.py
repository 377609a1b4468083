"""The seam between the workflows and a kind of record."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import field_serializer

from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import Plan
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice, without_folders
from fourworld._families.records import Fields
from fourworld._families.records.memory import RecordSource
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Source, Trust
from fourworld._shadows.observations import Arrays, QuerySet

MAX_CLAIMS = 5000
SHOWN_IDS = 8


@dataclass(frozen=True)
class Inputs:
    task: str
    files: Mapping[str, RecordSource]  # by role, such as "claims" and "corpus"
    base: str | None
    model: str | None  # where its files are at hand
    recipes: Sequence[Any]
    fields: Fields
    trust: Trust
    outputs_only: bool = False  # the weights are not to be read
    objects: Mapping[str, Any] = field(default_factory=dict)  # by name, a base or a model that was given in memory
    own_training: bool = False  # the user's functions build the shadows, so a classifier needs no architecture
    has_shadows: bool = True


class QueryFile(Frozen):
    """What the auditor sends to the model's owner. The order of the queries does not tell their roles."""

    format: Literal[1, 2] = 2
    task: str = "causal_lm"
    base: str

    @field_serializer("base")
    def _named_without_its_folders(self, base: str) -> str:
        return without_folders(base)

    @abstractmethod
    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        """That answers the queries. Refuses a model that would read them otherwise."""

    def of_outputs_only(self) -> Self:
        """Without the queries that only the model's weights can answer."""
        return self


class Modality(ABC):
    """Making one reads the records as the model does, and checks the models. It trains nothing."""

    MANIFEST: ClassVar[type[AuditManifest]]
    QUERY_FILE: ClassVar[type[QueryFile]]
    READS_BASE: ClassVar[bool] = False  # whether a model's answers are compared with its base's. Else it needs shadows

    base: Source

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.recipes = inputs, list(inputs.recipes)  # with what the models and the corpus settle
        self.exhibits: list[Exhibit] = []
        self.notices: list[Notice] = []

    @abstractmethod
    def plan(self, seed: int, alpha: float) -> Plan[Any]:
        """Cast the records in an audit's roles."""

    @abstractmethod
    def audited(self, asked: QuerySet[Any], recipe: Any) -> tuple[Job, Exhibit]:
        """The job that observes the model's own files."""

    @abstractmethod
    def query_file(self, asked: QuerySet[Any]) -> QueryFile: ...

    @abstractmethod
    def are_answers(self, arrays: Arrays, asked: QuerySet[Any]) -> bool:
        """Whether arrays from the other side have the form of an observation of these queries."""


def naming(kind: str, text: str, ids: Sequence[str]) -> list[Notice]:
    """One warning on some records, or none if there are no such records."""
    more = f" and {len(ids) - SHOWN_IDS} more" if len(ids) > SHOWN_IDS else ""
    return [Notice(kind=kind, message=f"{text}: {', '.join(ids[:SHOWN_IDS])}{more}.")] if ids else []
