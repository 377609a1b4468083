"""What a search stores: the claims, and the passages of the training set that they share."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from fourworld._audit.runs.exhibits import TRAINING_SET
from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Exhibit, Frozen
from fourworld._families.coverage.holdings import Coverage
from fourworld._families.coverage.spelling import Spelling
from fourworld._families.coverage.strings import Unread
from fourworld._families.coverage.wholeness import Damage

PARTIAL, UNSEARCHED = "set-may-be-partial", "fields-not-searched"  # kinds of warning


class StoredClaim(Frozen):
    id: str
    text: str
    coverage: Coverage


class SearchManifest(Manifest):
    """Nothing in a search is random, so its findings are part of its plan's hash: a second search gives the same."""

    kind: Literal["search"] = "search"
    stock_records: PositiveInt
    max_matches: PositiveInt
    max_quoted: PositiveInt
    expected_records: PositiveInt | None  # as the set's owner stated
    reads_whole_records: bool  # every string, with its escapes; a search of format 2 did not
    asides: NonNegativeInt  # texts that were searched beside the records, such as a table's title
    damaged_files: dict[str, Damage]
    unread_fields: dict[Unread, tuple[str, ...]]  # the first few of each kind
    skipped: dict[str, tuple[str, ...]]  # by an exhibit's role; the readers' sentences, less the exhibit's own name
    claims: tuple[StoredClaim, ...]

    @property
    def training_set(self) -> Exhibit:
        return next(exhibit for exhibit in self.exhibits if exhibit.role == TRAINING_SET)

    def spelling(self) -> Spelling:
        return Spelling([claim.text for claim in self.claims], reads_escapes=self.reads_whole_records)
