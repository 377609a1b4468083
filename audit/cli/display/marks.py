"""What `mark` wrote, and the findings of `trace`."""

from pathlib import Path

from fourworld._audit.cli.display.terminal import note, say, table
from fourworld._audit.findings.text import p_value
from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.marks.results import Finding, MarkResult, TraceResult
from fourworld._audit.report.trace_files import agreement, finding, headline, spent, strongest_texts

SHOWN_TEXTS = 20
PROGRESS_REQUESTS = 100
_HEADS = ("finding", "sites that agree", "p", "Holm-adjusted")


def show_marked(result: MarkResult, out: Path) -> None:
    say(f"Texts: {result.texts:,}. Words: {result.words:,}. Sites: {result.sites:,}.")
    say(result.advice)
    for warning in result.warnings:
        say(f"Warning: {warning.message}")
    sites = sum(len(text.sites) for text in result.newest)
    say(f"Batch {result.batches}. New or edited texts: {len(result.newest):,}. New sites: {sites:,}.")
    if not result.copies:
        if result.table:
            say(f"Read them in {result.page}, and edit or delete any row of {result.table}.")
        say("No coin has been drawn for this batch. To draw them, run this again with --copies and a channel's name.")
        return
    for name, path in result.copies.items():
        say(f"Copy {name}: {path}")
    say(f"Commitment: {result.commitment}")
    say("Publish or lodge the commitment now, with a date that others can check. Give each channel only its own copy.")
    say(f"Back up {out}, and keep it secret: a trace needs {MarksFolder(out).key_path.name} and the files beside it.")


def request_progress(done: int, total: int) -> None:
    if done % PROGRESS_REQUESTS == 0 or done == total:
        note(f"Requests: {done:,} of {total:,}")


def _cells(tested: Finding) -> tuple[str, ...]:
    return finding(tested), agreement(tested), p_value(tested.p_value), p_value(tested.holm_p_value)


def show_trace(result: TraceResult) -> None:
    if result.copies:
        table(("copy", *_HEADS), [(copy.name, *_cells(copy)) for copy in result.copies])
    if found := [(text.id, copy.name, *_cells(text)) for copy, text in strongest_texts(result) if text.found]:
        table(("long text", "copy", *_HEADS), found[:SHOWN_TEXTS])
    if len(found) > SHOWN_TEXTS:
        say(f"These are the strongest {SHOWN_TEXTS} of {len(found):,} findings on single texts.")
    say(" ".join(headline(result)))
    say(f"The trace read the model's {'weights and outputs' if result.access == 'weights' else 'outputs alone'}.")
    say(f"Before you hand it over: {spent(result)}")
