"""A study's plots."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from audit.report.pages import WORLD_COLOURS, WORLD_NAMES
from audit.report.text import visible
from audit.study.results import ArmFinding, Metric
from shadows.design import World

# Names are the user's text, not formulas. A fixed salt and no date make the same data give the same file.
STYLE = {"text.parse_math": False, "svg.hashsalt": "fourworld", "font.size": 9, "legend.frameon": False}
NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
COMPARISONS = {
    "standard": (World.H10, World.H00),
    "family presence": (World.H01, World.H00),
    "exact given family": (World.H11, World.H01),
}
SWEPT_METRICS = {
    "rate_h01": "H01 flagged",
    "rexact": "Rexact",
    "advantage_exact": "Advantage, exact given family",
    "advantage_family": "Advantage, family presence",
}


def _distributions(axes: Axes, finding: ArmFinding) -> None:
    edges = np.histogram_bin_edges(finding.scores, 24).tolist()
    for world, scores in zip(World, finding.scores, strict=True):
        label = f"{world.name}: {WORLD_NAMES[world]}"
        axes.hist(scores, edges, histtype="step", linewidth=1.6, color=WORLD_COLOURS[world], label=label)
    axes.set(xlabel=finding.score, ylabel="decisions")
    axes.margins(y=0.35)
    axes.legend(ncols=2, loc="upper left")


def _roc(axes: Axes, finding: ArmFinding) -> None:
    scores = np.array(finding.scores)
    least = 1 / scores.shape[1]
    for name, (positive, negative) in COMPARISONS.items():
        cuts = np.sort(scores[negative])[::-1]
        tpr = 1 - np.searchsorted(np.sort(scores[positive]), np.append(cuts[1:], -np.inf), "right") * least
        axes.step(np.arange(1, len(cuts) + 1) * least, tpr, where="post", color=WORLD_COLOURS[positive], label=name)
    axes.plot([least, 1], [least, 1], ":", color="grey", label="chance")
    axes.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.1), xlabel="FPR", ylabel="TPR")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.legend(loc="lower right")


def _interaction(axes: Axes, finding: ArmFinding) -> None:
    means = np.mean(finding.scores, axis=1)
    for without, name in ((World.H00, "no relatives (F = 0)"), (World.H01, "relatives in (F = 1)")):
        axes.plot(["record out", "record in"], means[without::2], "o-", color=WORLD_COLOURS[without], label=name)
    axes.set(ylabel=f"mean {finding.score}")
    axes.margins(0.2)
    axes.legend()


def _prevalence(axes: Axes, finding: ArmFinding) -> None:
    ends = finding.figures["rate_h00"], finding.figures["rate_h01"]
    axes.plot([0, 1], [end.value for end in ends], color=WORLD_COLOURS[World.H01], label="false-positive rate")
    axes.fill_between([0, 1], [e.low for e in ends], [e.high for e in ends], color=WORLD_COLOURS[World.H01], alpha=0.2)
    axes.axhline(finding.alpha, linestyle=":", color="grey", label="α")
    axes.set(xlabel="share of non-members whose relative was trained on", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")


def _sweep(axes: Axes, findings: Sequence[ArmFinding], setting: str, metric: str) -> None:
    curves: dict[str, list[tuple[str, Metric]]] = defaultdict(list)
    for finding in findings:
        if metric in finding.figures:
            label = ", ".join([finding.arm, *(f"{k} = {v}" for k, v in finding.swept.items() if k != setting)])
            curves[visible(label)].append((visible(str(finding.swept[setting])), finding.figures[metric]))
    lines = []
    for points in curves.values():
        errors = np.transpose([(figure.value - figure.low, figure.high - figure.value) for _, figure in points])
        lines.append(axes.errorbar([x for x, _ in points], [y.value for _, y in points], errors, marker="o", capsize=3))
    axes.set(xlabel=setting, ylabel=SWEPT_METRICS[metric])
    axes.legend(lines, list(curves))


def _plots(findings: Sequence[ArmFinding]) -> Iterator[tuple[str, Figure]]:
    def blank() -> tuple[Figure, Axes]:
        figure = Figure(figsize=(4.6, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        return figure, axes

    for number, finding in enumerate(findings, start=1):
        for plot in (_distributions, _roc, _interaction, _prevalence):
            figure, axes = blank()
            plot(axes, finding)
            yield f"arm-{number}-{plot.__name__[1:]}", figure
    for number, setting in enumerate(findings[0].swept, start=1):
        for metric in SWEPT_METRICS:
            figure, axes = blank()
            _sweep(axes, findings, setting, metric)
            yield f"sweep-{number}-{metric}", figure


def figures(findings: Sequence[ArmFinding]) -> dict[str, bytes]:
    """Each as SVG and PDF, by file name. Names hold numbers, never the user's text."""
    files = {}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, figure in _plots(findings):
            for suffix, metadata in NO_DATE.items():
                out = io.BytesIO()
                figure.savefig(out, format=suffix, metadata=metadata)
                files[f"{name}.{suffix}"] = out.getvalue()
    return files
