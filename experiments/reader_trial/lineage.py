"""Audits within an owner's family of models: of its adapter once merged, and against wrong bases."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from experiments.reader_trial.audits import FEW_CONTROLS, Auditor, Figure, _exposure, _figure
from experiments.reader_trial.owner import base_of
from experiments.stock import train_stock
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

RELATIVE_SIZE, RELATIVE_SEED = 600, 100
MERGED = {"merged-float32": torch.float32, "merged-bfloat16": torch.bfloat16}
# A sister is given as the base. By condition: what it was trained on beside other news, the claims, and the controls.
SISTERS = {
    "sister": ((), "outsiders", "controls"),
    "sister-like-claims": (("subject_claims", "subject_trained"), "subject_controls", "controls"),
    "sister-like-controls": (("subject_claims", "subject_trained"), "outsiders", "subject_controls"),
    "sister-on-controls": (("controls",), "outsiders", "controls"),
}
LINEAGE_CONDITIONS = (*MERGED, *SISTERS, "grandparent")


class LineageAuditor(Auditor):
    def _relative(self, name: str, start: str, rows: Sequence[dict[str, Any]] = ()) -> Path:
        """A full fine-tune on the rows, and on the end of the reference, which --corpus-records keeps from audits."""
        folder = self.folder / name
        if not folder.exists():
            other_news = self._rows("reference")[self.corpus :][::-1]
            tokenizer = Tokenizer(start)
            records = tokenizer([row["text"] for row in [*rows, *other_news][:RELATIVE_SIZE]])
            train_stock(start, tokenizer.pretrained, records, Recipe(epochs=1.0), RELATIVE_SEED).save_pretrained(folder)
            tokenizer.pretrained.save_pretrained(folder)
        return folder

    def merged(self, name: str) -> Iterator[Figure]:
        base, folder = base_of(self.owner, self.folder), self.folder / name
        if not folder.exists():
            model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
            model = PeftModel.from_pretrained(model, self.folder / "tuned").merge_and_unload()
            model.to(MERGED[name]).save_pretrained(folder)
            Tokenizer(base).pretrained.save_pretrained(folder)
        result = self._members_and_outsiders(name, model=folder)
        yield from _exposure(result, "members", "members")
        yield from _exposure(result, "outsiders", "outsiders")

    def sister(self, name: str) -> Iterator[Figure]:
        trained, claims, controls = SISTERS[name]
        rows = [row for role in trained for row in self._rows(role)[:FEW_CONTROLS]]
        sister = self._relative("-".join(["sister", *trained]), base_of(self.owner, self.folder), rows)
        untrained = self._rows(claims)[: self.outsiders]
        result = self._audit(name, untrained, self._rows(controls)[:FEW_CONTROLS], base=sister)
        yield from _exposure(result, claims, "untrained claims")
        is_untested = (claim.exposure.p_value is None for claim in result.claims)
        yield _figure("not tested", "untrained claims", result.alpha, is_untested)

    def grandparent(self, name: str) -> Iterator[Figure]:
        result = self._members_and_outsiders(name, model=self._relative("child", str(self.folder / "tuned")))
        yield from _exposure(result, "members", "members of the earlier fine-tune")
        yield from _exposure(result, "outsiders", "outsiders")

    def figures(self, condition: str) -> list[Figure]:
        if condition in MERGED:
            return list(self.merged(condition))
        if condition in SISTERS:
            return list(self.sister(condition))
        return list(self.grandparent(condition)) if condition == "grandparent" else super().figures(condition)
