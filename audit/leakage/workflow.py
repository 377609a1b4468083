"""The measurement of leakage as one call."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fourworld._audit.leakage.analysis import analyse
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.manifest import LeakageManifest, Row, TransferShadow
from fourworld._audit.leakage.preview import preview_leakage
from fourworld._audit.leakage.redaction import answer_store, leaving_no_answers, without_text
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.leakage.rows import check_own_scores, own_values, rows_of, with_quantiles
from fourworld._audit.leakage.samples import sample_of
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.leakage.transfer import transfer_jobs
from fourworld._audit.modalities.labelled.class_order import in_label_order
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner
from fourworld._families.errors import InputError
from fourworld._families.memory import on_disk
from fourworld._families.records.skipped import noting
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job
from fourworld._shadows.observations import Arrays
from fourworld._shadows.parts import run_in_parts


def leakage(request: LeakageRequest) -> LeakageResult:
    """Run every attack that fits the model, and write the report to `out`.

    `failed` means that the model was not shown to stay within `fail_above`. Only with `show_text` does the folder
    hold the records' text, and the model's answers.

    `model` is a folder or a name, a loaded torch module, or a classifier with `predict_proba`, whose members and
    non-members are (X, y) pairs. With no model, they are tables of labels and probabilities.
    """
    own_scores = request.own_scores or {}
    check_own_scores(own_scores)
    with _prepared(request) as run, run.folder.locked():
        folder, store = run.folder, answer_store(run.folder, keeps_text=request.show_text)
        runner = Runner(run.executor, store, request.progress)
        stated_delta = request.delta if request.random_membership else None
        observe = partial(_observed, run, runner, own_scores, request.fail_above, stated_delta)
        if request.show_text:
            manifest, answers = observe()
            folder.write(manifest.model_copy(update={"observations": folder.collect(store, answers)}))
        else:
            with leaving_no_answers(folder):
                manifest, answers = observe()
                folder.write(without_text(manifest, answers, folder))
        return analyse(run.folder)


def plan_leakage(request: LeakageRequest) -> Preview:
    """What `leakage` would cost and could show. Times the model on a few records, and stores nothing."""
    with _prepared(request) as run:
        store = answer_store(run.folder, keeps_text=request.show_text)
        return preview_leakage(run.sample, run.rows, run.transfer, run.executor, store)


@dataclass(frozen=True)
class _Run:
    folder: RunFolder
    sample: Sample
    rows: tuple[Row, ...]
    executor: Executor
    shadows: list[TransferShadow]
    transfer: list[Job]  # the shadows' jobs, and last their base's


@contextmanager
def _prepared(request: LeakageRequest) -> Iterator[_Run]:
    """All input is read and checked here."""
    if request.fail_above is not None and not 0.5 <= request.fail_above <= 1:
        raise InputError(f"--fail-above is {request.fail_above}. Give an AUC from 0.5 to 1, such as 0.6.")
    if not 0 <= request.delta < 1:
        raise InputError(f"--delta is {request.delta}. Give the δ of the privacy that is claimed, such as 1e-5.")
    given, folder = Given.of(request), RunFolder(Path(request.out))
    folder.check_writable("leakage", on_disk(*given.sides.values(), given.corpus, given.recipe))
    with TemporaryDirectory() as scratch:
        with noting() as skipped:
            sample = sample_of(given, Path(scratch))
        sample.notices += Notice.of_skipped(skipped)
        sample.exhibits += file_exhibits("recipe", given.recipe)
        rows, executor = rows_of(sample), Executor("cpu", 1)
        if sample.jobs:
            executor = Executor.choose(sample.jobs[0].source, request.device, 1 if sample.in_process else request.jobs)
        shadows, transfer = transfer_jobs(sample, sample.texts, executor) if sample.texts else ([], [])
        yield _Run(folder, sample, rows, executor, shadows, transfer)


def _observed(
    run: _Run, runner: Runner, own_scores: Mapping[str, Any], fail_above: float | None, delta: float | None
) -> tuple[LeakageManifest, dict[str, Arrays]]:
    """The manifest, which lists no observation yet, and the models' answers by key."""
    sample, store = run.sample, runner.store
    scores, exhibits, notices = list(sample.scores), list(sample.exhibits), list(sample.notices)
    if isinstance(sample.model, Direct):
        answers, exhibit = sample.model.ask(runner)
        model_key = exhibit.sha256
        store.put_observation(model_key, answers)
        exhibits.insert(0, exhibit)
    else:
        model_key = sample.model.key
    work = [*sample.jobs, *run.transfer]
    run_in_parts(work, runner.executor, runner.store, runner.progress)

    other_keys = [job.key for job in work if job is not sample.model]
    model_key, of_order = in_label_order(model_key, sample.folder_columns, sample.labelled_sides(), store)
    notices += of_order
    observations = {key: store.observation(key) for key in (model_key, *other_keys)}
    of_model = observations[model_key]
    of_base = observations[sample.base.key] if sample.base else None
    manifest = LeakageManifest(
        versions=versions(),
        exhibits=tuple(exhibits),
        warnings=tuple(notices),
        observations={},
        task=sample.task,
        scores=tuple(scores),
        fail_above=fail_above,
        rows=with_quantiles(run.rows, sample, of_model, of_base),
        classes=sample.classes,
        own_scores=own_values(own_scores, sample, of_model, of_base),
        delta=delta,
        keeps_text=True,
        model=model_key,
        base=sample.base.key if sample.base else None,
        shadows=tuple(run.shadows),
        shadows_base=run.transfer[-1].key if run.transfer else None,
    )
    return manifest, observations
