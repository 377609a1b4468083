"""The seam between the workflows and a kind of record."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import field_serializer

from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import Plan
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice, without_folders
from fourworld._families.errors import InputError
from fourworld._families.records import Fields
from fourworld._families.records.memory import RecordSource
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Source, Trust
from fourworld._shadows.observations import WEIGHT_FORMS, Arrays, QuerySet, WeightQuery

MAX_CLAIMS = 5000
SHOWN_IDS = 8
READING_TYPES = {"reading": np.float32, "form": np.int64}

S = TypeVar("S", bound=Source)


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
    weights: WeightQuery | None = None  # asks for a reading of the weights too, against this base:
    base_sha256: str = ""

    @field_serializer("base")
    def _named_without_its_folders(self, base: str) -> str:
        return without_folders(base)

    @abstractmethod
    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        """That answers the queries. Refuses a model that would read them otherwise."""

    def of_outputs_only(self) -> Self:
        """Without the queries that only the model's weights can answer."""
        return self.model_copy(update={"weights": None})

    def auditors_base(self, given: str | None, find: Callable[[str], S]) -> S:
        """The model's weights are compared with the very ones that the auditor's shadows start from."""
        name = given or self.base
        remedy = f"Give the auditor's copy of {self.base} as --base, or answer without the weights by --outputs-only."
        try:
            base = find(name)
        except InputError as error:
            raise InputError(
                f"The queries ask for a reading of the weights against the base. {error} {remedy}"
            ) from error
        if base.sha256 != self.base_sha256:
            raise InputError(f"{name}: its files are not those of the base that the queries were written for. {remedy}")
        return base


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


def has_known_form(arrays: Arrays) -> bool:
    return arrays["form"].tolist() in [[form] for form in range(len(WEIGHT_FORMS))]


def naming(kind: str, text: str, ids: Sequence[str]) -> list[Notice]:
    """One warning on some records, or none if there are no such records."""
    more = f" and {len(ids) - SHOWN_IDS} more" if len(ids) > SHOWN_IDS else ""
    return [Notice(kind=kind, message=f"{text}: {', '.join(ids[:SHOWN_IDS])}{more}.")] if ids else []
