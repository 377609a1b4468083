"""Finding personal data in records: e-mail addresses, phone numbers, and the values of fields that the owner names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import phonenumbers
from linkify_it import LinkifyIt

from fourworld._audit.leakage.results import EMAIL, FIELD, MIN_SIDE, PHONE, SHARED
from fourworld._families.errors import InputError
from fourworld._families.records import Record, field_key

LONG_NUMBER_DIGITS = 10  # many shorter ones are dates and ranges of prices

Personal = dict[str, str]  # each value of one record, with its kind


@cache
def _links() -> LinkifyIt:
    """By default it knows only the older top-level domains."""
    return LinkifyIt(options={"fuzzy_link": False}).tlds("[a-z]{2,}", keep_old=True)


def _addresses(text: str) -> list[str]:
    links = _links().match(text) if "@" in text else None
    return [link.raw.removeprefix("mailto:") for link in links or () if link.schema == "mailto:"]


def _phone_numbers(text: str, regions: Sequence[str]) -> Iterator[str]:
    """A long number counts even if none like it is in use, since a mistyped one is still somebody's."""
    for region in regions:
        for match in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
            digits = len(phonenumbers.national_significant_number(match.number))
            if digits >= LONG_NUMBER_DIGITS or phonenumbers.is_valid_number(match.number):
                yield match.raw_string


def _field_values(record: Record, name: str) -> list[str]:
    key = field_key(record.row, name, f"Record {record.id!r}")
    value = record.row[key] if key else None
    values = value if isinstance(value, list) else [value]
    return [str(one).strip() for one in values if one is not None and str(one).strip()]


def place_of(value: str, text: str) -> tuple[int, int] | None:
    """Where it first stands, other than inside a longer word or number. A later mention could be copied from there."""
    match = re.search(rf"(?<![0-9A-Za-z]){re.escape(value)}(?![0-9A-Za-z])", text)
    return match.span() if match else None


def personal_data(records: Sequence[Record], fields: Sequence[str], regions: Sequence[str]) -> list[Personal]:
    """`regions` are the countries whose phone numbers are also found without a country code."""
    if unknown := sorted(set(regions) - phonenumbers.SUPPORTED_REGIONS):
        raise InputError(f"--phone-region {unknown[0]} is unknown. Give a country's two letters, such as DE.")
    found = [
        dict.fromkeys(_addresses(record.text), EMAIL) | dict.fromkeys(_phone_numbers(record.text, regions), PHONE)
        for record in records
    ]
    # A help desk's number is given for members and non-members alike, and would hide the customers' own.
    holders = Counter(value for of_record in found for value in of_record)
    for record, of_record in zip(records, found, strict=True):
        of_record |= {value: SHARED for value in of_record if holders[value] >= MIN_SIDE}
        of_record |= {value: FIELD + name for name in fields for value in _field_values(record, name)}
    return found
