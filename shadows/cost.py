"""What a run will roughly cost, from the model's size and this machine's rate of matrix products."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM

from shadows.engine.hardware import find_device
from shadows.models.loading import load_config
from shadows.models.source import model_folder
from shadows.recipe import Recipe

TRAINING_BYTES_PER_PARAMETER = 24  # weights, their pristine copy, gradients, two AdamW moments and activations
OBSERVATION_BYTES_PER_TOKEN = 20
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


def estimate(base: str, shadows: Sequence[tuple[Recipe, int]], device: str, weights_gb: float) -> Cost:
    """`shadows` gives each one's recipe and how many tokens it is asked. Only the model's configuration is fetched."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(load_config(model_folder(base, ["config.json"])))
    parameters = model.num_parameters()
    multiplied = model.num_parameters(exclude_embeddings=True)
    if model.get_output_embeddings().weight is model.get_input_embeddings().weight:
        multiplied += model.get_output_embeddings().weight.numel()
    trained = sum(recipe.epochs * recipe.train_size * recipe.max_tokens for recipe, _ in shadows)
    asked = sum(tokens for _, tokens in shadows)
    return Cost(
        seconds=multiplied * (6 * trained + 2 * asked) / _operations_per_second(find_device(device)),
        memory_bytes=1e9 + TRAINING_BYTES_PER_PARAMETER * parameters,
        disk_bytes=OBSERVATION_BYTES_PER_TOKEN * asked + min(weights_gb * 1e9, 4 * parameters * len(shadows)),
    )
