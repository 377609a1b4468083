"""Reading and writing whole files, with errors that name them."""

import gzip
import hashlib
import io
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from families.errors import InputError

MAX_FILE_BYTES = 2 * 2**30  # of a file that is read whole
MAX_LINE_BYTES = 128 * 2**20
MAX_INFLATION, FREE_INFLATION_BYTES = 200, 64 * 2**20  # text packs to a third or so
CHUNK_BYTES = 2**20
TEMPORARY, LEFTOVER_SECONDS = ".fourworld-tmp", 600
_AS_UTF8 = "Save the file as UTF-8 (in a spreadsheet: 'CSV UTF-8')."


def check_inflation(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > FREE_INFLATION_BYTES and unpacked_bytes > MAX_INFLATION * path.stat().st_size:
        raise InputError(f"{path}: unpacks to over {MAX_INFLATION} times its size, the limit. Save it uncompressed.")


def _chunks(path: Path) -> Iterator[bytes]:
    """The file's content, decompressed if its name ends in .gz."""
    packed, size = path.suffix.lower() == ".gz", 0
    try:
        with gzip.open(path) if packed else path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                size += len(chunk)
                if packed:
                    check_inflation(path, size)
                yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is cut short or damaged ({error}). Copy the file again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    content = io.BytesIO()
    for chunk in _chunks(path):
        if max(content.tell() + len(chunk), path.stat().st_size) > limit:
            raise InputError(f"{path}: holds more than the limit of {limit // 2**20:,} MiB for its format. Split it.")
        content.write(chunk)
    return content.getvalue()


def _decoded(data: bytes, path: Path, first_line: int) -> str:
    try:
        text = data.decode("utf-8-sig" if first_line == 1 else "utf-8")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {line}: the encoding is not UTF-8. {_AS_UTF8}") from error
    if "\0" in text:
        raise InputError(f"{path}: holds NUL bytes, so it is binary or its encoding is UTF-16. {_AS_UTF8}")
    return text


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return _decoded(read_bytes(path, limit), path, 1)


def each_line(path: Path) -> Iterator[str]:
    """With its end, which is LF, CR or both. Not splitlines(), which also cuts at U+2028 inside a string."""
    rest, number = bytearray(), 1
    for chunk in _chunks(path):
        if end := 1 + max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)):
            lines = io.StringIO(_decoded(bytes(rest) + chunk[:end], path, number), newline="").readlines()
            yield from lines
            rest, number = bytearray(), number + len(lines)
        rest += chunk[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{path}, line {number}: is longer than the limit of 128 MiB. Put one record on a line.")
    yield from io.StringIO(_decoded(bytes(rest), path, number), newline="")


def visible_files(folder: Path) -> list[Path]:
    """Every file under the folder, but for those that an operating system or Word leaves there."""
    hidden = (".", "__MACOSX", "~$")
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
    temporary = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # a failed write names no file
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Of runs that were killed. A young one may belong to a run that shares a store."""
    for path in (own for pattern in ("", "*/", "store/*/") for own in folder.glob(f"{pattern}.*{TEMPORARY}")):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > LEFTOVER_SECONDS:
                path.unlink()


@contextmanager
def writing(path: Path) -> Iterator[Any]:
    """A binary file, gzipped if its name ends in .gz, which takes its name only once it is whole."""
    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) if path.suffix.lower() == ".gz" else nullcontext(file) as out,
    ):
        yield out


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
