"""Every score of every record in every model of a finished run, as a table. It does not import torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fourworld._audit.api.finished import FinishedRun
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.modalities.text.manifest import TextManifest
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.outputs import check_output_file
from fourworld._audit.scores.classifier import ClassifierScore
from fourworld._audit.scores.readers import Subject
from fourworld._audit.scores.text import Score
from fourworld._audit.study.frame import Columns, study_columns
from fourworld._audit.study.manifest import StudyManifest
from fourworld._audit.study.own_scores import check_own_scores, stored_own_values
from fourworld._audit.tasks import task_named
from fourworld._families.errors import InputError
from fourworld._shadows.design import World
from fourworld._shadows.observations import Arrays

if TYPE_CHECKING:
    import pandas as pd

OF_AUDITED_TEXTS = ("loss", "min_k")  # the others need answers that an audit does not ask of every model


def _of_models(
    manifest: AuditManifest, models: Sequence[Arrays], numbers: Sequence[int], *, in_shadows: bool
) -> tuple[Columns, list[int]]:
    """On these targets, and the place among them of each record. A document has a record for each passage."""
    catalogue, targets = task_named(manifest.task).scores, [manifest.targets[number] for number in numbers]
    is_text = isinstance(manifest, TextManifest)
    records = [target.passages if is_text else (target.own,) for target in targets]
    owners = [place for place, of_target in enumerate(records) for _ in of_target]
    places = manifest.places(tuple(record for of_target in records for record in of_target), in_shadows=in_shadows)
    reader = catalogue.reader([Subject(query=query, label=label) for query, label in places], models, None)
    ids = {claim.target: claim.id for claim in reversed(manifest.claims)}
    columns: Columns = {
        "record": [numbers[place] for place in owners],
        "kind": ["claim" if numbers[place] in ids else "decoy" for place in owners],
        "id": [ids.get(numbers[place]) for place in owners],
        "passage": [passage for of_target in records for passage in range(len(of_target))],
    }
    has_reading = all("reading" in arrays for arrays in models)
    names = OF_AUDITED_TEXTS if is_text else [name for name in catalogue.functions if has_reading or name != "probe"]
    return columns | {name: reader.score(catalogue.functions[name]) for name in names}, owners


def _audit_columns(manifest: AuditManifest, observations: Mapping[str, Arrays]) -> Iterator[Columns]:
    for index, (block, keys) in enumerate(zip(manifest.blocks, manifest.shadows, strict=True)):
        columns, owners = _of_models(manifest, [observations[key] for key in keys], block.targets, in_shadows=True)
        placements = [block.placements[place] for place in owners]
        design = {
            "arm": [placement.arm.value for placement in placements],
            "role": "shadow",
            "recipe": block.recipe,
            "block": index,
            "shadow": np.array(keys, dtype=object)[:, None],
            "world": np.transpose([placement.worlds for placement in placements]),
        }
        yield design | columns
    yield {"role": "audited"} | _of_models(
        manifest, [observations[manifest.model]], manifest.claimed, in_shadows=False
    )[0]


def _frame(parts: Iterable[Columns]) -> "pd.DataFrame":
    import pandas as pd

    def flattened(columns: Columns) -> pd.DataFrame:
        arrays = np.broadcast_arrays(*map(np.asarray, columns.values()))
        return pd.DataFrame({name: values.ravel() for name, values in zip(columns, arrays, strict=True)})

    frame = pd.concat(map(flattened, parts), ignore_index=True).dropna(axis="columns", how="all").infer_objects()
    frame = frame.astype({name: "Int64" for name in ("block", "recipe") if name in frame})
    codes = frame.reindex(columns=["world"])["world"].fillna(-1).astype(int)  # an audit may have no shadows
    frame["world"] = pd.Categorical.from_codes(codes, [world.name for world in World])
    return frame


def scores(
    *,
    folder: str | Path,
    out: str | Path | None = None,
    own_scores: Mapping[str, Score | ClassifierScore] | None = None,
) -> "pd.DataFrame":
    """A row for each record in each shadow of a study or an audit, with its world. `out` gets them as Parquet."""
    run = RunFolder(Path(folder))
    check_own_scores(own_scores or {})
    if out is not None:
        if Path(out).suffix.lower() != ".parquet":
            raise InputError(f"{out}: the scores are written as Parquet. End the name in .parquet.")
        ledger = check_output_file(Path(out), [], "scores")
    manifest: Any = FinishedRun(run).manifest
    if isinstance(manifest, StudyManifest):
        frame = _frame(study_columns(manifest, run.observations(manifest), own_scores or {}, stored_own_values(run)))
    elif not isinstance(manifest, AuditManifest):
        raise InputError(
            f"{folder}: is a run of `{manifest.kind}`, which has no shadows in four worlds. Read its CSV file."
        )
    elif own_scores:
        raise InputError(f"{folder}: is an audit, and own_scores are for studies. Leave them out.")
    else:
        frame = _frame(_audit_columns(manifest, run.observations(manifest)))
    if out is not None:
        with ledger.writing(Path(out)) as file:
            frame.to_parquet(file, index=False)
    return frame
