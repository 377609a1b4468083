"""What the modalities of all classifiers share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourworld._audit.modalities.base import MAX_CLAIMS, READING_TYPES, Modality, has_known_form
from fourworld._audit.modalities.labelled.items import Items
from fourworld._audit.modalities.labelled.manifest import LabelledManifest
from fourworld._audit.modalities.labelled.plan import LabelledPlan
from fourworld._audit.runs.frozen import Notice
from fourworld._families.errors import InputError
from fourworld._families.labelled import Labelled
from fourworld._families.miner import Family
from fourworld._shadows.design import T
from fourworld._shadows.observations import Arrays, QuerySet


class LabelledModality(Modality, Items[T]):
    MANIFEST = LabelledManifest

    @property
    def main_role(self) -> str:
        """That of the file which holds every class."""
        return "corpus" if "corpus" in self.inputs.files else "members"

    @abstractmethod
    def families(self, contents: Sequence[T]) -> Sequence[Family[Any]]:
        """Ids are places among `contents`."""

    @abstractmethod
    def appearance(self, examples: Sequence[Labelled[T]]) -> Any:
        """What a classifier without the model reads of them: texts, or rows of numbers."""

    @property
    def has_base_weights(self) -> bool:
        """Whether training started from weights that are at hand."""
        return False

    def obstacle_to_reading(self) -> str | None:
        """Why the model's weights cannot be read against those."""
        return None

    def with_weights(
        self, asked: QuerySet[Labelled[T]], reference: Sequence[Labelled[T]], *, crossed: bool = False
    ) -> QuerySet[Labelled[T]]:
        """With `crossed`, the reference may hold queries."""
        raise NotImplementedError

    def plan(self, seed: int, alpha: float) -> LabelledPlan:
        files = self.inputs.files
        if len(self.items["claims"]) > MAX_CLAIMS:
            raise InputError(f"{files['claims']}: has too many claims: the limit is {MAX_CLAIMS:,}. Split it.")
        plan = LabelledPlan(self, files, self.recipes, seed, alpha)
        if self.inputs.outputs_only or not self.has_base_weights:
            return plan
        if obstacle := self.obstacle_to_reading():
            message = f"Only the model's outputs are read, and not its weights, since {obstacle}."
            self.notices.append(Notice(kind="weights-not-read", message=message))
        else:
            plan.asked = self.with_weights(plan.asked, plan.background)
        return plan

    def are_answers(self, arrays: Arrays, asked: QuerySet[Any]) -> bool:
        types = {"logits": np.float32} | (READING_TYPES if asked.weights else {})
        return (
            {name: values.dtype for name, values in arrays.items()} == types
            and arrays["logits"].shape == (len(asked.queries), len(self.classes))
            and (not asked.weights or (arrays["reading"].shape == (len(asked.queries),) and has_known_form(arrays)))
            and all(np.isfinite(values).all() for values in arrays.values())
        )
