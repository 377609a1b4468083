"""Files that are one record each. What is laid out for the eye is read as a person would copy it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fourworld._families.errors import InputError
from fourworld._families.records.pdf import read_pdf
from fourworld._families.records.plain import read_markdown, read_plain
from fourworld._families.records.rows import Reading
from fourworld._families.records.web import read_html
from fourworld._families.records.word import read_word

Reader = Callable[[Path, Reading], str]

EXTRACTED: dict[str, Reader] = {".pdf": read_pdf, ".docx": read_word, ".html": read_html, ".htm": read_html}
DOCUMENTS: dict[str, Reader] = {".txt": read_plain, ".md": read_markdown, **EXTRACTED}


@contextmanager
def parsing(path: Path, suffix: str) -> Iterator[None]:
    """Turns the failure of a document's parser into a message."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{path}: reading it needs {error.name}. Install fourworld with its extra, [documents]."
        ) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged file these parsers raise errors of any class
        raise InputError(f"{path}: is not a whole {suffix} file ({error}). Export it again.") from error
