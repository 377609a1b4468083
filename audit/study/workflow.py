"""The study as one call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, open_store
from fourworld._audit.scores.classifier import ClassifierScore
from fourworld._audit.scores.text import Score
from fourworld._audit.study.analysis import analyse
from fourworld._audit.study.file import read_study
from fourworld._audit.study.origin import Origin
from fourworld._audit.study.own_scores import check_own_scores, store_own_values
from fourworld._audit.study.preview import preview_study
from fourworld._audit.study.results import StudyResult
from fourworld._audit.study.run import run_study
from fourworld._families.memory import on_disk
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.models.functions import Observe, Train
from fourworld._shadows.models.source import Trust
from fourworld._shadows.store import DEFAULT_WEIGHTS_GB, Store


def study(
    *,
    spec: str | Path | Mapping[str, Any],
    out: str | Path,
    train: Train | None = None,
    observe: Observe | None = None,
    own_scores: Mapping[str, Score | ClassifierScore] | None = None,
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    ray: str | None = None,
    store: str | Path | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
    progress: Progress | None = None,
) -> StudyResult:
    """Run the study that `spec` describes, as a TOML file or a dict, and write its report to `out`.

    With `train` and `observe`, those functions make each shadow and give its logits, in place of a built-in trainer.
    """
    origin, folder = Origin.of(spec, train, observe), RunFolder(Path(out))
    studies = read_study(origin.settings, origin.functions)
    check_own_scores(own_scores or {})
    corpora = [origin.corpus(settings.corpus) for _, settings in studies]
    folder.check_writable("study", on_disk(origin.settings, *corpora))
    trust = Trust(trust_remote_code, allow_pickle)
    executor = Executor.choose(studies[0][1].source(origin, trust), device, jobs, ray)
    with folder.locked():
        runner = Runner(executor, open_store(folder, store, keep_weights_gb), progress, trust)
        run_study(origin, studies, folder, runner)
        store_own_values(folder, own_scores or {})
        return analyse(folder)


def plan_study(
    *,
    spec: str | Path | Mapping[str, Any],
    train: Train | None = None,
    observe: Observe | None = None,
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB,
) -> Preview:
    """What the study would cost and could show. Trains only a probe of some seconds, and stores nothing."""
    origin, unused = Origin.of(spec, train, observe), Store(Path())
    return preview_study(
        origin,
        read_study(origin.settings, origin.functions),
        Runner(Executor.choose(None, device, jobs), unused, None, Trust(trust_remote_code, allow_pickle)),
        keep_weights_gb,
    )
