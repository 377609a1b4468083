"""What a study found."""

from typing import Any, Literal

from pydantic import Field

from fourworld._audit.findings.notebook import summary_html
from fourworld._audit.findings.text import percent, percent_with_interval
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice
from fourworld._audit.study.file import StoredSpec, Swept
from fourworld._shadows.design import World

COLUMNS = ("arm", "score", "calibrator", "mode", "alpha", "metric", "value", "low", "high")
Finding = Literal["neither", "false attribution", "erasure", "false attribution and erasure"]


def arm_label(arm: str, swept: Swept) -> str:
    return ", ".join([arm, *(f"{key} = {value}" for key, value in swept.items())])


class Metric(Estimate):
    arm: str
    score: str
    calibrator: str
    mode: str
    alpha: float
    metric: str
    k: int | None = None  # a rate is k of n decisions
    n: int | None = None
    swept: Swept


class ArmFinding(Frozen):
    """Judged on the first score under a pooled clean threshold, at the first α. A table's is centred first."""

    arm: str
    swept: Swept
    finding: Finding
    score: str
    alpha: float
    targets: int
    relatives: int
    similarity: tuple[float, ...]  # least, median and greatest over the relatives, if there are any
    figures: dict[str, Metric]
    strata: dict[str, dict[str, Metric]]  # the same of the vulnerable targets, and of the controls
    scores: tuple[tuple[float, ...], ...] = Field(repr=False)  # (4 worlds, evaluation decisions)

    @property
    def label(self) -> str:
        return arm_label(self.arm, self.swept)


class StudyResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["study"] = "study"
    shadows: int
    warnings: tuple[Notice, ...]
    findings: tuple[ArmFinding, ...]
    spec: StoredSpec  # of the first point of a sweep
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str
    changes: dict[str, tuple[Any, ...]]  # to the stored study, asked of `report`
    own_scores: tuple[str, ...]  # given as functions, so the folder holds only their values
    metrics: tuple[Metric, ...] = Field(repr=False)

    def table(self) -> list[dict[str, Any]]:
        """The rows of metrics.csv. `pandas.DataFrame` takes them as they are."""
        return [{name: getattr(metric, name) for name in COLUMNS} | metric.swept for metric in self.metrics]

    def _repr_html_(self) -> str:
        rows = []
        for finding in self.findings:
            rates = {world.name: finding.figures[f"rate_{world.name.lower()}"] for world in World}
            flagged = {f"{world} flagged": percent_with_interval(rate) for world, rate in rates.items()}
            rows.append({"Arm": finding.label, "Finding": finding.finding} | flagged)
        lead = (
            f"{self.spec.title}: {self.shadows} shadows, with a clean threshold on {self.findings[0].score} at "
            f"α = {percent(self.findings[0].alpha)}. In H01 only relatives were trained on. Intervals are 95%."
        )
        return summary_html(lead, rows, self.warnings)
