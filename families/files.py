"""Reading and writing whole files, with errors that name them."""

import gzip
import hashlib
import io
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError

MAX_FILE_BYTES = 2 * 2**30  # of a file that is read whole
MAX_LINE_CHARACTERS = 128 * 2**20
MAX_INFLATION, FREE_INFLATION_BYTES = 200, 64 * 2**20  # text packs to a third or so
CHUNK_BYTES = 2**20
TEMPORARY, LEFTOVER_SECONDS = ".fourworld-tmp", 600
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
BOM, ISO_2022_SHIFT = "\ufeff", "\x1b$"
# What operating systems, editors and version control leave in a folder. Nobody takes these for records.
LITTER_NAMES = (".ds_store", "thumbs.db", "desktop.ini", "__macosx", ".git", ".gitattributes", ".gitignore", ".cache")
LEDGERS = ".fourworld-written"  # a folder with the hashes of the outputs beside it
LITTER_PREFIXES = ("._", "~$", ".~lock.", LEDGERS)
_NAME_IT = "Name its encoding with --encoding, such as cp1252 or utf-16, or save the file as UTF-8."


class NotText(InputError):
    """In the encoding that it was read in."""


def check_inflation(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > FREE_INFLATION_BYTES and unpacked_bytes > MAX_INFLATION * path.stat().st_size:
        raise InputError(f"{path}: unpacks to over {MAX_INFLATION} times its size, the limit. Save it uncompressed.")


def compression_of(path: Path) -> str | None:
    return COMPRESSIONS.get(path.suffix.lower())


def _through_codec(file: Any, compression: str | None, mode: str) -> Any:
    if compression == "gzip":
        return gzip.GzipFile("", mode, 6, file, mtime=0)
    if compression:
        import pyarrow as pa

        return (pa.CompressedInputStream if mode == "rb" else pa.CompressedOutputStream)(file, compression)
    return nullcontext(file)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The file's content, decompressed if its name says so."""
    compression = compression_of(path)
    try:
        with path.open("rb") as stored, _through_codec(stored, compression, "rb") as file:
            yield file
    except (EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
        raise InputError(
            f"{path}: the {compression} data is cut short or damaged ({error}). Copy the file again."
        ) from error


def _chunks(path: Path) -> Iterator[bytes]:
    size = 0
    with _opened(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            size += len(chunk)
            if compression_of(path):
                check_inflation(path, size)
            yield chunk


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    content = io.BytesIO()
    for chunk in _chunks(path):
        if max(content.tell() + len(chunk), path.stat().st_size) > limit:
            raise InputError(f"{path}: holds more than the limit of {limit // 2**20:,} MiB for its format. Split it.")
        content.write(chunk)
    return content.getvalue()


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)  # unlike codecs.lookup, it also refuses codecs that are not for text, such as base64
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding: {encoding!r} is not a known encoding. Give one such as utf-8, cp1252 or utf-16."
        ) from error


def first_bytes(path: Path, count: int) -> bytes:
    with _opened(path) as file:
        return bytes(file.read(count))


def last_bytes(path: Path, count: int) -> bytes:
    if not compression_of(path):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - count))
            return file.read()
    tail = b""
    for chunk in _chunks(path):
        tail = (tail + chunk)[-count:]
    return tail


def _lines(file: Any, path: Path, encoding: str, limit: int) -> Iterator[str]:
    number = 1
    try:
        with io.TextIOWrapper(file, encoding, newline="") as text:
            while line := text.readline(limit + 1):
                if len(line) > limit:
                    raise InputError(
                        f"{path}, line {number}: is longer than the limit of {limit:,} characters. "
                        "Put one record on a line."
                    )
                if "\0" in line:
                    raise NotText(f"{path}: holds NUL bytes, so it is binary or in another encoding. {_NAME_IT}")
                yield line.removeprefix(BOM) if number == 1 else line
                number += 1
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # the stream decodes some lines ahead
            number += error.object.count(b"\n", 0, error.start)
        raise NotText(f"{path}, line {number}: the encoding is not {encoding.upper()}. {_NAME_IT}") from error


def each_line(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """With its end, which is LF, CR or both. Not splitlines(), which also cuts at U+2028 inside a string."""
    size, is_compressed = 0, compression_of(path)
    with _opened(path) as file:
        for line in _lines(file, path, encoding, MAX_LINE_CHARACTERS):
            size += len(line)
            if is_compressed:
                check_inflation(path, size)
            yield line


def read_text(path: Path, limit: int = MAX_FILE_BYTES, encoding: str = "utf-8") -> str:
    return "".join(_lines(io.BytesIO(read_bytes(path, limit)), path, encoding, limit))


def encoding_of(path: Path, named: str) -> str:
    """`named` is the encoding of the files that are not UTF-8. Most encodings would garble the others in silence."""
    has_utf8_letters = False
    try:
        for line in each_line(path):
            if ISO_2022_SHIFT in line:  # that encoding uses only the bytes of ASCII
                return named
            has_utf8_letters = has_utf8_letters or not line.isascii()
    except NotText as error:
        if isinstance(cause := error.__cause__, UnicodeDecodeError):  # the whole lines that were decoded ahead
            has_utf8_letters = has_utf8_letters or not cause.object[: cause.start].rpartition(b"\n")[0].isascii()
        if has_utf8_letters:
            raise InputError(f"{path}: is partly UTF-8 and partly not. Save all of it in one encoding.") from error
        return named
    return "utf-8"


def visible_files(
    folder: Path, on_skip: Callable[[str, Path], None] = lambda kind, path: None, *, with_hidden: bool = False
) -> list[Path]:
    """Every file under the folder, through links too. `on_skip` hears of each one that a user might miss."""
    files, pending = [], [folder]
    entered = [folder.resolve()]  # the folder, and the targets of the links that were followed
    while pending:
        for path in _entries(pending.pop()):
            is_litter = path.name.lower() in LITTER_NAMES or path.name.startswith(LITTER_PREFIXES)
            is_hidden = path.name.startswith(".") and not path.name.startswith("..")  # a title may begin with "..."
            if with_hidden and path.name in (".cache", ".git"):  # either may hold a whole data set
                is_litter = False
            if is_litter:
                continue
            if is_hidden and (not with_hidden or path.name == ".git"):  # git's own files are packed
                on_skip("hidden files and folders were skipped", path)
            elif path.is_file():
                files.append(path)
            elif not path.is_dir():
                on_skip("broken links and special files were skipped", path)
            elif not path.is_symlink():
                pending.append(path)
            elif any(_overlap(path.resolve(), earlier) for earlier in entered):
                on_skip("links that lead to the same files again were skipped", path)
            else:
                entered.append(path.resolve())
                pending.append(path)
    return sorted(files)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from error


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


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
    for level in ("", "*/", "store/*/"):
        for path in folder.glob(f"{level}.*{TEMPORARY}"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > LEFTOVER_SECONDS:
                    path.unlink()


@contextmanager
def writing(path: Path, before_renaming: Callable[[Path], None] = lambda whole: None) -> Iterator[Any]:
    """A binary file, compressed if its name says so, which takes its name only once it is whole."""
    with replacing(path) as temporary:
        with temporary.open("wb") as file, _through_codec(file, compression_of(path), "wb") as out:
            yield out
        before_renaming(temporary)


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
