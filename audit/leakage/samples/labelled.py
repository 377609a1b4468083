"""Labelled texts or images, as a classifier with files reads them."""

from dataclasses import replace
from itertools import chain
from typing import Any

from fourworld._audit.leakage.attacks import LABEL_ONLY, choose_attacks
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples.base import Sample, counting
from fourworld._audit.leakage.samples.weights import FORBIDDEN, LACKS_BASE, obstacle_to_reading, without_probe
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.labelled.images import Images
from fourworld._audit.modalities.labelled.texts import LabelledTexts
from fourworld._audit.scores.readers import Subject
from fourworld._families.labelled import Labelled
from fourworld._shadows.observations import QuerySet, WeightQuery


def _impossible(given: Given, inputs: Inputs) -> dict[str, str]:
    if given.outputs_only:
        return {"probe": FORBIDDEN}
    if given.base is None:
        return {"probe": LACKS_BASE}
    if getattr(inputs.recipes[0], "from_scratch", False):
        return {"probe": "reads the change from a base's weights, and the recipe says from_scratch."}
    return {}


def _obstacle(texts: LabelledTexts) -> str | None:
    assert texts.model
    if any(notice.kind == "base-mismatch" for notice in texts.notices):
        return "the model was probably not tuned from this base"
    return obstacle_to_reading(texts.model, texts.base)


def from_files(given: Given, inputs: Inputs, kind: type[LabelledModality[Any]]) -> Sample:
    given.refuse("with a classifier", "corpus")
    scores = choose_attacks(inputs.task, given.scores, _impossible(given, inputs))
    if issubclass(kind, LabelledTexts):
        given.check_text_count()
    modality = kind(inputs)
    given.check_count((inputs.files[role], items) for role, items in modality.items.items())
    items, members, sampling = given.joined(modality.items, lambda item: item.example)
    examples = [item.example for item in items]

    views: list[list[Labelled[Any]]] = [[] for _ in examples]
    if LABEL_ONLY in scores:
        modality.items["corpus"] = items  # the edits of a text borrow their words from it
        views = [[Labelled(view, label) for view in modality.views(content)] for content, label in examples]
    asked = QuerySet.of(chain(examples, *views))
    job, exhibit = modality.audited(asked, modality.recipes[0])
    notices = [*modality.notices, *sampling]
    if isinstance(modality, LabelledTexts) and "probe" in scores:
        if obstacle := _obstacle(modality):
            scores, notice = without_probe(scores, obstacle)
            notices.append(notice)
        else:
            weights = WeightQuery.for_classifier([example.content for example in examples], crossed=True)
            job = replace(job, query_set=replace(asked, weights=weights), base=modality.base)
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
