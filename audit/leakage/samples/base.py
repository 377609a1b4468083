"""The records that are tested, and how the model is asked about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fourworld._audit.leakage.manifest import Span
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._families.miner import Family
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays, Continuation, QuerySet


@dataclass(frozen=True)
class Direct:
    """A model that answers without a job. It has no files, so its answers are its fingerprint."""

    ask: Callable[[Runner], tuple[Arrays, Exhibit]]
    notes: Sequence[str] = ()  # for a dry run


Asking = Callable[[QuerySet[Tokens]], Job | Direct]


@dataclass(frozen=True)
class Language:
    """What it takes to ask a language model about other texts than the records."""

    tokenizer: Tokenizer
    rows: Mapping[Tokens, Row]  # of the records that stand in a prompt or a template
    source: ModelSource | None  # the model's files, or else its base's
    asked: QuerySet[Tokens]  # about the records
    asking: Asking


@dataclass
class Sample:
    task: str
    scores: list[str]  # the attacks
    ids: list[str]
    members: list[bool]
    subjects: list[Subject]
    families: Sequence[Family[Any]]  # their ids are places in the sample
    appearance: Any  # what a classifier without the model reads: texts, or rows of numbers
    model: Job | Direct
    exhibits: list[Exhibit]  # a job's model comes first
    notices: list[Notice]
    base: Job | None = None
    language: Language | None = None
    spans: Sequence[tuple[Span, ...]] = ()  # of each record, for a causal LM
    continuations: Sequence[Continuation] = ()  # one for each of those, where the model has files
    classes: tuple[str, ...] = ()
    folder_columns: tuple[int, ...] | None = None  # of each class, if the model may have them in another order
    texts: Texts | None = None  # it holds the corpus, if there is one for shadow transfer
    in_process: bool = False  # the model is the caller's object, which no worker can be sent

    @property
    def jobs(self) -> list[Job]:
        return [job for job in (self.model, self.base) if isinstance(job, Job)]

    def labelled_sides(self) -> list[list[tuple[int, int]]]:
        """The query and the label of each member that has one, and of each such non-member."""
        sides: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
        for subject, is_member in zip(self.subjects, self.members, strict=True):
            if subject.label is not None:
                sides[is_member].append((subject.query, subject.label))
        return list(sides.values())


def counting(kind: str, count: int, text: str) -> list[Notice]:
    return [Notice(kind=kind, message=f"{count} records {text}.")] if count else []
