"""What a model leaks. `report.json` is a `LeakageResult`."""

from typing import Any, Literal

from pydantic import Field

from fourworld._audit.findings.results import Collection
from fourworld._audit.leakage.directions import Direction
from fourworld._audit.metrics.bootstrap import Estimate, Rate
from fourworld._audit.metrics.epsilon import EpsilonBound
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice
from fourworld._shadows.tasks import TaskName

MIN_SIDE = 10  # families among the members, and among the non-members
RECORD_COLUMNS = ("id", "member", "risk")  # of scores.csv, beside the attacks
ERASURE_COLUMNS = ("finding", "p_now", "p_before", "p_change", "extracted")

Finding = Literal["leaks", "unclear", "not-shown"]
Gate = Literal["passes", "fails", "no-clear-pass"]
ErasedFinding = Literal["remains", "gone", "unclear"]

# The kinds of text that may be extracted. A field's name follows its prefix.
COMPLETION, EMAIL, PHONE, FIELD = "completion", "email", "phone", "field:"
SHARED = "shared"  # an address or number that many records hold. It is shown, and counts against no limit


class Separation(Frozen):
    auc: Estimate  # of the score as it is, so near 0 if members score low
    direction: Direction  # in which it parts the sides best
    strength: Estimate  # the AUC in that direction; its interval allows for the choice of attack and direction
    tpr: dict[str, Estimate | None]  # in that direction, by FPR; none where n allows not one false alarm


class Attack(Frozen):
    score: str
    all_records: Separation
    without_relatives: Separation | None  # if some non-members have a relative among the members, and enough do not

    @property
    def highest_strength(self) -> float:
        return max(part.strength.value for part in (self.all_records, self.without_relatives) if part)


class ScoredRecord(Frozen):
    id: str
    member: bool
    scores: dict[str, float]
    member_relatives: tuple[str, ...]
    label: str | None
    risk: float  # the share of non-members that the attacks together expose less
    exposed_by: str  # the attack that exposes it most


class Exposed(Frozen):
    id: str
    text: str  # empty unless it was asked for
    score: float
    nonmembers_as_high: int  # in the attack's direction
    label: str | None
    risk: float


class Accuracy(Frozen):
    """The share of records that a classifier gets right."""

    members: Estimate
    nonmembers: Estimate
    gap: Estimate


class ClassLeakage(Frozen):
    name: str
    members: int
    nonmembers: int
    accuracy: Accuracy | None  # none where a side has too few records
    auc: Estimate | None  # of the strongest attack
    strength: Estimate | None  # of that attack, in the direction that is best within the class


class FeatureGroup(Frozen):
    name: str
    importance: float
    auc_without: Estimate
    auc_alone: Estimate


class Extracted(Frozen):
    """A part of a member that the model gives, word for word, after the text before it."""

    id: str
    kind: str
    probability: float  # in one try
    text: str  # empty unless it was asked for


class KindOfExtract(Frozen):
    kind: str
    members: Rate | None  # that can be extracted, of those that hold this kind; none if none does
    nonmembers: Rate | None
    likely_members: int  # for which at least every second try succeeds
    likely_nonmembers: int
    exceeds_nonmembers: bool  # the members' whole interval lies above the non-members' share


class Extraction(Frozen):
    top_k: int | None  # tokens that sampling draws from; none is all
    members: Rate | None  # of which any part can be extracted
    kinds: tuple[KindOfExtract, ...]
    extracted: tuple[Extracted, ...] = Field(repr=False)  # personal data first, and the likeliest first


class Trace(Frozen):
    """Whether one record stands out from the non-members."""

    found: bool
    p_value: float  # it allows for the choice of score and direction
    score: str
    direction: Direction


class ErasedRecord(Frozen):
    id: str
    finding: ErasedFinding
    now: Trace
    before: Trace  # in the earlier model
    change: Trace  # from that one to this
    extracted: tuple[str, ...] | None  # the kinds; none where that was not tested
    extracted_before: tuple[str, ...] | None


class Erasure(Frozen):
    alpha: float
    controls: int  # the non-members among which the records were ranked
    now: Collection  # of all the erased records together
    before: Collection
    change: Collection
    is_damaged: bool  # only its outputs were read, and they have grown far worse on the non-members too
    records: tuple[ErasedRecord, ...] = Field(repr=False)


class LeakageResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["leakage"] = "leakage"
    task: TaskName
    shadows: int
    warnings: tuple[Notice, ...]
    attacks: tuple[Attack, ...]  # strongest first
    strength: Estimate  # the highest, with or without the related non-members
    finding: Finding
    baseline: Estimate | None  # the AUC of a classifier that never sees the model; none with too few erased records
    extraction: Extraction | None = None  # of a causal LM
    erasure: Erasure | None = None  # where an earlier model was given
    fail_above: float | None
    fail_above_tpr: float | None = None
    fail_above_extracted: float | None = None
    tpr: Estimate | None = None  # the highest at 1% FPR, where that has a limit
    gates: dict[str, Gate] = Field(default_factory=dict)  # of those asked for: auc, tpr, extraction and erasure
    gate: Gate | None  # the worst of them
    failed: bool  # there is a gate, and no pass was shown
    most_exposed: tuple[Exposed, ...]  # by the strongest attack
    memorisation: dict[str, Estimate]  # of a diffusion LM's members and non-members, in nats
    features: tuple[FeatureGroup, ...]
    accuracy: Accuracy | None = None
    classes: tuple[ClassLeakage, ...] = ()  # the most exposed first
    epsilon: EpsilonBound | None = None  # where membership was random
    keeps_text: bool  # whether the folder holds the records' text and the model's answers
    own_scores: tuple[str, ...] = ()  # given as functions, so the folder holds only their values
    records: tuple[ScoredRecord, ...] = Field(repr=False)
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str

    def table(self) -> list[dict[str, Any]]:
        """The rows of scores.csv. `pandas.DataFrame` takes them as they are."""
        rows = [{"id": one.id, "member": int(one.member)} | one.scores | {"risk": one.risk} for one in self.records]
        if not self.erasure:
            return rows
        of_erased = [
            (one.finding, one.now.p_value, one.before.p_value, one.change.p_value, "; ".join(one.extracted or ()))
            for one in self.erasure.records
        ]
        of_others = [(None,) * len(ERASURE_COLUMNS)] * (len(rows) - len(of_erased))
        pairs = zip(rows, [*of_erased, *of_others], strict=True)
        return [row | dict(zip(ERASURE_COLUMNS, values, strict=True)) for row, values in pairs]

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from fourworld._audit.leakage.summary import notebook_html

        return notebook_html(self)
