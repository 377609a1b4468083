"""What a run will roughly cost, from the model's size and this machine's rate of matrix products."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from shadows.engine.hardware import find_device
from shadows.recipe import Training
from shadows.tasks import TaskName, load_task

TRAINING_BYTES_PER_PARAMETER = 24  # weights, their pristine copy, gradients, two AdamW moments and activations
OBSERVATION_BYTES_PER_RECORD = 2000  # 100 tokens, or the logits of 500 classes
PROBE_SIDE = 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory_bytes: float  # for each worker
    disk_bytes: float


def _operations_per_second(device: torch.device) -> float:
    matrix = torch.ones(PROBE_SIDE, PROBE_SIDE, device=device)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * PROBE_SIDE**3 / min(times)


def estimate(
    task: TaskName, base: str, shadows: Sequence[tuple[Training, float]], device: str, weights_gb: float
) -> Cost:
    """`shadows` gives each one's recipe, and how many records of full length it is asked."""
    first = shadows[0][0]
    parameters, operations = load_task(task).size(base, first)
    trained = sum(recipe.epochs * recipe.train_size for recipe, _ in shadows)
    asked = sum(records for _, records in shadows)
    return Cost(
        seconds=operations * (3 * trained + asked) / _operations_per_second(find_device(device)),
        memory_bytes=1e9 + TRAINING_BYTES_PER_PARAMETER * parameters,
        disk_bytes=OBSERVATION_BYTES_PER_RECORD * asked + min(weights_gb * 1e9, 4 * parameters * len(shadows)),
    )
