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
from audit.scores.text import SCORES, Score
from audit.study.manifest import Point, StudyArm, StudyManifest
from audit.study.measures import at_threshold, rates, without_threshold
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

    def _calibrate(self, source: str, applied: str, score: str, name: str, mode: Mode, who: np.ndarray) -> Calibrated:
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

    def _strata(self, arm: str, score: str, who: np.ndarray) -> dict[str, np.ndarray]:
        """Parts of the targets, as places among them."""
        closest = self.arms[arm].closest[who]
        strata = {
            f"J {low:g}-{high:g}": np.flatnonzero((closest >= low) & ((closest < high) | (high == 1)))
            for low, high in pairwise(self.spec.bands)
        }
        if self.spec.blocks.discovery:
            found = self.arms[arm].of(score, "discovery", who).targets
            lift = (found[:, World.H10] - found[:, World.H00]).mean(axis=0)
            strata["vulnerable"] = np.flatnonzero(lift > np.median(lift))
        return {name: places for name, places in strata.items() if places.size}

    def comparison(self, source: str, applied: str, score: str) -> Iterator[Metric]:
        """Calibration on one arm, applied to the same one or to another."""
        who = np.flatnonzero(self.arms[source].has_relatives & self.arms[applied].has_relatives)
        if who.size < 2:
            raise InputError(f"transfers: the arms {source!r} and {applied!r} share under two targets. Choose others.")
        label = applied if source == applied else f"{source} → {applied}"
        controls = self.spec.targets + np.arange(self.spec.controls * (source == applied))
        strata, resamples = self._strata(applied, score, who), self._resamples(len(who))
        for name in self.spec.calibrators or CALIBRATORS:
            calibrator = CALIBRATORS[name]
            for mode in calibrator.modes if score in (calibrator.only_scores or [score]) else ():
                calibrated = self._calibrate(source, applied, score, name, mode, who)
                parts = {stratum: calibrated.p_values[..., places] for stratum, places in strata.items()}
                if controls.size:
                    parts["controls"] = self._calibrate(source, applied, score, name, mode, controls).p_values
                overall = without_threshold(calibrated, mode, resamples)
                for alpha in self.spec.alphas:
                    figures = at_threshold(calibrated, mode, alpha, resamples) | overall
                    yield from self._metrics(figures, label, score, name, mode, alpha).values()
                    for stratum, p_values in parts.items():
                        figures = rates(p_values <= alpha, self._resamples(p_values.shape[-1]))
                        yield from self._metrics(figures, f"{label}: {stratum}", score, name, mode, alpha).values()

    def finding(self, arm: StudyArm, score: str) -> ArmFinding:
        who, alpha = np.flatnonzero(self.arms[arm.name].has_relatives), self.spec.alphas[0]
        calibrated, resamples = (
            self._calibrate(arm.name, arm.name, score, "pooled", Mode.CLEAN, who),
            self._resamples(len(who)),
        )
        figures = at_threshold(calibrated, Mode.CLEAN, alpha, resamples)
        figures |= without_threshold(calibrated, Mode.CLEAN, resamples)
        falsely = figures["rate_h01"].low > max(alpha, figures["rate_h00"].value)
        erased = "rexact" in figures and figures["rexact"].high < ERASURE_REXACT
        jaccards = [jaccard for own in arm.jaccards for jaccard in own]
        return ArmFinding(
            arm=arm.name,
            swept=self.point.swept,
            finding=FINDINGS[falsely + 2 * erased],
            score=score,
            alpha=alpha,
            targets=len(who),
            relatives=len(jaccards),
            jaccard=np.quantile(jaccards, [0, 0.5, 1]).tolist(),
            figures=self._metrics(figures, arm.name, score, "pooled", Mode.CLEAN, alpha),
            scores=tuple(tuple(calibrated.statistics[:, world].flat) for world in World),
        )


def _revised(spec: Spec, changes: Mapping[str, Sequence[object]], source: str) -> Spec:
    """What the models were asked stays as it was."""
    table: dict[str, Any] = spec.model_dump() | {key: list(values) for key, values in changes.items() if values}
    table["queries"]["neighbours"] = spec.neighbours
    return Spec.parse(table, source)


def check_own_scores(own_scores: Mapping[str, Score]) -> None:
    if taken := sorted(own_scores.keys() & SCORES.keys()):
        raise InputError(f"own_scores: {taken[0]!r} is the name of a built-in score. Choose another.")


def analyse(folder: RunFolder, changes: Mapping[str, Sequence[object]], own_scores: Mapping[str, Score]) -> StudyResult:
    """`changes` may give other "scores", "calibrators" and "alphas" than the study file did."""
    check_own_scores(own_scores)
    manifest = folder.read(StudyManifest)
    specs = [_revised(point.spec, changes, f"The study in {folder.path}") for point in manifest.points]
    observations = folder.observations(manifest)
    metrics: list[Metric] = []
    findings, warnings = [], list(manifest.warnings)
    for point, spec in zip(manifest.points, specs, strict=True):
        names = spec.scores or [name for name in SCORES if name not in spec.unsupported_scores]
        scores = {name: SCORES[name] for name in names} | dict(own_scores)
        analysis = _Analysis(point, spec, {arm.name: ArmScores(point, arm, observations, scores) for arm in point.arms})
        evaluated = [arm for arm, given in zip(point.arms, spec.arms, strict=True) if given.evaluate]
        for (source, applied), score in product([[arm.name] * 2 for arm in evaluated] + spec.transfers, scores):
            metrics += analysis.comparison(source, applied, score)
        findings += [analysis.finding(arm, names[0]) for arm in evaluated]
        sizes = {
            "targets": min(int(arm.has_relatives.sum()) for arm in analysis.arms.values()),
            "controls": spec.controls,
        }
        for (who, size), alpha in product(sizes.items(), spec.alphas):
            if 0 < (null := size * spec.blocks.calibration) < null_size(alpha):
                message = f"α = {alpha:g} is beyond the {null} null scores of the {who}, so none of them is flagged."
                warnings.append(Notice(kind="alpha-beyond-n", message=message))
    if not metrics:
        raise InputError("RMIA reads only the scores loss and suffix_loss. Add one of them, or another calibrator.")
    return StudyResult(
        shadows=manifest.shadows,
        warnings=tuple(dict.fromkeys(warnings)),
        findings=tuple(findings),
        spec=specs[0],
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=file_sha256(folder.manifest_path),
        changes={key: tuple(values) for key, values in changes.items() if values},
        own_scores=tuple(own_scores),
        metrics=tuple(metrics),
    )
