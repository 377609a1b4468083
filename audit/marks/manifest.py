"""What a trace stores. Its folder is handed over, so it has only the keys that its findings need."""

from typing import Literal

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen
from fourworld._families.marks.coins import Copy
from fourworld._families.marks.sites import MarkedText

Span = tuple[int, int]  # of an observation's log_probs


class Answers(Frozen):
    """One model's."""

    observation: str
    spans: tuple[tuple[Span, Span], ...]  # for each site: with the text's own wording, and with the alternative


class TraceManifest(Manifest):
    kind: Literal["trace"] = "trace"
    alpha: float
    commitment: str  # it can be checked with the disclosed keys, and covers them
    seals: tuple[str, ...]  # of every copy that was tested, in the order in which they were made
    disclosed: tuple[Copy, ...]  # in that order too
    texts: tuple[MarkedText, ...]
    model: Answers
    base: Answers | None
    reads_weights: bool = False  # of the model, against its base
