"""Where and how a workflow's shadows are trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fourworld._audit.runs.folder import RunFolder
from fourworld._families.errors import InputError
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import NO_TRUST, Trust
from fourworld._shadows.observations import Arrays
from fourworld._shadows.parts import run_in_parts, streams
from fourworld._shadows.store import Store


@dataclass(frozen=True)
class Runner:
    executor: Executor
    store: Store
    progress: Progress | None
    trust: Trust = NO_TRUST  # in a study's base

    def run(self, jobs: Sequence[Job]) -> list[Arrays]:
        run_in_parts(list(filter(streams, jobs)), self.executor, self.store, self.progress)
        self.executor.run(jobs, self.store, self.progress if any(job.shadow for job in jobs) else None)
        return [self.store.observation(job.key) for job in jobs]


def open_store(folder: RunFolder, shared: str | Path | None, keep_weights_gb: float) -> Store:
    if not keep_weights_gb >= 0:
        raise InputError(f"--keep-weights-gb is {keep_weights_gb}. Give 0 or more.")
    return Store(Path(shared) if shared else folder.store.root, weights_gb=keep_weights_gb)


def check_alpha(alpha: float) -> None:
    if not 1e-6 <= alpha <= 0.5:
        raise InputError(f"--alpha is {alpha}. Give an error rate from 0.000001 to 0.5, such as 0.01 for 1%.")
