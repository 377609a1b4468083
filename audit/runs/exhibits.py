"""The hashes of a run's input files, taken as the run starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from fourworld._audit.runs.frozen import Exhibit, FileHash
from fourworld._audit.runs.outputs import WRITTEN
from fourworld._families.files import file_sha256, visible_files
from fourworld._families.memory import InMemory
from fourworld._shadows.models.source import SETTINGS_FILES, ModelSource

TRAINING_SET = "training set"  # the role of what a search reads


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")  # a file's name need not be UTF-8


def _hashed(name: str, file: Path) -> FileHash:
    return FileHash(name=name, size=file.stat().st_size, sha256=file_sha256(file))


def name_within(folder: Path, file: Path) -> str:
    return _text(file.relative_to(folder)).replace(os.sep, "/")


def files_of(folder: Path, role: str) -> list[Path]:
    """Those that are read of a folder of records. A disclosed set is read whole, with its hidden files."""
    return visible_files(folder, with_hidden=role == TRAINING_SET)


def _in_folder(folder: Path, files: Iterable[Path]) -> tuple[FileHash, ...]:
    regular = sorted({file for file in files if file.is_file()})
    return tuple(_hashed(name_within(folder, file), file) for file in regular)


def as_file(source: InMemory) -> FileHash:
    return FileHash(name="", size=source.fingerprint.size, sha256=source.fingerprint.sha256)


def with_files(exhibit: Exhibit, source: str | Path | InMemory | None = None) -> Exhibit:
    """With the hash of the file, or of each file in the folder, that `source` or else its name gives."""
    if isinstance(source, InMemory):
        return exhibit.model_copy(update={"sha256": source.fingerprint.sha256, "files": (as_file(source),)})
    path = Path(source or exhibit.name)
    if path.is_file():
        file = _hashed("", path)
        return exhibit.model_copy(update={"sha256": file.sha256, "files": (file,)})
    if path.is_dir():
        return exhibit.model_copy(update={"files": _in_folder(path, files_of(path, exhibit.role))})
    return exhibit  # a data set that is given by name


def records_exhibit(role: str, source: str | Path | InMemory, sha256: str, count: int) -> Exhibit:
    """`sha256` is the records' own fingerprint, which stands where there is no single file to hash."""
    return with_files(Exhibit(role=role, name=str(source), sha256=sha256, records=count), source)


def file_exhibits(role: str, path: str | Path | InMemory | None) -> list[Exhibit]:
    """Of a file such as a recipe. There is none if no file was given, or a pipe, which cannot be read again."""
    if isinstance(path, InMemory):
        return [with_files(Exhibit(role=role, name=path.name, sha256=""), path)]
    if path is None or not Path(path).is_file():
        return []
    return [with_files(Exhibit(role=role, name=_text(Path(path)), sha256=""), Path(path))]


def model_exhibit(role: str, model: ModelSource, name: str | None = None) -> Exhibit:
    """With its weights, configuration and tokenizer; of an adapter, with the adapter's own files."""
    folder, files = model.folder, model.files
    if model.adapter:
        folder = model.adapter
        files = [file for pattern in (*SETTINGS_FILES, "*.safetensors") for file in folder.glob(pattern)]
    elif model.packed:
        folder, files = model.packed[0].parent, list(model.packed)
    if files[0].suffix.lower() == ".gguf":
        return with_files(Exhibit(role=role, name=name or model.name, sha256=""), files[0])
    reports = {report for names in WRITTEN.values() for report in names}  # --out may be the model's folder
    hashes = _in_folder(folder, (file for file in files if file.name not in reports))
    return Exhibit(role=role, name=name or model.name, sha256=model.sha256, files=hashes)
