"""The findings of `leakage`."""

from fourworld._audit.cli.display.terminal import say, table
from fourworld._audit.findings.text import number_with_interval, percent
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.leakage.summary import summary_of
from fourworld._audit.leakage.wording.extraction import extraction_table

SHOWN_CLASSES, SHOWN_RECORDS = 10, 20


def _show_classes(result: LeakageResult) -> None:
    classes = [
        (
            one.name,
            percent(one.accuracy.members.value),
            percent(one.accuracy.nonmembers.value),
            number_with_interval(one.strength),
        )
        for one in result.classes
        if one.accuracy and one.strength
    ]
    if classes:
        header = ("class", "accuracy on members", "on non-members", f"AUC of {result.attacks[0].score}")
        table(header, classes[:SHOWN_CLASSES])
    if len(classes) > SHOWN_CLASSES:
        say(f"These are the most exposed of {len(classes)} classes. The report has them all.")


def show_leakage(result: LeakageResult) -> None:
    summary, warnings = summary_of(result), {warning.message for warning in result.warnings}
    header, rows = summary.table
    if result.erasure:
        table(header, rows[:SHOWN_RECORDS])
        if len(rows) > SHOWN_RECORDS:
            say(f"These are the first of {len(rows):,} erased records. scores.csv has them all.")
    else:
        table(header, rows)
        _show_classes(result)
    if result.extraction:
        table(*extraction_table(result.extraction))
    for paragraph in (summary.answer, *summary.reasons):
        say(paragraph)
    for caveat in summary.caveats:
        if caveat not in warnings:  # those are printed last
            say(f"Caution: {caveat}")
    for sentence in summary.details:
        say(sentence)
