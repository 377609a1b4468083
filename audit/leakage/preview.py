"""The dry run of `leakage`."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourworld._audit.findings.text import percent
from fourworld._audit.leakage.manifest import Row
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.runs.preview import Preview
from fourworld._shadows.cost import Workload, counted_seconds, measure
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.parts import Part, narrowed, parts_of, sharing, tokens_of
from fourworld._shadows.store import Store

TIMED_SHARE = 1 / 8  # of a part's tokens


def _timed(job: Job, device: str) -> tuple[float, float]:
    """The seconds that any part takes, and those of each token."""
    job = replace(job, query_set=replace(job.query_set, weights=None))  # reading them is counted, and not timed

    def seconds(queries: int) -> float:
        start = time.perf_counter()
        run_stack(Stack([narrowed(job, range(queries))]), device)
        return time.perf_counter() - start

    sizes = np.cumsum(tokens_of(job.query_set))
    count = min(len(sizes), 2 + int(sizes.searchsorted(TIMED_SHARE * sizes[-1])))
    seconds(1)  # imports and loads
    of_many, of_one = seconds(count), seconds(1)
    return of_one, max(0.0, of_many - of_one) / max(1, sizes[count - 1] - sizes[0])


def _seconds(parts: Sequence[Part], executor: Executor) -> float:
    """The workers are timed together, since they slow one another."""
    middle, executor = parts[(len(parts) - 1) // 2].job, sharing([part.job for part in parts], executor)
    of_part, of_token = np.mean([timing for _, timing in executor.map(_timed, [middle] * executor.workers)], axis=0)
    seconds = float(sum(of_part + of_token * part.tokens for part in parts) / executor.workers)
    if isinstance(middle.base, ModelSource) and middle.query_set.weights:
        from fourworld._shadows.footprint import Asking, Footprint

        asking = replace(Asking.of(middle.query_set), tokens=sum(part.tokens for part in parts) // executor.workers)
        footprint = Footprint.of(middle.base, getattr(middle.source, "adapter", None))
        seconds += counted_seconds(footprint.reading_operations(asking), executor.device)
    return seconds


def preview_leakage(
    sample: Sample, rows: Sequence[Row], transfer: Sequence[Job], executor: Executor, store: Store
) -> Preview:
    members = sum(row.member for row in rows)
    others = len(rows) - members
    notes = [
        f"Records: {members:,} members and {others:,} non-members. The lowest false-positive rate that they can show "
        f"is {percent(1 / others)}.",
        f"Attacks: {', '.join(sample.scores)}.",
    ]
    if isinstance(sample.model, Direct):
        notes += sample.model.notes

    shadows = [job for job in transfer if job.shadow]
    divided = [(job, parts_of(job, executor.device)) for job in (*sample.jobs, *transfer) if not job.shadow]
    seconds = sum(_seconds(parts, executor) for _, parts in divided)
    if shadows:
        seconds += measure(executor, [Workload(shadows[0], len(shadows), len(shadows[0].query_set.queries))]).seconds
    if divided:
        stored = [
            store.observation_path(job.key).exists() or store.observation_path(part.job.key).exists()
            for job, parts in divided
            for part in parts
        ]
        notes.append(f"Parts: {len(stored):,}, of which {sum(stored):,} are stored. An interrupted run keeps them.")
    notes += [f"Warning: {notice.message}" for notice in sample.notices]
    return Preview(shadows=len(shadows), seconds=seconds or None, notes=tuple(notes))
