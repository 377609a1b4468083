"""What an audit found. `report.json` is an `AuditResult`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from fourworld._audit.findings.notebook import summary_html
from fourworld._audit.findings.text import percent
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.metrics.bootstrap import Estimate, Rate, Values
from fourworld._audit.metrics.divergence import diverged
from fourworld._audit.runs.cited import CitedSearch
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice, is_absent
from fourworld._shadows.design import World
from fourworld._shadows.recipe import Training
from fourworld._shadows.tasks import TaskName

Access = Literal["outputs", "weights"]  # what the evidence was read from
LEAST_SUPPORT = 2  # the likelihood ratio at which "weak support" begins, on the ENFSI guideline's example scale
Thumbnail = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]+$")]  # a PNG file, in base64


class Measure(Frozen):
    """One figure of the control check: the model's, and the shadows' range."""

    name: str
    model: float
    low: float
    high: float
    outside: bool


class RecipeFit(Frozen):
    settings: dict[str, Any]
    shadows: int
    measures: tuple[Measure, ...]
    ruled_out: bool
    diverged: int = 0

    @classmethod
    def of(cls, recipe: Training, controls: Values, measures: Sequence[Measure]) -> Self:
        """`controls` has a row for each shadow."""
        # Only the settings that the manifest holds, so that a later version's new ones change no stored report.
        settings, outside = recipe.model_dump(exclude_none=True, exclude_unset=True), any(m.outside for m in measures)
        lost = diverged(controls.mean(axis=-1)) if len(controls) else 0
        return cls(settings=settings, shadows=len(controls), measures=tuple(measures), ruled_out=outside, diverged=lost)

    @staticmethod
    def usable(fits: Sequence["RecipeFit"]) -> list[int]:
        """With every recipe ruled out nothing is decided, but the report still shows what an ordinary audit says."""
        return [number for number, fit in enumerate(fits) if not fit.ruled_out] or list(range(len(fits)))


class KnownRelative(Frozen):
    id: str
    source: str
    similarity: float  # Jaccard for text, correlation for images
    text: str = ""
    thumbnail: Thumbnail | None = None


class Distribution(Frozen):
    """One statistic in the claim's shadows, by world, and in the audited model."""

    model: float
    worlds: dict[str, tuple[float, ...]]  # without shadows there is one row, of the controls

    @classmethod
    def of(cls, model: Values, null: Values, place: int) -> Self:
        """`model` is (targets,), and `null` is (blocks, 4 worlds, targets)."""
        return cls(model=model[place], worlds={world.name: null[:, world, place].tolist() for world in World})


class Token(Frozen):
    text: str
    evidence: float  # the log likelihood ratio of taught against left out; 0 for the first token of a passage
    novel: bool  # no known relative has it after the same token
    supported: bool = False  # it is among the share `verbatim_at_least` of the tokens with the most evidence


class Rival(Frozen):
    """A place at which the model prefers a wording that its shadows do not."""

    position: int  # among the claim's tokens
    wording: str
    probability: float
    claimed_probability: float


class OtherMethod(Frozen):
    """What another method would have said. It decides nothing."""

    flagged: bool
    p_value: float


class Rates(Frozen):
    """By world, over shadows that were held out of the calibration that judged them."""

    attribute: dict[str, Rate]
    exposure: dict[str, Rate]  # attribute or record-or-relative
    ordinary: dict[str, Rate]


class ClaimEvidence(Frozen):
    p_values: dict[str, float] = Field(default_factory=dict)  # against "H00" and each arm that was tested
    resolution_tokens: int | None = None
    novel_tokens: int | None = None  # that no known relative has
    ordinary: OtherMethod
    worst_case: OtherMethod | None = None
    lira: dict[str, float] = Field(default_factory=dict)  # the log likelihood ratio of the loss, by mode
    rates: Rates | None = None  # `attribute` in H01 is that of the weakest arm
    weakest_arm: str | None = None
    lr_plus: Estimate | None = None  # against that arm
    rexact: Estimate | None = None
    distributions: dict[str, Distribution] = Field(default_factory=dict)
    tokens: tuple[Token, ...] = ()
    rivals: tuple[Rival, ...] = ()


class Exposure(Frozen):
    """Was the record or a relative trained on? Where the audit cannot test that, there is no p-value."""

    found: bool = False
    p_value: float | None = None  # against "nothing related"
    holm_p_value: float | None = None
    q_value: float | None = None  # the least false-discovery rate of a list of traces that holds this claim


class Collection(Frozen):
    """Was any of the claims trained on, itself or through a relative? Claims that are relatives are one work."""

    found: bool = False
    p_value: float | None = None  # none where it could not be tested
    at_least: int | None = None  # a lower confidence bound on the number of works that were
    works: int = 0  # that were tested


