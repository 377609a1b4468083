"""Sharing jobs out among workers. Workers return arrays; only the driver writes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import joblib
import psutil

from fourworld._families.errors import InputError
from fourworld._shadows.jobs import Done, Job, NoRoomToRead, Stack, run_stack
from fourworld._shadows.models.source import Source
from fourworld._shadows.recipe import Precision, R
from fourworld._shadows.store import Store
from fourworld._shadows.tasks import load_trainer
from fourworld._shadows.workers import D, W, in_workers

if TYPE_CHECKING:
    from fourworld._shadows.cluster import Cluster

Progress = Callable[[int, int], None]  # jobs done, jobs in all

# Weights, their pristine copy, gradients, two AdamW moments and activations, from a half-precision checkpoint.
MEMORY_PER_CHECKPOINT_BYTE = 12
WORKER_BASE_BYTES = 1e9
MAX_STACK, MAX_STACK_CHECKPOINT_BYTES = 32, 2e9


@contextmanager
def _keeping_weights(store: Store) -> Iterator[None]:
    """Of a shadow that was trained and could not be read."""
    try:
        yield
    except NoRoomToRead as error:
        for key, weights in error.weights.items():
            if weights:
                store.put_weights(key, weights)
        raise


@dataclass(frozen=True)
class Executor:
    device: str
    workers: int
    gpus: int = 0  # to share the workers out among, where `device` names no single one
    cluster: "Cluster | None" = None  # it trains the shadows in place of the workers

    @staticmethod
    def choose(base: Source | None, device: str, jobs: int | None, ray: str | None = None) -> "Executor":
        """By default one worker for each GPU, or for each core as far as memory goes."""
        from fourworld._shadows.engine.hardware import find_device, gpus_of

        if jobs is not None and jobs < 1:
            raise InputError(f"--jobs is {jobs}. Give 1 or more.")
        cluster = None
        if ray is not None:
            from fourworld._shadows.cluster import Cluster  # Ray is an extra

            cluster = Cluster.connect(ray, device)
            device = "cpu" if device == "cpu" else "auto"  # this machine need not have the cluster's GPUs
        local_device = find_device(device)
        gpus = gpus_of(local_device)
        worker_bytes = WORKER_BASE_BYTES + MEMORY_PER_CHECKPOINT_BYTE * (base.checkpoint_bytes if base else 0)
        fitting = max(1, int(psutil.virtual_memory().total // worker_bytes))
        workers = min(joblib.cpu_count(), fitting) if local_device.type == "cpu" else max(1, gpus)
        return Executor(str(local_device), jobs or workers, gpus, cluster)

    @property
    def devices(self) -> list[str]:
        """Of each worker."""
        return [f"cuda:{number % self.gpus}" if self.gpus else self.device for number in range(self.workers)]

    @property
    def training_device(self) -> str:
        return self.cluster.device if self.cluster else self.device

    def for_at_most(self, jobs: int) -> Self:
        """With fewer jobs than workers, each gets more threads."""
        return replace(self, workers=min(self.workers, jobs))

    def precision(self, asked: Precision) -> Precision:
        from fourworld._shadows.engine.hardware import choose_precision

        return self.cluster.precision(asked) if self.cluster else choose_precision(asked, self.device)

    def settle(self, recipe: R) -> R:
        """The recipe with the precision that the workers will use, which is part of a shadow's key."""
        if recipe.privacy and find_spec("opacus") is None:
            raise InputError("The recipe's privacy needs opacus. Install fourworld with its extra, [privacy].")
        return recipe.model_copy(update={"precision": self.precision(recipe.precision)}) if recipe.HAS_STEPS else recipe

    def map(self, function: Callable[[W, str], D], work: Iterable[W]) -> Iterator[tuple[W, D]]:
        """On this machine. `function` also gets its worker's device."""
        if self.workers == 1:
            yield from ((piece, function(piece, self.device)) for piece in work)
        else:
            yield from in_workers(function, work, self.devices)

    def results(self, stacks: Iterable[Stack]) -> Iterator[tuple[Stack, Done]]:
        run_locally = partial(self.map, run_stack)
        return self.cluster.results(stacks, run_locally) if self.cluster else run_locally(stacks)

    def stack_size(self, job: Job, alike: int) -> int:
        """How many of so many shadows to train as one."""
        recipe = job.recipe
        wanted = recipe and recipe.is_ordinary and (recipe.engine == "stacked" or "cuda" in self.training_device)
        if not (job.shadow and wanted and hasattr(load_trainer(job.source.task), "train_stacked")):
            return 1
        fitting = MAX_STACK_CHECKPOINT_BYTES // max(1, job.source.checkpoint_bytes)
        trainers = max(1, self.cluster.slots()) if self.cluster else self.workers
        return max(1, int(min(MAX_STACK, fitting, math.ceil(alike / trainers))))

    def _stacks(self, jobs: Iterable[Job], store: Store) -> Iterator[Stack]:
        """Made as they are asked for, so that a job finds the weights that an earlier one left."""
        groups: dict[Any, list[Job]] = defaultdict(list)
        for job in jobs:
            groups[job.source, repr(job.recipe), job.shadow and len(job.shadow.records)].append(job)
        for group in groups.values():
            size, stacked = self.stack_size(group[0], len(group)), []
            for job in group:
                if size == 1 or store.has_weights(job.model_key):
                    yield Stack([job], store.weights(job.model_key), store.free_weights_bytes())
                else:
                    stacked.append(job)
            for start in range(0, len(stacked), size):
                yield Stack(stacked[start : start + size], None, store.free_weights_bytes())

    def run(self, jobs: Sequence[Job], store: Store, progress: Progress | None = None) -> None:
        """Do the jobs whose observations the store lacks."""
        distinct = {job.key: job for job in jobs}
        pending = [job for key, job in distinct.items() if not store.has_observation(key)]
        done = len(distinct) - len(pending)
        tell = progress or (lambda *_: None)
        tell(done, len(distinct))
        with _keeping_weights(store), closing(self.results(self._stacks(pending, store))) as results:  # type: ignore[type-var]
            for stack, outputs in results:
                for job, (observation, weights) in zip(stack.jobs, outputs, strict=True):
                    store.put_observation(job.key, observation)
                    if weights:
                        store.put_weights(job.model_key, weights)
                    done += 1
                    tell(done, len(distinct))
