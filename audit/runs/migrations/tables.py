"""The rows that editions 1 and 2 wrote into their CSV files, from their report.json. Edition 1 has fewer columns."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

Row = dict[str, Any]


def _prefixed(prefix: str, fields: Row | None) -> Row:
    return {f"{prefix}_{name}": value for name, value in (fields or {}).items()}


def _claims(report: Row) -> Iterator[Row]:
    for claim in report["claims"]:
        evidence = claim["evidence"] or {}
        row = claim | _prefixed("ordinary", evidence.get("ordinary")) | _prefixed("exposure", claim.get("exposure"))
        for finding in ("excluded", "favoured"):
            ids = [one["id"] for one in claim.get("alternatives", ()) if one["finding"] == finding]
            row[f"versions_{finding}"] = "; ".join(ids)
        yield row | {
            "resolution_tokens": evidence.get("resolution_tokens"),
            "known_relatives": len(claim["relatives"]),
            "reasons": " ".join(claim["reasons"]),
        }


def _metrics(report: Row) -> Iterator[Row]:
    return (metric | metric["swept"] for metric in report["metrics"])


def _findings(report: Row) -> Iterator[Row]:
    columns = ("similarity_least", "similarity_median", "similarity_greatest")
    return (one | dict(zip_longest(columns, one["similarity"])) | one["swept"] for one in report["findings"])


def _scores(report: Row) -> Iterator[Row]:
    return (record | {"member": int(record["member"])} | record["scores"] for record in report["records"])


def _matches(report: Row) -> Iterator[Row]:
    for claim in report["claims"]:
        yield from (match | {"claim": claim["id"], "record": match["id"]} for match in claim["matches"])


def _passages(report: Row) -> Iterator[Row]:
    return (match | passage for match in _matches(report) for passage in match["passages"])


def _copies(report: Row) -> Iterator[Row]:
    return iter(report["copies"])


TABLES = {  # by the kind of run, and the file's name
    "audit": {"claims.csv": _claims},
    "study": {"metrics.csv": _metrics, "findings.csv": _findings},
    "leakage": {"scores.csv": _scores},
    "search": {"matches.csv": _matches, "passages.csv": _passages},
    "trace": {"copies.csv": _copies},
}
