"""Bringing a channel's copy up to date: the folder again, or else JSON Lines."""

import filecmp
import shutil
from collections.abc import Iterator
from pathlib import Path

from fourworld._audit.marks.folder import MarksFolder, not_the_copy
from fourworld._audit.marks.source import Source, id_of
from fourworld._families.errors import InputError
from fourworld._families.files import TEMPORARY, read_bytes, replacing, write_bytes
from fourworld._families.marks.batches import Channel
from fourworld._families.marks.documents import read_document, rewritten
from fourworld._families.marks.history import History
from fourworld._families.records import Record, write_records


class ChannelCopy:
    def __init__(self, folder: MarksFolder, source: Source, history: History, channel: Channel) -> None:
        self._source, self._history, self._channel = source, history, channel
        self.path = folder.copies_path / channel.name if source.files else folder.records_path(channel.name)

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

    def write(self) -> None:
        if not self._source.files:
            latest = self._history.latest.values()
            write_records(self.path, [Record(one.id, self._history.worded(one, self._channel)) for one in latest])
            return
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
