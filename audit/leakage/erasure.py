"""Did an erasure work? Each erased record is ranked among the non-members: now, before, and by its change.

A record gives itself away by scoring high, or by scoring low as after gradient ascent. So each score is read in both
directions, and the level is shared among all those readings (Bonferroni).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values, null_size
from fourworld._audit.evidence.collection import collection
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.findings.results import Collection
from fourworld._audit.leakage.directions import Direction
from fourworld._audit.leakage.manifest import Row
from fourworld._audit.leakage.results import ErasedFinding, ErasedRecord, Erasure, Extraction, Trace

SIGNS: dict[Direction, int] = {"high": 1, "low": -1}


def controls_needed(alpha: float, scores: int) -> int:
    """With fewer, not even a record that outranks them all would be told from them."""
    return null_size(alpha / (scores * len(SIGNS)))


def _first_of_each_family(rows: Sequence[Row], places: Sequence[int]) -> list[int]:
    return sorted({rows[place].family: place for place in reversed(places)}.values())


def controls_in(rows: Sequence[Row]) -> list[int]:
    """The places of non-members that are unrelated to the erased records and to one another."""
    erased = {row.family for row in rows if row.member}
    return _first_of_each_family(rows, [place for place, row in enumerate(rows) if row.family not in erased])


def _together(p_values: Values, controls: int, alpha: float) -> Collection:
    """Permuting a lone record would only estimate the rank that is known."""
    if len(p_values) > 1:
        return collection(p_values, controls, alpha)
    is_found = bool(p_values[0] <= alpha)
    return Collection(found=is_found, p_value=p_values[0], at_least=int(is_found), works=1)


def traces(scores: Mapping[str, Values], rows: Sequence[Row], alpha: float) -> tuple[list[Trace], Collection]:
    """Of each erased record, and of all of them together. They are the first rows."""
    erased, controls = [place for place, row in enumerate(rows) if row.member], controls_in(rows)
    p_values = {
        (name, direction): p_value(sign * values[erased], [sign * values[controls]])
        for name, values in scores.items()
        for direction, sign in SIGNS.items()
    }
    readings = len(p_values)
    of_records = []
    for place in erased:
        name, direction = min(p_values, key=lambda reading: p_values[reading][place])
        least = min(1.0, readings * p_values[name, direction][place])
        of_records.append(Trace(found=least <= alpha, p_value=least, score=name, direction=direction))

    unrelated = _first_of_each_family(rows, erased)
    of_readings = [_together(one[unrelated], len(controls), alpha / readings) for one in p_values.values()]
    at_least = max(one.at_least or 0 for one in of_readings)
    least = min(1.0, readings * min(one.p_value or 1.0 for one in of_readings))
    return of_records, Collection(found=at_least > 0, p_value=least, at_least=at_least, works=len(unrelated))


def _extracted_kinds(extraction: Extraction | None, rows: Sequence[Row]) -> dict[str, tuple[str, ...]]:
    """By the id of each erased record that was tested."""
    kinds: dict[str, set[str]] = {row.id: set() for row in rows if row.member and row.spans}
    for one in extraction.extracted if extraction else ():
        kinds[one.id].add(one.kind)
    return {record_id: tuple(sorted(of_record)) for record_id, of_record in kinds.items()}


def _is_damaged(scores: Mapping[str, Values], earlier_scores: Mapping[str, Values], controls: Sequence[int]) -> bool:
    """Gradient ascent can spoil a model's outputs until they show nothing, while its weights still hold the records.

    The sign is that the typical non-member now scores lower than three quarters of them did before.
    """
    return "probe" not in scores and any(
        np.median(scores[name][controls]) < np.quantile(earlier[controls], 0.25)
        for name, earlier in earlier_scores.items()
    )


def _finding(now: Trace, before: Trace, change: Trace, *, is_extracted: bool, is_damaged: bool) -> ErasedFinding:
    """That no trace is seen says something only if one was seen before, and the erasure moved the record."""
    if now.found or is_extracted:
        return "remains"
    return "gone" if before.found and change.found and not is_damaged else "unclear"


def erasure_of(
    rows: Sequence[Row],
    scores: Mapping[str, Values],
    earlier_scores: Mapping[str, Values],
    alpha: float,
    extraction: Extraction | None = None,
    earlier_extraction: Extraction | None = None,
) -> Erasure:
    changes = {name: scores[name] - values for name, values in earlier_scores.items()}
    now, all_now = traces(scores, rows, alpha)
    before, all_before = traces(earlier_scores, rows, alpha)
    change, all_change = traces(changes, rows, alpha)
    extracted, extracted_before = _extracted_kinds(extraction, rows), _extracted_kinds(earlier_extraction, rows)
    controls = controls_in(rows)
    is_damaged = _is_damaged(scores, earlier_scores, controls)
    records = [
        ErasedRecord(
            id=row.id,
            finding=_finding(
                now[place],
                before[place],
                change[place],
                is_extracted=bool(extracted.get(row.id)),
                is_damaged=is_damaged,
            ),
            now=now[place],
            before=before[place],
            change=change[place],
            extracted=extracted.get(row.id),
            extracted_before=extracted_before.get(row.id),
        )
        for place, row in enumerate(rows[: len(now)])
    ]
    return Erasure(
        alpha=alpha,
        controls=len(controls),
        is_damaged=is_damaged,
        now=all_now,
        before=all_before,
        change=all_change,
        records=tuple(records),
    )
