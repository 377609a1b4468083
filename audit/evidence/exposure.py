"""Was the record or a relative trained on? The score is the mean trace of its tokens."""

from collections import defaultdict

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.sizes import wanted_controls
from fourworld._audit.evidence import nulls
from fourworld._audit.evidence.examined import Examined, Works
from fourworld._audit.evidence.ranks import p_value


def mean_traces(works: Works, tokens: int, fewest: int) -> Values:
    """Of the works that are at least half as long as a claim of so many tokens, or else of the `fewest` longest.

    A longer one is cut to the claim's length. A shorter one has a noisier mean, which can only raise a p-value.
    """
    counts = np.minimum(works.sizes, tokens)
    shortest = np.sort(works.sizes)[-fewest:].min(initial=(tokens + 1) // 2)
    return (works.totals(0, counts) / counts)[works.sizes >= shortest]


def null_scores(examined: Examined, place: int) -> dict[nulls.Null, Values]:
    tokens, fewest = examined.layout.sizes[place], wanted_controls(examined.layout.manifest.alpha)
    of_each = {null: null.traces(examined, place) for null in nulls.NULLS}
    return {null: mean_traces(works, tokens, fewest) for null, works in of_each.items() if works}


def exposure_p_values(examined: Examined) -> Values:
    layout, alike = examined.layout, defaultdict(list)
    for place in range(len(layout.targets)):  # targets of one length mostly have the same nulls
        alike[layout.sizes[place], *(null.traces(examined, place) for null in nulls.NULLS)].append(place)
    scores, p_values = layout.means(examined.readings.traces), np.empty(len(layout.targets))
    for places in alike.values():
        p_values[places] = p_value(scores[places], null_scores(examined, places[0]).values())
    return p_values
