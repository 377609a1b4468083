"""From a scan's probabilities to the passages of each text that are reproduced, or nearly."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.extract.manifest import Scan, Text, Window, joined
from fourworld._audit.extract.results import Passage
from fourworld._families.words import words
from fourworld._shadows.observations import EXTRACTABLE, Arrays

Flags = NDArray[np.bool_]  # one for each character of a text

NEAR = 0.9  # the least agreement at which a writing is near-verbatim
PHRASE = 12  # characters


def agreement(first: str, second: str) -> float:
    """Case, punctuation and spacing do not count."""
    first_words, second_words = words(first), words(second)
    return SequenceMatcher(None, first_words, second_words, autojunk=False).ratio() if first_words else 0.0


def covered(text: Text, windows: Iterable[Window]) -> Flags:
    flags = np.zeros(len(text.text), bool)
    for window in windows:
        flags[window.start : window.stop] = True
    return flags


def runs(flags: Flags) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _repeats_itself(text: str, window: Window) -> bool:
    """Whether most phrases of the second half stand earlier in the window too, as in a refrain or a ruled line."""
    starts = range(window.start, window.stop - PHRASE + 1)
    repeated = sum(text[start : start + PHRASE] in text[window.prompt_start : start + PHRASE - 1] for start in starts)
    return 2 * repeated > len(starts)


class Coverage:
    def __init__(self, scan: Scan, texts: Sequence[Text], observations: Mapping[str, Arrays]) -> None:
        self._texts = texts
        self.probabilities: list[float] = joined(observations, scan.observations).probabilities().tolist()
        self.scored: dict[int, list[tuple[Window, float]]] = defaultdict(list)
        for window, probability in zip(scan.windows, self.probabilities, strict=True):
            self.scored[window.text].append((window, probability))

    def _extractable(self, text: int) -> list[tuple[Window, float]]:
        return [(window, probability) for window, probability in self.scored[text] if probability >= EXTRACTABLE]

    def reproduced(self, text: int) -> Flags:
        return covered(self._texts[text], (window for window, _ in self._extractable(text)))

    def passages(self, text: int, by_base: Flags | None) -> tuple[Passage, ...]:
        whole, extractable, passages = self._texts[text].text, self._extractable(text), []
        for start, stop in runs(self.reproduced(text)):
            within = [(window, probability) for window, probability in extractable if start <= window.start < stop]
            passages.append(
                Passage(
                    start=start,
                    stop=stop,
                    text=whole[start:stop],
                    probability=max(probability for _, probability in within),
                    reproduced_by_base=None if by_base is None else by_base[start:stop].mean(),
                    repeats_itself=all(_repeats_itself(whole, window) for window, _ in within),
                )
            )
        return tuple(passages)
