"""The audited model, read beside its shadows if it has any. Each shadow can take its place, to count the errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.guesser import Guess
from fourworld._audit.evidence.layout import Blocks, Flags, Layout, Numbers, Stored
from fourworld._audit.evidence.lifts import level_bins, lifts_of
from fourworld._audit.evidence.profile import Profile, Readings
from fourworld._audit.evidence.signals import Signal
from fourworld._shadows.design import World, by_world


@dataclass(frozen=True, eq=False)
class Works:
    """The values of some works' tokens, end to end. A score never knows whose they are."""

    values: Values
    sizes: Numbers

    @cached_property
    def _sums(self) -> Values:
        return np.append(0, self.values.cumsum())

    @cached_property
    def _starts(self) -> Numbers:
        return self.sizes.cumsum() - self.sizes

    def totals(self, first: Any, count: Any) -> Values:
        """Of so many tokens of each work, from its `first`."""
        return self._sums[self._starts + first + count] - self._sums[self._starts + first]

    @cached_property
    def squared(self) -> "Works":
        return Works(self.values**2, self.sizes)

    def chosen(self, is_chosen: Flags) -> "Works":
        return Works(self.values[is_chosen.repeat(self.sizes)], self.sizes[is_chosen])


@dataclass(frozen=True)
class Shadows:
    """One group's under one recipe. Each block was read by a profile that never saw it. Indexing chooses blocks."""

    layout: Layout
    readings: Readings  # (blocks, 4 worlds, tokens): each token from the shadow in which its target had that world
    arms: NDArray[np.str_]  # (blocks, targets)

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, blocks: Any) -> Self:
        return replace(self, readings=self.readings[blocks], arms=self.arms[blocks])

    @cached_property
    def traces_in_h00(self) -> Works:
        sizes = self.layout.sizes[: len(self.layout.targets)]
        return Works(self.readings.traces[:, World.H00, : sizes.sum()].ravel(), np.tile(sizes, len(self)))


@dataclass(frozen=True)
class Examined:
    """One model, with all that it may be compared with."""

    layout: Layout
    readings: Readings  # (tokens,)
    shadows: Shadows | None = None
    guess: Guess | None = None  # where nothing but the controls gives a null

    def _of_controls(self, values: Values, is_counted: Flags) -> Works:
        sizes = np.bincount(self.layout.work_of_token[is_counted])
        return Works(values[is_counted], sizes[sizes > 0])

    @cached_property
    def control_traces(self) -> Works:
        return self._of_controls(self.readings.traces, self.layout.is_control)

    @cached_property
    def control_lifts(self) -> Works:
        """Without stock wording, as versions are compared."""
        return self._of_controls(self.readings.lifts, self.layout.is_control & ~self.layout.is_stock)


def _stored_values(stored: Stored, layout: Layout, signals: Sequence[Signal], key: str) -> Values:
    """(tokens, signals). What the model was not asked, or its observation lacks, is 0."""
    manifest, observation = stored.manifest, stored.observations[key]
    is_shadow = key not in (manifest.model, manifest.base)
    is_asked = layout.is_asked_of_model | is_shadow
    places = manifest.places(tuple(compress(layout.passages, is_asked)), in_shadows=is_shadow)
    values = np.zeros((len(layout.work_of_token), len(signals)))
    for column, signal in zip(values.T, signals, strict=True):
        if signal.array in observation:
            column[is_asked.repeat(layout.passage_sizes)] = signal.read(observation, places)
    return values


def _scaled(values: Values, signals: Sequence[Signal]) -> Values:
    return np.stack([signal.scale(values[..., number]) for number, signal in enumerate(signals)], axis=-1)


def _lifts(departures: Values, bins: Numbers, layout: Layout) -> Values:
    """Of (..., tokens, signals), for one model and one signal at a time."""
    return np.apply_along_axis(lifts_of, -2, departures, bins, layout)


def _outputs(values: Values, layout: Layout) -> Values:
    return values[..., 0] - values[..., layout.is_control, 0].mean(axis=-1, keepdims=True)


def without_shadows(stored: Stored, layout: Layout, signals: Sequence[Signal], guess: Guess | None) -> Examined:
    """The base model shows how a token reads where it was not trained on."""
    keys = stored.manifest.model, stored.manifest.base
    of_model, of_base = (_stored_values(stored, layout, signals, key) for key in keys)
    levels = _scaled(of_base, signals)
    lifts = _lifts(_scaled(of_model, signals) - levels, level_bins(levels[:, 0], layout), layout)
    readings = Profile.without_shadows(*lifts.shape).read(lifts, _outputs(of_model - of_base, layout))
    return Examined(layout, readings, guess=guess)


class WithShadows:
    """The H00 shadows show how a token reads where it was not trained on."""

    def __init__(self, stored: Stored, layout: Layout, signals: Sequence[Signal], blocks: Blocks) -> None:
        self.blocks = blocks
        placements = [block.placements for block, _ in blocks]
        self.worlds = np.array([[one.worlds for one in row] for row in placements]).swapaxes(1, 2)
        arms = np.array([[str(one.arm) for one in row] for row in placements])
        worlds, count = layout.worlds_of_tokens(self.worlds), len(blocks)

        # Arrays of the shadows are (blocks, 4 shadows, tokens, signals).
        values = np.array([[_stored_values(stored, layout, signals, key) for key in keys] for _, keys in blocks])
        scaled = _scaled(values, signals)
        left_out = by_world(scaled, worlds)[:, World.H00]
        levels = left_out.mean(axis=0)
        levels_of_other_blocks = (count * levels - left_out) / (count - 1)
        bins = level_bins(levels[:, 0], layout)
        lifts = _lifts(scaled - levels_of_other_blocks[:, None], bins, layout)

        arranged, outputs = by_world(lifts, worlds), _outputs(values, layout)
        profiles = [Profile.of(layout, bins, np.delete(arranged, block, axis=0)) for block in range(count)]
        self._readings = Readings.stacked(list(map(Profile.read, profiles, lifts, outputs)))
        shadows = Shadows(layout, Readings(*(by_world(part, worlds) for part in vars(self._readings).values())), arms)

        of_model = _stored_values(stored, layout, signals, stored.manifest.model)
        model_lifts = _lifts(_scaled(of_model, signals) - levels, bins, layout)
        readings = Profile.of(layout, bins, arranged).read(model_lifts, _outputs(of_model, layout))
        self.shadows, self.model = shadows, Examined(layout, readings, shadows)

    def held_out(self, block: int) -> list[Examined]:
        """Each shadow of a block in the model's place, with the other blocks as its shadows."""
        others = self.shadows[np.arange(len(self.shadows)) != block]
        return [Examined(others.layout, self._readings[block, shadow], others) for shadow in range(len(World))]
