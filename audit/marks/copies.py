"""Bringing a channel's copy up to date: its texts as JSON Lines, and for documents, their folder again."""

import filecmp
import shutil
from collections.abc import Iterator
from pathlib import Path

from fourworld._audit.marks.folder import Marks, MarksFolder, not_the_copy, rows_of
from fourworld._audit.marks.source import Source, id_of
from fourworld._families.errors import InputError
from fourworld._families.files import TEMPORARY, read_bytes, replacing, write_bytes
from fourworld._families.marks.batches import Channel
from fourworld._families.marks.documents import read_document, rewritten
from fourworld._families.records import Record, write_records


class ChannelCopy:
    def __init__(self, folder: MarksFolder, source: Source, marks: Marks, channel: Channel) -> None:
        self._source, self._history, self._channel = source, marks.history, channel
        self._first_batch, self._records_path = marks.batches[0], folder.records_path(channel.name)
        self.path = folder.copies_path / channel.name if source.files else self._records_path

    def _documents(self) -> Iterator[tuple[str, Path]]:
        return ((id_of(name), self.path / name) for name in self._source.files if id_of(name) in self._source.documents)

    def _content(self, text_id: str) -> bytes:
        alternatives = self._history.alternatives(self._history.latest[text_id], self._channel)
        return rewritten(self._source.documents[text_id], alternatives)

    def check(self) -> None:
        """A document is replaced only if it has this channel's wording of some version."""
        for text_id, path in self._documents():
            if not path.exists() or not path.stat().st_size or read_bytes(path) == self._content(text_id):
                continue
            try:
                text = read_document(path, self._source.encoding).prose.text
            except InputError as error:
                raise not_the_copy(path, self._channel.name) from error
            if all(text != self._history.worded(version, self._channel) for version in self._history.by_id[text_id]):
                raise not_the_copy(path, self._channel.name)

    def _records(self) -> list[Record]:
        texts = {one.id: self._history.worded(one, self._channel) for one in self._history.latest.values()}
        if self._first_batch.date is None and self._records_path.exists():
            # Marks of format 1 read a document otherwise, and its row has been published as they read it.
            documents = {text.id for text in self._first_batch.texts} & self._source.documents.keys()
            texts |= {row["id"]: row["text"] for row in rows_of(self._records_path) if row["id"] in documents}
        return [Record(text_id, text) for text_id, text in texts.items()]

    def write(self) -> None:
        write_records(self._records_path, self._records())
        for leftover in self.path.rglob(f".*{TEMPORARY}"):  # of a run that was killed; it would be published
            leftover.unlink()
        for text_id, path in self._documents():
            content = self._content(text_id)
            if not path.exists() or read_bytes(path) != content:
                write_bytes(path, content)
        for name, file in self._source.files.items():
            path = self.path / name
            if id_of(name) not in self._source.documents and not (path.exists() and filecmp.cmp(file, path)):
                with replacing(path) as temporary:
                    shutil.copy2(file, temporary)

    def other_files(self) -> set[str]:
        """Those that the publisher's folder no longer has. Nothing is ever deleted from a copy."""
        names = {file.relative_to(self.path) for file in self.path.rglob("*") if file.is_file()}
        return set(map(id_of, names - self._source.files.keys()))
