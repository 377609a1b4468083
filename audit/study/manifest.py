"""What a study stores."""

from typing import Literal

from audit.folder import Manifest
from audit.frozen import Frozen
from audit.study.spec import Role, Spec, Swept


class Subject(Frozen):
    """A record that is scored. Numbers are places in the query set."""

    text: str
    query: int
    lowercase: int | None = None
    neighbours: tuple[int, ...] = ()


class StudyBlock(Frozen):
    role: Role
    worlds: tuple[tuple[int, ...], ...]  # (4 shadows, targets then controls)
    observations: tuple[str, ...]


class StudyArm(Frozen):
    name: str
    jaccards: tuple[tuple[float, ...], ...]  # of each target's relatives
    blocks: tuple[StudyBlock, ...]


class Point(Frozen):
    """One combination of the swept settings."""

    swept: Swept
    spec: Spec
    subjects: tuple[Subject, ...]  # targets, then controls
    population: tuple[Subject, ...]
    base: str
    arms: tuple[StudyArm, ...]


class StudyManifest(Manifest):
    kind: Literal["study"] = "study"
    points: tuple[Point, ...]

    @property
    def shadows(self) -> int:
        return len({key for p in self.points for arm in p.arms for block in arm.blocks for key in block.observations})
