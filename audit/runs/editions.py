"""The two editions that every manifest and report states, under `versions`."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

# Raise it when the same observations would give another finding or figure, or another field of report.json or of a
# table. It is part of the plan.
EDITION = 3
# Raise it when a sentence or a page changes. It is part of no hash.
WORDING = 1


@dataclass(frozen=True)
class Editions:
    findings: int
    wording: int

    @classmethod
    def of(cls, versions: Mapping[str, str]) -> Self:
        """The first release states neither, and the second no wording."""
        return cls(int(versions.get("edition", 1)), int(versions.get("wording", 0)))

    def is_behind(self, other: Self) -> bool:
        """In either respect."""
        return self.findings < other.findings or self.wording < other.wording


def todays_editions() -> Editions:
    return Editions(EDITION, WORDING)


def report_versions() -> dict[str, str]:
    """What decides how a report comes out of the same observations. `report` states them anew."""
    return {"matplotlib": version("matplotlib"), "edition": str(EDITION), "wording": str(WORDING)}
