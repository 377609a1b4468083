"""From a study's stored observations to its tables and findings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from fourworld._audit.calibrators.catalogue import CALIBRATORS, Calibrated, Mode, Scores
from fourworld._audit.calibrators.learned import ABLATIONS, CONDITIONS, Learner, group_importance
from fourworld._audit.calibrators.tails import null_size
from fourworld._audit.metrics.bootstrap import Estimate, Resamples
from fourworld._audit.metrics.divergence import REMEDY
from fourworld._audit.metrics.separation import auc
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._audit.scores.memorisation import MIN_SHADOW_GAP, too_little
from fourworld._audit.study.learned import learned_scores
from fourworld._audit.study.manifest import Point, StudyArm, StudyManifest
from fourworld._audit.study.measures import advantages, at_threshold, rates, without_threshold
from fourworld._audit.study.own_functions import OWN_FUNCTIONS, OWN_TRAINING
from fourworld._audit.study.own_scores import stored_own_values
from fourworld._audit.study.results import ArmFinding, Finding, Metric, StudyResult
from fourworld._audit.study.scoring import ArmScores
from fourworld._audit.study.spec import Spec, TableSpec
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._shadows.design import World

ERASURE_REXACT = 0.5
NO_POWER = "So it says little of relatives. Add targets or evaluation blocks, unless the estimator keeps too little."
# By whether relatives alone are flagged, and whether they erase the record's own effect.
FINDINGS: dict[tuple[bool, bool], Finding] = {
    (False, False): "neither",
    (True, False): "false attribution",
    (False, True): "erasure",
    (True, True): "false attribution and erasure",
}


class _Attack(NamedTuple):
    score: str
    calibrator: str = "pooled"
    mode: Mode = Mode.CLEAN


class _Analysis:
    """Of one point of a sweep."""

    def __init__(self, point: Point, spec: Spec, arms: dict[str, ArmScores]) -> None:
        self.point, self.spec, self.arms = point, spec, arms
        self._learned: dict[tuple[Any, ...], list[Scores]] = {}

    def _calibrate(self, source: str, applied: str, places: np.ndarray, attack: _Attack) -> Calibrated:
        stored = "loss" if attack.score in LEARNED else attack.score
        observed = self.arms[applied].of(stored, "evaluation", places)
        shadows = self.arms[source].of(stored, "calibration", places)
        if attack.score in LEARNED:
            key = source, applied, places.tobytes(), attack.score, attack.mode
            if key not in self._learned:
                self._learned[key], _ = learned_scores(Learner(attack.score), shadows, [observed, shadows], attack.mode)
            observed, shadows = self._learned[key]
        return CALIBRATORS[attack.calibrator](observed, shadows, attack.mode)

    def ablation(self, arm: str) -> Iterator[Metric]:
        """XGBoost on parts of the features. The oracle learns from the evaluation shadows' own labels."""
        counted = np.flatnonzero(self.arms[arm].counted)
        observed = self.arms[arm].of("loss", "evaluation", counted)
        shadows = self.arms[arm].of("loss", "calibration", counted)
        resamples = self._resamples(len(counted))

        def row(name: str, metric: str, figure: Estimate) -> Metric:
            attack = _Attack(f"xgboost: {name}")
            return self._metrics({metric: figure}, f"{arm}: features", attack, self.spec.alphas[0])[metric]

        for name, learner in {"A, oracle": Learner(), **CONDITIONS, **ABLATIONS}.items():
            teacher = observed if name == "A, oracle" else shadows
            (scores,), importance = learned_scores(learner, teacher, [observed], Mode.CLEAN)
            yield row(name, "auc_standard", auc(scores.targets[:, World.H10], scores.targets[:, World.H00], resamples))
            if name == "B, all features":
                for group, share in group_importance(importance).items():
                    yield row(f"only {group}", "importance", Estimate.exact(share))

    def _resamples(self, targets: int) -> Resamples:
        return Resamples.draw(self.spec.blocks.evaluation, np.arange(targets))

    def _metrics(self, figures: Mapping[str, Estimate], arm: str, attack: _Attack, alpha: float) -> dict[str, Metric]:
        where = {"arm": arm, "alpha": alpha, "swept": self.point.swept, **attack._asdict()}
        return {name: Metric(metric=name, **where, **figure.model_dump()) for name, figure in figures.items()}

    def _strata(self, arm: str, counted: np.ndarray) -> dict[str, np.ndarray]:
        """Parts of the counted targets, as masks over them."""
        closest, letter = self.arms[arm].closest[counted], self.spec.SIMILARITY[0]
        strata = {
            f"{letter} {low:g}-{high:g}": (closest >= low) & ((closest < high) | (high == 1))
            for low, high in pairwise(self.spec.bands)
        }
        strata["vulnerable"] = np.isin(counted, self.point.vulnerable)
        return {name: mask for name, mask in strata.items() if mask.any()}

    def _parts(self, source: str, applied: str, attack: _Attack) -> tuple[Calibrated, dict[str, Calibrated]]:
        """All targets, and each part of the records."""
        counted = np.flatnonzero(self.arms[source].counted & self.arms[applied].counted)
        if counted.size < 2:
            raise InputError(f"transfers: the arms {source!r} and {applied!r} share under two targets. Choose others.")
        whole = self._calibrate(source, applied, counted, attack)
        parts = {
            stratum: Calibrated(whole.statistics[..., mask], whole.p_values[..., mask])
            for stratum, mask in self._strata(applied, counted).items()
        }
        least_controls = 2 if attack.score in LEARNED else 1  # one control leaves nothing to learn from
        if source == applied and self.spec.controls >= least_controls:
            controls = self.spec.targets + np.arange(self.spec.controls)
            parts["controls"] = self._calibrate(source, applied, controls, attack)
        return whole, parts

    def _of_part(self, part: Calibrated, label: str, attack: _Attack, alpha: float) -> dict[str, Metric]:
        resamples = self._resamples(part.p_values.shape[-1])
        figures = rates(part.p_values <= alpha, resamples) | advantages(part, resamples)
        return self._metrics(figures, label, attack, alpha)

    def _utility(self, name: str) -> dict[str, Estimate]:
        resamples = self._resamples(len(self.point.population))
        figures = {figure: Estimate.of(resamples.mean(values)) for figure, values in self.arms[name].utility.items()}
        if (gaps := self.arms[name].memorisation) is not None:
            for side, world in (("members", World.H10), ("nonmembers", World.H00)):
                figures[f"memorisation_{side}"] = Estimate.of(self._resamples(gaps.shape[-1]).mean(gaps[:, world]))
        if epsilon := next(arm.epsilon for arm in self.point.arms if arm.name == name):
            figures["epsilon"] = Estimate.exact(epsilon)
        return figures

    def _attacks(self, score: str) -> Iterator[_Attack]:
        for name in self.spec.calibrators or self.spec.possible_calibrators:
            calibrator = CALIBRATORS[name]
            if not calibrator.only_scores or score in calibrator.only_scores:
                yield from (_Attack(score, name, mode) for mode in calibrator.modes)

    def transfer_metrics(self, source: str, applied: str, score: str) -> Iterator[Metric]:
        """Calibration on one arm, applied to the same one or to another."""
        label = applied if source == applied else f"{source} → {applied}"
        utility = self._utility(applied)
        for attack in self._attacks(score):
            whole, parts = self._parts(source, applied, attack)
            resamples = self._resamples(whole.p_values.shape[-1])
            overall = without_threshold(whole, attack.mode, resamples) | utility
            for alpha in self.spec.alphas:
                figures = at_threshold(whole, attack.mode, alpha, resamples) | overall
                yield from self._metrics(figures, label, attack, alpha).values()
                for stratum, part in parts.items():
                    yield from self._of_part(part, f"{label}: {stratum}", attack, alpha).values()

    def finding(self, arm: StudyArm) -> ArmFinding:
        attack, alpha = _Attack(self.spec.score_names[0], self.spec.FINDING_CALIBRATOR), self.spec.alphas[0]
        whole, parts = self._parts(arm.name, arm.name, attack)
        resamples = self._resamples(whole.p_values.shape[-1])
        figures = at_threshold(whole, attack.mode, alpha, resamples)
        figures |= without_threshold(whole, attack.mode, resamples) | self._utility(arm.name)
        is_false = figures["rate_h01"].low > max(alpha, figures["rate_h00"].value)
        is_erased = "rexact" in figures and figures["rexact"].high < ERASURE_REXACT
        similarities = list(chain(*arm.similarities))
        return ArmFinding(
            arm=arm.name,
            swept=self.point.swept,
            finding=FINDINGS[is_false, is_erased],
            score=attack.score,
            alpha=alpha,
            targets=whole.p_values.shape[-1],
            relatives=len(similarities),
            similarity=np.quantile(similarities, [0, 0.5, 1]).tolist() if similarities else (),
            figures=self._metrics(figures, arm.name, attack, alpha),
            strata={
                name: self._of_part(parts[name], f"{arm.name}: {name}", attack, alpha)
                for name in ("vulnerable", "controls")
                if name in parts
            },
            scores=tuple(tuple(whole.statistics[:, world].flat) for world in World),
        )

    def warnings(self) -> Iterator[Notice]:
        for name, arm in self.arms.items():
            if arm.diverged:
                message = f"In the arm {name!r}, {arm.diverged} shadows diverged. They are counted. {REMEDY}"
                yield Notice(kind="shadow-diverged", message=message)
        targets = min(int(arm.counted.sum()) for arm in self.arms.values())
        for who, count in (("targets", targets), ("controls", self.spec.controls)):
            null = count * self.spec.blocks.calibration
            for alpha in self.spec.alphas:
                if 0 < null < null_size(alpha):
                    message = (
                        f"α = {alpha:g} is beyond the {null} null scores of the {who}, so none of them is flagged."
                    )
                    yield Notice(kind="alpha-beyond-n", message=message)


