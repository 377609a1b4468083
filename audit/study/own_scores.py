"""The user's own scores are functions, which a folder does not store. It stores what they gave each record."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.observers.questions import Access
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.study.manifest import StudyManifest
from fourworld._audit.study.scoring import ArmReaders
from fourworld._audit.tasks import TASKS
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._shadows.design import digest

# By the score's name, then by the point of the sweep and the arm, then by what was scored.
OwnValues = dict[str, dict[tuple[int, str], dict[str, Values]]]
Accesses = Mapping[tuple[int, str], Access | None]  # by the point and the arm


def check_own_scores(own_scores: Mapping[str, Any]) -> None:
    if taken := sorted(own_scores.keys() & {name for task in TASKS for name in task.scores.names}):
        raise InputError(f"own_scores: {taken[0]!r} is the name of a built-in score. Choose another.")


def _key(folder: RunFolder) -> str:
    """`report` can add a score to a finished run, so the manifest cannot name this observation."""
    return digest("own scores", file_sha256(folder.manifest_path))


def stored_own_values(folder: RunFolder) -> OwnValues:
    key = _key(folder)
    if not folder.store.observation_path(key).exists():
        return {}
    arrays = folder.store.observation(key)
    own_values: OwnValues = defaultdict(lambda: defaultdict(dict))
    for label in sorted(arrays, key=json.loads):
        _, name, point, arm, part = json.loads(label)
        own_values[name][point, arm][part] = arrays[label]
    return own_values


def store_own_values(folder: RunFolder, own_scores: Mapping[str, Any], accesses: Accesses | None = None) -> None:
    """Beside those of the scores that are not given again. Only the run itself has access to its shadows."""
    check_own_scores(own_scores)
    if not own_scores:
        return
    manifest, own_values = folder.read(StudyManifest), stored_own_values(folder)
    observations = folder.observations(manifest)
    for number, point in enumerate(manifest.points):
        for arm in point.arms:
            access = accesses[number, arm.name] if accesses else None
            for name, values in ArmReaders(point, arm, observations).values(own_scores, access).items():
                own_values.setdefault(name, {})[number, arm.name] = values
    arrays = {
        json.dumps([order, name, *place, part]): values
        for order, (name, of_score) in enumerate(own_values.items())
        for place, of_arm in of_score.items()
        for part, values in of_arm.items()
    }
    folder.store.put_observation(_key(folder), arrays)
