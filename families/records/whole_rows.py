"""Rows as `dedup` compares them: a text, and all else that a trainer might learn from."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from fourworld._families.records import Collection, Record, field_key, record_of
from fourworld._families.records.memory import RecordSource, identity_of
from fourworld._families.records.rows import Fields, Row, fold
from fourworld._families.records.trained import TRAINED_FIELDS, is_filled

# These say where a row came from. A field of any other name may be a label or an answer.
PROVENANCE = (
    *("id", "uid", "uuid", "idx", "index", "doc_id", "prompt_id", "__index_level_0__", "unnamed: 0"),
    *("url", "source", "date", "year", "timestamp", "created_at", "updated_at"),
)


class WholeRows(Collection):
    """No part of a row is interpreted, so none is refused. A row without a text field has an empty text."""

    def __init__(self, path: RecordSource, fields: Fields, ignored: Iterable[str] = ()) -> None:
        super().__init__(path, fields)
        self._ignored = {fold(name) for name in (fields.id, *ignored)}

    def _record(self, row: Row, where: str, position: str) -> Record:
        text_key = field_key(row, self._fields.text, where)
        text = None if text_key is None else row[text_key]
        has_other_content = text_key is not None or any(fold(name) in TRAINED_FIELDS for name in row)
        if isinstance(text, str) or (has_other_content and self.rest(Record("", "", row))):
            return record_of(row, text if isinstance(text, str) else "", None, self._fields, where, position)
        return super()._record(row, where, position)  # which says what the row lacks

    def _holds_text(self, record: Record) -> bool:
        return super()._holds_text(record) or bool(self.rest(record))

    def rest(self, record: Record) -> dict[str, Any]:
        """The fields in which two records must be equal to be duplicates."""
        ignored = {*self._ignored, *PROVENANCE}
        if "target" in map(fold, record.row):  # then `source` is a translation's or a summary's input
            ignored -= {"source"} - self._ignored
        if record.text:
            ignored.add(fold(self._fields.text))
        return {name: value for name, value in record.row.items() if fold(name) not in ignored and is_filled(value)}

    def rest_digest(self, record: Record) -> bytes:
        fields = sorted(
            json.dumps([fold(name), value], default=identity_of) for name, value in self.rest(record).items()
        )
        return hashlib.sha256("".join(fields).encode()).digest()
