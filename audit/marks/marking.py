"""`mark`: find the sites of some texts, and write a copy for each channel."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import regex

from fourworld._audit.marks.advice import advice
from fourworld._audit.marks.folder import Marks, MarksFolder
from fourworld._audit.marks.results import MarkResult
from fourworld._audit.marks.table import read_table, table_text
from fourworld._audit.modalities.base import naming
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.outputs import Paths, check_apart_from_reports, check_output_file
from fourworld._families.errors import InputError
from fourworld._families.files import write_text
from fourworld._families.marks.layout import document_files, with_layout
from fourworld._families.marks.sites import MarkedText, propose_sites
from fourworld._families.memory import on_disk
from fourworld._families.records import Fields, Record, read_records
from fourworld._families.records.formats import format_of
from fourworld._families.records.memory import Records, RecordSource, record_source
from fourworld._families.records.skipped import noting

MAX_TEXTS, MAX_CHARACTERS, MAX_COPIES = 100_000, 20_000_000, 200
_NAME = regex.compile(r"\w[\w. -]{0,49}")  # it names a file


def listed(names: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]


def _names(copies: str | Sequence[str], earlier: Sequence[str]) -> tuple[str, ...]:
    """The earlier names, and then the new ones."""
    given = listed(copies)
    names = {name.casefold(): name for name in earlier}
    for name in given:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"--copies: {name!r} cannot name a file. Give names of up to 50 letters, digits, spaces, dots and "
                "hyphens, with commas between them, such as own-site,licensee."
            )
        if given.count(name) > 1 or names.setdefault(name.casefold(), name) != name:
            raise InputError(f"--copies: {name!r} is there twice, perhaps in another letter case. Rename one.")
        if len(names) > MAX_COPIES:
            raise InputError(f"--copies: the limit is {MAX_COPIES} copies. Mark the texts anew for the others.")
    return tuple(names.values())


def _read_texts(source: RecordSource, fields: Fields) -> list[Record]:
    records = read_records(source, fields, MAX_TEXTS)
    if sum(len(record.text) for record in records) > MAX_CHARACTERS:
        raise InputError(f"{source}: is past the limit of {MAX_CHARACTERS:,} characters. Mark it in parts.")
    return records


def _with_sites(
    records: Sequence[Record],
    verbatim: Mapping[str, bytearray],
    folder: MarksFolder,
    own_table: Path | None,
    encoding: str,
    drawn: Marks | None,
) -> tuple[MarkedText, ...]:
    """From the author's table, or else the folder's, or else the rules. Once coins are drawn, nothing may change."""
    if drawn and [(text.id, text.text) for text in drawn.texts] != [(record.id, record.text) for record in records]:
        raise InputError(
            f"{folder.path}: holds the marks of other texts. To go on with those as they were marked, give "
            f"{folder.marks_path} as the texts. For new ones, choose another --out."
        )
    if drawn:  # no row can be struck any more, so `_check_copyable` gives the remedy
        verbatim = {record.id: bytearray() for record in records}
    of_the_folder = read_table(folder.table_path, records, verbatim) if folder.table_path.exists() else None
    if own_table:
        texts = read_table(own_table, records, verbatim, encoding)
    elif of_the_folder:
        texts = of_the_folder
    elif drawn:
        texts = drawn.texts
    else:
        texts = propose_sites({record.id: record.text for record in records}, verbatim)
    if drawn and texts != drawn.texts:
        raise InputError(
            f"{own_table or folder.table_path}: has other sites than those for which coins were drawn. Move it away "
            "to go on with those, or mark the texts anew in another --out."
        )
    if of_the_folder and of_the_folder != texts:
        raise InputError(f"{folder.table_path}: has other sites than {own_table}. Move it, or leave out --sites.")
    return texts


def _check_copyable(drawn: Marks, verbatim: Mapping[str, bytearray], folder: MarksFolder) -> None:
    """Marks of format 1 may have sites in quotations that only the layout shows. No further copy changes those."""
    for text in drawn.texts:
        for site in text.sites:
            if any(verbatim[text.id][site.start : site.end]):
                raise InputError(
                    f"{folder.marks_path}: the site {site.wording!r} at character {site.start} of text {text.id!r} "
                    "lies in a quotation or in code. Mark the texts anew in another --out for the new channels."
                )


def _check_free(paths: Sequence[Path], inputs: Paths) -> None:
    for path in paths:
        check_output_file(path, inputs, "mark")


def mark(
    *,
    texts: Records,
    out: str | Path,
    copies: str | Sequence[str] = (),
    sites: str | Path | None = None,
    text_field: str = "text",
    id_field: str = "id",
    encoding: str = "utf-8",
) -> MarkResult:
    """Write a marked copy of `texts` for each name in `copies`. With no names, write only the sites, for review.

    `sites` is a table of the author's own, which takes the place of the sites that would be found.
    """
    source, folder = record_source(texts, "texts"), MarksFolder(Path(out))
    inputs = on_disk(source, sites)
    check_apart_from_reports(folder.path)
    with noting() as skipped:
        fields = Fields(text_field, id_field, encoding=encoding)
        records, verbatim = with_layout(_read_texts(source, fields), source, fields)
        if not folder.table_path.exists():
            _check_free([folder.table_path], inputs)
        with RunFolder(folder.path).locked():
            drawn = folder.marks() if folder.marks_path.exists() else None
            earlier_copies = folder.copies(drawn) if drawn else ()
            earlier_names = [copy.name for copy in earlier_copies]
            folder.check_has_only(earlier_names)
            names = _names(copies, earlier_names)
            marked = _with_sites(records, verbatim, folder, Path(sites) if sites else None, encoding, drawn)
            if drawn and len(names) > len(earlier_names):
                _check_copyable(drawn, verbatim, folder)
            if not any(text.sites for text in marked):
                raise InputError(
                    f"{sites or source}: gives no site. The rules are for English prose outside quotations. Give "
                    "more text, or wordings of your own with --sites."
                )
            _check_free([folder.copy_path(name) for name in names[len(earlier_copies) :]], inputs)
            if names and not drawn:
                _check_free([folder.commitment_path], inputs)
            if not folder.table_path.exists():
                write_text(folder.table_path, table_text(marked))
            commitment = folder.draw(names, marked) if names else None

    site_count, words = sum(len(text.sites) for text in marked), sum(len(text.text.split()) for text in marked)
    unmarked, flattened = [text.id for text in marked if not text.sites], [one.id for one in records if one.parts]
    pdfs = [name for name, file in document_files(source).items() if format_of(file) == ".pdf"]
    return MarkResult(
        texts=len(marked),
        words=words,
        sites=site_count,
        table=folder.table_path,
        copies={name: folder.copy_path(name) for name in names},
        commitment=commitment,
        advice=advice(site_count, words),
        warnings=(
            *naming("no-sites", "These texts have no site, and are the same in every copy", unmarked),
            *naming("parts-joined", "These conversations or completions are written as plain text", flattened),
            *naming("layout-unread", "A PDF does not say what is a block quotation, so review the sites of", pdfs),
            *Notice.of_skipped(skipped),
        ),
    )
