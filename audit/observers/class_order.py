"""An audited image classifier's outputs, in the order of the labels."""

from dataclasses import replace
from typing import Any

from fourworld._audit.design.plan import Plan
from fourworld._audit.modalities.base import Modality
from fourworld._audit.modalities.labelled.class_order import in_label_order
from fourworld._audit.modalities.labelled.images import Images
from fourworld._audit.observers.base import Observed
from fourworld._shadows.store import Store


def with_classes_in_order(model: Observed, modality: Modality, plan: Plan[Any], store: Store) -> Observed:
    """The controls and the known members decide. The plan holds no relative of a claim among them."""
    if not isinstance(modality, Images):
        return model
    witnesses = [plan.places(plan.asked, records) for records in (plan.controls, plan.members)]
    key, notices = in_label_order(model.key, modality.folder_columns, witnesses, store)
    return replace(model, key=key, notices=[*model.notices, *notices])
