"""Reading a model's weights for a job. What a later job of the same process can use again is kept."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from fourworld._families.errors import InputError, RunError
from fourworld._families.rows import Row
from fourworld._shadows.design import digest
from fourworld._shadows.engine.fast import fuse_activations
from fourworld._shadows.models.loading import Model, is_streamed, load_causal_lm
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import ADAPTER, WEIGHT_FORMS, Arrays, WeightQuery
from fourworld._shadows.reader.changes import FineTune, anchored, least_precision, of_model
from fourworld._shadows.reader.gradients import Passes, batches, dense_layers
from fourworld._shadows.reader.low_rank import with_merged_lora
from fourworld._shadows.reader.reader import Parts, Reader, Solved, Whitened
from fourworld._shadows.reader.sizing import Size, is_built_as
from fourworld._shadows.reader.writing import written_by

KEPT_QUERY_BYTES = 2**30
REMEDY = "Check --base, or give --outputs-only."

T = TypeVar("T")
_kept: dict[str, tuple[Hashable, Any]] = {}


def last_made(slot: str, key: Hashable, make: Callable[[], T]) -> T:
    """Made again only when the key changes. The old one goes first, so that two are never held at once."""
    if slot not in _kept or _kept[slot][0] != key:
        _kept.pop(slot, None)
        _kept[slot] = key, make()
    return _kept[slot][1]


def _half_of(row: Row) -> int:
    return int(digest(row.text), 16) % 2


@dataclass(frozen=True)
class Reading:
    """Of one model. Its methods give (positions,), for the rows end to end."""

    model: Model
    model_key: str
    base: Model
    tuned: FineTune
    parts: Parts

    def _reader(self, reference: Sequence[Row]) -> Reader:
        downs = {name: self.tuned.down(name) for name in self.parts.layers}
        return Reader(self.base, Passes(self.base, downs), self.parts, reference)

    def _positions(self, row: Row) -> int:
        return len(row) - 1

    def at_base(self, reference: tuple[Row, ...], rows: Sequence[Row]) -> torch.Tensor:
        """The gradients serve the model and all its shadows, so each of those costs only a solve."""

        def start() -> tuple[Reader, dict[tuple[Row, ...], Whitened]]:
            reader = self._reader(reference)
            reader.keep_reference()
            return reader, {}

        reader, kept = last_made("reader", (self.parts, reference), start)
        solved = reader.solve(self.parts.changes(self.base, self.tuned))

        asked = list(batches(rows))
        for stale in kept.keys() - set(asked):
            del kept[stale]
        size = Size.of(self.base)
        tokens_left = KEPT_QUERY_BYTES // (size.layer_bytes + size.table_bytes)
        of_batches = []
        for batch in asked:
            whitened = kept.get(batch) or reader.whitened(batch)
            tokens_left -= sum(map(len, batch))
            if tokens_left >= 0:
                kept[batch] = whitened
            of_batches.append(reader.readings(whitened, solved))
        return torch.cat(of_batches)

    def at_anchor(self, reference: tuple[Row, ...], rows: Sequence[Row], slot: str = "reader") -> torch.Tensor:
        """The solve is kept, for a model that is asked in several jobs."""
        changes = self.parts.changes(self.base, self.tuned)

        def solve() -> tuple[Reader, Solved]:
            reader = self._reader(reference or self._written())
            return reader, reader.solve(changes)

        with anchored(self.base, self.tuned):
            reader, solved = last_made(slot, (self.model_key, reference), solve)
            return torch.cat([reader.readings(reader.whitened(batch), solved) for batch in batches(rows)])

    def crossed(self, reference: tuple[Row, ...], rows: Sequence[Row]) -> torch.Tensor:
        """Each row is read against the half of the reference that cannot hold it."""
        halves = np.array(list(map(_half_of, rows)))
        half_of_position = torch.tensor(halves.repeat(list(map(self._positions, rows))), device=self.base.device)
        reading = torch.empty(len(half_of_position), device=self.base.device)
        for half in np.unique(halves).tolist():
            others = tuple(row for row in reference if _half_of(row) != half)
            own = [row for row in rows if _half_of(row) == half]
            reading[half_of_position == half] = self.at_anchor(others, own, slot=f"half {half}")
        return reading

    def _written(self) -> tuple[Row, ...]:
        vocabulary = len(self.base.get_input_embeddings().weight)
        return written_by(self.model, Size.of(self.base).written_tokens, vocabulary)


def frozen_base(source: ModelSource, device: torch.device, load: Callable[[], Model]) -> Model:
    def make() -> Model:
        _kept.clear()  # each reader holds the base that it was made for
        return load().to(device).eval().requires_grad_(False)

    return last_made("base", (source.key, device), make)


def check_built_alike(source: ModelSource, base_source: ModelSource, name: str) -> None:
    if not is_built_as(source, base_source):
        raise InputError(f"{name}: is not built as {base_source.name} is, so its weights cannot be read. {REMEDY}")


def checked(reading: torch.Tensor, name: str) -> torch.Tensor:
    if not reading.isfinite().all() or not reading.any():
        raise RunError(f"{name}: its weights read as zero, or as no number at all. {REMEDY}")
    return reading


def check_readable(tuned: FineTune, parts: Parts, name: str, base_name: str) -> None:
    if not tuned.weights:
        raise InputError(f"{name}: differs from {base_name} in no weight. {REMEDY}")
    if not (parts.layers or parts.tables):
        raise InputError(
            f"{name}: differs from {base_name} only in weights that cannot be read, such as {min(tuned.weights)}. "
            f"{REMEDY}"
        )
    if not all(weight.sum().isfinite() for weight in tuned.weights.values()):
        raise RunError(f"{name}: has non-finite weights. Its training has probably diverged.")


@torch.no_grad()
def read_weights_of(
    model: Model, model_key: str, source: ModelSource, base_source: ModelSource, asked: WeightQuery, rows: Sequence[Row]
) -> Arrays:
    """The arrays that an observation gains. A shadow's `source` is its base."""
    name = f"A shadow of {source.name}" if asked.form else source.name
    check_built_alike(source, base_source, name)
    streamed = is_streamed(base_source)
    base = frozen_base(base_source, model.device, lambda: fuse_activations(load_causal_lm(base_source, streamed)))

    def compare() -> tuple[str, FineTune, Parts, float]:
        form = asked.form or (ADAPTER if source.adapter else least_precision(model))
        tuned, layers = of_model(model, base, form), dense_layers(base)
        if form != ADAPTER:
            tuned = with_merged_lora(tuned, base, layers)
        parts = Parts.of(base, tuned, layers)
        check_readable(tuned, parts, name, base_source.name)
        return form, tuned, parts, tuned.unread_share(base, [*layers, *parts.tables])

    # A streamed checkpoint is asked in parts, and each comparison would go through all its files.
    form, tuned, parts, unread = last_made("change", model_key, compare) if streamed and not asked.form else compare()
    of_this_model = Reading(model, f"{model_key} as {form}", base, tuned, parts)
    if asked.crossed:
        reading = of_this_model.crossed(asked.reference, rows)
    elif asked.shared and asked.reference and not tuned.adapters:  # each model draws its own A matrices
        reading = of_this_model.at_base(asked.reference, rows)
    else:
        reading = of_this_model.at_anchor(asked.reference, rows)
    return {
        "reading": checked(reading, name).cpu().numpy(),
        "form": np.array([WEIGHT_FORMS.index(form)]),
        "unread": np.array([unread], np.float32),
    }
