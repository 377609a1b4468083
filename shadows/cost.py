"""What a run will cost. Its shadows are timed: every worker trains a few steps of one, and asks a few queries."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import psutil

from fourworld._families.files import file_sha256
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import ModelSource, model_folder
from fourworld._shadows.recipe import Recipe, Training
from fourworld._shadows.tasks import TaskName, load_trainer

TRAINING_BYTES_PER_PARAMETER = 24  # weights, their pristine copy, gradients, two AdamW moments and activations
OBSERVATION_BYTES_PER_RECORD = 2000  # 100 tokens, or the logits of 500 classes
LEAST_TIMED_SECONDS, GROWTH = 1.0, 3
SHARE_OF_PEAK = 0.6  # that the reader reaches, as `experiments.benchmarks` measures it
# From its stated peaks, in operations a second. The share in bfloat16 is assumed, and neither has been measured.
GPU, GPU_FLOAT32_RATE, GPU_BFLOAT16_RATE = "NVIDIA H100", SHARE_OF_PEAK * 67e12, 0.3 * 989e12
LEAST_BATCH = 2  # batch norm needs two records


@dataclass(frozen=True)
class Space:
    memory_bytes: float  # for each worker
    disk_bytes: float

    def fits(self, executor: Executor) -> bool:
        """On a GPU a shadow steps back in size, and the timing run shows whether that is enough."""
        return executor.device != "cpu" or self.memory_bytes * executor.workers < psutil.virtual_memory().total


def configured(base: str) -> ModelSource:
    """A causal LM, as far as its configuration tells. Fetches no weights."""
    config = model_folder(base, ["config.json"]) / "config.json"
    return ModelSource(base, config.parent, file_sha256(config))


def space(task: TaskName, base: str, recipe: Training, shadows: int, asked: float, weights_gb: float) -> Space:
    """`asked` is the queries of all shadows together. Fetches no weights."""
    parameters = load_trainer(task).size(base, recipe)
    memory_bytes = 1e9 + TRAINING_BYTES_PER_PARAMETER * parameters
    if task == "causal_lm" and isinstance(recipe, Recipe):
        from fourworld._shadows.footprint import Footprint

        memory_bytes = Footprint.of(configured(base), recipe=recipe).training_bytes(recipe)
    disk_bytes = OBSERVATION_BYTES_PER_RECORD * asked + min(weights_gb * 1e9, 4 * parameters * shadows)
    return Space(memory_bytes, disk_bytes)


def counted_seconds(operations: float, device: str) -> float:
    """By the device's speed at products of matrices in float32."""
    from fourworld._shadows.engine.hardware import operations_per_second

    return operations / (SHARE_OF_PEAK * operations_per_second(device))


def gpu_seconds(in_float32: float, in_bfloat16: float) -> float:
    """Of so many operations on `GPU`."""
    return in_float32 / GPU_FLOAT32_RATE + in_bfloat16 / GPU_BFLOAT16_RATE


@dataclass(frozen=True)
class Workload:
    """Shadows that cost what `job` does, but for the number of their queries."""

    job: Job
    shadows: int
    queries: int


@dataclass(frozen=True)
class Timing:
    """In seconds, from an empty store."""

    start: float = 0.0  # of the workers
    training: float = 0.0  # of all shadows
    observing: float = 0.0  # and loading them

    @property
    def seconds(self) -> float:
        return self.start + self.training + self.observing


def _extrapolated(seconds: Callable[[int], float], of_one: float, total: int) -> float:
    """The time of all but the first of so many steps or queries."""
    count, more = 1, 0.0
    while count < total and more < LEAST_TIMED_SECONDS:
        count = min(total, count * GROWTH - 1)
        more = seconds(count) - of_one
    return max(0.0, more) * (total - 1) / max(1, count - 1)


def _timing_run(work: tuple[Workload, int], device: str) -> tuple[float, float, float]:
    """A stack's seconds of training and of the rest, and the seconds of this call that a real run would not spend."""
    (load, size), job = work, work[0].job
    assert job.recipe and job.shadow
    recipe, every = job.recipe, job.query_set.queries
    # An accumulated step can take minutes, so it is timed as so many steps of one batch.
    batches = recipe.steps(len(job.shadow.records)) * recipe.accumulation * recipe.devices

    def seconds(steps: int = 1, batch_size: int = LEAST_BATCH, queries: int = 1) -> float:
        asked = replace(job.query_set, queries=tuple(every[n * len(every) // queries] for n in range(queries)))
        changes = {"max_steps": steps, "batch_size": batch_size, "accumulation": 1, "devices": 1}
        short = replace(job, recipe=recipe.model_copy(update=changes), query_set=asked)
        for _ in range(2 if recipe.privacy else 1):  # the first also searches for the noise
            start = time.perf_counter()
            run_stack(Stack([short] * size), device)
        return time.perf_counter() - start

    seconds()  # imports and loads, as a real run's first shadow does
    begun, least = time.perf_counter(), seconds()
    of_one_step = seconds(1, recipe.batch_size)
    later_steps = _extrapolated(lambda count: seconds(count, recipe.batch_size), of_one_step, batches)
    later_queries = _extrapolated(lambda count: seconds(queries=count), least, load.queries)
    return max(0.0, of_one_step - least) + later_steps, least + later_queries, time.perf_counter() - begun


def measure(executor: Executor, loads: Sequence[Workload]) -> Timing:
    """The workers are timed together, since they slow one another."""
    start_up = training = observing = 0.0
    for load in loads:
        start, size = time.perf_counter(), executor.stack_size(load.job, load.shadows)
        runs = [seconds for _, seconds in executor.map(_timing_run, [(load, size)] * executor.workers)]
        trainings, rests, spent = zip(*runs, strict=True)
        rounds = math.ceil(load.shadows / size / executor.workers)
        start_up += time.perf_counter() - start - max(spent)
        training += rounds * fmean(trainings)
        observing += rounds * fmean(rests)
    return Timing(start_up, training, observing)
