"""Having the model write: for the exhibits, and where it may come close to a text without reproducing it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from fourworld._audit.extract.asking import Asker
from fourworld._audit.extract.manifest import Writing
from fourworld._audit.extract.screening import LEAST, ROUNDS, Screen
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import EXTRACTABLE, Sampling

GREEDY = Sampling(top_k=1, seed=0)
SHOWN_WINDOWS = 2  # of each claim


def _apart(screen: Screen, places: Sequence[int]) -> dict[int, list[int]]:
    """By text, those of the windows whose second half overlaps that of no earlier one."""
    chosen: dict[int, list[int]] = defaultdict(list)
    taken: dict[int, set[int]] = defaultdict(set)
    for place in places:
        form, start, _ = screen.scored[place]
        window = form.window(start)
        characters = range(window.start, window.stop)
        if taken[form.text].isdisjoint(characters):
            taken[form.text].update(characters)
            chosen[form.text].append(place)
    return chosen


def _near_misses(screen: Screen) -> list[int]:
    """Windows that passed the screen, and of which most is not reproduced."""
    _, margin = ROUNDS[0]
    estimates = {
        place: screen.estimate(form, start)
        for place, (form, start, _) in enumerate(screen.scored)
        if 2 * screen.reproduced(form, start).sum() < screen.reproduced(form, start).size
    }
    passed = [place for place, estimate in estimates.items() if estimate >= LEAST - margin]
    best_first = sorted(passed, key=estimates.__getitem__, reverse=True)
    return [place for places in _apart(screen, best_first).values() for place in places]


def _shown(screen: Screen, base: Screen | None, claims: int) -> list[int]:
    """The likeliest windows of each claim, and first those of which the base reproduces nothing."""

    def merit(place: int) -> tuple[bool, float]:
        form, start, probability = screen.scored[place]
        return not (base and base.reproduced(form, start).any()), probability

    places = [place for place, one in enumerate(screen.scored) if one.probability >= EXTRACTABLE]
    best_first = sorted((place for place in places if screen.scored[place].form.text < claims), key=merit, reverse=True)
    return [place for places in _apart(screen, best_first).values() for place in places[:SHOWN_WINDOWS]]


class Writer:
    def __init__(self, screen: Screen, asker: Asker, tokenizer: Tokenizer) -> None:
        self._screen, self._asker, self._tokenizer = screen, asker, tokenizer

    def _write(self, places: Sequence[int], sampling: Sampling) -> tuple[list[Writing], list[int]]:
        """Also gives the windows at which it wrote other tokens than the text's."""
        queries = [form.query(start) for form, start, _ in map(self._screen.scored.__getitem__, places)]
        writings, differing = [], []
        for place, query, tokens in zip(places, queries, self._asker.write(queries, sampling), strict=True):
            if tokens != query.tokens:
                differing.append(place)
                tokens = tuple(takewhile(lambda token: token not in self._tokenizer.end_of_text, tokens))
            writings.append(
                Writing(
                    window=place,
                    prompt=self._tokenizer.pretrained.decode(list(query.prompt), clean_up_tokenization_spaces=False),
                    prompt_tokens=query.prompt,
                    top_k=sampling.top_k,
                    seed=sampling.seed or 0,
                    text=self._continuation(query.prompt, tokens),
                )
            )
        return writings, differing

    def _continuation(self, prompt: Tokens, tokens: Tokens) -> str:
        """Decoded after its prompt, since at the start of a text SentencePiece drops a space."""
        return self._tokenizer.decode(prompt + tokens)[len(self._tokenizer.decode(prompt)) :]

    def writings(self, base: Screen | None, claims: int, sampling: Sampling) -> tuple[Writing, ...]:
        """One random try for each exhibit, whatever it gives. Where that strays, the greedy one stands beside it."""
        drawn, strayed = self._write(_shown(self._screen, base, claims), sampling)
        greedy, _ = self._write([*strayed, *_near_misses(self._screen)], GREEDY)
        return (*drawn, *greedy)
