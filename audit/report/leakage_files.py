"""A report on leakage, as files."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from fourworld._audit.findings.text import csv_text
from fourworld._audit.leakage.directions import oriented
from fourworld._audit.leakage.results import MIN_SIDE, LeakageResult
from fourworld._audit.leakage.summary import summary_of
from fourworld._audit.leakage.wording import extraction, membership
from fourworld._audit.leakage.wording.coverage import coverage
from fourworld._audit.report.pages import render
from fourworld._audit.report.plots import blank, data_uri, draw_roc, log_axes, saved

LINES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 1)), (0, (8, 3)))  # reports are printed in black and white


def _plots(result: LeakageResult) -> Iterator[tuple[str, Figure]]:
    members = np.array([record.member for record in result.records])
    figure, axes = blank()
    for attack, line in zip(result.attacks, LINES, strict=False):
        direction = attack.all_records.direction
        values = oriented(np.array([record.scores[attack.score] for record in result.records]))[direction]
        label = attack.score if direction == "high" else f"{attack.score}, {membership.MEMBERS_SCORE[direction]}"
        draw_roc(axes, values[members], values[~members], label=label, linestyle=line)
    log_axes(axes, 1 / (~members).sum())
    yield "roc", figure


def leakage_files(result: LeakageResult) -> dict[str, bytes]:
    plots = saved(_plots(result))
    page = render(
        "erasure.html" if result.erasure else "leakage.html",
        result=result,
        summary=summary_of(result),
        coverage=coverage(result),
        roc=data_uri(plots["roc.svg"]),
        min_side=MIN_SIDE,
        membership=membership,
        extraction=extraction,
    )
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": page.encode(),
        "scores.csv": csv_text(result.table()).encode(),
    } | {f"figures/{name}": data for name, data in plots.items()}
