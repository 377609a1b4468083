"""Which attacks `leakage` runs: the task's scores, and three that only it has."""

from collections.abc import Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.scores.catalogue import LEARNED, OF_CLASSIFIERS, Catalogue
from fourworld._audit.scores.readers import LogitReader, Subject
from fourworld._audit.tasks import TASKS, task_named
from fourworld._families.errors import InputError

ANY_CLASSIFIER = "classifier"  # the task of a model that is known only by its probabilities
CORRECTNESS, LABEL_ONLY, QUANTILE = "correctness", "label_only", "quantile"
FOLDED = (*LEARNED, QUANTILE)  # they learn from the records' membership, and are measured out of fold
COSTLY = ("lowercase", LABEL_ONLY)  # they take further passes of a network, so they must be asked for


def task_names() -> list[str]:
    return [ANY_CLASSIFIER, *(task.name for task in TASKS)]


def catalogue_of(task: str) -> Catalogue:
    return OF_CLASSIFIERS if task == ANY_CLASSIFIER else task_named(task).scores


def is_classifier(task: str) -> bool:
    return catalogue_of(task).reader is LogitReader


def attacks_on(task: str) -> list[str]:
    scores = [name for name in catalogue_of(task).names if name != "neighbourhood"]
    return [*scores, CORRECTNESS, LABEL_ONLY, QUANTILE] if is_classifier(task) else [*scores, QUANTILE]


def without_probe(scores: Sequence[str], obstacle: str) -> tuple[list[str], Notice]:
    """The scores that remain, and why."""
    message = f"The score probe cannot be given, since {obstacle}. Check --base."
    others = [name for name in scores if name != "probe"]
    if not others:
        raise InputError(message)
    return others, Notice(kind="weights-not-read", message=message)


def label_only(subjects: Sequence[Subject], logits: np.ndarray) -> Values:
    """From the top classes alone (Choquette-Choo et al. 2021): how well a record's label survives small changes.

    1 if the record itself is classified rightly, plus the share of its changed copies that are.
    """
    top = logits.argmax(axis=1)
    labels = np.array([subject.label for subject in subjects])
    of_records = top[[subject.query for subject in subjects]]
    of_views = top[np.array([subject.views for subject in subjects], dtype=int)]
    return (of_records == labels) + (of_views == labels[:, None]).mean(axis=1)
