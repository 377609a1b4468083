"""The limit on a claim's length, for every command that takes claims."""

from collections.abc import Iterable

from fourworld._families.errors import InputError
from fourworld._families.records import Record
from fourworld._families.records.memory import RecordSource

MAX_CLAIM_CHARACTERS = 1_000_000


def check_claim_lengths(claims: Iterable[Record], source: RecordSource) -> None:
    for claim in claims:
        if len(claim.text) > MAX_CLAIM_CHARACTERS:
            raise InputError(
                f"{source}: claim {claim.id!r} is too long: the limit is {MAX_CLAIM_CHARACTERS:,} characters. "
                "Claim a part of it."
            )
