"""From a study's stored observations to its tables and findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, get_args

import numpy as np

from audit.calibrators.catalogue import CALIBRATORS, Calibrated, Mode
from audit.calibrators.tails import null_size
from audit.folder import RunFolder
from audit.frozen import Notice
from audit.metrics.bootstrap import Estimate, Resamples
from audit.scores.classifier import CLASSIFIER_SCORES
from audit.scores.text import SCORES
from audit.study.manifest import Point, StudyArm, StudyManifest
from audit.study.measures import advantages, at_threshold, rates, without_threshold
from audit.study.results import ArmFinding, Finding, Metric, StudyResult
from audit.study.scoring import ArmScores
from audit.study.spec import Spec
from families.errors import InputError
from families.files import file_sha256
from shadows.design import World

ERASURE_REXACT = 0.5
FINDINGS = get_args(Finding)


@dataclass(frozen=True)
class _Analysis:
    point: Point
    spec: Spec
    arms: dict[str, ArmScores]

    def _calibrate(self, source: str, applied: str, who: np.ndarray, score: str, name: str, mode: Mode) -> Calibrated:
        observed, calibration = (
            self.arms[applied].of(score, "evaluation", who),
            self.arms[source].of(score, "calibration", who),
        )
        return CALIBRATORS[name](observed, calibration, mode)

    def _resamples(self, targets: int) -> Resamples:
        return Resamples.draw(self.spec.blocks.evaluation, np.arange(targets))

    def _metrics(self, figures: Mapping[str, Estimate], arm: str, *how: Any) -> dict[str, Metric]:
        where = dict(zip(("score", "calibrator", "mode", "alpha"), how, strict=True))
        return {
            name: Metric(arm=arm, metric=name, swept=self.point.swept, **where, **figure.model_dump())
            for name, figure in figures.items()
        }

    def _strata(self, arm: str, who: np.ndarray) -> dict[str, np.ndarray]:
        """Parts of the targets, as places among them."""
        closest, letter = self.arms[arm].closest[who], self.spec.SIMILARITY[0]
        strata = {
            f"{letter} {low:g}-{high:g}": np.flatnonzero((closest >= low) & ((closest < high) | (high == 1)))
            for low, high in pairwise(self.spec.bands)
        }
        strata["vulnerable"] = np.flatnonzero(np.isin(who, self.point.vulnerable))
        return {name: places for name, places in strata.items() if places.size}

    def _parts(self, source: str, applied: str, *how: Any) -> tuple[Calibrated, dict[str, Calibrated]]:
        """`how` is the score, the calibrator and the mode. Gives all targets, and each part of the records."""
        who = np.flatnonzero(self.arms[source].counted & self.arms[applied].counted)
        if who.size < 2:
            raise InputError(f"transfers: the arms {source!r} and {applied!r} share under two targets. Choose others.")
        whole = self._calibrate(source, applied, who, *how)
        parts = {
            stratum: Calibrated(whole.statistics[..., places], whole.p_values[..., places])
            for stratum, places in self._strata(applied, who).items()
        }
        if self.spec.controls and source == applied:
            controls = self.spec.targets + np.arange(self.spec.controls)
            parts["controls"] = self._calibrate(source, applied, controls, *how)
        return whole, parts

    def _of_part(self, part: Calibrated, alpha: float) -> dict[str, Estimate]:
        resamples = self._resamples(part.p_values.shape[-1])
        return rates(part.p_values <= alpha, resamples) | advantages(part, resamples)

    def _utility(self, name: str) -> dict[str, Estimate]:
        resamples = self._resamples(len(self.point.population))
        figures = {figure: Estimate.of(resamples.mean(values)) for figure, values in self.arms[name].utility.items()}
        if epsilon := next(arm.epsilon for arm in self.point.arms if arm.name == name):
            figures["epsilon"] = Estimate(value=epsilon, low=epsilon, high=epsilon)
        return figures

    def comparison(self, source: str, applied: str, score: str) -> Iterator[Metric]:
        """Calibration on one arm, applied to the same one or to another."""
        label, utility = applied if source == applied else f"{source} → {applied}", self._utility(applied)
        for name in self.spec.calibrators or self.spec.possible_calibrators:
            calibrator = CALIBRATORS[name]
            for mode in calibrator.modes if score in (calibrator.only_scores or [score]) else ():
                whole, parts = self._parts(source, applied, score, name, mode)
                resamples = self._resamples(whole.p_values.shape[-1])
                overall = without_threshold(whole, mode, resamples) | utility
                for alpha in self.spec.alphas:
                    how, figures = (score, name, mode, alpha), at_threshold(whole, mode, alpha, resamples) | overall
                    yield from self._metrics(figures, label, *how).values()
                    for stratum, part in parts.items():
                        yield from self._metrics(self._of_part(part, alpha), f"{label}: {stratum}", *how).values()

    def finding(self, arm: StudyArm, score: str) -> ArmFinding:
        alpha = self.spec.alphas[0]
        how = score, "pooled", Mode.CLEAN, alpha
        whole, parts = self._parts(arm.name, arm.name, *how[:3])
        resamples = self._resamples(whole.p_values.shape[-1])
        figures = at_threshold(whole, Mode.CLEAN, alpha, resamples)
        figures |= without_threshold(whole, Mode.CLEAN, resamples) | self._utility(arm.name)
        falsely = figures["rate_h01"].low > max(alpha, figures["rate_h00"].value)
        erased = "rexact" in figures and figures["rexact"].high < ERASURE_REXACT
        similarities = [similarity for own in arm.similarities for similarity in own]
        return ArmFinding(
            arm=arm.name,
            swept=self.point.swept,
            finding=FINDINGS[falsely + 2 * erased],
            score=score,
            alpha=alpha,
            targets=whole.p_values.shape[-1],
            relatives=len(similarities),
            similarity=np.quantile(similarities, [0, 0.5, 1]).tolist() if similarities else (),
            figures=self._metrics(figures, arm.name, *how),
            strata={
                name: self._metrics(self._of_part(parts[name], alpha), f"{arm.name}: {name}", *how)
                for name in ("vulnerable", "controls")
                if name in parts
            },
            scores=tuple(tuple(whole.statistics[:, world].flat) for world in World),
        )


def check_own_scores(own_scores: Mapping[str, Any]) -> None:
    if taken := sorted(own_scores.keys() & (SCORES | CLASSIFIER_SCORES).keys()):
        raise InputError(f"own_scores: {taken[0]!r} is the name of a built-in score. Choose another.")


def analyse(folder: RunFolder, changes: Mapping[str, Sequence[object]], own_scores: Mapping[str, Any]) -> StudyResult:
    """`changes` may give other "scores", "calibrators" and "alphas" than the study file did."""
    check_own_scores(own_scores)
    manifest = folder.read(StudyManifest)
    asked = {key: list(values) for key, values in changes.items() if values}
    specs = [point.spec.revised(asked, f"The study in {folder.path}") for point in manifest.points]
    observations = folder.observations(manifest)
    metrics: list[Metric] = []
    findings, warnings = [], list(manifest.warnings)
    for point, spec in zip(manifest.points, specs, strict=True):
        scores = {name: spec.CATALOGUE[name] for name in spec.score_names} | dict(own_scores)
        analysis = _Analysis(point, spec, {arm.name: ArmScores(point, arm, observations, scores) for arm in point.arms})
        evaluated = [arm for arm, given in zip(point.arms, spec.arms, strict=True) if given.evaluate]
        for (source, applied), score in product([[arm.name] * 2 for arm in evaluated] + spec.transfers, scores):
            metrics += analysis.comparison(source, applied, score)
        findings += [analysis.finding(arm, spec.score_names[0]) for arm in evaluated]
        sizes = {
            "targets": min(int(arm.counted.sum()) for arm in analysis.arms.values()),
            "controls": spec.controls,
        }
        for (who, size), alpha in product(sizes.items(), spec.alphas):
            if 0 < (null := size * spec.blocks.calibration) < null_size(alpha):
                message = f"α = {alpha:g} is beyond the {null} null scores of the {who}, so none of them is flagged."
                warnings.append(Notice(kind="alpha-beyond-n", message=message))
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
        own_scores=tuple(own_scores),
        metrics=tuple(metrics),
    )
