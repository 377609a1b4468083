"""Is the model like its shadows, on records whose world is known? If not, their error rates do not carry over."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.findings.results import Measure
from fourworld._families.shingles import Tokens

DEVIATIONS = 3  # of the shadows, from their mean, within which a model is never outside
# Shadows hold more near-duplicates than most training sets, which alone moves these figures by several of their
# standard deviations. So a model is outside only if it is also this far below or above their mean, as a share of
# the unit that `measures` gives each. Set on the development half of the blind trial.
TOLERANCES = {
    "mean {} of the controls": (0.25, 0.25),
    "spread of the controls' {}": (0.15, 0.08),
    "distance from the shadows' mean": (np.inf, 0.3),
    "lead of the known members": (0.25, 0.25),
}
# A text is foreign if the controls hold under this share of what they hold of their own lowest tenth.
FOREIGN_SHARE, LOW_CONTROLS = 0.5, 0.1


def measures(
    model: Values, shadows: Values, model_members: Values, shadow_members: Values, what: str = "gain"
) -> list[Measure]:
    """Tokens' gains over the base, or records' margins: (n,) and (shadows, n), on controls and on known members."""
    gains, count = np.vstack([model, shadows]), len(shadows)
    # A shadow is part of the mean, and lies nearer to it than a new model would.
    scale = np.append(np.sqrt(count / (count + 1)), np.full(count, np.sqrt(count / (count - 1))))
    spread, distance = gains.std(axis=1), (gains - shadows.mean(axis=0)).std(axis=1) * scale
    figures = [(gains.mean(axis=1), spread), (spread, spread), (distance, distance)]
    if model_members.size:
        lead = np.vstack([model_members, shadow_members]).mean(axis=1) - gains.mean(axis=1)
        figures.append((lead, np.abs(lead)))
    results = []
    for (name, (below, above)), (values, units) in zip(TOLERANCES.items(), figures, strict=False):
        of_model, null, unit = values[0], values[1:], units[1:].mean()
        departure, usual = of_model - null.mean(), DEVIATIONS * null.std(ddof=1)
        outside = bool(departure > max(usual, above * unit) or -departure > max(usual, below * unit))
        results.append(
            Measure(name=name.format(what), model=of_model, low=null.min(), high=null.max(), outside=outside)
        )
    return results


class ControlVocabulary:
    """Tells a text that is of another kind than the controls, by how few of its tokens they hold."""

    def __init__(self, controls: Sequence[Tokens]) -> None:
        self._holders = Counter(token for control in controls for token in set(control))
        in_others = [np.mean([self._holders[token] > 1 for token in control]) for control in controls]
        self._least = FOREIGN_SHARE * np.quantile(in_others, LOW_CONTROLS)

    def is_unlike(self, text: Tokens) -> bool:
        return bool(np.mean([token in self._holders for token in text]) < self._least)
