"""What a dry run says."""

from fourworld._audit.runs.frozen import Frozen

TOO_LARGE = "The workers would not fit in this machine's memory, so their time cannot be measured here."


class Preview(Frozen):
    """A run's plan. Its time comes from a short trial on this machine. An estimate that is missing has a note."""

    shadows: int
    seconds: float | None = None
    memory_bytes: float | None = None  # for each worker
    disk_bytes: float | None = None
    power: float | None = None  # the share of members that an audit without shadows may expect to find
    notes: tuple[str, ...]  # what the run can and cannot show
    plan_sha256: str | None = None  # the run's manifest will have the same; none if a study's inputs were not read


def best_bound(decisions: int) -> float:
    """The one-sided 95% bound on an error rate after so many independent decisions with no error."""
    return 1 - 0.05 ** (1 / decisions)
