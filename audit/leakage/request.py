"""The options of `leakage`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fourworld._audit.runs import options
from fourworld._audit.runs.options import BASE, IMAGES, MODEL, RECORDS, Option

if TYPE_CHECKING:
    from fourworld._audit.scores.classifier import ClassifierScore
    from fourworld._audit.scores.text import OwnScore
    from fourworld._families.records.memory import Records
    from fourworld._shadows.executors import Progress

    Side = Records | tuple[Any, Any]  # the second is (X, y)

TABLES = "Without it, the members and non-members are tables of a label and a p_CLASS for each class."
BEFORE = "The model before the members were erased from it. Exit with status 1 unless they are shown to be gone."
PERSONAL = "A field whose value stands in a record's text, and should not be given away. May be repeated."
REGIONS = "A country whose phone numbers are found without a country code too. May be repeated."


@dataclass(frozen=True, kw_only=True)
class LeakageRequest:
    members: Annotated["Side", Option(f"Records that it was trained on. Text: {RECORDS} {IMAGES}", Path)]
    nonmembers: Annotated["Side", Option("Records from the same source that it was not trained on.", Path)]
    out: options.Out
    model: Annotated[object, Option(f"{MODEL} {TABLES}", str)] = None
    base: Annotated[object, Option(BASE, str)] = None
    tokenizer: object = None
    before: Annotated[object, Option(BEFORE, str)] = None
    alpha: Annotated[float, Option("With --before: the chance that a record never trained on is told apart.")] = 0.05
    fail_above: Annotated[
        float | None, Option("Exit with status 1 unless every attack is shown to stay within this AUC.")
    ] = None
    fail_above_tpr: Annotated[
        float | None, Option("Likewise for the share of members that an attack finds at 1% FPR.")
    ] = None
    fail_above_extracted: Annotated[
        float | None, Option("Likewise for the share of members that can be extracted. 0 allows none.")
    ] = None
    personal_fields: Annotated[Sequence[str], Option(PERSONAL, list[str], flag="--personal-field")] = ()
    phone_regions: Annotated[Sequence[str], Option(REGIONS, list[str], flag="--phone-region")] = ("US", "GB")
    show_text: Annotated[bool, Option("Quote members and their personal data, and keep all text in the folder.")] = (
        False
    )
    scores: Annotated[
        Sequence[str], Option("By default all but the costly ones. May be repeated.", list[str], flag="--score")
    ] = ()
    own_scores: "Mapping[str, OwnScore | ClassifierScore] | None" = None
    outputs_only: options.OutputsOnly = False
    sample: Annotated[int | None, Option("Test so many members and non-members each, drawn at random.")] = None
    seed: Annotated[int, Option("Of --sample.")] = 0
    random_membership: Annotated[bool, Option("Chance alone chose the members. Adds a lower bound on ε.")] = False
    delta: Annotated[float, Option("The δ at which ε is bounded.")] = 1e-5
    recipe: Annotated[
        str | Path | Mapping[str, Any] | None,
        Option("As TOML: max_tokens, a network's settings, shadows' training.", Path),
    ] = None
    corpus: Annotated["Records | None", Option("For a diffusion LM: other text, for shadow transfer.", Path)] = None
    text_field: options.TextField = "text"
    id_field: options.IdField = "id"
    label_field: options.LabelField = "label"
    encoding: options.Encoding = "utf-8"
    task: options.Task = "auto"
    trust_remote_code: options.RemoteCode = False
    allow_pickle: options.AllowPickle = False
    device: options.Device = "auto"
    jobs: options.Jobs = None
    progress: "Progress | None" = None
