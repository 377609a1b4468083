"""Asking one model about the records, and about whatever the user's own scores want to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

from fourworld._audit.leakage.attacks import catalogue_of
from fourworld._audit.leakage.extraction import worth_asking
from fourworld._audit.leakage.manifest import Row
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.modalities.labelled.class_order import in_label_order
from fourworld._audit.observers.questions import Access, Queries, asking, checked_scores
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.runner import Runner
from fourworld._shadows.jobs import Job
from fourworld._shadows.observations import Arrays, QuerySet, Sampling
from fourworld._shadows.parts import run_in_parts

SAMPLING = Sampling()


def _answers(model: Job | Direct, runner: Runner) -> Arrays:
    if isinstance(model, Direct):
        return model.ask(runner)[0]
    run_in_parts([model], runner.executor, runner.store, runner.progress)
    return runner.store.observation(model.key)


def _access(sample: Sample, runner: Runner) -> Access | None:
    if not (language := sample.language):
        return None

    def observe(queries: Queries) -> list[tuple[Arrays, Arrays | None]]:
        return [
            (
                _answers(language.asking(replace(language.asked, queries=asked)), runner),
                _answers(asking(sample.base, asked), runner) if sample.base else None,
            )
            for asked in queries.values()
        ]

    return Access(language.tokenizer, language.rows, language.source, observe)


@dataclass(frozen=True)
class Observed:
    sample: Sample
    key: str  # of the model's answers
    continued: str | None  # of those on the spans
    answers: dict[str, Arrays]  # by key, the model's first
    exhibits: list[Exhibit]  # likewise
    notices: list[Notice]

    @classmethod
    def of(cls, sample: Sample, rows: Sequence[Row], runner: Runner, further: Sequence[Job] = ()) -> Self:
        store, exhibits = runner.store, list(sample.exhibits)
        if isinstance(sample.model, Direct):
            answers, exhibit = sample.model.ask(runner)
            key = exhibit.sha256
            store.put_observation(key, answers)
            exhibits.insert(0, exhibit)
        else:
            key = sample.model.key
        work = [*sample.jobs, *further]
        run_in_parts(work, runner.executor, store, runner.progress)
        key, of_order = in_label_order(key, sample.folder_columns, sample.labelled_sides(), store)
        keys = [key, *(job.key for job in work if job is not sample.model)]
        by_key, continued = {one: store.observation(one) for one in keys}, None
        if isinstance(sample.model, Job) and sample.continuations:
            asked = tuple(compress(sample.continuations, worth_asking(rows, by_key[key])))
            if asked:
                job = Job(sample.model.source, QuerySet(asked, sampling=SAMPLING))
                continued, by_key[job.key] = job.key, _answers(job, runner)
        notices = [*sample.notices, *of_order, *Notice.of_unread(by_key[key])]
        return cls(sample, key, continued, by_key, exhibits, notices)

    @property
    def of_base(self) -> Arrays | None:
        return self.answers[self.sample.base.key] if self.sample.base else None

    def manifest_fields(self, own_scores: Mapping[str, Any], runner: Runner) -> dict[str, Any]:
        """Those that are of one model. `runner` stores the answers to the scores' own questions."""
        sample, own_values = self.sample, {}
        if own_scores:
            reader = catalogue_of(sample.task).reader(sample.subjects, [self.answers[self.key]], self.of_base)
            own_values = checked_scores(own_scores, reader, _access(sample, runner))
        return {
            "model": self.key,
            "continued": self.continued,
            "top_k": SAMPLING.top_k if sample.continuations else None,
            "scores": tuple(sample.scores),
            "own_scores": {name: tuple(values[0].tolist()) for name, values in own_values.items()},
        }
