"""All the tests of the targets that share shadows, on the audited model and on each shadow in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.arms import Arm
from fourworld._audit.evidence.examined import Examined, WithShadows
from fourworld._audit.evidence.exposure import exposure_p_values
from fourworld._audit.evidence.layout import Flags
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.evidence.relatives import RelativesTest
from fourworld._audit.evidence.versions import SoleSourceTest, of_versions
from fourworld._shadows.design import by_world


@dataclass(frozen=True)
class PValues:
    """For each target, but where it says otherwise."""

    nothing: Values  # against H00
    versions: Values  # (2, pairs): against "only the version", and against "only the claim"
    arms: dict[Arm, Values]  # none without shadows
    ordinary: Values  # of an audit that ignores relatives
    worst_case: Values | None = None  # of its score against the nearest relative too

    @classmethod
    def largest(cls, each: Sequence["PValues"]) -> "PValues":
        """Where the recipe is not known, each proposition gets the recipe under which it fares best."""

        def largest(name: str) -> Values:
            return np.max([getattr(p, name) for p in each], axis=0)

        arms = {arm: np.max([p.arms[arm] for p in each], axis=0) for arm in each[0].arms}
        return cls(largest("nothing"), largest("versions"), arms, largest("ordinary"), largest("worst_case"))


@dataclass(frozen=True)
class Decisions:
    """(blocks, 4 worlds, targets)."""

    attribute: Flags
    exposure: Flags
    ordinary: Flags
    arms: NDArray[np.str_]  # (blocks, targets)


class Group:
    """Without shadows, all claims are one group."""

    def __init__(self, model: Examined) -> None:
        self.model, self.layout = model, model.layout
        self.sources = of_versions(self.layout) if self.layout.manifest.versions_asked else ([], [])
        self.pair_targets = np.array([source.target for source in self.sources[0]], int)

    def _version_p_values(self, models: Sequence[Examined]) -> list[Values]:
        """Of models that have the same shadows."""
        tests = [SoleSourceTest(sources, models[0].shadows) for sources in self.sources]
        return [np.array([test.p_values(model) for test in tests]) for model in models]

    @cached_property
    def p_values(self) -> PValues:
        gains = self.layout.means(self.model.readings.outputs)
        ordinary = p_value(gains[: len(self.layout.targets)], [gains[self.layout.first_control :]])
        (versions,) = self._version_p_values([self.model])
        return PValues(exposure_p_values(self.model), versions, {}, ordinary)

    def version_findings(self, model: Examined, p: PValues) -> tuple[Flags, Values]:
        """For each pair: whether the evidence points to the claim, and the p-value of the finding that it points to.

        Where both texts left a trace, the stronger counts. Nothing is found unless "nothing related" is rejected too.
        """
        scores = np.array([[source.score(model.readings.lifts) for source in sources] for sources in self.sources])
        against_version, against_claim = p.versions
        points_to_claim = np.where(
            against_version == against_claim, scores[0] > scores[1], against_version < against_claim
        )
        return points_to_claim, np.maximum(p.versions.min(axis=0), p.nothing[self.pair_targets])

    @cached_property
    def model_version_findings(self) -> tuple[Flags, Values]:
        return self.version_findings(self.model, self.p_values)


class ShadowGroup(Group):
    """P-values take every recipe that the controls allow, and description only the first."""

    def __init__(self, recipes: Sequence[WithShadows], kind: type[RelativesTest]) -> None:
        super().__init__(recipes[0].model)
        self.recipes, self._kind = recipes, kind
        tests = [kind(recipe.shadows) for recipe in recipes]
        self.test, self.scores = tests[0], tests[0].scores(self.model.readings)
        resolutions = [measured for test in tests if (measured := test.resolutions()) is not None]
        self.resolutions = np.max(resolutions, axis=0) if resolutions else None
        self._barred = {} if self.resolutions is None else self.test.barred(self.resolutions)

    def _tested(self, models: Sequence[Examined]) -> list[PValues]:
        """Of models that have the same shadows."""
        assert models[0].shadows
        test, tested = self._kind(models[0].shadows), []
        for model, versions in zip(models, self._version_p_values(models), strict=True):
            scores = test.scores(model.readings)
            against = test.p_values(model, scores)
            arms = {arm: np.maximum(against[arm], self._barred.get(arm, 0)) for arm in self.layout.manifest.arms}
            tested.append(PValues(exposure_p_values(model), versions, arms, *test.other_methods(scores)))
        return tested

    @cached_property
    def p_values(self) -> PValues:
        return PValues.largest([p for recipe in self.recipes for p in self._tested([recipe.model])])

    @cached_property
    def _held_out(self) -> list[tuple[Examined, PValues]]:
        """Each shadow, under its own recipe."""
        blocks = (recipe.held_out(block) for recipe in self.recipes for block in range(len(recipe.shadows)))
        return [pair for models in blocks for pair in zip(models, self._tested(models), strict=True)]

    def _by_world(self, flags: Sequence[Flags], targets: np.ndarray | slice = slice(None)) -> Flags:
        worlds = np.concatenate([recipe.worlds for recipe in self.recipes])[..., targets]
        return by_world(np.reshape(flags, worlds.shape), worlds)  # type: ignore[return-value]

    def held_out(self, alpha: float) -> Decisions:
        each = [p for _, p in self._held_out]
        return Decisions(
            attribute=self._by_world([np.max([p.nothing, *p.arms.values()], axis=0) <= alpha for p in each]),
            exposure=self._by_world([p.nothing <= alpha for p in each]),
            ordinary=self._by_world([p.ordinary <= alpha for p in each]),
            arms=np.concatenate([recipe.shadows.arms for recipe in self.recipes]),
        )

    def held_out_versions(self, alpha: float) -> dict[str, dict[str, list[bool]]]:
        """By finding, its decisions on the shadows that held only the version (H01), and only the claim (H10)."""
        findings = [self.version_findings(*pair) for pair in self._held_out]
        is_found = self._by_world([p <= alpha for _, p in findings], self.pair_targets)
        points_to_claim = self._by_world([flags for flags, _ in findings], self.pair_targets)
        decisions: dict[str, dict[str, list[bool]]] = {}
        for finding, flags in (("excluded", is_found & points_to_claim), ("favoured", is_found & ~points_to_claim)):
            for sources in self.sources:
                for pair, source in enumerate(sources):
                    is_true = np.concatenate([source.is_true(recipe.shadows) for recipe in self.recipes])
                    of_world = decisions.setdefault(finding, {}).setdefault(source.world.name, [])
                    of_world += flags[is_true, source.world, pair].tolist()
        return decisions
