"""What an audit will cost: shadows are timed where they fit this machine, and the rest is counted."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.run import Audit
from fourworld._audit.design.sizes import BLOCKS, check_shadows, wanted_controls
from fourworld._audit.modalities.text.texts import PASSAGE_TOKENS
from fourworld._audit.runs.preview import TOO_LARGE, Preview
from fourworld._audit.runs.runner import check_alpha
from fourworld._families.records import Fields, read_records
from fourworld._families.records.memory import record_source
from fourworld._shadows.cost import GPU, Space, configured, counted_seconds, gpu_seconds, space
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.executors import Executor
from fourworld._shadows.models.source import ADAPTER_WEIGHTS
from fourworld._shadows.observations import reference_tokens_with_shadows
from fourworld._shadows.parts import tokens_of
from fourworld._shadows.recipe import Recipe, read_recipes
from fourworld._shadows.settings import settings_source

if TYPE_CHECKING:
    from fourworld._shadows.footprint import Asking, Footprint

COUNTED_TASKS = ("causal_lm", "text_classifier")
CHARACTERS_PER_TOKEN = 4
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".gguf")
FROM_CONFIG = (
    "{} holds no weights, so only the cost is estimated: from its config.json, at {} characters a token, and for "
    "one group of shadows if there are any. The inputs are not checked, and there is no plan."
)


@dataclass(frozen=True)
class _Work:
    """Of an audit of a language model or a text classifier."""

    footprint: "Footprint"
    asking: "Asking"  # of the model
    recipe: Recipe
    shadows: int
    asking_of_shadows: "Asking"
    row_tokens: float

    @property
    def of_model(self) -> float:
        """Operations, like the next two."""
        return self.footprint.audit_operations(self.asking)

    @property
    def of_training(self) -> float:
        rows = self.recipe.steps(self.recipe.room) * self.recipe.total_batch
        return self.shadows * self.footprint.training_operations(rows * self.row_tokens)

    @property
    def of_asking_shadows(self) -> float:
        asking, footprint = self.asking_of_shadows, self.footprint
        return self.shadows * (asking.tokens * footprint.forward_operations + footprint.reading_operations(asking))

    def counted(self, executor: Executor) -> Preview:
        footprint, in_float32 = self.footprint, self.of_model + self.of_asking_shadows
        memory_bytes = footprint.asking_bytes(self.asking)
        if self.shadows:
            of_shadow = footprint.training_bytes(executor.settle(self.recipe))
            memory_bytes = max(memory_bytes, of_shadow + footprint.reading_bytes(self.asking_of_shadows))
        on_gpu = timedelta(seconds=math.ceil(gpu_seconds(in_float32, self.of_training)))
        notes = [f"By the count of operations and its stated speed, one {GPU} would compute for {on_gpu}."]
        if of_reading := footprint.reading_bytes(self.asking):
            notes.append(f"Reading the weights takes {of_reading / 1e9:.2g} GB. --outputs-only does without it.")
        return Preview(
            shadows=self.shadows,
            seconds=counted_seconds(in_float32 + self.of_training, executor.device),
            memory_bytes=memory_bytes,
            notes=tuple(notes),
        )


def _planned_work(audit: Audit) -> _Work:
    from fourworld._shadows.footprint import Asking, Footprint

    modality: Any = audit.modality
    recipe: Any = audit.recipes[0]
    footprint = Footprint.of(modality.base, getattr(modality.model, "adapter", None), recipe)
    of_shadows = Asking.of(audit.plan.asked_of_shadows_like(None) if audit.fine_tunes else audit.plan.asked)
    row_tokens = fmean(tokens_of(audit.plan.asked))
    return _Work(footprint, Asking.of(audit.plan.asked), recipe, audit.fine_tunes, of_shadows, row_tokens)


def cost_of(audit: Audit, executor: Executor, planning_seconds: float, time_shadows: Callable[[], float]) -> Preview:
    """A preview of the cost alone."""
    request, shadows = audit.request, audit.fine_tunes
    cost, room, seconds = Preview(shadows=shadows, notes=()), None, planning_seconds
    if not request.trust_remote_code:  # the size of a model that brings its own code is not known before it runs
        queries = shadows * len(audit.plan.asked_of_shadows.queries) + 2 * len(audit.plan.asked.queries)
        room = space(
            audit.task.name, str(audit.inputs.base), audit.recipes[0], shadows, queries, request.keep_weights_gb
        )
    if room and audit.task.name in COUNTED_TASKS:
        work = _planned_work(audit)
        cost = work.counted(executor)
        room = Space(cost.memory_bytes or 0, room.disk_bytes)
        seconds += counted_seconds(work.of_model, executor.device)

    changes: dict[str, Any] = asdict(room) if room else {}
    if room and not room.fits(executor if shadows else executor.for_at_most(1)):
        changes["notes"] = (*cost.notes, TOO_LARGE)
    elif shadows:
        changes["seconds"] = seconds + time_shadows()
    elif cost.seconds:
        changes["seconds"] = seconds
    return cost.model_copy(update=changes)


def has_only_a_config(base: object) -> bool:
    if not isinstance(base, str | Path) or not Path(base, "config.json").is_file():
        return False
    return not any(path.suffix in WEIGHT_SUFFIXES for path in Path(base).iterdir())


def _rough_lengths(request: AuditRequest) -> list[int]:
    """In tokens, of the claims and the controls."""
    fields = Fields(request.text_field, request.id_field, request.label_field, request.encoding)
    records = read_records(record_source(request.claims, "claims"), fields)
    if request.controls is not None:
        records += read_records(record_source(request.controls, "controls"), fields)
    else:  # they will be as long as the claims
        records += [records[place % len(records)] for place in range(wanted_controls(request.alpha))]
    return [math.ceil(len(record.text) / CHARACTERS_PER_TOKEN) for record in records]


def cost_from_config(request: AuditRequest) -> Preview:
    """Before the weights of a causal LM have been handed over."""
    from fourworld._shadows.footprint import Asking, Footprint
    from fourworld._shadows.reader.sizing import size_of

    check_alpha(request.alpha)
    check_shadows(request.shadows)
    base, lengths = configured(str(request.base)), _rough_lengths(request)
    recipe = read_recipes(settings_source(request.recipe, "recipe"), Recipe)[0] if request.recipe else Recipe()
    adapter = Path(str(request.model))
    footprint = Footprint.of(base, adapter if (adapter / ADAPTER_WEIGHTS).is_file() else None, recipe)

    shadows = BLOCK_SHADOWS * BLOCKS if request.shadows is None else request.shadows
    if request.corpus is None or (request.budget is not None and shadows > request.budget):
        shadows = 0
    longest = recipe.max_tokens if shadows or "max_tokens" in recipe.model_fields_set else PASSAGE_TOKENS
    asking = of_shadows = Asking(sum(lengths), min(longest, max(lengths)))
    if not request.outputs_only:
        reference_tokens = 0 if request.corpus is None else size_of(base).reference_tokens
        of_shadows = replace(asking, reference_tokens=reference_tokens_with_shadows(reference_tokens))
        asking = of_shadows if shadows else replace(asking, reference_tokens=reference_tokens)

    work = _Work(footprint, asking, recipe, shadows, of_shadows, min(longest, fmean(lengths)))
    cost = work.counted(Executor.choose(None, request.device, request.jobs))
    room = space(base.task, base.name, recipe, shadows, (shadows + 2) * len(lengths), request.keep_weights_gb)
    notes = (*cost.notes, FROM_CONFIG.format(request.base, CHARACTERS_PER_TOKEN))
    return cost.model_copy(update={"disk_bytes": room.disk_bytes, "notes": notes})
