"""A study's report, as files."""

from collections import defaultdict
from itertools import zip_longest

from fourworld._audit.findings.text import csv_text
from fourworld._audit.report.pages import render
from fourworld._audit.report.plots import data_uri
from fourworld._audit.report.study_figures import SWEPT_METRICS, figures
from fourworld._audit.study.results import Finding, Metric, StudyResult, arm_label

# The sources of an arm that add something other than near-duplicates.
STAND_INS = {"density": "Other records of the same class", "random": "Unrelated records"}
CHECKS = {
    "clean": "Nothing was added, so this setting only checks the test.",
    "copies": "Exact copies were added. The record was then in fact trained on, so to accuse it is no error.",
}
_ACCUSE = "make the test accuse records that were not trained on"
_HIDE = "hide most of the trace that the record itself leaves"
EFFECTS: dict[Finding, str] = {
    "neither": "are not shown to mislead the test, or to hide the record's own trace",
    "false attribution": _ACCUSE,
    "erasure": _HIDE,
    "false attribution and erasure": f"{_ACCUSE}, and {_HIDE}",
}


def _sentence(finding: Finding, source: str) -> str:
    relatives = "Near-duplicates with another ending or label" if source == "conflict" else "Near-duplicates"
    return CHECKS.get(source) or f"{STAND_INS.get(source, relatives)} {EFFECTS[finding]}."


def _tables(result: StudyResult) -> dict[tuple[str, float], dict[tuple[str, str, str], dict[str, Metric]]]:
    """A table for each arm and α, with a row for each score, calibrator and mode."""
    tables: dict[tuple[str, float], dict[tuple[str, str, str], dict[str, Metric]]] = defaultdict(dict)
    for metric in result.metrics:
        table = tables[arm_label(metric.arm, metric.swept), metric.alpha]
        row = table.setdefault((metric.score, metric.calibrator, metric.mode), {})
        row[metric.metric] = metric
    return tables


def study_files(result: StudyResult) -> dict[str, bytes]:
    plots = figures(result.findings)
    inline = {name.removesuffix(".svg"): data_uri(data) for name, data in plots.items() if name.endswith(".svg")}
    findings = [
        finding.model_dump(include={"arm", "finding", "score", "alpha", "targets", "relatives"})
        | dict(zip_longest(("similarity_least", "similarity_median", "similarity_greatest"), finding.similarity))
        | finding.swept
        for finding in result.findings
    ]
    sources = {arm.name: arm.source for arm in result.spec.arms}
    page = render(
        "study.html",
        result=result,
        figures=inline,
        tables=_tables(result),
        swept_metrics=SWEPT_METRICS,
        sentences={finding.label: _sentence(finding.finding, sources[finding.arm]) for finding in result.findings},
        with_relatives=[finding for finding in result.findings if sources[finding.arm] not in STAND_INS | CHECKS],
        anchors={finding.label: f"arm-{number}" for number, finding in enumerate(result.findings, start=1)},
    )
    return {
        "report.json": result.model_dump_json(exclude_none=True).encode(),
        "report.html": page.encode(),
        "metrics.csv": csv_text(result.table()).encode(),
        "findings.csv": csv_text(findings).encode(),
    } | {f"figures/{name}": data for name, data in plots.items()}
