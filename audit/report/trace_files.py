"""The report of a trace, as files."""

from fourworld._audit.findings.text import csv_text, p_value, percent
from fourworld._audit.marks.analysis import LONG_TEXT_SITES
from fourworld._audit.marks.results import CopyFinding, Finding, FullTraceResult, TextFinding, TraceResult
from fourworld._audit.report.pages import render

SHOWN_TEXTS = 200


def finding(tested: Finding) -> str:
    return "found" if tested.found else "no evidence"


def agreement(tested: Finding) -> str:
    return f"{tested.agreeing:,} of {tested.sites:,}"


def strongest_texts(result: TraceResult) -> list[tuple[CopyFinding, TextFinding]]:
    tests = [(copy, text) for copy in result.copies for text in copy.texts]
    return sorted(tests, key=lambda test: test[1].p_value)


def headline(result: TraceResult) -> str:
    found = [copy for copy in result.copies if copy.found]
    if found:
        names = " and ".join(f"copy {copy.name}" for copy in found)
        largest = p_value(max(copy.holm_p_value for copy in found))
        return (
            f"The model prefers the wordings of {names} (p {largest if largest.startswith('<') else '≤ ' + largest}). "
            f"{'That copy' if len(found) == 1 else 'Each of those copies'}, or text made from it, reached its training."
        )
    if found_texts := sum(text.found for _, text in strongest_texts(result)):
        return f"No copy was found as a whole. Tests of a single long text that found a copy: {found_texts}."
    if len(result.copies) < result.tested_copies:
        return "This report makes no finding of any copy. That does not show that the model was not trained on one."
    return (
        f"No copy was found at an error level of {percent(result.alpha)}. That does not show that the model was not "
        "trained on one."
    )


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
            "Whoever has a key can make that copy, so it proves nothing about a model that is trained afterwards."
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
