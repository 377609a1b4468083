"""`trace`: which copy, if any, reached a model's training."""

from dataclasses import replace
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import Any

from fourworld._audit.marks.access import LocalModel, access_to
from fourworld._audit.marks.analysis import analyse, result_of
from fourworld._audit.marks.disclosure import Keys, with_a_finding
from fourworld._audit.marks.folder import MarksFolder, sealed
from fourworld._audit.marks.manifest import TraceManifest
from fourworld._audit.marks.marking import listed
from fourworld._audit.marks.request import TraceRequest
from fourworld._audit.marks.results import FullTraceResult
from fourworld._audit.runs.exhibits import model_exhibit
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.options import out_folder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, check_alpha
from fourworld._families.errors import InputError
from fourworld._families.marks.batches import Channel, checkable_commitments, texts_of
from fourworld._families.memory import path_name
from fourworld._shadows.executors import Executor
from fourworld._shadows.models.source import Trust

UNSEALED = Notice(
    kind="commitment-unsealed",
    message="The first commitment to a copy that was found can be checked only with the keys of all the copies that it "
    "covers, so the folder holds them. `fourworld mark` now adds commitments that need no other key. For a model that "
    "was made after you published such a one, --disclose NAME hands over one key alone.",
)


def _day(stated: str | date) -> str:
    try:
        return date.fromisoformat(str(stated)).isoformat()
    except ValueError as error:
        raise InputError(f"--before: {stated!r} is no day. Write it as 2026-03-31.") from error


def _keys(folder: MarksFolder, before: str | None) -> Keys:
    """As they stood at the last commitment before the first batch that is left out."""
    marks = folder.marks()
    channels = folder.channels(marks)
    batches = sealed(marks.batches, channels)
    coverages = checkable_commitments(batches, channels)
    committed = {commitment: coverages[commitment] for commitment in folder.committed()}
    count = len(list(takewhile(lambda batch: not (before and batch.date and batch.date >= before), batches)))
    if not count:
        raise InputError(f"--before: the first batch was marked on {batches[0].date}. Give a later day.")
    channel_count = max((one.channels for one in committed.values() if one.batches == count), default=0)
    if not channel_count or (len(batches), len(channels)) not in committed.values():
        raise InputError(
            f"{folder.commitment_path}: is missing, or does not cover every copy and batch. If `fourworld mark` was "
            "stopped, run it again. Otherwise restore the folder from your backup."
        )
    return Keys(
        tuple(replace(batch, seals=batch.seals[:channel_count], kept={}) for batch in batches[:count]),
        [replace(channel, keys=channel.keys[:count]) for channel in channels[:channel_count]],
        sorted((one for one in committed if committed[one].batches <= count), key=committed.__getitem__),
    )


class _Trace:
    """Making one checks the marks and the models. It asks them nothing."""

    def __init__(self, request: TraceRequest) -> None:
        check_alpha(request.alpha)
        base, trust = request.base, Trust(request.trust_remote_code, request.allow_pickle)
        before = _day(request.before) if request.before is not None else None
        self.keys = _keys(MarksFolder(Path(request.marks)), before)
        texts = texts_of(self.keys.batches)

        model_name = path_name(request.model, "model", "Give a folder, a hub name or a server's address.")
        if not model_name:
            raise InputError("--model is empty. Give a folder, a hub name or a server's address.")
        base_access = access_to(str(base), texts, None, trust) if base else None
        if base_access is not None and not isinstance(base_access, LocalModel):
            raise InputError("--base is a server. Give the files of a public model, which anyone can check.")
        self.base: LocalModel | None = base_access
        self.model = access_to(model_name, texts, str(base) if base else None, trust)
        reads_weights = False
        if self.base and isinstance(self.model, LocalModel) and not request.outputs_only:
            reads_weights = self.model.read_weights_against(self.base)
        self.planned: dict[str, Any] = {
            "versions": versions(),
            "exhibits": (model_exhibit("base model", self.base.source),) if self.base else (),
            "alpha": request.alpha,
            "before": before,
            "batches": self.keys.batches,
            "reads_weights": reads_weights,
        }


def _hand_over(folder: RunFolder, manifest: TraceManifest, keys: Keys, chosen: tuple[Channel, ...]) -> FullTraceResult:
    """`manifest` has every key. The one that is written has the `chosen` ones, or else those that the findings need."""
    observations = {key: folder.store.observation(key) for key in manifest.observations}
    in_full = result_of(manifest, observations, manifest_sha256="")
    found = with_a_finding(in_full.copies)
    disclosed = chosen or keys.needed_for(found)
    folder.write(manifest.model_copy(update={"disclosed": disclosed, "commitment": keys.commitment_for(disclosed)}))
    reported = analyse(folder)

    warnings = reported.warnings
    if not chosen and len(disclosed) > len(found):
        warnings += (UNSEALED,)
    private: dict[str, Any] = {
        "copies": in_full.copies,
        "strongest_sites": in_full.strongest_sites,
        "warnings": warnings,
    }
    return FullTraceResult(**dict(reported) | private, reported=reported)


def plan_trace(request: TraceRequest) -> Preview:
    """What `trace` would ask of the model, and the hash of its plan. It sends nothing and writes nothing."""
    run = _Trace(request)
    return Preview(shadows=0, notes=(run.model.note(),), plan_sha256=TraceManifest.hash_of_plan(**run.planned))


def trace(request: TraceRequest) -> FullTraceResult:
    """Test each copy in the folder `marks` against the model, and write the report to `out`.

    `base` is any public model, and only lessens the noise. With the real base, the model's weights are read too.
    The result has every copy. The folder has only those that were found, or else those that `disclose` names.
    """
    folder = RunFolder(out_folder(request.out))
    folder.check_writable("trace")
    run = _Trace(request)
    chosen = run.keys.chosen(listed(request.disclose)) if request.disclose else ()
    with folder.locked():
        runner = Runner(Executor.choose(None, request.device, jobs=1), folder.store, request.progress)
        answers, observed = run.model.ask(runner)
        base_answers = run.base.ask(runner)[0] if run.base else None
        keys = [answers.observation, *([base_answers.observation] if base_answers else [])]
        planned: dict[str, Any] = run.planned | {"exhibits": (*observed.exhibits, *run.planned["exhibits"])}
        manifest = TraceManifest(
            **planned,
            commitment=run.keys.committed[-1],
            disclosed=tuple(run.keys.copies),
            warnings=tuple(observed.notices),
            observations=folder.collect(runner.store, keys),
            model=answers,
            base=base_answers,
        )
        return _hand_over(folder, manifest, run.keys, chosen)
