"""What the modalities of all classifiers share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourworld._audit.modalities.base import MAX_CLAIMS, Modality
from fourworld._audit.modalities.labelled.items import Items
from fourworld._audit.modalities.labelled.manifest import LabelledManifest
from fourworld._audit.modalities.labelled.plan import LabelledPlan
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

    def plan(self, seed: int, alpha: float) -> LabelledPlan:
        files = self.inputs.files
        if len(self.items["claims"]) > MAX_CLAIMS:
            raise InputError(f"{files['claims']}: has too many claims: the limit is {MAX_CLAIMS:,}. Split it.")
        return LabelledPlan(self, files, self.recipes, seed, alpha)

    def are_answers(self, arrays: Arrays, asked: QuerySet[Any]) -> bool:
        expected = {"logits": (np.float32, (len(asked.queries), len(self.classes)))}
        is_shaped = {name: (values.dtype, values.shape) for name, values in arrays.items()} == expected
        return is_shaped and bool(np.isfinite(arrays["logits"]).all())
