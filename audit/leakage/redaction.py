"""Keeping the records out of a folder.

A model's answers give the text away as surely as the text does: whoever has the model finds each next token by its
log-probability. So they are kept only until the run has finished, and the folder gets a few numbers for each record.
"""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from fourworld._audit.leakage.manifest import LeakageManifest, Row, Span
from fourworld._audit.leakage.measurements import Measurements, measurements_of
from fourworld._audit.observers.served import REPLIES
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.scores.readers import Subject
from fourworld._families.errors import InputError
from fourworld._families.words import words
from fourworld._shadows.observations import Arrays
from fourworld._shadows.store import Store, checksum

UNFINISHED = "unfinished"  # the folder, within the store, of the answers that let an interrupted run resume
QUOTED_WORDS, SENTENCE_WORDS = 3, 6  # an id is text if it has so many of its record's words in a row, or so many of any
HASH_DIGITS = 16


def _named_by_the_manifest(folder: RunFolder) -> set[str]:
    with suppress(InputError):  # there is none, or it is damaged
        return set(folder.read(LeakageManifest).observations)
    return set()


def _check_holds_no_other_answers(folder: RunFolder, replaced: set[str]) -> None:
    """They may be the work of hours, so they are not deleted."""
    for path in folder.store.observation_path("*").parent.glob("*.safetensors"):
        if path.stem in replaced or not folder.store.has_observation(path.stem):
            continue
        if not Measurements.are_in(folder.store.observation(path.stem)):
            raise InputError(
                f"{folder.store.root}: holds a model's answers from another run, from which records can be read back. "
                "Delete that folder, choose another --out, or give --show-text."
            )


def answer_store(folder: RunFolder, *, keeps_text: bool) -> Store:
    root = folder.store.root
    return Store(root if keeps_text else root / UNFINISHED, weights_gb=0)


@contextmanager
def clearing_answers(folder: RunFolder, *, keeps_text: bool) -> Iterator[None]:
    """Around a run. Once it has finished, the answers that it does not keep go, with those of the run it replaces."""
    replaced = set() if keeps_text else _named_by_the_manifest(folder)
    if not keeps_text:
        _check_holds_no_other_answers(folder, replaced)
    unfinished = answer_store(folder, keeps_text=False).root
    unfinished.mkdir(mode=0o700, parents=True, exist_ok=True)
    yield
    for key in replaced - _named_by_the_manifest(folder):
        folder.store.observation_path(key).unlink(missing_ok=True)
    shutil.rmtree(unfinished)
    if not keeps_text and (folder.store.root / REPLIES).exists():
        shutil.rmtree(folder.store.root / REPLIES)


def _is_text(record_id: str, text: str) -> bool:
    """As when --id-field names the text itself, or a file is named after its first words."""
    if len(record_id.split()) >= SENTENCE_WORDS:
        return True
    of_id, of_text = (words(string.replace("_", " ")) for string in (record_id, text))
    width = min(QUOTED_WORDS, len(of_text))
    runs = (" ".join(of_id[start : start + width]) for start in range(len(of_id) - width + 1))
    spaced = f" {' '.join(of_text)} "
    return record_id == text.strip() or (width > 0 and any(f" {run} " in spaced for run in runs))


def _hashed(record_id: str) -> str:
    return f"sha256:{hashlib.sha256(record_id.encode()).hexdigest()[:HASH_DIGITS]}"


def _bare_rows(rows: Sequence[Row], hashes: Mapping[str, str]) -> Iterator[Row]:
    """Queries are sorted by their tokens, so a record's place among them goes too."""
    for place, row in enumerate(rows):
        bare = {
            "id": hashes.get(row.id, row.id),
            "subject": Subject(query=place, label=row.subject.label),
            "member_relatives": tuple(hashes.get(name, name) for name in row.member_relatives),
            "spans": tuple(Span(kind=span.kind) for span in row.spans),
        }
        yield row.model_copy(update=bare)


def _stored_measurements(manifest: LeakageManifest, answers: Mapping[str, Arrays], folder: RunFolder) -> str:
    arrays = measurements_of(manifest, answers).arrays()
    key = checksum("measured", arrays)
    folder.store.put_observation(key, arrays)
    return key


def without_text(manifest: LeakageManifest, answers: Mapping[str, Arrays], folder: RunFolder) -> LeakageManifest:
    """Stores the measurements, and gives the manifest that names only them."""
    keys, before = [_stored_measurements(manifest, answers, folder)], None
    if manifest.before:
        keys.append(_stored_measurements(manifest.of_earlier_model(), answers, folder))
        before = manifest.before.model_copy(update={"model": keys[1], "continued": None})
    hashes = {row.id: _hashed(row.id) for row in manifest.rows if _is_text(row.id, row.subject.text)}
    notices = list(manifest.warnings)
    if hashes:
        message = f"{len(hashes)} ids are text from their records, so the start of each one's SHA-256 stands for it."
        notices.append(Notice(kind="ids-hashed", message=message))
    bare = {
        "keeps_text": False,
        "rows": tuple(_bare_rows(manifest.rows, hashes)),
        "warnings": tuple(notices),
        "observations": folder.collect(folder.store, keys),
        "model": keys[0],
        "base": None,
        "continued": None,
        "before": before,
        "shadows": (),
        "shadows_base": None,
    }
    return manifest.model_copy(update=bare)
