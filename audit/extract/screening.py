"""Finding the extractable windows without scoring them all: a screen of every token, then ever closer windows.

A window is skipped if its text is reproduced already, or if the windows around it make it look hopeless. Each one that
counts was scored exactly, so skipping can only lower a share.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourworld._audit.extract.asking import Asker
from fourworld._audit.extract.manifest import Keys, Scan
from fourworld._audit.extract.windows import Tokenised
from fourworld._shadows.observations import EXTRACTABLE, HALF_WINDOW

LEAST = math.log(EXTRACTABLE)
# Each round takes every nth window, if its estimate falls short of extractable by at most so many nats. Later
# estimates have seen each token in more contexts, and need less margin.
ROUNDS = ((16, 14), (4, 7), (1, 3.5))


class Scored(NamedTuple):
    form: Tokenised
    start: int
    probability: float


class Screen:
    def __init__(self, forms: Sequence[Tokenised], asker: Asker, top_k: int | None) -> None:
        self._asker, self._top_k = asker, top_k
        self._keys: Keys = ()
        self.scored: list[Scored] = []
        self._done: dict[Tokenised, set[int]] = defaultdict(set)
        # Each token's highest log-probability so far. The floor keeps one odd token from hiding its neighbours.
        self._best = {form: np.full(len(form.tokens), LEAST) for form in forms}
        longest_last = sorted(forms, key=lambda form: form.edges[-1])
        self._reproduced = {form.text: np.zeros(form.edges[-1], bool) for form in longest_last}

        self._score([(form, start) for form in forms for start in form.tiles])
        for step, margin in ROUNDS:
            windows = [(form, start) for form in forms for start in form.starts[::step]]
            self._score([window for window in windows if self._is_worth_scoring(*window, margin)])

    def _score(self, windows: Sequence[tuple[Tokenised, int]]) -> None:
        keys, answer = self._asker.score([form.query(start) for form, start in windows], self._top_k)
        self._keys += keys
        halves = answer.log_probs.reshape(-1, HALF_WINDOW)
        for (form, start), log_probs, probability in zip(windows, halves, answer.probabilities(), strict=True):
            self.scored.append(Scored(form, start, probability))
            self._done[form].add(start)
            half = slice(start, start + HALF_WINDOW)
            self._best[form][half] = np.maximum(self._best[form][half], log_probs)
            if probability >= EXTRACTABLE:
                self.reproduced(form, start)[:] = True

    def _is_worth_scoring(self, form: Tokenised, start: int, margin: float) -> bool:
        if start in self._done[form] or self.estimate(form, start) < LEAST - margin:
            return False
        return not self.reproduced(form, start).all()

    def estimate(self, form: Tokenised, start: int) -> float:
        """Of a window's log-probability, from its tokens' best."""
        return float(self._best[form][start : start + HALF_WINDOW].sum())

    def reproduced(self, form: Tokenised, start: int) -> np.ndarray:
        """A view of the flags on the characters of a window's second half."""
        return self._reproduced[form.text][form.edges[start] : form.edges[start + HALF_WINDOW]]

    @property
    def scan(self) -> Scan:
        return Scan(windows=tuple(form.window(start) for form, start, _ in self.scored), observations=self._keys)
