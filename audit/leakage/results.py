"""What a model leaks. `report.json` is a `LeakageResult`."""

from typing import Any, Literal

from pydantic import Field

from fourworld._audit.leakage.directions import Direction
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.metrics.epsilon import EpsilonBound
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice
from fourworld._shadows.tasks import TaskName

MIN_SIDE = 10  # families among the members, and among the non-members
RECORD_COLUMNS = ("id", "member", "risk")  # of scores.csv, beside the attacks

Finding = Literal["leaks", "unclear", "not-shown"]
Gate = Literal["passes", "fails", "no-clear-pass"]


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


class LeakageResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["leakage"] = "leakage"
    task: TaskName
    shadows: int
    warnings: tuple[Notice, ...]
    attacks: tuple[Attack, ...]  # strongest first
    strength: Estimate  # the highest, with or without the related non-members
    finding: Finding
    baseline: Estimate  # the AUC of a classifier that never sees the model
    fail_above: float | None
    gate: Gate | None  # against that limit
    failed: bool  # there is a limit, and no pass was shown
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
        return [{"id": one.id, "member": int(one.member)} | one.scores | {"risk": one.risk} for one in self.records]

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from fourworld._audit.leakage.summary import notebook_html

        return notebook_html(self)
