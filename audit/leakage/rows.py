"""What a manifest keeps of each record, where that needs the records themselves or the user's code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourworld._audit.leakage.attacks import QUANTILE, attacks_on, catalogue_of, task_names
from fourworld._audit.leakage.guards import baseline, related
from fourworld._audit.leakage.manifest import Row
from fourworld._audit.leakage.measurements import TRANSFER
from fourworld._audit.leakage.quantiles import fit_quantiles, record_features, regressed_score
from fourworld._audit.leakage.results import ERASURE_COLUMNS, MIN_SIDE, RECORD_COLUMNS
from fourworld._audit.leakage.samples.base import Sample
from fourworld._audit.leakage.sides import CHANCE
from fourworld._families.errors import InputError
from fourworld._shadows.observations import Arrays

SHOWN_RELATIVES = 8


def rows_of(sample: Sample, *, is_erasure: bool) -> tuple[Row, ...]:
    """Before the model is asked."""
    members = np.array(sample.members, dtype=bool)
    clusters, near = related(sample.families, len(members))
    names = {exhibit.role: exhibit.name for exhibit in sample.exhibits}
    for role, side, fewest in (("members", members, 1 if is_erasure else MIN_SIDE), ("nonmembers", ~members, MIN_SIDE)):
        if (count := len(set(clusters[side]))) < fewest:
            raise InputError(
                f"{names[role]}: has {count} usable records unrelated to one another. Give {fewest} or more."
            )
    can_guess = len(set(clusters[members])) >= MIN_SIDE
    guesses = baseline(sample.appearance, members, clusters) if can_guess else np.full(len(members), CHANCE)
    return tuple(
        Row(
            id=sample.ids[place],
            member=member,
            subject=sample.subjects[place],
            family=clusters[place],
            member_relatives=tuple(sample.ids[n] for n in near[place] if members[n] and not member)[:SHOWN_RELATIVES],
            baseline=guesses[place],
            spans=sample.spans[place] if sample.spans else (),
        )
        for place, member in enumerate(sample.members)
    )


def with_quantiles(rows: Sequence[Row], sample: Sample, model: Arrays, base: Arrays | None) -> tuple[Row, ...]:
    if QUANTILE not in sample.scores:
        return tuple(rows)
    catalogue = catalogue_of(sample.task)
    scores = regressed_score(catalogue.reader(sample.subjects, [model], base), catalogue, has_base=base is not None)
    features = record_features(sample.appearance, [subject.label for subject in sample.subjects])
    quantiles = fit_quantiles(features, scores, np.array(sample.members), np.array([row.family for row in rows]))
    pairs = zip(rows, quantiles.tolist(), strict=True)
    return tuple(row.model_copy(update={"quantiles": tuple(of_row)}) for row, of_row in pairs)


def check_own_scores(own_scores: Mapping[str, Any], *, is_erasure: bool) -> None:
    if not isinstance(own_scores, Mapping) or not all(map(callable, own_scores.values())):
        raise InputError('`own_scores` must be a dict of functions by name, such as {"mine": function}.')
    taken = {*RECORD_COLUMNS, *(name for task in task_names() for name in attacks_on(task))}
    if is_erasure:
        taken.update(ERASURE_COLUMNS)
    for name in own_scores:
        if not isinstance(name, str) or name in taken or name.startswith(TRANSFER):
            raise InputError(f"own_scores: {name!r} is no free name for a column of scores.csv. Choose another.")
