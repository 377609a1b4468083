"""From the p-values on each claim to its findings and its verdict, and to the audit's result."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.claims.adjustment import with_adjusted_p_values
from fourworld._audit.claims.details import details
from fourworld._audit.design.arms import Arm
from fourworld._audit.design.manifest import StoredClaim
from fourworld._audit.evidence import rates
from fourworld._audit.evidence.check import ControlVocabulary
from fourworld._audit.evidence.collection import collection
from fourworld._audit.evidence.exposure import null_scores
from fourworld._audit.evidence.group import Group, ShadowGroup
from fourworld._audit.evidence.guesser import Guess
from fourworld._audit.evidence.layout import Stored
from fourworld._audit.evidence.verbatim.bound import GroupBounds
from fourworld._audit.evidence.wrong_base import base_holds_controls
from fourworld._audit.findings import wording
from fourworld._audit.findings.results import (
    Access,
    Alternative,
    AlternativeFinding,
    AuditResult,
    ClaimEvidence,
    ClaimResult,
    Collection,
    ControlCheck,
    Exposure,
    Pooled,
    RecipeFit,
)
from fourworld._audit.findings.scope import WITHOUT_SHADOWS, blind_spots
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.metrics.divergence import REMEDY
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.tasks import task_named

# The warnings after which nothing is found, with the reason that each claim gets.
_NO_FINDING = {
    "shadow-diverged": wording.SHADOW_DIVERGED,
    "model-unlike-shadows": wording.MODEL_UNLIKE_SHADOWS,
    "base-holds-controls": wording.BASE_HOLDS_CONTROLS,
}


class Conclusion:
    def __init__(
        self, stored: Stored, alpha: float, fits: Sequence[RecipeFit], groups: Sequence[Group], guess: Guess | None
    ) -> None:
        """A claim whose group has too few shadows is in none of the `groups`. Only texts have a `guess`."""
        self._stored, self._manifest, self._alpha = stored, stored.manifest, alpha
        self._fits, self._groups, self._guess = fits, groups, guess
        self._task = task_named(self._manifest.task)
        self._warnings = self._first_warnings()  # by kind
        self._no_finding = next((reason for kind, reason in _NO_FINDING.items() if kind in self._warnings), None)

        standing = [] if self._no_finding else [group for group in groups if isinstance(group, ShadowGroup)]
        self._held_out = {group: group.held_out(alpha) for group in standing}
        bounded = standing if self._task.bounds_verbatim else []
        self._bounds = {group: GroupBounds(group, self._held_out[group].exposure, alpha) for group in bounded}
        self._null_sizes: dict[int, int] = {}  # by target that was tested: that of its smallest null
        self._assumptions: dict[str, None] = {}

    def _first_warnings(self) -> dict[str, str]:
        manifest, warnings = self._manifest, {}
        if self._fits and all(fit.ruled_out for fit in self._fits):
            warnings["model-unlike-shadows"] = self._task.wording.unlike_shadows
        if diverged := sum(fit.diverged for fit in self._fits if not fit.ruled_out):
            warnings["shadow-diverged"] = (
                f"{diverged} of the shadows diverged, so no error rate can be drawn from them. {REMEDY}"
            )
        if self._guess and base_holds_controls(self._stored):
            warnings["base-holds-controls"] = wording.WRONG_BASE
        if sum(map(len, manifest.shadows)) < manifest.shadows_needed:
            warnings["few-shadows"] = wording.more_shadows(manifest.shadows_needed, manifest.alpha)
        if self._guess and self._guess.tells_apart:
            warnings["controls-unlike-claims"] = wording.TOLD_APART
        return warnings

    @cached_property
    def _pooled(self) -> Pooled | None:
        if not self._held_out:
            return None
        by_numbers = {group.layout.numbers: decisions for group, decisions in self._held_out.items()}
        of_verdicts = rates.pooled(by_numbers, self._manifest.clusters, self._manifest.arms)
        of_versions = rates.alternative_rates([group.held_out_versions(self._alpha) for group in self._held_out])
        of_bounds = rates.verbatim_rates([bounds.held_out for bounds in self._bounds.values()])
        return of_verdicts.model_copy(update={"alternatives": of_versions, **of_bounds})

    @cached_property
    def _vocabulary(self) -> ControlVocabulary:
        return ControlVocabulary(self._manifest.controls)

    def _reason_to_abstain(self, group: Group, place: int) -> str | None:
        """Where there is none, the target counts as tested."""
        if self._guess and self._vocabulary.is_unlike(group.layout.targets[place].tokens):
            self._warnings["claim-unlike-controls"] = f"Some claims get no verdict. {wording.UNLIKE_CONTROLS}"
            return wording.UNCOMPARABLE
        if self._no_finding:
            return self._no_finding
        nulls = null_scores(group.model, place)
        smallest = min(nulls, key=lambda null: len(nulls[null]))
        if len(nulls[smallest]) < null_size(self._alpha):
            message = wording.too_small_a_null(smallest.name, len(nulls[smallest]), self._alpha, smallest.remedy)
            self._warnings["null-too-small"] = message
            return wording.TOO_LITTLE_TO_COMPARE
        self._null_sizes[group.layout.numbers[place]] = len(nulls[smallest])
        self._assumptions |= dict.fromkeys(null.assumption for null in nulls)
        return None

    def _tests(self, claim: StoredClaim, group: Group, place: int) -> dict[str, Any]:
        """The fields of the claim's evidence that decide its verdict."""
        p_values = {"H00": group.p_values.nothing[place]}
        if group not in self._held_out:
            return {"p_values": p_values}
        has_known = bool(group.layout.targets[place].relatives)
        arms = [arm for arm in self._manifest.arms if has_known or arm is not Arm.KNOWN]
        p_values |= {arm.value: group.p_values.arms[arm][place] for arm in arms}
        if claim.twins:  # a relative that what was tested cannot tell from the claim
            p_values[Arm.KNOWN.value] = 1.0
        return {"p_values": p_values} | rates.of_target(self._held_out[group], place, arms)

    def _alternatives(self, group: Group, place: int, untested: list[Alternative]) -> list[Alternative]:
        points_to_claim, p_values = group.model_version_findings
        tested = []
        for pair, version in zip(np.flatnonzero(group.pair_targets == place), untested, strict=False):
            finding = AlternativeFinding.EXCLUDED if points_to_claim[pair] else AlternativeFinding.FAVOURED
            if p_values[pair] > self._alpha:
                finding = AlternativeFinding.UNDECIDED
            tested.append(Alternative(id=version.id, finding=finding, p_value=p_values[pair]))
        return tested + untested[len(tested) :]

    def _claim(self, claim: StoredClaim) -> ClaimResult:
        fields: dict[str, Any] = self._manifest.shown(claim)
        fields["alternatives"] = [Alternative(id=relative["id"]) for relative in fields["relatives"]]
        words, alpha = self._task.wording, self._alpha

        def abstention(reason: str) -> ClaimResult:
            return ClaimResult(**wording.abstention(wording.Subject.of(words, claim.noun), reason)._asdict(), **fields)

        group = next((group for group in self._groups if claim.target in group.layout.numbers), None)
        if claim.target is None or group is None:
            return abstention(claim.untested if claim.target is None else wording.TOO_LITTLE_TO_COMPARE)
        place = group.layout.numbers.index(claim.target)
        if reason := self._reason_to_abstain(group, place):
            fields["evidence"] = ClaimEvidence(**details(self._stored, group, claim, alpha, verbatim=0))
            return abstention(reason)

        verbatim = float(self._bounds[group].of_model[place]) if group in self._bounds else 0
        evidence = ClaimEvidence(
            **self._tests(claim, group, place), **details(self._stored, group, claim, alpha, verbatim)
        )
        subject = wording.Subject.of(words, claim.noun, evidence)
        advice = [wording.FEW_SHADOWS] if "few-shadows" in self._warnings else []
        has_known = bool(group.layout.targets[place].relatives)
        may_attribute = bool(self._pooled and self._pooled.tells_records_from_relatives(with_known=has_known))
        versions = fields["alternatives"] = self._alternatives(group, place, fields["alternatives"])
        ruling = wording.rule(
            subject, claim.copies, claim.twins, versions, evidence, alpha, advice, may_attribute=may_attribute
        )
        is_exact_tested = may_attribute and ruling.verdict is not Verdict.ABSTAIN
        return ClaimResult(
            **ruling._asdict(),
            **fields,
            p_value=max(evidence.p_values.values()) if is_exact_tested else None,
            exposure=Exposure(found=ruling.verdict.exposed, p_value=evidence.p_values["H00"]),
            verbatim_at_least=verbatim or None,
            evidence=evidence,
        )

    def _collection(self, claims: Sequence[ClaimResult]) -> Collection:
        """Many works together show a slight lift, so where the controls are unlike them, it takes shadows."""
        exposures = {
            one.target: claim.exposure.p_value for one, claim in zip(self._manifest.claims, claims, strict=True)
        }
        works = [target for target in self._null_sizes if self._manifest.clusters[target] == target]
        like_controls = "controls-unlike-claims" not in self._warnings
        if not (works and (like_controls or self._held_out)):
            return Collection()
        controls = min(self._null_sizes[target] for target in works)
        p_values = np.array([exposures[target] for target in works])
        return collection(p_values, controls, self._alpha, like_controls=like_controls)

    def _control_check(self) -> ControlCheck | None:
        if not self._guess:
            return None
        return ControlCheck(
            guesser_auc=self._guess.auc,
            guesser_p_value=self._guess.p_value,
            told_apart=self._guess.tells_apart,
            claim_tokens=self._guess.claim_tokens,
            control_tokens=self._guess.control_tokens,
        )

    def result(self, access: Access, manifest_sha256: str) -> AuditResult:
        manifest = self._manifest
        claims = with_adjusted_p_values(list(map(self._claim, manifest.claims)))
        placed = {number for block in manifest.blocks for number in block.targets}
        with_shadows = blind_spots(self._task.wording, pair_arm=manifest.pair_arm)
        return AuditResult(
            task=manifest.task,
            access=access,
            alpha=self._alpha,
            shadows=sum(map(len, manifest.shadows)) if manifest.rests_on_shadows else 0,
            collection=self._collection(claims),
            controls=self._control_check(),
            assumptions=tuple(self._assumptions),
            warnings=(*(Notice(kind=kind, message=text) for kind, text in self._warnings.items()), *manifest.warnings),
            claims=claims,
            arms={arm.value: arm.description for arm in manifest.arms},
            blind_spots=with_shadows if manifest.rests_on_shadows else WITHOUT_SHADOWS,
            pooled=self._pooled,
            recipes=tuple(self._fits),
            stated=manifest.stated,
            sizes={
                "decoys": len(placed.difference(manifest.claimed)),
                "controls": len(manifest.control_works),
                "members": len(manifest.members),
                "background": manifest.background,
                "purged": manifest.purged,
            },
            seed=manifest.seed,
            search=manifest.search,
            exhibits=manifest.exhibits,
            versions=manifest.versions,
            manifest_sha256=manifest_sha256,
        )
