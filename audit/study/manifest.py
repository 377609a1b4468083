"""What a study stores."""

from collections.abc import Sequence
from typing import Literal, Self

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.scores.readers import Subject
from fourworld._audit.study.file import StoredSpec, Swept
from fourworld._audit.study.paths import renamed, short_names
from fourworld._audit.study.spec import Role


class StudyBlock(Frozen):
    role: Role
    worlds: tuple[tuple[int, ...], ...]  # (4 shadows, targets then controls)
    observations: tuple[str, ...]


class StudyArm(Frozen):
    name: str
    similarities: tuple[tuple[float, ...], ...]  # of each target's relatives
    family: tuple[tuple[Subject, ...], ...] = ()  # the same relatives, where the shadows were asked about them
    epsilon: float | None = None  # the largest that was accounted for a shadow
    blocks: tuple[StudyBlock, ...]


class Point(Frozen):
    """One combination of the swept settings."""

    swept: Swept
    spec: StoredSpec
    subjects: tuple[Subject, ...]  # targets, then controls
    vulnerable: tuple[int, ...] = ()  # places among the targets
    discovery: tuple[StudyBlock, ...] = ()  # whose shadows chose them; its worlds are those of the candidates
    population: tuple[Subject, ...]
    ids: tuple[str, ...] = ()  # of a classifier's subjects, in the corpus
    base: str | None
    arms: tuple[StudyArm, ...]


def points_without_paths(points: Sequence[Point]) -> tuple[Point, ...]:
    names = short_names(point.spec for point in points)
    return tuple(
        point.model_copy(update={"spec": renamed(point.spec, names), "swept": renamed(point.swept, names)})
        for point in points
    )


class StudyManifest(Manifest):
    kind: Literal["study"] = "study"
    points: tuple[Point, ...]

    def without_paths(self) -> Self:
        return super().without_paths().model_copy(update={"points": points_without_paths(self.points)})

    @property
    def shadows(self) -> int:
        runs = (blocks for point in self.points for blocks in (point.discovery, *(arm.blocks for arm in point.arms)))
        return len({key for blocks in runs for block in blocks for key in block.observations})
