"""What a measurement of leakage stores."""

from typing import Literal, Self

from pydantic import Field

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.scores.readers import Subject
from fourworld._shadows.tasks import TaskName


class Span(Frozen):
    """A part of a record that the model is asked to write. Without the text, a folder keeps only its kind."""

    kind: str
    start: int = 0  # among the text's tokens
    stop: int = 0
    text: str = ""


class Row(Frozen):
    id: str
    member: bool
    subject: Subject
    family: int  # shared by all records that are linked as copies or relatives
    member_relatives: tuple[str, ...]  # of a non-member
    baseline: float  # P(member) from the record alone, out of fold
    quantiles: tuple[float, float] | None = None  # that the quantile attack predicts for its score, out of fold
    spans: tuple[Span, ...] = ()


class TransferShadow(Frozen):
    observation: str
    members: tuple[int, ...]  # places in its query set
    nonmembers: tuple[int, ...]


class Earlier(Frozen):
    """The model before an erasure. Each field is as in the manifest."""

    model: str
    continued: str | None
    top_k: int | None
    scores: tuple[str, ...]
    own_scores: dict[str, tuple[float, ...]]


class LeakageManifest(Manifest):
    kind: Literal["leakage"] = "leakage"
    task: TaskName
    scores: tuple[str, ...]
    fail_above: float | None
    fail_above_tpr: float | None = None
    fail_above_extracted: float | None = None
    erasure_alpha: float | None = None
    rows: tuple[Row, ...]
    classes: tuple[str, ...] = ()  # their names; the first release stored none
    own_scores: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # what the user's functions gave each row
    delta: float | None = None  # of the bound on ε, which is given only where the user says that membership was random
    keeps_text: bool  # and the models' answers, from which it can be read back
    model: str  # the key of its answers, or else of the measurements that were taken from them
    base: str | None
    continued: str | None = None  # the key of its answers on those of the rows' spans that were worth asking
    top_k: int | None = None  # tokens that sampling draws from; none is all
    before: Earlier | None = None
    shadows: tuple[TransferShadow, ...] = ()
    shadows_base: str | None = None  # the base model on the shadows' records

    def of_earlier_model(self) -> Self:
        assert self.before
        return self.model_copy(update=dict(self.before) | {"before": None})
