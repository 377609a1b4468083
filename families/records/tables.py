"""CSV, TSV and Excel files, as rows. People add titles to them, join them, and type them by hand."""

import csv
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from fourworld._families.errors import InputError
from fourworld._families.files import BOM, each_line
from fourworld._families.records.chat import PART_FIELDS, is_message_list
from fourworld._families.records.documents import parsing
from fourworld._families.records.rows import MAX_RECORD_CHARACTERS, Aside, Reading, Row, Rows, fold
from fourworld._families.records.word import office_file

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 30
_QUOTE_IT = 'Put "quotes" around a text that holds the separator, a quote or a line break, and double its own quotes.'


class Line(NamedTuple):
    """A row of a table, before its cells have names."""

    place: str
    cells: list[str]
    source: str = ""  # as it stands in a text file


def read_delimited(path: Path, reading: Reading, *, usual: str) -> Rows:
    head = list(islice(each_line(path, reading.fields.encoding), HEADER_SEARCH_LINES))
    if len(head) < HEADER_SEARCH_LINES and not _filled(head):
        return
    csv.field_size_limit(2 * MAX_RECORD_CHARACTERS)  # the default refuses a field of 131,072 characters
    separator, index, header = _find_header(head, path, reading, usual)
    # A model sees a leading space, so one is dropped only where the header shows that it belongs to the separator.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    if separator == "\t":
        lines = _tab_separated(path, reading, index, len(header), spaced)
    else:
        lines = _split(path, reading, delimiter=separator, skipinitialspace=spaced)
        if not reading.is_whole:
            lines = _without_spills(lines, index, path, reading)
    yield from _named(lines, index, path, reading)


def read_workbook(path: Path, reading: Reading) -> Rows:
    """Every visible sheet that has a header."""
    from openpyxl import load_workbook

    with parsing(path, ".xlsx"):
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
            workbook = load_workbook(office_file(path), read_only=True, data_only=True)
            formulas = load_workbook(office_file(path), read_only=True)
        has_header = False
        with closing(workbook), closing(formulas):
            for sheet in workbook.worksheets:
                lines = _sheet_lines(sheet)
                head = list(islice(lines, HEADER_SEARCH_LINES))
                index = _header_index([line.cells for line in head], reading)
                if index is not None and (sheet.sheet_state == "visible" or reading.is_whole):
                    has_header = True
                    _note_formulas(formulas[sheet.title], path, reading)
                    yield from _named(chain(head, lines), index, path, reading)
                elif any(_filled(line.cells) for line in chain(head, lines)):
                    reading.note("sheets that are hidden or have no text column were skipped", path, sheet.title)
    if not has_header and not reading.is_whole:
        raise _no_header(path, reading, "")


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    from openpyxl.utils.escape import unescape  # Excel stores a carriage return as _x000D_

    sheet.reset_dimensions()  # some programs state a wrong size, and the rows past it would be dropped
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = ["" if value is None else unescape(str(value)) for value in values]
        yield Line(f"sheet {sheet.title!r}, row {number}", cells)


def _note_formulas(sheet: Any, path: Path, reading: Reading) -> None:
    """pandas saves a text that begins with "=" as a formula that has no result."""
    sheet.reset_dimensions()
    for cell in chain.from_iterable(sheet.iter_rows()):
        if cell.data_type == "f":
            place = f"{sheet.title}!{cell.coordinate}"
            reading.note("formulas were read as their saved results, which may be empty", path, place)


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _find_header(head: list[str], path: Path, reading: Reading, usual: str) -> tuple[str, int, list[str]]:
    """The separator, and the header's index and cells. Of headers with a text column, the earliest and widest wins."""
    candidates = []
    for separator in usual + SEPARATORS.replace(usual, ""):
        rows = list(csv.reader(head, delimiter=separator))
        index = _header_index(rows, reading)
        if index is not None:
            candidates.append((separator, index, rows[index]))
    if not candidates:
        first_line = "".join(_filled(head)[:1]).strip()
        raise _no_header(path, reading, f"; the file begins {first_line[:120]!r}")
    return min(candidates, key=lambda found: (not reading.names_content(found[2]), found[1], -len(found[2])))


