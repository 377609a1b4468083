"""Asking a model about many records: in parts of like length, each of which is stored as soon as it is done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import OF_WEIGHTS, READINGS, Arrays, Continuation, QuerySet
from fourworld._shadows.store import Store

# Each part loads the model again.
CPU_PART_TOKENS, GPU_PART_TOKENS = 2**13, 2**17
PIXELS_PER_TOKEN = 256  # so that a part of images takes about as long as one of text
PASSES_PER_READING = 8  # of a diffusion LM


@dataclass(frozen=True)
class Part:
    job: Job
    places: list[int]  # of its queries, in the whole job
    tokens: int


def tokens_of(asked: QuerySet[Any]) -> list[int]:
    """The work that each query takes."""

    def size(query: Any) -> int:
        if isinstance(query, Continuation):
            return len(query.prompt) + len(query.tokens)
        if not isinstance(query, Labelled):
            return len(asked.contexts.get(query, query)) * max(1, PASSES_PER_READING * len(asked.readings))
        if isinstance(query.content, Image):
            return 1 + query.content.pixels[..., 0].size // PIXELS_PER_TOKEN
        return len(query.content)

    return list(map(size, asked.queries))


def narrowed(job: Job, places: Sequence[int]) -> Job:
    asked = job.query_set
    queries = tuple(asked.queries[place] for place in places)
    contexts = {query: asked.contexts[query] for query in queries if query in asked.contexts}
    return replace(job, query_set=replace(asked, queries=queries, contexts=contexts))


def parts_of(job: Job, device: str) -> list[Part]:
    """Sorted by length, so that a batch holds little padding."""
    sizes = np.array(tokens_of(job.query_set))
    order = sizes.argsort(kind="stable")
    numbers = (sizes[order].cumsum() - 1) // (CPU_PART_TOKENS if device == "cpu" else GPU_PART_TOKENS)
    runs = np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
    return [Part(narrowed(job, run.tolist()), run.tolist(), int(sizes[run].sum())) for run in runs]


def _end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """SAMA's last axis is as wide as a part's longest record, and ends in zeros."""
    if arrays[0].ndim > 1:
        width = max(values.shape[-1] for values in arrays)
        arrays = [np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])]) for values in arrays]
    return np.concatenate(arrays)


def joined(parts: Sequence[Part], answers: Sequence[Arrays]) -> Arrays:
    """The observation that the whole job would have given."""
    original_order = np.concatenate([part.places for part in parts]).argsort()
    whole = {name: _end_to_end([arrays[name] for arrays in answers]) for name in answers[0]}
    of_weights = {name: whole.pop(name)[:1] for name in OF_WEIGHTS if name in whole}
    if "logits" in whole:
        return {name: values[original_order] for name, values in whole.items()} | of_weights
    lengths = np.concatenate([np.diff(arrays["offsets"]) for arrays in answers])
    of_queries = np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1])
    positions = np.concatenate([of_queries[place] for place in original_order])
    ordered = {"offsets": np.append(0, lengths[original_order].cumsum())}
    for name in whole.keys() - ordered.keys():
        ordered[name] = whole[name][original_order if name in READINGS else positions]
    return ordered | of_weights


def streams(job: Job) -> bool:
    """Whether it asks a model that is too large to be held, which may take hours."""
    if job.shadow or not isinstance(job.source, ModelSource):
        return False
    from fourworld._shadows.models.loading import is_streamed

    return is_streamed(job.source)


def sharing(jobs: Sequence[Job], executor: Executor) -> Executor:
    """A streamed model gets all the cores in one worker, since each would solve for its weights again."""
    return executor.for_at_most(1 if executor.device == "cpu" and any(map(streams, jobs)) else len(jobs))


def run_in_parts(jobs: Sequence[Job], executor: Executor, store: Store, progress: Progress | None) -> None:
    """Do the jobs whose observations the store lacks. A shadow is one part."""
    lacking = {job.key: job for job in jobs if not store.has_observation(job.key)}
    divided = {key: parts_of(job, executor.device) for key, job in lacking.items() if not job.shadow}
    work = [part.job for parts in divided.values() for part in parts]
    work += [job for job in lacking.values() if job.shadow]
    if not work:
        return
    sharing(work, executor).run(work, store, progress)
    for key, parts in divided.items():
        store.put_observation(key, joined(parts, [store.observation(part.job.key) for part in parts]))
    for key in {job.key for job in work} - {job.key for job in jobs}:
        store.observation_path(key).unlink()
