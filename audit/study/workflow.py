"""The study as one call."""

from pathlib import Path

from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.options import out_folder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, open_store
from fourworld._audit.study.analysis import analyse
from fourworld._audit.study.file import read_study
from fourworld._audit.study.origin import Origin
from fourworld._audit.study.own_scores import check_own_scores, store_own_values
from fourworld._audit.study.preview import preview_study
from fourworld._audit.study.request import StudyRequest
from fourworld._audit.study.results import StudyResult
from fourworld._audit.study.run import run_study
from fourworld._families.memory import on_disk
from fourworld._shadows.executors import Executor
from fourworld._shadows.models.source import Trust
from fourworld._shadows.store import Store


def study(request: StudyRequest) -> StudyResult:
    """Run the study that `spec` describes, as a TOML file or a dict, and write its report to `out`.

    With `train` and `observe`, those functions make each shadow and give its logits, in place of a built-in trainer.
    """
    origin, folder = Origin.of(request.spec, request.train, request.observe), RunFolder(out_folder(request.out))
    studies = read_study(origin.settings, origin.functions)
    check_own_scores(request.own_scores or {})
    corpora = [origin.corpus(settings.corpus) for _, settings in studies]
    folder.check_writable("study", on_disk(origin.settings, *corpora))
    trust = Trust(request.trust_remote_code, request.allow_pickle)
    executor = Executor.choose(studies[0][1].source(origin, trust), request.device, request.jobs, request.ray)
    with folder.locked():
        runner = Runner(executor, open_store(folder, request.store, request.keep_weights_gb), request.progress, trust)
        accesses = run_study(origin, studies, folder, runner)
        store_own_values(folder, request.own_scores or {}, accesses)
        return analyse(folder)


def plan_study(request: StudyRequest) -> Preview:
    """What the study would cost and could show. Trains for only some seconds, and stores nothing."""
    origin, unused = Origin.of(request.spec, request.train, request.observe), Store(Path())
    trust = Trust(request.trust_remote_code, request.allow_pickle)
    runner = Runner(Executor.choose(None, request.device, request.jobs), unused, None, trust)
    return preview_study(origin, read_study(origin.settings, origin.functions), runner, request.keep_weights_gb)
