"""From the stored observations to each attack's strength."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fourworld._audit.calibrators.learned import ABLATIONS, Learner, group_importance, out_of_fold
from fourworld._audit.calibrators.tails import Values
from fourworld._audit.leakage.attacks import FOLDED
from fourworld._audit.leakage.conclusion import (
    FINDING_OF_ERASURE,
    WORST_FIRST,
    erasure_gate,
    extraction_gate,
    finding_of,
    gate_of,
    strength_of,
    tpr_gate,
)
from fourworld._audit.leakage.directions import oriented
from fourworld._audit.leakage.doubts import BASELINE_AUC, blind_spots, doubts
from fourworld._audit.leakage.erasure import erasure_of
from fourworld._audit.leakage.extraction import extraction_of
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.measurements import Measurements, measurements_of
from fourworld._audit.leakage.results import (
    MIN_SIDE,
    Attack,
    ClassLeakage,
    Erasure,
    Exposed,
    Extraction,
    FeatureGroup,
    Gate,
    LeakageResult,
    ScoredRecord,
)
from fourworld._audit.leakage.risk import risks
from fourworld._audit.leakage.sides import CHANCE, LIMITED_FPR, Sides, best_of
from fourworld._audit.metrics.bootstrap import Estimate, Resamples
from fourworld._audit.metrics.epsilon import EpsilonBound, epsilon_bound
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._audit.scores.memorisation import MIN_GAP, MIN_SHADOW_GAP, too_little
from fourworld._families.files import file_sha256
from fourworld._shadows.observations import Arrays

MOST_EXPOSED, SHOWN_CHARACTERS = 20, 300


def _feature_groups(features: Values, importance: Values, sides: Sides, clusters: np.ndarray) -> Iterator[FeatureGroup]:
    def auc(ablation: str) -> Estimate:
        values, _ = out_of_fold(ABLATIONS[ablation], features, sides.members, clusters)
        return sides.auc(values, folded=True)

    for group, share in group_importance(importance).items():
        yield FeatureGroup(
            name=group, importance=share, auc_without=auc(f"without {group}"), auc_alone=auc(f"only {group}")
        )


def _scores(
    manifest: LeakageManifest, measured: Measurements, sides: Sides, clusters: np.ndarray
) -> tuple[dict[str, Values], list[FeatureGroup]]:
    """Of every attack, and what XGBoost reads."""
    scores = {name: measured.scores[name] for name in manifest.scores if name not in LEARNED}
    groups: list[FeatureGroup] = []
    for name in manifest.scores:
        if name in LEARNED and measured.features is not None:
            scores[name], importance = out_of_fold(Learner(name), measured.features, sides.members, clusters)
            if name == "xgboost":
                groups += _feature_groups(measured.features, importance, sides, clusters)
    transferred = {name: measured.scores[name] for name in sorted(measured.scores.keys() - scores.keys())}
    return scores | transferred | {name: np.array(values) for name, values in manifest.own_scores.items()}, groups


def _attacks(scores: Mapping[str, Values], sides: Sides, clean: Sides | None) -> list[Attack]:
    """The strongest first. `clean` lacks the non-members that have a relative among the members."""
    rivals, attacks = len(scores) * (2 if clean else 1), []
    for name, values in scores.items():
        is_folded = name in FOLDED
        all_records = sides.separation(values, folded=is_folded, rivals=rivals)
        without_relatives = clean.separation(values, folded=is_folded, rivals=rivals) if clean else None
        attacks.append(Attack(score=name, all_records=all_records, without_relatives=without_relatives))
    return sorted(attacks, key=lambda attack: -attack.highest_strength)


def _too_little_learned(measured: Measurements, members: np.ndarray) -> Iterator[Notice]:
    if measured.memorisation is not None and (gap := float(measured.memorisation[members].mean())) > -MIN_GAP:
        yield from too_little(gap, MIN_GAP, "The model")  # a loss far above the base's is a trace too
    if measured.shadow_memorisation is not None:
        yield from too_little(float(measured.shadow_memorisation.min()), MIN_SHADOW_GAP, "A shadow")


def _most_exposed(manifest: LeakageManifest, records: Sequence[ScoredRecord], attack: Attack) -> tuple[Exposed, ...]:
    members = np.array([record.member for record in records])
    scores = np.array([record.scores[attack.score] for record in records])
    exposure = oriented(scores)[attack.all_records.direction]
    places = [place for place in np.argsort(-exposure, kind="stable") if members[place]][:MOST_EXPOSED]
    return tuple(
        Exposed(
            **records[place].model_dump(include={"id", "label", "risk"}),
            text=manifest.rows[place].subject.text[:SHOWN_CHARACTERS],
            score=scores[place],
            nonmembers_as_high=int((exposure[~members] >= exposure[place]).sum()),
        )
        for place in places
    )


def _class_name(manifest: LeakageManifest, label: int) -> str:
    return manifest.classes[label] if manifest.classes else str(label)


def _records(manifest: LeakageManifest, scores: Mapping[str, Values], members: np.ndarray) -> tuple[ScoredRecord, ...]:
    risk, exposed_by = risks(scores, members)
    return tuple(
        ScoredRecord(
            **row.model_dump(include={"id", "member", "member_relatives"}),
            scores={name: values[place] for name, values in scores.items()},
            label=None if row.subject.label is None else _class_name(manifest, row.subject.label),
            risk=risk[place],
            exposed_by=exposed_by[place],
        )
        for place, row in enumerate(manifest.rows)
    )


def _classes(
    manifest: LeakageManifest, sides: Sides, is_correct: Values, scores: Mapping[str, Values], strongest: str
) -> list[ClassLeakage]:
    """By the attack that is strongest overall. The intervals allow for its choice, and for the number of classes."""
    labels, classes = np.array([row.subject.label for row in manifest.rows]), []
    rivals = len(scores) * len(np.unique(labels))
    for label in np.unique(labels).tolist():
        places = np.flatnonzero(labels == label)
        of_class = sides.within(places)
        members, others = int(of_class.members.sum()), int(of_class.others.sum())
        is_measured = min(members, others) >= MIN_SIDE
        values, is_folded = scores[strongest][places], strongest in FOLDED
        separation = of_class.separation(values, folded=is_folded, rivals=rivals) if is_measured else None
        classes.append(
            ClassLeakage(
                name=_class_name(manifest, label),
                members=members,
                nonmembers=others,
                accuracy=of_class.accuracy(is_correct[places]) if is_measured else None,
                auc=separation.auc if separation else None,
                strength=separation.strength if separation else None,
            )
        )
    return sorted(classes, key=lambda one: -one.strength.value if one.strength else math.inf)


def _epsilon(
    manifest: LeakageManifest, scores: Mapping[str, Values], members: np.ndarray, baseline: Estimate
) -> tuple[EpsilonBound | None, list[Notice]]:
    if manifest.delta is None:
        return None, []
    blind = {
        name if direction == "high" else f"{name}, {direction}": values
        for name in scores
        if name not in FOLDED
        for direction, values in oriented(scores[name]).items()
    }
    if baseline.low > CHANCE:
        reason = "the records alone tell members from non-members, so membership does not look random"
    elif not blind:
        reason = "every attack that was run learns from the records' membership. Add the score loss"
    else:
        return epsilon_bound(blind, members, manifest.delta), []
    return None, [Notice(kind="epsilon-withheld", message=f"No bound on ε is given: {reason}.")]


def _highest_tpr(scores: Mapping[str, Values], sides: Sides, clean: Sides | None) -> Estimate:
    parts = [part for part in (sides, clean) if part and part.others.sum() * LIMITED_FPR >= 1]
    return best_of([part.highest_tpr(values, len(scores) * len(parts)) for part in parts for values in scores.values()])


def _extraction(manifest: LeakageManifest, measured: Measurements, sides: Sides) -> Extraction | None:
    if measured.extraction is None:
        return None
    return extraction_of(manifest.rows, measured.extraction, sides, manifest.top_k)


def _erasure(
    manifest: LeakageManifest,
    observations: Mapping[str, Arrays],
    scores: Mapping[str, Values],
    extraction: Extraction | None,
    sides: Sides,
) -> Erasure:
    assert manifest.erasure_alpha
    earlier = manifest.of_earlier_model()
    measured = measurements_of(earlier, observations)
    earlier_scores, _ = _scores(earlier, measured, sides, np.array([row.family for row in manifest.rows]))
    earlier_extraction = _extraction(earlier, measured, sides)
    return erasure_of(manifest.rows, scores, earlier_scores, manifest.erasure_alpha, extraction, earlier_extraction)


def analyse(folder: RunFolder) -> LeakageResult:
    manifest = folder.read(LeakageManifest)
    observations = folder.observations(manifest)
    rows, measured = manifest.rows, measurements_of(manifest, observations)
    members, clusters = np.array([row.member for row in rows]), np.array([row.family for row in rows])
    weights = Resamples.draw(1, clusters).targets
    unrelated = np.array([not (row.member or row.member_relatives) for row in rows])
    sides, unrelated_families = Sides(members, ~members, weights), len(set(clusters[unrelated]))
    reports_clean = unrelated_families >= MIN_SIDE and unrelated.sum() < sides.others.sum()
    clean = Sides(members, unrelated, weights) if reports_clean else None

    scores, groups = _scores(manifest, measured, sides, clusters)
    attacks = _attacks(scores, sides, clean)
    baseline = sides.auc(np.array([row.baseline for row in rows]), folded=True)
    epsilon, of_epsilon = _epsilon(manifest, scores, members, baseline)
    records = _records(manifest, scores, members)
    accuracy, classes = None, []
    if measured.is_correct is not None:
        accuracy = sides.accuracy(measured.is_correct)
        classes = _classes(manifest, sides, measured.is_correct, scores, attacks[0].score)

    strength, extraction = strength_of(attacks), _extraction(manifest, measured, clean or sides)
    blind = list(blind_spots(scores, unrelated_families))
    finding = finding_of(strength, baseline, classes, is_blind=bool(blind))
    gates: dict[str, Gate] = {}
    erasure = tpr = None
    if manifest.before:
        erasure = _erasure(manifest, observations, scores, extraction, clean or sides)
        gates["erasure"] = erasure_gate(erasure, extraction, sides_differ=baseline.low > BASELINE_AUC)
        finding = FINDING_OF_ERASURE[gates["erasure"]]
    if manifest.fail_above is not None:
        gates["auc"] = gate_of(manifest.fail_above, strength, baseline, classes, is_blind=bool(blind))
    if manifest.fail_above_tpr is not None:
        tpr = _highest_tpr(scores, sides, clean)
        gates["tpr"] = tpr_gate(manifest.fail_above_tpr, tpr, is_in_doubt=bool(blind) or baseline.low > CHANCE)
    if manifest.fail_above_extracted is not None and extraction:
        gates["extraction"] = extraction_gate(manifest.fail_above_extracted, extraction)
    gate = min(gates.values(), key=WORST_FIRST.index, default=None)

    notices = [*blind, *_too_little_learned(measured, members), *doubts(manifest, attacks, baseline), *of_epsilon]
    return LeakageResult(
        task=manifest.task,
        shadows=0 if measured.shadow_memorisation is None else len(measured.shadow_memorisation),
        warnings=(*notices, *manifest.warnings),
        attacks=tuple(attacks),
        strength=strength,
        finding=finding,
        baseline=baseline if len(set(clusters[members])) >= MIN_SIDE else None,
        extraction=extraction,
        erasure=erasure,
        fail_above=manifest.fail_above,
        fail_above_tpr=manifest.fail_above_tpr,
        fail_above_extracted=manifest.fail_above_extracted,
        tpr=tpr,
        gates=gates,
        gate=gate,
        failed=gate not in (None, "passes"),
        most_exposed=_most_exposed(manifest, records, attacks[0]),
        memorisation={} if measured.memorisation is None else sides.means(measured.memorisation),
        features=tuple(groups),
        accuracy=accuracy,
        classes=tuple(classes),
        epsilon=epsilon,
        keeps_text=manifest.keeps_text,
        own_scores=tuple(manifest.own_scores),
        records=records,
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=file_sha256(folder.manifest_path),
    )
