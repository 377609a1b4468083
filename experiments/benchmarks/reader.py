"""The weight reader on one core, as a share of that core's rate at plain products of matrices."""

import copy
import time
from pathlib import Path

import numpy as np
import torch

from experiments.benchmarks.timing import in_turns
from fourworld._families.rows import Row
from fourworld._shadows.engine.hardware import operations_per_second
from fourworld._shadows.footprint import Asking, Footprint
from fourworld._shadows.models.loading import load_causal_lm
from fourworld._shadows.models.source import find_model
from fourworld._shadows.observations import WeightQuery
from fourworld._shadows.reader.observer import read_weights_of

BASES = {"EleutherAI/pythia-14m": 256, "distilbert/distilgpt2": 64}  # with the number of reference rows, and of queries
ROW_TOKENS = 64


def _measure(name: str, count: int) -> None:
    source = find_model(name)
    tuned = copy.deepcopy(load_causal_lm(source)).requires_grad_(False)
    for weight in tuned.parameters():
        weight += 1e-4 * torch.randn_like(weight)
    tokens = np.random.default_rng(0).integers(5000, size=(2 * count, ROW_TOKENS))
    rows = tuple(Row.of(tuple(text)) for text in tokens.tolist())
    operations = Footprint.of(source).reading_operations(Asking(count * ROW_TOKENS, ROW_TOKENS, count * ROW_TOKENS))

    def rate() -> float:
        start = time.process_time()
        read_weights_of(tuned, str(start), source, source, WeightQuery(rows[:count]), rows[count:])
        return operations / (time.process_time() - start) / 1e9

    ours, peak = in_turns({name: rate, "products": lambda: operations_per_second("cpu") / 1e9}, "GFLOP/s")
    print(f"  RATIO {ours / peak:.2f}", flush=True)


def run(folder: Path, cifar10: Path) -> None:
    torch.set_num_threads(1)
    for name, count in BASES.items():
        _measure(name, count)
