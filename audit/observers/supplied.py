"""The model's owner answered the auditor's queries, and sent back a file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fourworld._audit.modalities.base import Modality
from fourworld._audit.observers.base import Observed, Observer
from fourworld._audit.observers.served import SERVED
from fourworld._audit.runs.exhibits import file_exhibits
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.ledger import Ledger
from fourworld._audit.runs.runner import Runner
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._shadows.design import digest
from fourworld._shadows.observations import Arrays, QuerySet
from fourworld._shadows.store import checksum

REMEDY = "Ask the model's owner to run `fourworld observe` on this audit's queries.json."


def write_answers(path: Path, asked: QuerySet[Any], arrays: Arrays, model_sha256: str, *, served: bool = False) -> None:
    asked = asked if "form" in arrays else replace(asked, weights=None)
    about = {"format": 1, "queries": asked.key, "model": model_sha256}
    if served:
        about["served"] = True
    about["sha256"] = checksum(digest(about), arrays)
    Ledger.of_file(path, "observe").write(path, save(arrays, metadata={"fourworld": json.dumps(about)}))


def _read_answers(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays, and what the owner states about them."""
    try:
        with safe_open(path, "numpy") as file:
            about, names = json.loads(file.metadata()["fourworld"]), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        stated = about.pop("sha256")
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: is not a whole file of observations ({error}). {REMEDY}") from error
    if about.get("format") != 1:
        raise InputError(f"{path}: has format {about.get('format')!r}, and this version reads 1. Upgrade fourworld.")
    if stated != checksum(digest(about), arrays):
        raise InputError(f"{path}: has changed since it was written. {REMEDY}")
    if not {"queries", "model"} <= about.keys():
        raise InputError(f"{path}: does not name its queries and its model. {REMEDY}")
    return arrays, about


class Supplied(Observer):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays, about = _read_answers(path)
        self._answered, self._model_sha256 = str(about["queries"]), str(about["model"])
        self._notices = [SERVED] if about.get("served") else []

    @classmethod
    def accepting(cls, model: str | None, observations: str | None) -> Self | None:
        return cls(Path(observations)) if observations else None

    def observe(self, modality: Modality, asked: QuerySet[Any], recipe: Any, runner: Runner) -> Observed:
        arrays = self._arrays
        if "form" not in arrays:  # the owner gave the outputs alone
            asked = replace(asked, weights=None)
        if self._answered != asked.key:
            raise InputError(
                f"{self.path}: answers other queries. Repeat the dry run's files and options exactly. Or: {REMEDY}"
            )
        if not modality.are_answers(arrays, asked):
            raise InputError(f"{self.path}: does not hold a finite answer of the right form for each query. {REMEDY}")
        key = digest("supplied", file_sha256(self.path))
        runner.store.put_observation(key, arrays)
        model = Exhibit(
            role="audited model", name="not seen; the hash is its owner's statement", sha256=self._model_sha256
        )
        message = "The model's owner supplied its answers. Nothing here shows that they came from the model in dispute."
        notice = Notice(kind="observations-supplied", message=message)
        return Observed(key, [model, *file_exhibits("observations", self.path)], [notice, *self._notices])
