"""Whose wording a model recites: its choice at each place where two versions of a text part.

Had only the other version been trained on, each fork would be one more place in a text that the model has learned. To
prefer this version's token there would be a slip. So that preference is ranked among the model's slips at the places
that the versions share, and that it must have learned whichever it was trained on.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.extract.asking import Asker
from fourworld._audit.extract.manifest import Fork, Forks, Versions
from fourworld._audit.extract.screening import LEAST
from fourworld._audit.extract.windows import Tokenised
from fourworld._families.shingles import Tokens
from fourworld._shadows.observations import HALF_WINDOW, Continuation

LEAD = 10  # tokens before a place, which both versions have and the model must be reciting
ASSUMPTION = (
    "In the version that was trained on, the places where the two differ are no harder for the model to learn than "
    "those that they share."
)


def is_reciting(log_probs: NDArray[np.float32], place: int) -> bool:
    """At the pace of an extractable window. It looks only at what comes before, so it favours no outcome there."""
    return bool(log_probs[place - LEAD : place].mean() >= LEAST / HALF_WINDOW)


def slips(log_probs: NDArray[np.float32], places: Sequence[int]) -> Values:
    """The log-odds of all other tokens together against the text's own. No single rival's are higher."""
    surprises = -log_probs[[place for place in places if is_reciting(log_probs, place)]].astype(np.float64)
    return np.log(np.expm1(surprises.clip(1e-9, 700)))


def preference_p_value(log_odds: Sequence[float], null: Values) -> float:
    """Of the preference that most forks reach. It is ranked as one place, since forks may all be of one kind."""
    preference = median_low(log_odds)
    return float(p_value(preference, [null])) if preference > 0 else 1.0


def _places(form: Tokenised) -> Iterator[tuple[int, Tokens]]:
    """Each with its lead. The first token of a text has no log-probability, so it is in none."""
    return ((place, form.tokens[place - LEAD : place]) for place in range(LEAD + 1, len(form.tokens)))


def _compare(form: Tokenised, other: Tokenised) -> tuple[list[int], dict[int, int]]:
    """The places at which the other goes on alike; and those at which it does not, each with the other's place."""
    following: dict[Tokens, dict[int, int]] = defaultdict(dict)
    for place, lead in _places(other):
        following[lead].setdefault(other.tokens[place], place)
    shared, forks = [], {}
    for place, lead in _places(form):
        if form.tokens[place] in following.get(lead, {}):
            shared.append(place)
        elif lead in following:
            forks[place] = min(following[lead].values())
    return shared, forks


def _stretches(form: Tokenised) -> list[int]:
    """The first token of each query in which the whole text is read."""
    return sorted({1, *range(form.prompt_length, len(form.tokens), HALF_WINDOW)})


def _whole(form: Tokenised) -> list[Continuation]:
    bounds = pairwise([*_stretches(form), len(form.tokens)])
    return [Continuation(form.prompt(start), form.tokens[start:stop]) for start, stop in bounds]


def _rival(form: Tokenised, place: int, token: int) -> Continuation:
    """After the very tokens after which the text's own was read."""
    start = max(start for start in _stretches(form) if start <= place)
    return Continuation(form.prompt(start) + form.tokens[start:place], (token,))


def ask_about_versions(
    pairs: Sequence[tuple[int, int]], forms: Sequence[Tokenised], recited: Mapping[int, Tokenised], asker: Asker
) -> Versions:
    """`recited` has the best form of each text that has an extractable window."""
    # A reflowed text is compared with the other one reflowed, so that reflowing makes no fork.
    as_written = {form.text: form for form in forms if not form.is_reflowed}
    reflowed = as_written | {form.text: form for form in forms if form.is_reflowed}
    directions = [way for pair in pairs for way in (pair, pair[::-1]) if way[0] in recited and way[1] in as_written]
    read = [recited[text] for text in dict.fromkeys(text for text, _ in directions)]
    keys, answer = asker.score([query for form in read for query in _whole(form)], top_k=None)
    firsts = np.cumsum([0, *(len(form.tokens) - 1 for form in read)]).tolist()
    shifts = {form.text: first - 1 for form, first in zip(read, firsts, strict=False)}

    shared: dict[Tokens, int] = {}  # a wording that recurs, as in each version, is one place of the null
    all_forks, rivals = [], []
    for text, other_text in directions:
        form, shift = recited[text], shifts[text]
        other = (reflowed if form.is_reflowed else as_written)[other_text]
        shared_places, parting = _compare(form, other)
        for place in shared_places:
            shared.setdefault(form.tokens[place - LEAD : place + 1], shift + place)
        forks = []
        for place, other_place in parting.items():
            forks.append(Fork(shift + place, int(form.edges[place]), int(other.edges[other_place])))
            if is_reciting(answer.log_probs, shift + place):
                rivals.append(_rival(form, place, other.tokens[other_place]))
        all_forks.append(Forks(text=text, other=other_text, forks=tuple(forks)))
    rival_keys, _ = asker.score(rivals, top_k=None)
    return Versions(read=keys, shared=tuple(shared.values()), forks=tuple(all_forks), rivals=rival_keys)
