"""The findings of an earlier edition's report against those of today's tests.

Both are read as plain JSON, since today's result classes need not fit an old report.
"""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fourworld._audit.search.manifest import PARTIAL
from fourworld._audit.verification.places import Place, agree

Report = dict[str, Any]  # as in report.json

# Where a report of each kind states its findings. Each place includes all that it holds.
FINDINGS = {
    "audit": (
        "collection",
        *(f"claims/*/{name}" for name in ("verdict", "p_value", "holm_p_value", "exposure", "alternatives")),
        *(f"claims/*/{name}" for name in ("verbatim_at_least", "copies", "text")),
        *(f"search/claims/*/{name}" for name in ("kind", "covered")),
    ),
    "study": ("findings/*/finding", "findings/*/figures", "metrics"),
    "leakage": (
        *("failed", "fail_above", "attacks", "baseline", "epsilon", "accuracy", "classes", "memorisation"),
        *("gates", "tpr", "extraction", "erasure"),
        *(f"records/*/{name}" for name in ("scores", "risk")),
    ),
    "search": (
        *(f"claims/*/{name}" for name in ("covered", "covered_by_matches", "counts", "text")),
        *(f"claims/*/matches/*/{name}" for name in ("kind", "covered", "exact")),
        *(f"claims/*/matches/*/passages/*/{name}" for name in ("claim_text", "record_text")),
    ),
    "trace": ("copies", "commitment"),
    "extract": ("claims", "controls"),
}
# The list of a report that no release may shorten.
SUBJECTS = {
    "audit": "claims",
    "study": "findings",
    "leakage": "records",
    "search": "claims",
    "trace": "copies",
    "extract": "claims",
}

NAMED_RECORDS = 5  # of a report on leakage, which may have 100,000

# What tells the items of a list apart, so that one which comes, goes or moves changes no other.
_LABELS = {
    "claims": ("id",),
    "alternatives": ("id",),
    "records": ("id",),
    "texts": ("id",),
    "matches": ("id", "file", "place"),
    "copies": ("name",),
    "classes": ("name",),
    "attacks": ("score",),
    "findings": ("arm", "swept"),
    "metrics": ("arm", "swept", "score", "calibrator", "mode", "alpha", "metric"),
}


def _labelled(name: str, items: list[Any]) -> dict[str, Any]:
    seen: Counter[str] = Counter()
    labelled = {}
    for number, whole in enumerate(items, start=1):
        label, item = str(number), whole
        if name in _LABELS and isinstance(item, dict):
            label = ", ".join(repr(item[key]) for key in _LABELS[name] if item.get(key))
            item = {key: value for key, value in item.items() if key not in _LABELS[name]}
        seen[label] += 1
        labelled[label if seen[label] == 1 else f"{label} ({seen[label]})"] = item
    return labelled


def _values(value: Any, pattern: Sequence[str], place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each number, word and flag that the pattern leads to."""
    if isinstance(value, list):
        value = _labelled(place[-1], value)
    if not isinstance(value, dict):
        if not pattern and value is not None:
            yield place, value
        return
    for key, child in value.items():
        if not pattern or pattern[0] in ("*", key):
            yield from _values(child, pattern[1:], (*place, key))


def _findings(report: Report, kind: str) -> dict[Place, Any]:
    findings = dict(found for pattern in FINDINGS[kind] for found in _values(report, pattern.split("/")))
    if kind == "search":  # "not found" says less of a set that may not be whole
        findings["is_partial",] = any(warning["kind"] == PARTIAL for warning in report["warnings"])
    return findings


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    return f"{value:.8g}" if isinstance(value, float) else reprlib.repr(value)


def subjects(report: Report, kind: str) -> set[str]:
    return set(_labelled(SUBJECTS[kind], report[SUBJECTS[kind]]))


def unconfirmed(stated: Report, computed: Report) -> list[str]:
    """A sentence for each claim, copy, attack or the like, of which the report states what today's tests do not."""
    todays = _findings(computed, computed["kind"])
    clauses = defaultdict(list)
    for place, value in _findings(stated, computed["kind"]).items():
        today = todays.get(place)
        finds_nothing = value is False or value == "undecided"  # as an untested question did, before it had null
        if agree(value, today) or (today is None and finds_nothing):
            continue
        subject, figure = (place[:2], place[2:]) if len(place) > 2 else (("the report",), place)
        clauses[" ".join(subject)].append(f"{'/'.join(figure)} is {_shown(value)} (today: {_shown(today)})")
    sentences = [f"{subject}: {'; '.join(of_subject)}." for subject, of_subject in clauses.items()]
    of_records = [sentence for sentence in sentences if sentence.startswith("records ")]
    others = [sentence for sentence in sentences if not sentence.startswith("records ")]
    if (unnamed := len(of_records) - NAMED_RECORDS) > 0:
        of_records[NAMED_RECORDS:] = [f"the figures of {unnamed:,} more records."]
    return [*others, *of_records]
