"""A search's warnings. None is stored: each follows from what the manifest says of the set and the matches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fourworld._audit.runs.frozen import Notice
from fourworld._audit.search.manifest import PARTIAL, UNSEARCHED, SearchManifest
from fourworld._audit.search.results import SearchedClaim
from fourworld._families.coverage.strings import Unread
from fourworld._families.coverage.wholeness import signs_of_cutting

_UNREAD = {
    Unread.NUMBERS: "Lists of whole numbers, which may be a text's token ids,",
    Unread.BYTES: "Bytes that are not UTF-8 text",
}
_ONE_FIELD = (
    "An earlier release made this search. It read only one field of each record, skipped hidden folders, and did not "
    "read escapes such as &nbsp;. Search again before relying on “not found”."
)


def wrong_count(name: str, records: int, expected_records: int | None) -> list[str]:
    if expected_records in (None, records):
        return []
    return [f"{name}: has {records:,} records, and --expect-records is {expected_records:,}"]


def _of_the_set(manifest: SearchManifest) -> Iterator[Notice]:
    training_set = manifest.training_set
    name = Path(training_set.name).name
    sizes = {file.name or name: file.size for file in training_set.files}
    signs = list(signs_of_cutting(sizes, manifest.damaged_files))
    signs += wrong_count(name, training_set.records or 0, manifest.expected_records)
    for sign in signs:
        yield Notice(kind=PARTIAL, message=f"The training set may not be whole. {sign}.")
    if not manifest.reads_whole_records:
        yield Notice(kind=UNSEARCHED, message=_ONE_FIELD)
    for kind, fields in manifest.unread_fields.items():
        yield Notice(kind=UNSEARCHED, message=f"{_UNREAD[kind]} were not searched, in {', '.join(map(repr, fields))}.")
    for exhibit in manifest.exhibits:
        yield from Notice.of_skipped(f"In {exhibit.name}, {clause}" for clause in manifest.skipped[exhibit.role])


def _of_the_claims(claims: Sequence[SearchedClaim], max_matches: int) -> Iterator[Notice]:
    if wordless := sum(not claim.words for claim in claims):
        message = f"Claims that have no words were not searched for ({wordless:,})."
        yield Notice(kind="claim-without-words", message=message)
    if crowded := sum(len(claim.matches) < sum(claim.counts.values()) for claim in claims):
        message = (
            f"Some claims ({crowded:,}) have more than {max_matches:,} matches of one kind. All are counted, and the "
            "largest are listed. Raise --max-matches to list more."
        )
        yield Notice(kind="matches-not-listed", message=message)


def notices(manifest: SearchManifest, claims: Sequence[SearchedClaim]) -> tuple[Notice, ...]:
    return (*_of_the_set(manifest), *_of_the_claims(claims, manifest.max_matches))