def _without_relatives(point: Point) -> list[Notice]:
    return [
        Notice(
            kind="targets-without-relatives",
            message=f"In the arm {arm.name!r}, {lacking} of {point.spec.targets} targets have no relative and are "
            "left out.",
        )
        for arm, given in zip(point.arms, point.spec.arms, strict=True)
        if (lacking := arm.similarities.count(())) and not given.adds_nothing
    ]


def _stored_warnings(manifest: StudyManifest) -> Iterator[Notice]:
    """Those that follow from what the manifest holds, and then those that only the run could know."""
    if any(exhibit.role == OWN_FUNCTIONS for exhibit in manifest.exhibits):
        yield OWN_TRAINING
    for point in manifest.points:
        yield from _without_relatives(point)
    yield from manifest.warnings


def analyse(folder: RunFolder, **changes: Sequence[object]) -> StudyResult:
    """`changes` may give other "scores", "calibrators" and "alphas" than the study file did."""
    manifest = folder.read(StudyManifest)
    asked = {key: list(values) for key, values in changes.items() if values}
    specs = [point.spec.revised(asked, f"The study in {folder.path}") for point in manifest.points]
    observations, own_values = folder.observations(manifest), stored_own_values(folder)
    metrics: list[Metric] = []
    findings, warnings = [], list(_stored_warnings(manifest))
    for number, (point, spec) in enumerate(zip(manifest.points, specs, strict=True)):
        names, functions = [*spec.score_names, *own_values], spec.catalogue.functions
        scores = {name: functions[name] for name in ("loss", *names) if name in functions}
        arms = {}
        for arm in point.arms:
            stored_values = {name: values[number, arm.name] for name, values in own_values.items()}
            arms[arm.name] = ArmScores(point, arm, observations, scores, stored_values)
        analysis = _Analysis(point, spec, arms)
        evaluated = [arm for arm, given in zip(point.arms, spec.arms, strict=True) if given.evaluate]
        transfers = [[arm.name, arm.name] for arm in evaluated] + spec.transfers
        for (source, applied), score in product(transfers, names):
            metrics += analysis.transfer_metrics(source, applied, score)
        for finding in map(analysis.finding, evaluated):
            findings.append(finding)
            if gap := finding.figures.get("memorisation_members"):
                warnings += too_little(gap.value, MIN_SHADOW_GAP, f"In the arm {finding.label!r}, the typical shadow")
            is_silent = finding.finding == "neither" and finding.figures["rate_h10"].low <= finding.alpha
            if is_silent and isinstance(spec, TableSpec):
                message = f"In the arm {finding.label!r}, members are not clearly flagged more often than α. {NO_POWER}"
                warnings.append(Notice(kind="no-power", message=message))
            if spec.ablation and "xgboost" in names:
                metrics += analysis.ablation(finding.arm)
        warnings += analysis.warnings()
    if not metrics:
        raise InputError("RMIA reads only losses, and meta_classifier only stable_logit. Add another calibrator.")
    return StudyResult(
        shadows=manifest.shadows,
        warnings=tuple(dict.fromkeys(warnings)),
        findings=tuple(findings),
        spec=specs[0],
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=file_sha256(folder.manifest_path),
        changes={key: tuple(values) for key, values in asked.items()},
        own_scores=tuple(own_values),
        metrics=tuple(metrics),
    )
