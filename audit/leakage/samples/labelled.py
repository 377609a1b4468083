"""Labelled texts or images, as a classifier with files reads them."""

from itertools import chain
from typing import Any

from fourworld._audit.leakage.attacks import LABEL_ONLY, without_probe
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples.base import Sample, counting
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.labelled.images import Images
from fourworld._audit.modalities.labelled.texts import LabelledTexts
from fourworld._audit.scores.readers import Subject
from fourworld._families.labelled import Labelled
from fourworld._shadows.observations import QuerySet


def from_files(given: Given, inputs: Inputs, kind: type[LabelledModality[Any]]) -> Sample:
    given.refuse("with a classifier", "corpus")
    if issubclass(kind, LabelledTexts):
        given.check_text_count()
    modality = kind(inputs)
    lacking = {}
    if given.base is not None and not modality.has_base_weights:
        lacking["probe"] = "reads the change from a base's weights, and this training began with random ones."
    scores = given.attacks(inputs.task, lacking)
    given.check_count((inputs.files[role], items) for role, items in modality.items.items())
    items, members, sampling = given.joined(modality.items, lambda item: item.example)
    examples = [item.example for item in items]

    views: list[list[Labelled[Any]]] = [[] for _ in examples]
    if LABEL_ONLY in scores:
        modality.items["corpus"] = items  # the edits of a text borrow their words from it
        views = [[Labelled(view, label) for view in modality.views(content)] for content, label in examples]
    asked = QuerySet.of(chain(examples, *views))
    notices = [*modality.notices, *sampling]
    if "probe" in scores and (obstacle := modality.obstacle_to_reading()):
        scores, notice = without_probe(scores, obstacle)
        notices.append(notice)
    if "probe" in scores:
        asked = modality.with_weights(asked, examples, crossed=True)
    job, exhibit = modality.audited(asked, modality.recipes[0])
    cut = sum(bool(item.rest) for item in items)
    return Sample(
        task=inputs.task,
        scores=scores,
        ids=[item.id for item in items],
        members=members,
        subjects=[
            Subject(
                query=asked.index[example],
                label=example.label,
                text=modality.show(example.content).get("text", ""),
                views=tuple(asked.index[view] for view in changed),
            )
            for example, changed in zip(examples, views, strict=True)
        ],
        families=modality.families([example.content for example in examples]),
        appearance=modality.appearance(examples),
        model=job,
        classes=modality.classes.names,
        folder_columns=modality.folder_columns if isinstance(modality, Images) else None,
        exhibits=[exhibit, *modality.exhibits],
        notices=[*notices, *counting("records-cut", cut, "are cut at max_tokens")],
    )