class ControlCheck(Frozen):
    """How far the controls are like the claims, judged without the model."""

    guesser_auc: float  # 0.5 where words tell nothing
    guesser_p_value: float
    told_apart: bool
    claim_tokens: int  # the median
    control_tokens: int


class AlternativeFinding(StrEnum):
    EXCLUDED = "excluded"  # this version alone does not explain the model
    FAVOURED = "favoured"  # the claim alone does not explain the model, and the evidence points to this version
    UNDECIDED = "undecided"


class Alternative(Frozen):
    """One known relative by itself. It has no p-value if it was not tested."""

    id: str
    finding: AlternativeFinding = AlternativeFinding.UNDECIDED
    p_value: float | None = None  # of the direction in which the evidence points
    holm_p_value: float | None = None


class ClaimResult(Frozen):
    id: str
    verdict: Verdict
    sentence: str
    reasons: tuple[str, ...]
    p_value: float | None = None  # the largest, over H00 and every arm
    holm_p_value: float | None = None
    exposure: Exposure = Exposure()
    alternatives: tuple[Alternative, ...] = ()  # in the order of `relatives`
    verbatim_at_least: float | None = None  # a lower confidence bound on the covered share of the tested tokens
    text: str = Field(repr=False)  # as tested
    tokens: int | None = None
    tested_tokens: int | None = None
    label: str | None = None  # for a classifier
    thumbnail: Thumbnail | None = Field(default=None, repr=False)
    made_up: tuple[Thumbnail, ...] = Field(default=(), repr=False)  # relatives like those that shadows held
    relatives: tuple[KnownRelative, ...] = Field(repr=False)
    copies: tuple[str, ...]
    evidence: ClaimEvidence | None = Field(default=None, repr=False)

    @property
    def tested_share(self) -> float | None:
        """Of a text of which only the start was tested."""
        if self.tokens and self.tested_tokens and self.tested_tokens < self.tokens:
            return self.tested_tokens / self.tokens
        return None

    def rejects_known_relatives(self, alpha: float) -> bool:
        """Whether training on the known relatives alone is ruled out, whatever unknown ones might explain."""
        return self.verdict.exposed and self.evidence is not None and self.evidence.p_values.get("known", 1) <= alpha

    def points_to_both(self, alpha: float) -> bool:
        """Whether neither the claim alone nor its known relatives alone explain the model."""
        return bool(self.versions(AlternativeFinding.FAVOURED)) and self.rejects_known_relatives(alpha)

    def versions(self, finding: str) -> list[str]:
        """The ids of the known relatives that have this finding."""
        return [alternative.id for alternative in self.alternatives if alternative.finding == finding]


class Proposition(Frozen):
    """A way in which the record may not have been trained on."""

    name: str
    description: str
    tested: bool
    attribute: Rate
    lr_plus: Estimate | None  # how much likelier `attribute` is with the record alone than under this proposition
    exposure_lr_plus: Estimate | None  # the same of rejecting "nothing related"
    ordinary: Rate


class Pooled(Frozen):
    """Over claims and decoys."""

    rates: Rates
    propositions: tuple[Proposition, ...]
    alternatives: dict[str, dict[str, Rate]] = Field(default_factory=dict)  # by finding, in H01 and in H10
    verbatim_too_high: Rate | None = None  # bounds above the covered share, where only made-up relatives were in
    verbatim_median: float | None = None  # the bound, where the record alone was in

    def tells_records_from_relatives(self, *, with_known: bool = False) -> bool:
        """Whether `attribute` is evidence against each tested proposition. Not every claim has known relatives."""
        tested = [one for one in self.propositions if one.tested and (with_known or one.name != "known")]
        return all(one.lr_plus is not None and one.lr_plus.low >= LEAST_SUPPORT for one in tested)


class AuditResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["audit"] = "audit"
    task: TaskName
    access: Access = "outputs"
    alpha: float
    shadows: int
    collection: Collection
    controls: ControlCheck | None  # of texts
    assumptions: tuple[str, ...]  # of each null that a trace was ranked in
    warnings: tuple[Notice, ...]
    claims: tuple[ClaimResult, ...]
    arms: dict[str, str]  # that `attribute` is conditional on, with descriptions
    blind_spots: tuple[str, ...]
    pooled: Pooled | None  # none where no shadows stand for the model
    recipes: tuple[RecipeFit, ...]
    stated: tuple[str, ...]  # the recipe's keys that the user gave; the others are assumed
    sizes: dict[str, int]  # of decoys, controls, members, background and purged records
    seed: int
    search: CitedSearch | None = Field(default=None, exclude_if=is_absent)
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str

    def _repr_html_(self) -> str:
        rows = [{"Claim": claim.id, "Verdict": claim.verdict, "Finding": claim.sentence} for claim in self.claims]
        lead = f"An audit with {self.shadows} shadows, at α = {percent(self.alpha)} for each claim."
        return summary_html(lead, rows, self.warnings)
