"""A study's scores one by one, for the user's own analysis."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fourworld._audit.observers.questions import checked_scores
from fourworld._audit.study.manifest import Point, StudyArm, StudyManifest
from fourworld._audit.study.own_scores import OwnValues
from fourworld._families.errors import InputError
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.observations import Arrays

Columns = dict[str, Any]  # each is broadcast to (models, records)


def _of_arm(point: Point, arm: StudyArm, observations: Mapping[str, Arrays], own_scores: Mapping[str, Any]) -> Columns:
    spec, keys = point.spec, [key for block in arm.blocks for key in block.observations]
    base = observations[point.base] if point.base else None
    reader = spec.catalogue.reader(point.subjects, [observations[key] for key in keys], base)
    built_in = {name: spec.catalogue.functions[name] for name in spec.score_names if name in spec.catalogue.functions}
    columns = {name: str(value) if isinstance(value, list | dict) else value for name, value in point.swept.items()}
    columns |= {
        "arm": arm.name,
        "role": np.repeat([block.role for block in arm.blocks], BLOCK_SHADOWS)[:, None],
        "block": np.arange(len(keys))[:, None] // BLOCK_SHADOWS,
        "shadow": np.array(keys, dtype=object)[:, None],
        "record": np.arange(len(point.subjects)),
        "kind": ["target"] * spec.targets + ["control"] * spec.controls,
        "id": list(point.ids) or None,
        "text": np.array([subject.text or None for subject in point.subjects]),
        "relatives": [*map(len, arm.similarities), *[0] * spec.controls],
        "world": np.concatenate([block.worlds for block in arm.blocks]),
    }
    if taken := sorted(columns.keys() & own_scores.keys()):
        raise InputError(f"own_scores: {taken[0]!r} is the name of another column. Choose another.")
    return columns | checked_scores({**built_in, **own_scores}, reader)


def study_columns(
    manifest: StudyManifest, observations: Mapping[str, Arrays], own_scores: Mapping[str, Any], stored: OwnValues
) -> Iterator[Columns]:
    """With the user's scores that the run has stored, since those that ask questions cannot be run on a folder."""
    for number, point in enumerate(manifest.points):
        for arm in point.arms:
            columns = _of_arm(point, arm, observations, own_scores)
            yield columns | {name: stored[name][number, arm.name]["targets"] for name in stored if name not in columns}
