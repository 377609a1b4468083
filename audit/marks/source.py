"""What `mark` is given: documents, which come out again in their own formats, or else records."""

from dataclasses import dataclass, field
from pathlib import Path

from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.modalities.base import naming
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.outputs import SECRET_KEY
from fourworld._families.errors import InputError
from fourworld._families.files import visible_files
from fourworld._families.marks.documents import FORMATS, Document, read_document
from fourworld._families.marks.protected import verbatim_characters
from fourworld._families.records import Fields, Record, read_records
from fourworld._families.records.folders import data_files
from fourworld._families.records.formats import READERS, format_of
from fourworld._families.records.memory import RecordSource
from fourworld._families.records.skipped import Tally

MAX_TEXTS, MAX_CHARACTERS = 100_000, 20_000_000
_NEVER_MARKED = ("license", "licence", "copying", "copyright", "notice", "robots")  # by a name's first word
_HOLDING_TEXT = (*READERS, ".doc", ".odt", ".rtf", ".epub", ".rst", ".adoc", ".mdx", ".tex", ".rss", ".atom", ".xml")


@dataclass
class Source:
    """Its dictionaries are by id, which for a file is its path in the folder."""

    texts: dict[str, str] = field(default_factory=dict)
    verbatim: dict[str, bytearray] = field(default_factory=dict)  # 1 for each character that a mark must leave alone
    documents: dict[str, Document] = field(default_factory=dict)
    files: dict[Path, Path] = field(default_factory=dict)  # documents too, by their paths in a copy; none for records
    encoding: str = "utf-8"  # of the documents that are not UTF-8
    warnings: list[Notice] = field(default_factory=list)


def id_of(name: Path) -> str:
    return name.as_posix().encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8


def _check_size(given: RecordSource, texts: int, characters: int) -> None:
    if texts > MAX_TEXTS or characters > MAX_CHARACTERS:
        raise InputError(
            f"{given}: is past the limit of {MAX_TEXTS:,} texts or {MAX_CHARACTERS:,} characters. Mark it in parts."
        )


def _holds_documents(path: Path) -> bool:
    """A data set's README does not count."""
    files = data_files(path, Tally(path)) if path.is_dir() else [path]
    return any(file.is_file() and format_of(file) in FORMATS for file in files)


def _files(path: Path, folder: MarksFolder) -> dict[Path, Path]:
    """Each of them goes to every channel, so none may be secret, or a channel's own."""
    if folder.path.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{folder.path}: lies in {path}, and every copy would hold it. Choose an --out outside it.")
    skipped = Tally(path)
    files = visible_files(path, skipped.add_file, with_hidden=True) if path.is_dir() else [path]
    skipped.tell()
    for file in files:
        if file.resolve().name == SECRET_KEY:
            raise InputError(f"{file}: may be a secret key, and every copy would hold it. Move it out of {path}.")
        if file.resolve().is_relative_to(folder.copies_path.resolve()):
            raise InputError(f"{file}: is in a marked copy. Give the unmarked texts.")
    return {Path(file.name) if file == path else file.relative_to(path): file for file in files}


def _of_documents(path: Path, encoding: str, folder: MarksFolder) -> Source:
    source, characters, unread = Source(files=_files(path, folder), encoding=encoding), 0, []
    for name, file in source.files.items():
        is_hidden = any(part.startswith(".") and not part.startswith("..") for part in name.parts)
        if is_hidden or name.name.lower().partition(".")[0] in _NEVER_MARKED or not file.stat().st_size:
            continue
        if format_of(file) in FORMATS:
            text_id, document = id_of(name), read_document(file, encoding)
            source.documents[text_id] = document
            source.texts[text_id], source.verbatim[text_id] = document.prose.text, document.prose.verbatim
            characters += len(document.prose.text)
            _check_size(path, len(source.texts), characters)
        elif format_of(file) in _HOLDING_TEXT:
            unread.append(id_of(name))
    source.warnings += naming("passed-unmarked", "These files may hold text, and go into every copy unmarked", unread)
    return source


def _of_records(given: RecordSource, records: list[Record]) -> Source:
    _check_size(given, len(records), sum(len(record.text) for record in records))
    source = Source(texts={record.id: record.text for record in records})
    source.verbatim = {text_id: verbatim_characters(text) for text_id, text in source.texts.items()}
    flattened = [record.id for record in records if record.parts]
    pdfs = [record.id for record in records if format_of(Path(record.id)) == ".pdf"]
    source.warnings += naming("parts-joined", "These conversations or completions are written as plain text", flattened)
    source.warnings += naming("layout-unread", "A PDF does not say what is a quotation, so review the sites of", pdfs)
    return source


def read_source(given: RecordSource, fields: Fields, folder: MarksFolder) -> Source:
    """The folder's own marks.json stands for the texts as they were last marked."""
    if isinstance(given, str | Path):
        if Path(given).resolve() == folder.marks_path.resolve():
            latest = folder.marks().history.latest.values()
            return _of_records(given, [Record(version.id, version.text) for version in latest])
        if _holds_documents(Path(given)):
            return _of_documents(Path(given), fields.encoding, folder)
    return _of_records(given, read_records(given, fields, MAX_TEXTS))
