"""The options of `audit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fourworld._audit.runs import options
from fourworld._audit.runs.options import BASE, IMAGES, MODEL, RECORDS, Option

if TYPE_CHECKING:
    from fourworld._families.records.memory import Records
    from fourworld._shadows.executors import Progress
    from fourworld._shadows.models.estimators import Classifier


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    claims: Annotated["Records", Option(f"The claimed records. Text: {RECORDS} {IMAGES}", Path, is_positional=True)]
    base: Annotated["str | Path | Classifier", Option(BASE, str)]
    out: options.Out
    corpus: Annotated["Records | None", Option("Records of the kind that the model was trained on.", Path)] = None
    model: Annotated["str | Path | Classifier | None", Option(MODEL, str)] = None
    observations: Annotated[str | Path | None, Option("What `observe` wrote. Replaces --model.", Path)] = None
    recipe: Annotated[
        str | Path | Mapping[str, Any] | None,
        Option("How it was trained, as TOML. For an LM, searched by default.", Path),
    ] = None
    shadows: Annotated[
        int | None, Option("0 or a multiple of 4. By default what --alpha needs, or 0 without --corpus.")
    ] = None
    budget: Annotated[
        float | None, Option("The most fine-tunes to train. If the shadows need more, none is trained.")
    ] = None
    alpha: Annotated[float, Option("The error rate allowed for each claim.")] = 0.01
    siblings: Annotated["Records | None", Option("Relatives of the claims that you know of.", Path)] = None
    controls: Annotated[
        "Records | None", Option("Records from the claims' source, known not to be trained on.", Path)
    ] = None
    members: Annotated[
        "Records | None", Option("Records known to be trained on. They help to check recipes.", Path)
    ] = None
    search: Annotated[str | Path | None, Option("The folder of a search for the same claims, to cite.", Path)] = None
    pair_arm: Annotated[bool, Option("Test against two different relatives together.")] = True
    outputs_only: options.OutputsOnly = False
    seed: Annotated[int, Option("Of the design.")] = 0
    text_field: options.TextField = "text"
    id_field: options.IdField = "id"
    label_field: options.LabelField = "label"
    encoding: options.Encoding = "utf-8"
    task: options.Task = "auto"
    trust_remote_code: options.RemoteCode = False
    allow_pickle: options.AllowPickle = False
    device: options.Device = "auto"
    jobs: options.Jobs = None
    ray: options.Ray = None
    store: options.SharedStore = None
    keep_weights_gb: options.KeepWeights = 2.0
    progress: "Progress | None" = None
    status: Callable[[str], None] | None = None  # is told each step of a dry run as it begins
