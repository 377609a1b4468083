"""Reading a model's weights for a job. What a later job of the same process can use again is kept."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from fourworld._families.errors import InputError, RunError
from fourworld._families.rows import Row
from fourworld._shadows.engine.fast import fuse_activations
from fourworld._shadows.models.loading import Model, load_causal_lm
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import ADAPTER, WEIGHT_FORMS, Arrays, WeightQuery
from fourworld._shadows.reader.changes import FineTune, anchored, least_precision, of_adapter, of_model
from fourworld._shadows.reader.gradients import batches
from fourworld._shadows.reader.reader import Parts, Reader, Solved, Whitened
from fourworld._shadows.reader.sizing import Size, is_built_as
from fourworld._shadows.reader.writing import written_by

KEPT_QUERY_BYTES = 2**30
REMEDY = "Check --base, or give --outputs-only."

T = TypeVar("T")
_kept: dict[str, tuple[Hashable, Any]] = {}


def _last(slot: str, key: Hashable, make: Callable[[], T]) -> T:
    """Made again only when the key changes. The old one goes first, so that two are never held at once."""
    if slot not in _kept or _kept[slot][0] != key:
        _kept.pop(slot, None)
        _kept[slot] = key, make()
    return _kept[slot][1]


def _read_at_base(
    base: Model, base_key: str, parts: Parts, tuned: FineTune, reference: tuple[Row, ...], rows: Sequence[Row]
) -> list[torch.Tensor]:
    """The gradients serve the model and all its shadows, so each of those costs only a solve."""

    def start() -> tuple[Reader, dict[tuple[Row, ...], Whitened]]:
        reader = Reader(base, parts, tuned, reference)
        reader.keep_reference()
        return reader, {}

    reader, kept = _last("reader", (base_key, parts, reference), start)
    solved = reader.solve(parts.changes(base, tuned))

    asked = list(batches(rows))
    for stale in kept.keys() - set(asked):
        del kept[stale]
    size = Size.of(base)
    tokens_left = KEPT_QUERY_BYTES // (size.layer_bytes + size.table_bytes)
    of_batches = []
    for batch in asked:
        whitened = kept.get(batch) or reader.whitened(batch)
        tokens_left -= sum(map(len, batch))
        if tokens_left >= 0:
            kept[batch] = whitened
        of_batches.append(reader.readings(whitened, solved))
    return of_batches


def _read_at_anchor(
    base: Model,
    key: Hashable,
    parts: Parts,
    tuned: FineTune,
    reference: Callable[[], Sequence[Row]],
    rows: Sequence[Row],
) -> list[torch.Tensor]:
    """The solve is kept, for a model that is asked in several jobs."""
    changes = parts.changes(base, tuned)

    def solve() -> tuple[Reader, Solved]:
        reader = Reader(base, parts, tuned, reference())
        return reader, reader.solve(changes)

    with anchored(base, tuned):
        reader, solved = _last("reader", key, solve)
        return [reader.readings(reader.whitened(batch), solved) for batch in batches(rows)]


@torch.no_grad()
def read_weights_of(
    model: Model, model_key: str, source: ModelSource, base_source: ModelSource, asked: WeightQuery, rows: Sequence[Row]
) -> Arrays:
    """The arrays that an observation gains. A shadow's `source` is its base."""
    if not is_built_as(source, base_source):
        raise InputError(
            f"{source.name}: is not built as {base_source.name} is, so its weights cannot be read. {REMEDY}"
        )
    base_key = f"{base_source.key} on {model.device}"
    base = _last("base", base_key, lambda: _frozen(base_source, model.device))

    if source.adapter and not asked.form:
        form, tuned = ADAPTER, of_adapter(model, base, source.adapter)
    else:
        form = asked.form or least_precision(model)
        tuned = of_model(model, base, form)
    parts = Parts.of(base, tuned)
    name = f"A shadow of {source.name}" if asked.form else source.name
    if not (parts.layers or parts.tables):
        changed = (
            f"only in weights that cannot be read, such as {min(tuned.weights)}" if tuned.weights else "in no weight"
        )
        raise InputError(f"{name}: differs from {base_source.name} {changed}. {REMEDY}")
    if not all(weight.isfinite().all() for weight in tuned.weights.values()):
        raise RunError(f"{name}: has non-finite weights. Its training has probably diverged.")

    def reference() -> Sequence[Row]:
        return asked.reference or written_by(
            model, Size.of(base).written_tokens, len(base.get_input_embeddings().weight)
        )

    # Each model draws its own A matrices, and writes its own text, so those leave nothing to share.
    if asked.shared and asked.reference and not tuned.adapters:
        of_batches = _read_at_base(base, base_key, parts, tuned, asked.reference, rows)
    else:
        of_batches = _read_at_anchor(base, (base_key, model_key, asked), parts, tuned, reference, rows)
    reading = torch.cat(of_batches)
    if not reading.isfinite().all() or not reading.any():
        raise RunError(f"{name}: its weights read as zero, or as no number at all. {REMEDY}")
    return {"reading": reading.cpu().numpy(), "form": np.array([WEIGHT_FORMS.index(form)])}


def _frozen(source: ModelSource, device: torch.device) -> Model:
    return fuse_activations(load_causal_lm(source)).to(device).eval().requires_grad_(False)
