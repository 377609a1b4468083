"""Reading fine-tunes of a causal LM or a text classifier, token by token."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from fourworld._families.rows import Row
from fourworld._shadows.models.architectures import table_names
from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader import blend
from fourworld._shadows.reader.body import Body, Features, Matrices
from fourworld._shadows.reader.changes import FineTune
from fourworld._shadows.reader.gradients import Gradients, Lookups, Passes, batches
from fourworld._shadows.reader.layers import is_router
from fourworld._shadows.reader.margins import MarginPasses
from fourworld._shadows.reader.sizing import WHITENING_TOKENS, chosen_adapters, chosen_layers, shapes_of
from fourworld._shadows.reader.tables import EMBEDDINGS, HEAD, Table

HELD_OUT_SHARE, MOST_HELD_OUT_TOKENS = 1 / 8, 2048  # of the reference


@dataclass(frozen=True)
class Parts:
    """The modules that are read."""

    layers: tuple[str, ...]
    tables: tuple[str, ...]

    @classmethod
    def of(cls, base: Model, tuned: FineTune, candidates: Sequence[str]) -> "Parts":
        """They follow from which weights changed, and not from how."""
        shapes = shapes_of(base)
        changed = [name for name in candidates if tuned.changed(name)]
        # A router has few weights, and so holds little.
        changed = [name for name in changed if not is_router(base.get_submodule(name))] or changed
        adapted = {name: shapes[name] for name in changed if name in tuned.adapters}
        layers = chosen_adapters(adapted) or chosen_layers({name: shapes[name] for name in changed})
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
    layers: Matrices
    tables: dict[str, torch.Tensor]
    blended: blend.Blend


def _split(reference: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """The rows that are held out, and the rest. A lone row has to serve as both."""
    tokens = sum(map(len, reference))
    count = math.ceil(len(reference) * min(HELD_OUT_SHARE, MOST_HELD_OUT_TOKENS / tokens))
    return reference[:count], reference[count:] or reference


class Reader:
    """It takes gradients at `anchor`, which must have the same weights whenever rows are whitened."""

    @torch.no_grad()
    def __init__(self, anchor: Model, passes: Passes | MarginPasses, parts: Parts, reference: Sequence[Row]) -> None:
        self._passes = passes
        held_out, solved_with = (map(self._passes.gradients, batches(rows)) for rows in _split(reference))
        held_out_batches = list(held_out)

        first: deque[Gradients] = deque()
        while sum(batch.positions for batch in first) < WHITENING_TOKENS and (batch := next(solved_with, None)):
            first.append(batch)
        self._body = Body([batch.layers for batch in first], held_out_batches[0].layers) if parts.layers else None
        names = table_names(anchor)
        settings = dict(zip(names, (EMBEDDINGS, HEAD), strict=False))
        self._tables = {name: Table([batch.tables[name] for batch in first], settings[name]) for name in parts.tables}

        head = anchor.get_output_embeddings()
        is_tied = head is not None and head.weight is anchor.get_input_embeddings().weight
        shares = dict(zip(names, (blend.TIED_EMBEDDINGS if is_tied else blend.EMBEDDINGS, blend.HEAD), strict=False))
        self._shares = [shares[name] for name in parts.tables] + ([blend.BODY] if self._body else [])

        self._held_out = list(map(self._whitened, held_out_batches))
        self._reference: Iterable[Whitened] = map(self._whitened, _used_up(first, solved_with))

    @torch.no_grad()
    def keep_reference(self) -> None:
        """For more than one solve. Otherwise each batch is dropped as soon as it has been used."""
        self._reference = list(self._reference)

    def _whitened(self, batch: Gradients) -> Whitened:
        layers = self._body.whitened(batch.layers) if self._body else None
        return Whitened(layers, {name: table.whitened(batch.tables[name]) for name, table in self._tables.items()})

    @torch.no_grad()
    def whitened(self, rows: Sequence[Row]) -> Whitened:
        return self._whitened(self._passes.gradients(rows))

    @torch.no_grad()
    def solve(self, changes: Mapping[str, torch.Tensor]) -> Solved:
        matrices = self._body.whitened_changes(changes) if self._body else []
        lookups = []
        for batch in self._reference:
            lookups.append(batch.tables)
            if self._body and batch.layers:
                self._body.explain_away(batch.layers, matrices)
        tables = {
            name: table.solve([one[name] for one in lookups], changes[name]) for name, table in self._tables.items()
        }

        untrained = torch.cat([self._of_parts(batch, matrices, tables) for batch in self._held_out])
        return Solved(matrices, tables, blend.Blend(self._shares, untrained))

    def _of_parts(self, batch: Whitened, matrices: Matrices, tables: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """(positions, parts)."""
        of_parts = [Table.read(batch.tables[name], solution) for name, solution in tables.items()]
        if self._body and batch.layers:
            of_parts.append(self._body.read(batch.layers, matrices))
        return torch.stack(of_parts, dim=1)

    def readings(self, batch: Whitened, solved: Solved) -> torch.Tensor:
        """(positions,), with a spread of about 1 where nothing was trained. Higher is more like a trained position."""
        return solved.blended(self._of_parts(batch, solved.layers, solved.tables))


def _used_up(first: deque[Gradients], rest: Iterable[Gradients]) -> Iterator[Gradients]:
    while first:
        yield first.popleft()
    yield from rest
