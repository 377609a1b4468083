"""The measurement of leakage as one call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fourworld._audit.leakage.analysis import analyse
from fourworld._audit.leakage.erasure import controls_in, controls_needed
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.manifest import Earlier, LeakageManifest, Row, TransferShadow
from fourworld._audit.leakage.observing import Observed
from fourworld._audit.leakage.preview import preview_leakage
from fourworld._audit.leakage.redaction import answer_store, clearing_answers, without_text
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.leakage.rows import check_own_scores, rows_of, with_quantiles
from fourworld._audit.leakage.samples import sample_of
from fourworld._audit.leakage.samples.base import Sample
from fourworld._audit.leakage.sides import LIMITED_FPR
from fourworld._audit.leakage.transfer import transfer_jobs
from fourworld._audit.modalities.base import MAX_CLAIMS
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, check_alpha
from fourworld._families.errors import InputError
from fourworld._families.memory import on_disk
from fourworld._families.records.skipped import noting
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job
from fourworld._shadows.observations import Arrays


def leakage(request: LeakageRequest) -> LeakageResult:
    """Run every attack that fits the model, and write the report to `out`.

    `failed` means that the model was not shown to stay within a limit, or with `before`, that the members were not
    shown to be erased. Only with `show_text` does the folder hold the records' text, and the model's answers.

    `model` is a folder or a name, a loaded torch module, or a classifier with `predict_proba`, whose members and
    non-members are (X, y) pairs. With no model, they are tables of labels and probabilities.
    """
    with _prepared(request) as run, run.folder.locked():
        folder, store = run.folder, answer_store(run.folder, keeps_text=request.show_text)
        with clearing_answers(folder, keeps_text=request.show_text):
            manifest, answers = _observed(run, request, Runner(run.executor, store, request.progress))
            if request.show_text:
                folder.write(manifest.model_copy(update={"observations": folder.collect(store, answers)}))
            else:
                folder.write(without_text(manifest, answers, folder))
        return analyse(folder)


def plan_leakage(request: LeakageRequest) -> Preview:
    """What `leakage` would cost and could show. Times the model on a few records, and stores nothing."""
    with _prepared(request) as run:
        store = answer_store(run.folder, keeps_text=request.show_text)
        of_earlier = [job for job in run.earlier.jobs if job not in run.sample.jobs] if run.earlier else []
        return preview_leakage(run.sample, run.rows, [*run.transfer, *of_earlier], run.executor, store)


@dataclass(frozen=True)
class _Run:
    folder: RunFolder
    sample: Sample
    earlier: Sample | None  # the same records, for the model before an erasure
    rows: tuple[Row, ...]
    executor: Executor
    shadows: list[TransferShadow]
    transfer: list[Job]  # the shadows' jobs, and last their base's


def _check_options(request: LeakageRequest) -> None:
    check_own_scores(request.own_scores or {}, is_erasure=request.before is not None)
    check_alpha(request.alpha)
    if request.fail_above is not None and not 0.5 <= request.fail_above <= 1:
        raise InputError(f"--fail-above is {request.fail_above}. Give an AUC from 0.5 to 1, such as 0.6.")
    if request.fail_above_tpr is not None and not LIMITED_FPR <= request.fail_above_tpr <= 1:
        raise InputError(f"--fail-above-tpr is {request.fail_above_tpr}. Give a share from 0.01 to 1, such as 0.05.")
    if request.fail_above_extracted is not None and not 0 <= request.fail_above_extracted <= 1:
        raise InputError(f"--fail-above-extracted is {request.fail_above_extracted}. Give a share from 0 to 1.")
    if not 0 <= request.delta < 1:
        raise InputError(f"--delta is {request.delta}. Give the δ of the privacy that is claimed, such as 1e-5.")
    if request.before is not None and request.model is None:
        raise InputError("--before is compared with the model after the erasure. Give that as --model.")


def _check_can_show(request: LeakageRequest, sample: Sample, rows: Sequence[Row]) -> None:
    """Before the model is asked: a gate that the records could not decide is refused."""
    members = sum(sample.members)
    if request.fail_above_tpr is not None and (len(rows) - members) * LIMITED_FPR < 1:
        raise InputError(f"--fail-above-tpr needs 100 non-members, and there are {len(rows) - members}. Give more.")
    if (request.personal_fields or request.fail_above_extracted is not None) and not any(sample.spans):
        raise InputError(
            "--personal-field and --fail-above-extracted are for a causal language model, and for records that are "
            "long enough to be completed. Leave them out."
        )
    if request.before is None:
        return
    if members > MAX_CLAIMS:
        raise InputError(f"--members has {members:,} records, and --before takes {MAX_CLAIMS:,}. Give --sample.")
    needed = controls_needed(request.alpha, len(sample.scores) + len(request.own_scores or {}))
    if (count := len(controls_in(rows))) < needed:
        raise InputError(
            f"--nonmembers has {count} records that are unrelated to the erased ones and to one another, and an error "
            f"rate of {request.alpha:g} needs {needed}. Give more, or raise --alpha."
        )


def _earlier(given: Given, before: object, sample: Sample, scratch: Path) -> Sample:
    """It gets the scores that both models allow."""
    with noting():  # the same files are read again
        earlier = sample_of(replace(given, model=before), scratch)
    if (earlier.task, earlier.subjects) != (sample.task, sample.subjects):
        raise InputError(
            "--before reads the records otherwise than --model does. Give two models of one kind, with one tokenizer "
            "or the same classes."
        )
    if not set(earlier.scores) <= set(sample.scores):
        return _earlier(replace(given, scores=sample.scores), before, sample, scratch)
    return earlier


@contextmanager
def _prepared(request: LeakageRequest) -> Iterator[_Run]:
    """All input is read and checked here."""
    _check_options(request)
    given, folder = Given.of(request), RunFolder(Path(request.out))
    folder.check_writable("leakage", on_disk(*given.sides.values(), given.corpus, given.recipe))
    with TemporaryDirectory() as scratch:
        with noting() as skipped:
            sample = sample_of(given, Path(scratch))
        sample.notices += Notice.of_skipped(skipped)
        sample.exhibits += file_exhibits("recipe", given.recipe)
        rows, executor = rows_of(sample, is_erasure=given.is_erasure), Executor("cpu", 1)
        _check_can_show(request, sample, rows)
        earlier = _earlier(given, request.before, sample, Path(scratch, "earlier")) if given.is_erasure else None
        samples = [sample, earlier] if earlier else [sample]
        if jobs := [job for one in samples for job in one.jobs]:
            workers = 1 if any(one.in_process for one in samples) else request.jobs
            executor = Executor.choose(jobs[0].source, request.device, workers)
        shadows, transfer = transfer_jobs(sample, sample.texts, executor) if sample.texts else ([], [])
        yield _Run(folder, sample, earlier, rows, executor, shadows, transfer)


def _observed(run: _Run, request: LeakageRequest, runner: Runner) -> tuple[LeakageManifest, dict[str, Arrays]]:
    """The manifest, which lists no observation yet, and the models' answers by key."""
    sample, own_scores = run.sample, request.own_scores or {}
    for_questions = replace(runner, store=answer_store(run.folder, keeps_text=False))
    model = Observed.of(sample, run.rows, runner, run.transfer)
    answers, exhibits, notices, before = model.answers, model.exhibits, model.notices, None
    if run.earlier:
        earlier = Observed.of(run.earlier, run.rows, runner)
        before = Earlier(**earlier.manifest_fields(own_scores, for_questions))
        answers = answers | earlier.answers
        exhibits = [*exhibits, earlier.exhibits[0].model_copy(update={"role": "earlier model"})]
        notices = list(dict.fromkeys([*notices, *earlier.notices]))
    manifest = LeakageManifest(
        **model.manifest_fields(own_scores, for_questions),
        versions=versions(),
        exhibits=tuple(exhibits),
        warnings=tuple(notices),
        observations={},
        task=sample.task,
        fail_above=request.fail_above,
        fail_above_tpr=request.fail_above_tpr,
        fail_above_extracted=request.fail_above_extracted,
        erasure_alpha=request.alpha if before else None,
        rows=with_quantiles(run.rows, sample, answers[model.key], model.of_base),
        classes=sample.classes,
        delta=request.delta if request.random_membership else None,
        keeps_text=True,
        base=sample.base.key if sample.base else None,
        before=before,
        shadows=tuple(run.shadows),
        shadows_base=run.transfer[-1].key if run.transfer else None,
    )
    return manifest, answers
