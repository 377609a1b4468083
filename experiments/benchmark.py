"""Shadows per hour, trained and observed, against the stock `Trainer` on the same data and recipe, in one run.

Both sides get one single-threaded worker for each core, a fused optimizer, and a warm-up round that is not timed.
"""

import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import torch

from audit.folder import versions
from experiments.stock import train_stock
from experiments.trial.targets import BASE, RECIPE
from families.shingles import Tokens
from families.speeches import state_of_the_union
from shadows.design import Shadow
from shadows.executors import Executor
from shadows.jobs import Job
from shadows.models.source import find_model
from shadows.models.tokenizer import Tokenizer
from shadows.observations import QuerySet
from shadows.store import Store

ROUNDS, QUERIES, SCORING_BATCH = 3, 112, 8


def _stock_shadow(tokenizer: Tokenizer, shadow: Shadow, queries: list[Tokens], bfloat16: bool) -> None:
    model = train_stock(BASE, tokenizer.pretrained, shadow.records, RECIPE, shadow.seed, bfloat16=bfloat16).eval()
    with torch.no_grad():
        for batch in torch.tensor(queries, device=model.device).split(SCORING_BATCH):
            model(input_ids=batch).logits[:, :-1].log_softmax(-1).gather(2, batch[:, 1:, None])


def main() -> None:
    tokenizer, base = Tokenizer(BASE), find_model(BASE)
    texts = tokenizer([record.text for record in state_of_the_union()[:2000]])
    full = [tokens[: RECIPE.max_tokens] for tokens in texts if len(tokens) >= RECIPE.max_tokens]  # nobody pads
    queries, records = full[:QUERIES], tuple(full[QUERIES:][: RECIPE.train_size])
    executor = Executor.choose(base, "auto", None)
    recipe = executor.settle(RECIPE)
    shadows = [Shadow(records, seed) for seed in range(executor.workers)]

    def ours() -> None:
        with tempfile.TemporaryDirectory() as folder:
            jobs = [Job(base, QuerySet.of(queries), recipe, shadow) for shadow in shadows]
            executor.run(jobs, Store(Path(folder), weights_gb=0))

    def stock(bfloat16: bool) -> None:
        calls = (joblib.delayed(_stock_shadow)(tokenizer, shadow, queries, bfloat16) for shadow in shadows)
        joblib.Parallel(executor.workers, batch_size=1, max_nbytes=None)(calls)

    sides: dict[str, Callable[[], None]] = {"Trainer, float32": partial(stock, False)}
    if recipe.precision == "bfloat16":
        sides["Trainer, bfloat16"] = partial(stock, True)
    sides[f"fourworld, {recipe.precision}"] = ours
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(1 + ROUNDS):
        for name, side in sides.items():
            start = time.perf_counter()
            side()
            rates[name].append(3600 * len(shadows) / (time.perf_counter() - start))

    hardware = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    print(f"{BASE} on {executor.device} ({hardware}), {executor.workers} workers, {versions()}")
    medians = [statistics.median(own[1:]) for own in rates.values()]
    for (name, own), median in zip(rates.items(), medians, strict=True):
        print(f"{name}: {median:.0f} shadows an hour ({min(own[1:]):.0f} to {max(own[1:]):.0f} in {ROUNDS} rounds)")
    print(f"Ratio to the faster Trainer: {medians[-1] / max(medians[:-1]):.2f}")


if __name__ == "__main__":
    main()
