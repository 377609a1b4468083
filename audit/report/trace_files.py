"""The report of a trace, as files."""

from collections.abc import Sequence

from fourworld._audit.findings.text import csv_text
from fourworld._audit.marks.analysis import LONG_TEXT_SITES
from fourworld._audit.marks.results import CopyFinding, Finding, FullTraceResult, TextFinding, TraceResult
from fourworld._audit.report.pages import render

SHOWN_TEXTS, NAMED_COPIES = 200, 3
CAUTIONS = {
    "model-served": "The model was reached through a server, and nothing here shows which model that server ran.",
    "model-is-base": "The model was compared with itself, so nothing could be found.",
}


def finding(tested: Finding) -> str:
    return "found" if tested.found else "no evidence"


def agreement(tested: Finding) -> str:
    return f"{tested.agreeing:,} of {tested.sites:,}"


def strongest_texts(result: TraceResult) -> list[tuple[CopyFinding, TextFinding]]:
    tests = [(copy, text) for copy in result.copies for text in copy.texts]
    return sorted(tests, key=lambda test: test[1].p_value)


def _named(copies: Sequence[CopyFinding]) -> str:
    if len(copies) > NAMED_COPIES:
        return f"{len(copies)} of the copies"
    return " and ".join(f"copy {copy.name}" for copy in copies)


def headline(result: TraceResult) -> tuple[str, str]:
    """The answer, and what it means."""
    if found := [copy for copy in result.copies if copy.found]:
        subject = "That copy" if len(found) == 1 else "Each of those copies"
        meaning = f"{subject}, or text made from it, reached its training."
        return f"The model learned the wordings of {_named(found)}.", meaning
    if in_a_text := [copy for copy in result.copies if any(text.found for text in copy.texts)]:
        return (
            f"The model learned the wordings of {_named(in_a_text)}, in at least one long text.",
            "No copy was found when all its texts were tested together.",
        )
    is_whole = len(result.copies) == result.tested_copies
    return (
        "No copy was found." if is_whole else "This report makes no finding of any copy.",
        "The model may still have been trained on one, and have learned too little from it to show.",
    )


def luck(result: TraceResult) -> str | None:
    """How seldom coins alone do as well as the weakest of the copies that were found. It is never understated."""
    adjusted = max((copy.holm_p_value for copy in result.copies if copy.found), default=None)
    if adjusted is None:
        return None
    if adjusted < 1e-6:
        return "less than once in a million traces"
    traces = int(1 / adjusted)
    return f"at most once in {traces - traces % 10 ** (len(str(traces)) - 1):,} traces"


def reported(result: TraceResult) -> TraceResult:
    """What the run folder may say."""
    return result.reported if isinstance(result, FullTraceResult) else result


def spent(result: TraceResult) -> str:
    """What handing over the run folder costs the publisher."""
    names = [copy.name for copy in reported(result).copies]
    sentences = []
    if names:
        sentences.append(
            f"The folder holds the key of {'copy' if len(names) == 1 else 'each of the copies'} {', '.join(names)}. "
            "Whoever has a key can make that copy of these texts, so it proves nothing about a model that is trained "
            "afterwards."
        )
    else:
        sentences.append("The folder holds no key.")
    if withheld := result.tested_copies - len(names):
        sentences.append(f"The names and coins of {withheld} of the {result.tested_copies} copies stay secret.")
    sentences.append("It holds the unmarked texts and their sites, with which the marks can be taken out of any copy.")
    return " ".join(sentences)


def _table(result: TraceResult) -> str:
    rows = [{"name": copy.name} | copy.model_dump(include=set(Finding.model_fields)) for copy in result.copies]
    return csv_text(rows) if rows else ",".join(["name", *Finding.model_fields]) + "\r\n"


def trace_files(result: TraceResult) -> dict[str, bytes]:
    result = reported(result)
    texts = strongest_texts(result)
    page = render(
        "trace.html",
        result=result,
        headline=headline(result),
        luck=luck(result),
        cautions=[CAUTIONS[one.kind] for one in result.warnings if one.kind in CAUTIONS],
        spent=spent(result),
        withheld=result.tested_copies - len(result.copies),
        finding=finding,
        agreement=agreement,
        texts=texts[:SHOWN_TEXTS],
        text_tests=len(texts),
        long_text_sites=LONG_TEXT_SITES,
    )
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": page.encode(),
        "copies.csv": _table(result).encode(),
    }