class NoHeader(InputError):
    pass


def _no_header(path: Path, reading: Reading, detail: str) -> NoHeader:
    return NoHeader(
        f"{path}: no {reading.fields.text!r} column in the first {HEADER_SEARCH_LINES} lines{detail}. "
        f"Add a header row, or name the column that holds the {reading.content} with --{reading.content}-field."
    )


def _header_index(rows: list[list[str]], reading: Reading) -> int | None:
    index = _text_header_index(rows, reading)
    if index is None and reading.is_whole:
        return next((index for index, row in enumerate(rows) if _filled(row)), 0 if rows else None)
    return index


def _text_header_index(rows: list[list[str]], reading: Reading) -> int | None:
    """The first row that names the text column, unless it is data in which a cell happens to say that name."""
    index = next((index for index, row in enumerate(rows) if _names_columns(row, rows, reading)), None)
    if index is None:
        return None
    names = _filled(rows[index])
    as_wide = [row for row in rows[:index] if len(_filled(row)) >= len(names)]
    if not as_wide or reading.names_id(names):
        return index
    stands_apart = len(names) == 1 or (len(as_wide) == 1 and len(_filled(rows[index - 1])) < len(names))
    looks_like_data = any(map(reading.names_id, as_wide)) or any(name.strip().isdigit() for name in names)
    return index if stands_apart and not looks_like_data else None


def _names_columns(row: list[str], rows: list[list[str]], reading: Reading) -> bool:
    if len(_filled(row)) == 1 and not reading.names_text(row):  # "Messages" alone may be a title
        return reading.names_content(row) and any(map(is_message_list, chain.from_iterable(rows)))
    return reading.names_content(row)


class _BrokenQuoting(InputError):
    pass


def _split(path: Path, reading: Reading, **dialect: Any) -> Iterator[Line]:
    source: list[str] = []

    def remembered() -> Iterator[str]:
        for text in each_line(path, reading.fields.encoding):
            source.append(text)
            yield text

    number = 1
    try:
        for cells in csv.reader(remembered(), strict=True, **dialect):
            yield Line(f"line {number}", cells, "".join(source))
            number += len(source)
            source.clear()
    except csv.Error as error:
        raise _BrokenQuoting(f"{path}, line {number}: broken quoting ({error}). {_QUOTE_IT}") from error


def _tab_separated(path: Path, reading: Reading, index: int, width: int, spaced: bool) -> Iterator[Line]:
    """Spreadsheets and pandas quote a TSV's cells as a CSV's. Other programs never quote, so a quote mark is text."""
    try:
        deque(_split(path, reading, delimiter="\t", skipinitialspace=spaced), maxlen=0)
    except _BrokenQuoting as broken:
        reading.note("quote marks were read as text, since they cannot be a TSV's quoting", path)
        for number, line in enumerate(_split(path, reading, delimiter="\t", quoting=csv.QUOTE_NONE)):
            if number > index and _filled(line.cells) and len(line.cells) != width and not reading.is_whole:
                raise broken from None
            yield line
        return

    quotes_everything = False
    for number, line in enumerate(_split(path, reading, delimiter="\t", skipinitialspace=spaced)):
        if number == index:
            quotes_everything = '"' in line.source
        elif number > index and not quotes_everything:
            _check_quote_marks(line, width, path, reading)
        yield line


def _check_quote_marks(line: Line, width: int, path: Path, reading: Reading) -> None:
    """Where a TSV's row can be read both with quoting and without it."""
    if '"' not in line.source or '""' in line.source or '"\t"' in line.source:
        return
    rows = _filled(line.source.replace("\r", "\n").split("\n"))
    if len(rows) > 1 and all(row.count("\t") == width - 1 for row in rows):
        raise InputError(
            f"{path}, {line.place}: the quote marks are ambiguous. These {len(rows)} lines are either one quoted text "
            'or rows that a quotation spans. Save the file as CSV or JSON Lines, or put "quotes" around every cell.'
        )
    if len(rows) == 1 and any(f'"{cell}"' in line.source for cell in _filled(line.cells) if "\t" not in cell):
        reading.note("quote marks around a whole TSV cell were read as quoting, and not as text", path, line.place)


