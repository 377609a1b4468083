"""What a model's weights show of themselves: which of some candidates is its base, and a merged LoRA."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fourworld._shadows.checkpoint.draft import Draft
from fourworld._shadows.models.lineage import doubt
from fourworld._shadows.models.loading import Model, is_streamed, load_causal_lm
from fourworld._shadows.models.source import ModelSource, Trust, find_base
from fourworld._shadows.reader.changes import FineTune, least_precision, of_model
from fourworld._shadows.reader.layers import is_experts, linear_layers
from fourworld._shadows.reader.low_rank import lora_rank, spectra_of
from fourworld._shadows.reader.sizing import is_built_as


@dataclass(frozen=True)
class Change:
    """From a candidate to the model. From a sister of the true base, it holds the sister's training too."""

    base: str
    rows: int  # of the weights, that differ. Training leaves frozen layers and unseen tokens' embeddings alone
    rank: int | None  # of a merged LoRA
    distance: float  # as a share of the weights
    targets: list[str]  # the linear layers that changed, as peft would name them
    other_modules: list[str]

    @property
    def size(self) -> tuple[float, ...]:
        return self.rows, self.rank or math.inf, self.distance

    def __str__(self) -> str:
        kind = f"a LoRA of rank {self.rank}" if self.rank else f"{self.distance:.3%} in their weaker directions"
        return f"{self.base}: {self.rows:,} rows of weights differ, by {kind}."


def _changed_rows(tuned: FineTune, base: Model, saved_as: torch.dtype) -> int:
    rows = 0
    for name, before in base.named_parameters():
        if name in tuned.weights and before.ndim > 1:
            rows += int(tuned.weights[name].to(saved_as).ne(before.to(saved_as)).any(dim=-1).sum())
    return rows


def _distance(spectra: Sequence[torch.Tensor]) -> float:
    """In the weaker half of the directions. Two fine-tunes on like text share the others, and so seem near."""
    if not spectra:
        return 0.0
    logs = [(values[len(values) // 2 :] * len(values) ** 0.5).log().mean() for values in spectra]
    return float(torch.stack(logs).mean().exp())


def _short_names(modules: set[str], base: Model) -> list[str]:
    """The last part of each name, unless that would stand for other modules too."""
    last_parts = {name.rpartition(".")[2] for name in modules}
    meant = {name for name, _ in base.named_modules() if name.rpartition(".")[2] in last_parts}
    return sorted(last_parts if meant == modules else modules)


def _change(model: Model, precision: str, source: ModelSource) -> Change:
    base = load_causal_lm(source, is_streamed(source))
    tuned = of_model(model, base, precision)
    spectra = spectra_of(tuned, base)
    changed = {name.rpartition(".")[0] for name in tuned.weights}
    layers = {name for name, layer in linear_layers(base).items() if tuned.changed(name) and not is_experts(layer)}
    return Change(
        base=source.name,
        rows=_changed_rows(tuned, base, getattr(torch, precision)),
        rank=lora_rank(spectra),
        distance=_distance(spectra),
        targets=_short_names(layers, base),
        other_modules=_short_names(changed - layers, base),
    )


@torch.no_grad()
def _compared(source: ModelSource, candidates: Sequence[ModelSource]) -> tuple[list[Change], dict[str, str]]:
    """The changes, the least first; and by name, why each other candidate cannot be the base."""
    model = load_causal_lm(source, is_streamed(source))
    precision = least_precision(model)
    changes, reasons = [], {}
    for candidate in candidates:
        if reason := doubt(source, candidate):
            reasons[candidate.name] = reason
        elif not is_built_as(source, candidate):
            reasons[candidate.name] = "it is built otherwise"
        elif (change := _change(model, precision, candidate)).targets or change.other_modules:
            changes.append(change)
        else:
            reasons[candidate.name] = "it has the model's own weights"
    return sorted(changes, key=lambda change: change.size), reasons


def _add_lora(draft: Draft, change: Change) -> None:
    source = f"the change from {change.base}"
    draft.put("lora.rank", change.rank, source)
    draft.put("lora.targets", change.targets, source)
    if change.other_modules and "lora.saved_modules" not in draft.settings:
        draft.put("lora.saved_modules", change.other_modules, "they changed too", stated=False)
    if "lora.alpha" not in draft.settings:
        draft.put("lora.alpha", 2 * draft.get("lora.rank"), "merged weights do not show it", stated=False)


def add_bases(draft: Draft, checkpoint: str, names: Sequence[str], trust: Trust) -> None:
    candidates = [find_base(name, trust=trust) for name in dict.fromkeys(names)]
    changes, reasons = _compared(find_base(checkpoint, trust=trust), candidates)
    draft.remarks += [f"NOT THE BASE: {name}: {reason}." for name, reason in reasons.items()]
    if not changes:
        return
    draft.remarks.append("By the weights, the likeliest base comes first. The true one may not be among these.")
    draft.remarks += [f"{place}. {change}" for place, change in enumerate(changes, start=1)]
    if changes[0].rank:
        _add_lora(draft, changes[0])
    else:
        draft.remarks.append("The weights show no merged LoRA.")
