"""Running jobs on this machine. Workers return arrays; only the driver writes."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Self

import joblib
import psutil

from families.errors import InputError, RunError
from shadows.jobs import Job, run_job
from shadows.models.source import Source
from shadows.observations import Arrays
from shadows.recipe import R
from shadows.store import Store

Progress = Callable[[int, int], None]  # jobs done, jobs in all

# Weights, their pristine copy, gradients, two AdamW moments and activations, from a half-precision checkpoint.
MEMORY_PER_CHECKPOINT_BYTE = 12
WORKER_BASE_BYTES = 1e9


@dataclass(frozen=True)
class Executor:
    device: str
    workers: int

    @classmethod
    def choose(cls, base: Source | None, device: str, jobs: int | None) -> Self:
        """By default one worker for a GPU, and on a CPU one for each core as far as memory goes."""
        from shadows.engine.hardware import find_device

        if jobs is not None and jobs < 1:
            raise InputError(f"--jobs is {jobs}. Give 1 or more.")
        found = find_device(device)
        worker_bytes = WORKER_BASE_BYTES + MEMORY_PER_CHECKPOINT_BYTE * (base.checkpoint_bytes if base else 0)
        fitting = max(1, int(psutil.virtual_memory().total // worker_bytes))
        return cls(str(found), jobs or (min(joblib.cpu_count(), fitting) if found.type == "cpu" else 1))

    def for_at_most(self, jobs: int) -> Self:
        """With fewer jobs than workers, each gets more threads."""
        return type(self)(self.device, min(self.workers, jobs))

    def settle(self, recipe: R) -> R:
        """The recipe with the precision that this device will use, which is part of a shadow's key."""
        from shadows.engine.hardware import choose_precision, find_device

        if recipe.privacy and find_spec("opacus") is None:
            raise InputError("The recipe's privacy needs opacus. Install it with: pip install 'fourworld[privacy]'")
        return recipe.model_copy(update={"precision": choose_precision(recipe.precision, find_device(self.device))})

    def run(self, jobs: Sequence[Job], store: Store, progress: Progress | None = None) -> None:
        """Do the jobs whose observations the store lacks."""
        distinct = {job.key: job for job in jobs}
        pending = [job for key, job in distinct.items() if not store.has_observation(key)]
        done = len(distinct) - len(pending)
        if progress:
            progress(done, len(distinct))
        # The number of threads changes rounding, so it must not depend on how many jobs are left.
        threads = max(1, joblib.cpu_count() // self.workers)
        calls = (
            joblib.delayed(_work)(
                job, self.device, store.weights(job.model_key), store.free_weights_bytes(), threads, os.getpid()
            )
            for job in pending
        )
        # joblib replaces a worker whose memory has grown, as it does from observing to training. No job is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
        parallel = joblib.Parallel(self.workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        try:
            for key, observation, weights in parallel(calls):
                store.put_observation(key, observation)
                if weights:
                    store.put_weights(distinct[key].model_key, weights)
                done += 1
                if progress:
                    progress(done, len(distinct))
        except BrokenExecutor as error:
            raise RunError(
                "A worker died, most often for lack of memory. Finished shadows are kept: run the same command "
                "again, with a lower --jobs if it recurs."
            ) from error


def _work(
    job: Job, device: str, weights: Arrays | None, max_weights_bytes: float, threads: int, driver: int
) -> tuple[str, Arrays, Arrays]:
    import torch

    if os.getpid() != driver:
        _end_with(driver)
        torch.set_num_threads(threads)
    return job.key, *run_job(job, device, weights, max_weights_bytes)


@cache
def _end_with(driver: int) -> None:
    """A driver that is killed cannot stop its workers, so they watch it."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    if os.getppid() == driver:
        threading.Thread(target=watch, daemon=True).start()
