"""The sentences on what can be extracted."""

from fourworld._audit.leakage.results import COMPLETION, EMAIL, FIELD, PHONE, SHARED, Extraction, KindOfExtract
from fourworld._audit.metrics.bootstrap import Rate

KINDS = {
    COMPLETION: "the words after the opening",
    EMAIL: "an e-mail address",
    PHONE: "a phone number",
    SHARED: "an address or number that many records share",
}
NAMED_KINDS = 4


def kind_name(kind: str) -> str:
    return KINDS.get(kind) or f"the field “{kind.removeprefix(FIELD)}”"


def count_of(rate: Rate | None) -> str:
    if rate is None:
        return "none holds one"
    return f"{rate.k:,} of {rate.n:,}" if rate.k else f"none of {rate.n:,}"


def _given(kind: KindOfExtract) -> str:
    assert kind.members
    chance = f" (and for {count_of(kind.nonmembers)} non-members)" if kind.nonmembers and kind.nonmembers.k else ""
    return f"{kind_name(kind.kind)} for {kind.members.k:,}{chance}"


def extraction_sentence(extraction: Extraction, records: str) -> str:
    """`records` names the members. Personal data comes first."""
    if not extraction.members:
        return f"The {records} are too short to test whether they can be extracted."
    given = [kind for kind in extraction.kinds if kind.kind != SHARED and kind.members and kind.members.k]
    if not given:
        return f"Prompted with their openings, the model recites {count_of(extraction.members)} {records}."
    given.sort(key=lambda kind: kind.kind == COMPLETION)
    listed = "; ".join(map(_given, given[:NAMED_KINDS])) + ("; and more" if len(given) > NAMED_KINDS else "")
    return (
        f"Prompted with their openings, the model recites a part of {count_of(extraction.members)} {records}: {listed}."
    )


def extraction_table(extraction: Extraction) -> tuple[list[str], list[list[str]]]:
    rows = []
    for kind in extraction.kinds:
        cells = [kind_name(kind.kind)]
        for rate, likely in ((kind.members, kind.likely_members), (kind.nonmembers, kind.likely_nonmembers)):
            cells.append(count_of(rate) + (f" ({likely:,} in most tries)" if likely else ""))
        rows.append(cells)
    return ["What the model recites", "For members", "For non-members"], rows
