"""The training loop that both paths share. It follows the transformers `Trainer`, step for step."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from families.errors import RunError
from families.shingles import Tokens
from shadows.engine.fast import FastPath
from shadows.engine.plain import PlainPath
from shadows.recipe import Recipe


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    if step < recipe.warmup_steps:
        return recipe.learning_rate * step / recipe.warmup_steps
    done = (step - recipe.warmup_steps) / (steps - recipe.warmup_steps)
    factor = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1}[recipe.schedule]
    return recipe.learning_rate * factor


def _batches(records: Sequence[Tokens], size: int, rng: np.random.Generator) -> Iterator[list[Tokens]]:
    while True:
        order = rng.permutation(len(records))
        for start in range(0, len(order), size):
            yield [records[index] for index in order[start : start + size]]


def fit(path: FastPath | PlainPath, records: Sequence[Tokens], recipe: Recipe, seed: int) -> list[float]:
    """Train in place, and return each step's loss."""
    parameters = path.parameters()
    optimizer = torch.optim.AdamW(
        [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},  # biases and norms
        ],
        betas=(recipe.adam_beta1, recipe.adam_beta2),
        eps=recipe.adam_epsilon,
        fused=True,
    )
    steps = recipe.steps(len(records))
    losses, decay = [], 1.0
    for step, batch in enumerate(islice(_batches(records, recipe.batch_size, np.random.default_rng(seed)), steps)):
        losses.append(float(path.backward(batch)))
        norm = torch.nn.utils.clip_grad_norm_(parameters, recipe.max_grad_norm or math.inf, foreach=True)
        if not math.isfinite(losses[-1] + float(norm)):
            raise RunError(
                f"A shadow diverged: its loss or gradient is non-finite at step {step + 1} of {steps}. "
                "Lower the recipe's learning_rate. Finished shadows are kept."
            )
        rate = learning_rate(recipe, step, steps)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        decay *= 1 - rate * recipe.weight_decay
    path.finish(decay)
    optimizer.zero_grad()
    return losses
