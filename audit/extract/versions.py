"""From the stored answers at the forks to the version that the model follows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fourworld._audit.calibrators.tails import holm
from fourworld._audit.extract.forks import is_reciting, preference_p_value, slips
from fourworld._audit.extract.manifest import ExtractManifest, Fork, joined
from fourworld._audit.extract.results import ShownFork, Version
from fourworld._shadows.observations import Arrays

BEFORE, AFTER = 70, 36  # characters that are shown around a fork
_FOLLOWS: dict[tuple[bool, bool], Any] = {
    (True, False): "claim",
    (False, True): "sibling",
    (True, True): "both",
    (False, False): "undecided",
}


class _Choice(NamedTuple):
    fork: Fork
    own: float  # the log-probability of the text's token
    rival: float


class VersionTests:
    """Of each direction of each pair. A direction is (the text that is recited, the other)."""

    def __init__(self, manifest: ExtractManifest, observations: Mapping[str, Arrays]) -> None:
        self._manifest, stored = manifest, manifest.model.versions
        log_probs = joined(observations, stored.read).log_probs
        rivals = joined(observations, stored.rivals).log_probs.tolist()
        self.null = slips(log_probs, stored.shared)
        reached = [(one, fork) for one in stored.forks for fork in one.forks if is_reciting(log_probs, fork.place)]
        self._choices: dict[tuple[int, int], list[_Choice]] = {}
        for (one, fork), rival in zip(reached, rivals, strict=True):
            choice = _Choice(fork, float(log_probs[fork.place]), rival)
            self._choices.setdefault((one.text, one.other), []).append(choice)
        self._p_values = {
            direction: preference_p_value([own - rival for _, own, rival in choices], self.null)
            for direction, choices in self._choices.items()
        }
        untested = [1.0] * (2 * len(manifest.pairs) - len(self._p_values))
        self._adjusted = dict(zip(self._p_values, holm([*self._p_values.values(), *untested]).tolist(), strict=False))

    def _shown(self, text: int, other: int, *, is_claim: bool) -> Iterator[ShownFork]:
        own_text, other_text = self._manifest.texts[text].text, self._manifest.texts[other].text
        for fork, own, rival in self._choices.get((text, other), []):
            yield ShownFork(
                read_in="claim" if is_claim else "sibling",
                before=own_text[max(0, fork.start - BEFORE) : fork.start],
                wording=own_text[fork.start : fork.start + AFTER],
                other_wording=other_text[fork.other_start : fork.other_start + AFTER],
                probability=math.exp(own),
                other_probability=math.exp(rival),
            )

    def version(self, claim: int, sibling: int, reproduced: float | None, alpha: float) -> Version:
        directions = (claim, sibling), (sibling, claim)
        named = [direction for direction in directions if self._p_values.get(direction, 1) <= alpha]
        return Version(
            id=self._manifest.texts[sibling].id,
            reproduced=reproduced,
            follows=_FOLLOWS[directions[0] in named, directions[1] in named],
            claim_p_value=self._p_values.get(directions[0]),
            sibling_p_value=self._p_values.get(directions[1]),
            holm_p_value=max(map(self._adjusted.__getitem__, named), default=None),
            forks=(*self._shown(claim, sibling, is_claim=True), *self._shown(sibling, claim, is_claim=False)),
        )
