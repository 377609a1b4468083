"""Analysis and report of 1,000 targets in 128 shadows, against five such shadows. The observations are made up."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import fourworld
from experiments.benchmarks.shadows import full_records, our_rate
from experiments.benchmarks.timing import seconds
from experiments.trial.targets import BASE, RECIPE
from fourworld._audit.claims import workflow as audits
from fourworld._audit.study import workflow as studies
from fourworld._families.files import write_text
from fourworld._families.records import Record, write_records
from fourworld._families.search import apart
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.design import Shadow, generator
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Done, Job, Stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet

TARGETS, SHADOWS = 1000, 128
STUDY = f"""
base = "{BASE}"
corpus = "sotu"
targets = {TARGETS}
arms = [{{ name = "made-up", source = "made-up" }}]
blocks = {{ calibration = {SHADOWS // 4 * 3 // 4}, evaluation = {SHADOWS // 4 // 4} }}
queries = {{ lowercase = false }}
[recipe]
"""


def _made_up(_: Executor, stacks: Iterable[Stack]) -> Iterator[tuple[Stack, Done]]:
    """Noise around each token's level, and a lift for the records that a shadow holds."""
    for stack in stacks:
        done: Done = []
        for job in stack.jobs:
            queries, held = job.query_set.queries, set(job.shadow.records if job.shadow else ())
            tokens = np.concatenate([query[1:] for query in queries])
            sizes = [len(query) - 1 for query in queries]
            lift = np.repeat([query in held for query in queries], sizes)
            odds = generator(0, job.key).normal(lift - tokens % 7, 0.7)
            log_probs, ones = -np.logaddexp(0, -odds).astype(np.float32), np.ones(len(tokens), np.float32)
            arrays = {"offsets": np.cumsum([0, *sizes]), "log_probs": log_probs, "mu": -ones, "sigma": ones}
            done.append((arrays | {"rival_tokens": ones.astype(np.int32), "rival_log_probs": -2 * ones}, {}))
        yield stack, done


def write_runs(folder: Path) -> None:
    """The audit's shadows need more room than the study's, for several relatives of each claim."""
    tokenizer, recipe = Tokenizer(BASE), RECIPE.model_copy(update={"train_size": 2 * TARGETS})
    claims = apart(full_records(BASE, 2 * TARGETS, RECIPE.max_tokens), TARGETS)
    write_records(folder / "claims.jsonl", [Record(str(n), tokenizer.decode(claim)) for n, claim in enumerate(claims)])
    write_records(folder / "corpus.jsonl", state_of_the_union()[-8000:])
    write_text(folder / "recipe.toml", recipe.toml())
    write_text(folder / "study.toml", STUDY + recipe.toml())
    files = {name.partition(".")[0]: folder / name for name in ("claims.jsonl", "corpus.jsonl", "recipe.toml")}
    with patch.object(Executor, "results", _made_up):
        with patch.object(studies, "analyse"), patch.object(studies, "with_earlier_own_scores"):
            fourworld.study(spec=folder / "study.toml", out=folder / "study")
        with patch.object(audits, "analyse"):
            options: dict[str, Any] = {"shadows": SHADOWS, "alpha": 0.05, "outputs_only": True, **files}
            fourworld.audit(model=BASE, base=BASE, out=folder / "audit", **options)


def run(folder: Path, cifar10: Path) -> None:
    executor, records = Executor.choose(None, "auto", None), tuple(full_records(BASE, TARGETS, RECIPE.max_tokens))
    recipe = executor.settle(RECIPE.model_copy(update={"epochs": 1.0}))
    # The least that such a shadow can be: one epoch on the targets alone.
    five = 5 * 3600 / our_rate(executor, Job(find_model(BASE), QuerySet(records), recipe, Shadow(records, 0)))
    print(f"  five shadows: {five:.0f} s", flush=True)
    write_runs(folder)
    for kind in ("study", "audit"):
        took = seconds(fourworld.report, folder=folder / kind)
        print(f"  {kind}: {took:.0f} s. RATIO {took / five:.2f}", flush=True)