def _without_spills(lines: Iterator[Line], index: int, path: Path, reading: Reading) -> Iterator[Line]:
    """Refuses a row in which an unquoted separator seems to have pushed a text's end into the next column."""
    head = list(islice(lines, index + HEADER_SEARCH_LINES))
    names = list(map(fold, head[index].cells))
    text_name = fold(reading.fields.text) if reading.names_text(names) else "completion"
    after = names.index(text_name) + 1 if text_name in names else len(names)
    if after == len(names) or names[after] in PART_FIELDS:  # a completion rightly begins with a space
        yield from chain(head, lines)
        return

    samples = [line.cells for line in head[index + 1 :] if _filled(line.cells)]
    usual_length = max(len(names), min(map(len, samples), default=0))
    is_typed_with_spaces = len(samples) > 1 and all("".join(cells[after:]).startswith(" ") for cells in samples)
    yield from head[: index + 1]
    for line in chain(head[index + 1 :], lines):
        if len(line.cells) > after and line.cells[after].strip() and '"' + line.cells[after - 1][:1] not in line.source:
            text, following = line.cells[after - 1 : after + 1]
            reads_on = following.startswith(" ") and not text.startswith(" ") and not is_typed_with_spaces
            if reads_on or len(line.cells) > usual_length:
                raise InputError(
                    f"{path}, {line.place}: the text seems to run on into the next column, as {following[:40]!r}. "
                    + _QUOTE_IT
                )
        yield line


def _every_cell(header: list[str], cells: list[str]) -> Row:
    """A cell whose column has no name of its own is named by its number."""
    row: Row = {}
    for number, (name, cell) in enumerate(zip(chain(header, repeat("")), cells, strict=False), start=1):
        while not name or name in row:
            name = f"{name} column {number}".strip()
        row[name] = cell
    return row


def _whole(lines: Iterator[Line], index: int) -> Rows:
    header: list[str] = []
    for number, (place, cells, _) in enumerate(lines):
        if number == index:
            header = [name.strip() for name in cells]
        if _filled(cells):
            is_record = number > index and _as_names(cells) != _as_names(header)
            yield place, _every_cell(header, cells) if is_record else Aside(_every_cell([], cells))


def _named(lines: Iterator[Line], index: int, path: Path, reading: Reading) -> Rows:
    if reading.is_whole:
        yield from _whole(lines, index)
        return
    for line in islice(lines, index):
        if _filled(line.cells):
            reading.note("lines above a table's header were skipped", path, line.place)
    first = next(lines)
    header = [name.strip() for name in first.cells]
    names = _filled(header)
    if len(set(names)) < len(names):
        raise InputError(f"{path}, {first.place}: two columns have the same name. Rename one.")
    width = header.index(names[-1]) + 1
    folded_names = _as_names(header)

    for place, cells, source in lines:
        if not _filled(cells):
            continue
        as_names = _as_names(cells)
        if as_names == folded_names:
            reading.note("repeats of a table's header were skipped", path, place)
            continue
        if len(set(as_names).intersection(folded_names)) > 1 and reading.names_content(as_names):
            raise InputError(
                f"{path}, {place}: is a second header, with other columns than the first. Keep the tables in "
                "separate files, and give their folder."
            )
        if _filled(cells[width:]):
            raise InputError(f"{path}, {place}: has more cells than the header's {width} columns. {_QUOTE_IT}")
        if not source:  # a sheet does not store the empty cells at a row's end
            cells = cells + [""] * (width - len(cells))
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        if len(cells) < width and not reading.names_content(row):
            raise InputError(f"{path}, {place}: ends before the column that holds its text. Mend or delete it.")
        yield place, row


def _as_names(cells: list[str]) -> list[str]:
    """The header of a file that was joined to another still has its byte order mark, before any quote mark."""
    return [fold(cell[:100].strip(BOM + '"')) for cell in _filled(cells)]
