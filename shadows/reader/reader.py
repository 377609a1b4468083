"""Reading fine-tunes of a causal LM, token by token."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import torch

from fourworld._families.rows import Row
from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader.body import BODY_WEIGHT, Body, Features, Solution
from fourworld._shadows.reader.changes import FineTune
from fourworld._shadows.reader.gradients import Gradients, Lookups, Passes, batches, dense_layers, table_names
from fourworld._shadows.reader.sizing import WHITENING_TOKENS, chosen_layers, shapes_of
from fourworld._shadows.reader.tables import EMBEDDINGS, HEAD, Table


@dataclass(frozen=True)
class Parts:
    """The modules that are read."""

    layers: tuple[str, ...]
    tables: tuple[str, ...]

    @classmethod
    def of(cls, base: Model, tuned: FineTune) -> "Parts":
        """They follow from which weights changed, and not from how."""
        shapes = shapes_of(base)
        changed = [name for name in dense_layers(base) if tuned.changed(name)]
        adapted = {name: tuple(tuned.adapters[name].up.shape) for name in changed if name in tuned.adapters}
        layers = chosen_layers(adapted or {name: shapes[name] for name in changed})  # type: ignore[arg-type]
        return cls(tuple(layers), tuple(filter(tuned.changed, table_names(base))))

    def changes(self, base: Model, tuned: FineTune) -> dict[str, torch.Tensor]:
        return {name: tuned.change(base, name) for name in self.layers + self.tables}


@dataclass(frozen=True)
class Whitened:
    """A batch's gradients, ready to be read."""

    layers: Features | None
    tables: dict[str, Lookups]


@dataclass(frozen=True)
class Solved:
    layers: Solution | None
    tables: dict[str, torch.Tensor]


class Reader:
    """It takes gradients at `anchor`, which must have the same weights whenever rows are whitened."""

    @torch.no_grad()
    def __init__(self, anchor: Model, parts: Parts, tuned: FineTune, reference: Sequence[Row]) -> None:
        """Of `tuned`, only the adapters' A matrices are used."""
        downs = {name: tuned.adapters[name].down if name in tuned.adapters else None for name in parts.layers}
        self._passes = Passes(anchor, downs)

        gradients = map(self._passes.gradients, batches(reference))
        first, positions = [], 0
        while positions < WHITENING_TOKENS and (batch := next(gradients, None)):
            first.append(batch)
            positions += batch.positions
        self._body = Body([batch.layers for batch in first]) if parts.layers else None
        settings = dict(zip(table_names(anchor), (EMBEDDINGS, HEAD), strict=True))
        self._tables = {name: Table([batch.tables[name] for batch in first], settings[name]) for name in parts.tables}
        self._reference = [self._whitened(batch) for batch in chain(first, gradients)]

    def _whitened(self, batch: Gradients) -> Whitened:
        layers = self._body.whitened(batch.layers) if self._body else None
        return Whitened(layers, {name: table.whitened(batch.tables[name]) for name, table in self._tables.items()})

    @torch.no_grad()
    def whitened(self, rows: Sequence[Row]) -> Whitened:
        return self._whitened(self._passes.gradients(rows))

    @torch.no_grad()
    def solve(self, changes: Mapping[str, torch.Tensor]) -> Solved:
        features = [batch.layers for batch in self._reference if batch.layers]
        tables = {
            name: table.solve([batch.tables[name] for batch in self._reference], changes[name])
            for name, table in self._tables.items()
        }
        return Solved(self._body.solve(features, changes) if self._body else None, tables)

    def forget_reference(self) -> None:
        """Frees most of the memory, once nothing more is to be solved."""
        self._reference.clear()

    def readings(self, batch: Whitened, solved: Solved) -> torch.Tensor:
        """(positions,), with a spread of about 1 where nothing was trained. Higher is more like a trained position."""
        weights, of_parts = [], []
        for name, table in self._tables.items():
            weights.append(table.settings.weight)
            of_parts.append(table.read(batch.tables[name], solved.tables[name]))
        if batch.layers and solved.layers:
            weights.append(BODY_WEIGHT)
            of_parts.append(Body.read(batch.layers, solved.layers))
        weighted = [weight * of_part for weight, of_part in zip(weights, of_parts, strict=True)]
        return torch.stack(weighted).sum(dim=0) / math.hypot(*weights)
