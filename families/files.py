"""Reading and writing whole files, with errors that name them."""

import gzip
import hashlib
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from families.errors import InputError

MAX_FILE_BYTES = 2 * 2**30


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            chunks: list[bytes] = []
            size = 0
            while chunk := file.read(2**24):
                size += len(chunk)
                if size > MAX_FILE_BYTES:
                    raise InputError(f"{path}: holds more than the limit of 2 GiB. Split it into a folder of files.")
                chunks.append(chunk)
            return b"".join(chunks)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is cut short or damaged ({error}). Copy the file again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def read_text(path: Path) -> str:
    data = read_bytes(path)
    remedy = "Save the file as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the encoding is not UTF-8. {remedy}") from error
    if "\0" in text:
        raise InputError(f"{path}: holds NUL bytes, so it is binary or its encoding is UTF-16. {remedy}")
    return text


def visible_files(folder: Path) -> list[Path]:
    """Every file under the folder, but for those that an operating system leaves there."""
    hidden = (".", "__MACOSX")
    shown = (f for f in folder.rglob("*") if not any(part.startswith(hidden) for part in f.relative_to(folder).parts))
    return sorted(f for f in shown if f.is_file() and f.name.lower() not in ("thumbs.db", "desktop.ini"))


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be used as a folder ({error.strerror}). Choose another --out.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, then rename it to `path`, so that a killed run leaves no half-written file."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, and a file has to be written there. Choose another --out.")
    make_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
