"""The audit report's figures: a claim's place among the shadows, and the words for a likelihood ratio."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from fourworld._audit.findings.results import LEAST_SUPPORT, Distribution
from fourworld._audit.metrics.bootstrap import Estimate

LEFT, RIGHT, TOP, ROW = 120, 380, 24, 19  # in the figure's own units
STATISTICS = {
    "unbroken": "Was it learned with no gap? Tested against an unknown relative.",
    "strength": "How strongly was it learned? One exposure is 1; many relatives give more.",
    "lead": "Is it surer of the record than of its known relatives?",
    "peak": "Did training lift the record above slight variants of it? Tested against unknown relatives.",
}
# After the example scale of the ENFSI guideline for evaluative reporting (2015).
SUPPORT = {1e4: "very strong", 1e3: "strong", 100: "moderately strong", 10: "moderate", LEAST_SUPPORT: "weak"}


@dataclass(frozen=True)
class Strip:
    """A row of dots for each world. The scale is linear near 0, and logarithmic far from it."""

    dots: dict[str, str]  # SVG paths
    model: float
    ticks: list[tuple[float, str]]


def strip(distribution: Distribution) -> Strip:
    everything = np.arcsinh([distribution.model, *chain(*distribution.worlds.values())])
    margin = 0.03 * np.ptp(everything) or 0.1
    ends = everything.min() - margin, everything.max() + margin

    def x(value: float) -> float:
        return round(float(np.interp(np.arcsinh(value), ends, (LEFT, RIGHT))), 1)

    dots = {
        world: "".join(f"M{x(value)} {TOP + row * ROW + 2 * (index % 5) - 4}h0" for index, value in enumerate(values))
        for row, (world, values) in enumerate(distribution.worlds.items())
    }
    powers = range(0 if ends[1] - ends[0] > 2 else -1, 4)
    marks = (0, *(sign * step * 10**power for power in powers for step in (1, 3) for sign in (1, -1)))
    ticks = [(x(mark), f"{mark:g}") for mark in marks if ends[0] <= np.arcsinh(mark) <= ends[1]]
    return Strip(dots, x(distribution.model), ticks)


def support(ratio: Estimate) -> str:
    """Words follow from the interval's lower end."""
    return next((f"{words} support" for least, words in SUPPORT.items() if ratio.low >= least), "no clear support")
