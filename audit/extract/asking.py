"""Putting continuations to a model, from its files or through a server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fourworld._audit.extract.manifest import Keys, joined
from fourworld._audit.runs.runner import Runner
from fourworld._families.shingles import Tokens
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import Continuation, Continued, QuerySet, Sampling
from fourworld._shadows.parts import run_in_parts
from fourworld._shadows.store import Store


@dataclass(frozen=True)
class Asker:
    observe: Callable[[QuerySet[Any]], str]  # puts the answers in the store, and gives their key
    store: Store

    @classmethod
    def of_files(cls, source: ModelSource, runner: Runner) -> Self:
        def observe(asked: QuerySet[Any]) -> str:
            job = Job(source, asked)
            run_in_parts([job], runner.executor, runner.store, runner.progress)
            return job.key

        return cls(observe, runner.store)

    def score(self, queries: Sequence[Continuation], top_k: int | None) -> tuple[Keys, Continued]:
        keys = (self.observe(QuerySet(tuple(queries), sampling=Sampling(top_k))),) if queries else ()
        return keys, joined({key: self.store.observation(key) for key in keys}, keys)

    def write(self, queries: Sequence[Continuation], sampling: Sampling) -> list[Tokens]:
        if not queries:
            return []
        answer = Continued(**self.store.observation(self.observe(QuerySet(tuple(queries), sampling=sampling))))
        return list(map(answer.written_after, range(len(queries))))
