"""Image shadows per hour, trained and observed, against a plain torchvision `DataLoader` loop, in one run.

Both sides get the same network, data and recipe, one single-threaded worker for each core, a fused optimizer, and a
warm-up round that is not timed. With every core busy, loader workers would have none to run on.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np

from audit.folder import versions
from experiments.image_trial import BASE, CLASSES, RECIPE, read_examples
from experiments.stock_images import stock_logits, train_stock_images
from shadows.design import Shadow
from shadows.executors import Executor
from shadows.jobs import Job
from shadows.models.source import Network
from shadows.observations import QuerySet
from shadows.store import Store

ROUNDS, QUERIES = 3, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="CIFAR-10")
    examples = read_examples(parser.parse_args().corpus)
    queries, records = examples[:QUERIES], tuple(examples[QUERIES:][: RECIPE.train_size])
    executor = Executor.choose(None, "cpu", None)
    recipe = executor.settle(RECIPE.model_copy(update={"crop": 4, "flip": True}))

    def ours(seeds: range) -> list[np.ndarray]:
        jobs = [Job(Network(BASE, CLASSES), QuerySet(tuple(queries)), recipe, Shadow(records, seed)) for seed in seeds]
        with tempfile.TemporaryDirectory() as folder:
            executor.run(jobs, store := Store(Path(folder), weights_gb=0))
            return [store.observation(job.key)["logits"] for job in jobs]

    def stock_shadow(seed: int) -> np.ndarray:
        return stock_logits(train_stock_images(BASE, CLASSES, records, recipe, seed), queries, recipe).numpy()

    def stock(seeds: range) -> list[np.ndarray]:
        return joblib.Parallel(executor.workers, max_nbytes=None)(map(joblib.delayed(stock_shadow), seeds))

    sides = {"DataLoader loop": stock, f"fourworld, {recipe.precision}": ours}
    rates: dict[str, list[float]] = {name: [] for name in sides}
    accuracies: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(1 + ROUNDS):
        for name, side in sides.items():
            start = time.perf_counter()
            logits = side(range(turn * executor.workers, (turn + 1) * executor.workers))
            rates[name].append(3600 * len(logits) / (time.perf_counter() - start))
            accuracies[name] += [(own.argmax(axis=1) == [query.label for query in queries]).mean() for own in logits]

    print(f"{BASE} of width {recipe.width}, {executor.workers} workers, {versions()}")
    medians = [statistics.median(own[1:]) for own in rates.values()]
    for (name, own), median, right in zip(rates.items(), medians, accuracies.values(), strict=True):
        print(
            f"{name}: {median:.0f} shadows an hour ({min(own[1:]):.0f} to {max(own[1:]):.0f} in {ROUNDS} rounds); "
            f"accuracy {np.mean(right):.3f} ({min(right):.3f} to {max(right):.3f} in {len(right)} shadows)"
        )
    print(f"Ratio: {medians[1] / medians[0]:.2f}")


if __name__ == "__main__":
    main()
