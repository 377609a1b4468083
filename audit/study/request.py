"""The options of `study`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fourworld._audit.runs import options
from fourworld._audit.runs.options import Option

if TYPE_CHECKING:
    from fourworld._audit.scores.classifier import ClassifierScore
    from fourworld._audit.scores.text import OwnScore
    from fourworld._shadows.executors import Progress
    from fourworld._shadows.models.functions import Observe, Train


@dataclass(frozen=True, kw_only=True)
class StudyRequest:
    spec: Annotated[str | Path | Mapping[str, Any], Option("The study, as TOML.", Path, is_positional=True)]
    out: options.OutOfARun = None
    train: "Train | None" = None
    observe: "Observe | None" = None
    own_scores: "Mapping[str, OwnScore | ClassifierScore] | None" = None
    trust_remote_code: options.RemoteCode = False
    allow_pickle: options.AllowPickle = False
    device: options.Device = "auto"
    jobs: options.Jobs = None
    ray: options.Ray = None
    store: options.SharedStore = None
    keep_weights_gb: options.KeepWeights = 2.0
    progress: "Progress | None" = None
