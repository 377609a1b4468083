"""The one table of tasks: all that differs between kinds of model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fourworld._audit.evidence.gaps import GapTest
from fourworld._audit.evidence.peaks import PeakTest
from fourworld._audit.evidence.relatives import RelativesTest
from fourworld._audit.evidence.signals import LOG_PROBS, MARGINS, WEIGHTS, WEIGHTS_OF_RECORDS, Signal
from fourworld._audit.findings import scope
from fourworld._audit.findings.wording import Wording
from fourworld._audit.modalities.base import Modality
from fourworld._audit.modalities.labelled.images import Images
from fourworld._audit.modalities.labelled.tables import Tables
from fourworld._audit.modalities.labelled.texts import LabelledTexts
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.scores import catalogue
from fourworld._families.errors import InputError
from fourworld._families.records.images import holds_images
from fourworld._families.records.memory import RecordSource
from fourworld._shadows.models.source import saved_task
from fourworld._shadows.observations import Arrays
from fourworld._shadows.recipe import ImageRecipe, Recipe, TableRecipe, Training


@dataclass(frozen=True)
class Task:
    name: str  # also its trainer's: a module of `shadows.tasks`, or the full name of any other
    recipe: type[Training]
    modality: type[Modality]
    signals: Sequence[Signal]  # the outputs first, and the strongest last
    relatives: type[RelativesTest]
    wording: Wording
    scores: catalogue.Catalogue  # that `study` and `leakage` compare; they decide nothing in an audit
    bounds_verbatim: bool = False  # a splice imitates only a causal model, in which no token depends on a later one

    def signals_in(self, observation: Arrays) -> list[Signal]:
        """Fixed by the kind of access, and never by what the model answered."""
        if self.signals[0].array not in observation:
            raise InputError(f"The task {self.name} has no test for a model that gives only {', '.join(observation)}.")
        return [signal for signal in self.signals if signal.array in observation]


_OF_TOKENS = Wording(
    noun="text",
    stage="fine-tuning",
    method="tokens",
    resolution=None,
    recipe_advice="Check --base. Correct the recipe, or leave out its learning_rate to have it searched for",
    more_power="A longer text or more comparison models would help.",
    blind_spots=scope.OF_CAUSAL_LMS,
)
_OF_MASKED_TOKENS = replace(_OF_TOKENS, blind_spots=scope.OF_DIFFUSION_LMS)
_OF_LABELLED_TEXTS = Wording(
    noun="text",
    stage="fine-tuning",
    method="margins",
    resolution="by as much as the made-up edits do",
    recipe_advice="Check the recipe and the order of the classes",
    more_power="Models trained in this way keep little of it, so only the training set itself can settle it.",
    blind_spots=scope.OF_TEXT_CLASSIFIERS,
)
_OF_IMAGES = replace(
    _OF_LABELLED_TEXTS,
    noun="image",
    stage="training",
    resolution="by a shift of a 32nd of its side or more, a turn or a mirroring",
    blind_spots=scope.OF_IMAGE_CLASSIFIERS,
)
_OF_ROWS = replace(
    _OF_LABELLED_TEXTS,
    noun="row",
    stage="training",
    resolution="in a cell that the model relies on, by a tenth of its column's standard deviation or more",
    recipe_advice="Check the estimator's parameters and the recipe's train_size",
    blind_spots=scope.OF_TABLE_CLASSIFIERS,
)
_OF_NETWORKS = [MARGINS, WEIGHTS_OF_RECORDS]

TASKS = [
    Task(
        "causal_lm",
        Recipe,
        Texts,
        [LOG_PROBS, WEIGHTS],
        GapTest,
        _OF_TOKENS,
        catalogue.OF_CAUSAL_LMS,
        bounds_verbatim=True,
    ),
    Task("diffusion_lm", Recipe, Texts, [LOG_PROBS], GapTest, _OF_MASKED_TOKENS, catalogue.OF_DIFFUSION_LMS),
    Task("text_classifier", Recipe, LabelledTexts, _OF_NETWORKS, PeakTest, _OF_LABELLED_TEXTS, catalogue.OF_NETWORKS),
    Task("image_classifier", ImageRecipe, Images, _OF_NETWORKS, PeakTest, _OF_IMAGES, catalogue.OF_NETWORKS),
    Task("table_classifier", TableRecipe, Tables, [MARGINS], PeakTest, _OF_ROWS, catalogue.OF_CLASSIFIERS),
]


def task_named(name: str, source: str = "--task") -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise InputError(f"{source}: the task {name!r} is unknown. Choose from {', '.join(task.name for task in TASKS)}.")


def choose_task(given: str, model: str | Path | None, records: RecordSource) -> Task:
    """With "auto", images go with an image classifier, and text with what the model's configuration names."""
    if given != "auto":
        return task_named(given)
    if holds_images(records):
        return task_named("image_classifier")
    return task_named(saved_task(str(model)) if model else "causal_lm")
