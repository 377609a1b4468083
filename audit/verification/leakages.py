"""What the manifest of a measurement of leakage must satisfy."""

import numpy as np

from fourworld._audit.leakage.attacks import LABEL_ONLY, QUANTILE, attacks_on, is_classifier, task_names
from fourworld._audit.leakage.extraction import worth_asking
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.measurements import TRANSFER, Measurements
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._audit.verification.consistency import (
    Observations,
    check_labels,
    check_observations_are_used,
    check_queries,
    query_count,
    require,
    require_distinct,
)
from fourworld._audit.verification.studies import queries_of


def _check_answers(manifest: LeakageManifest, observations: Observations) -> None:
    model, subjects = observations[manifest.model], [row.subject for row in manifest.rows]
    is_probed = "reading" in model
    require(is_probed == ("probe" in manifest.scores), "scores", "they do not fit what was read of the weights")
    check_queries(queries_of(subjects), model, "rows")
    check_labels((subject.label for subject in subjects), model, "rows")
    for subject in subjects:
        require(bool(subject.views) == (LABEL_ONLY in manifest.scores), "rows", "they do not fit the scores")
    asked = worth_asking(manifest.rows, model).sum() if manifest.top_k else 0
    answered = query_count(observations[manifest.continued]) if manifest.continued else 0
    require(asked == answered, "rows", "their spans are not those that the model was asked about")
    require_distinct((shadow.observation for shadow in manifest.shadows), "shadows")
    for shadow in manifest.shadows:
        places = [*shadow.members, *shadow.nonmembers]
        require_distinct(places, "shadows")
        require(set(places) <= set(range(query_count(observations[shadow.observation]))), "shadows", "no such query")


def _check_measurements(manifest: LeakageManifest, measured: Measurements) -> None:
    rows, stored = manifest.rows, {name for name in measured.scores if not name.startswith(TRANSFER)}
    require(stored == set(manifest.scores) - set(LEARNED), "scores", "they are not those that were measured")
    require(
        (measured.features is not None) == (stored != set(manifest.scores)), "scores", "they do not fit the features"
    )
    require((measured.is_correct is not None) == is_classifier(manifest.task), "task", "does not fit the measurements")
    require([row.subject.query for row in rows] == list(range(len(rows))), "rows", "they are out of order")
    for values in (*measured.scores.values(), measured.is_correct, measured.memorisation, measured.features):
        if values is not None:
            require(len(values) == len(rows) and np.isfinite(values).all(), "rows", "they are not those measured")
    of_spans = np.empty(0) if measured.extraction is None else measured.extraction
    require(len(of_spans) == sum(len(row.spans) for row in rows), "rows", "their spans are not those measured")
    possible = range(len(manifest.classes)) if is_classifier(manifest.task) else [None]
    require(all(row.subject.label in possible for row in rows), "rows", "a label is none of the model's classes")


def _check_model(manifest: LeakageManifest, observations: Observations) -> None:
    known = attacks_on(manifest.task)
    require(manifest.scores and set(manifest.scores) <= set(known), "scores", "one is unknown")
    for name, values in manifest.own_scores.items():
        require(name not in known and len(values) == len(manifest.rows), "own_scores", "one does not fit the rows")
    if manifest.keeps_text:
        _check_answers(manifest, observations)
    else:
        _check_measurements(manifest, Measurements.of(observations[manifest.model]))


def check_leakage(manifest: LeakageManifest, observations: Observations) -> None:
    models = [manifest, manifest.of_earlier_model()] if manifest.before else [manifest]
    used = [manifest.base, manifest.shadows_base, *(shadow.observation for shadow in manifest.shadows)]
    check_observations_are_used(manifest, [*used, *(key for one in models for key in (one.model, one.continued))])
    require(next(iter(manifest.observations)) == manifest.model, "model", "is another's observation")
    require(manifest.task in task_names(), "task", "is unknown")
    require(manifest.fail_above is None or 0.5 <= manifest.fail_above <= 1, "fail_above", "is no AUC")
    for name in ("fail_above_tpr", "fail_above_extracted", "erasure_alpha", "delta"):
        require(0 <= (getattr(manifest, name) or 0) <= 1, name, "is no share")
    require(bool(manifest.erasure_alpha) == bool(manifest.before), "erasure_alpha", "does not fit the earlier model")
    for model in models:
        _check_model(model, observations)

    sides = [row.member for row in manifest.rows]
    require(sides == sorted(sides, reverse=True), "rows", "members and non-members are mixed")
    counts = {exhibit.role: exhibit.records or 0 for exhibit in manifest.exhibits}
    for role, is_member in (("members", True), ("nonmembers", False)):
        ids = [row.id for row in manifest.rows if row.member == is_member]
        require(0 < len(ids) <= counts.get(role, 0), "rows", f"the {role} are not those of the exhibit")
        require_distinct(ids, "rows")
    families = {row.id: row.family for row in manifest.rows if row.member}
    for row in manifest.rows:
        require(0 <= row.baseline <= 1, "rows", "a baseline is no probability")
        require((row.quantiles is not None) == (QUANTILE in manifest.scores), "rows", "they do not fit the scores")
        is_related = all(families.get(name) == row.family and not row.member for name in row.member_relatives)
        require(is_related, "rows", "a non-member's relative is no member of its family")
