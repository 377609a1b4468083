"""What a trace stores. Its folder is handed over, so it has only the keys that its findings need."""

from typing import Literal

from pydantic import Field

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen
from fourworld._families.marks.batches import Batch, Channel, texts_of
from fourworld._families.marks.sites import MarkedText

Span = tuple[int, int]  # of an observation's log_probs


class Answers(Frozen):
    """One model's."""

    observation: str
    spans: tuple[tuple[Span, Span], ...]  # for each site: with the text's own wording, and with the alternative


class TraceManifest(Manifest):
    kind: Literal["trace"] = "trace"
    alpha: float
    before: str | None = None  # batches from this day on were left out
    commitment: str  # it can be checked with the disclosed keys, and covers them and all the batches
    batches: tuple[Batch, ...] = Field(min_length=1)  # with the seal of every copy that was tested
    disclosed: tuple[Channel, ...]  # in the order of the seals
    model: Answers
    base: Answers | None
    reads_weights: bool = False  # of the model, against its base

    @property
    def texts(self) -> list[MarkedText]:
        return texts_of(self.batches)

    @property
    def tested_copies(self) -> int:
        return len(self.batches[0].seals)
