"""`mark`: find the sites of new and edited texts, and bring each channel's copy up to date."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import regex

from fourworld._audit.marks.advice import advice
from fourworld._audit.marks.copies import ChannelCopy
from fourworld._audit.marks.folder import Marks, MarksFolder, sealed
from fourworld._audit.marks.growth import next_batch, quoted_site
from fourworld._audit.marks.request import MarkRequest
from fourworld._audit.marks.results import MarkResult
from fourworld._audit.marks.source import Source, read_source
from fourworld._audit.marks.table import table_text
from fourworld._audit.modalities.base import naming
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.outputs import check_apart_from_reports, check_output_file
from fourworld._families.errors import InputError
from fourworld._families.files import write_text
from fourworld._families.marks.batches import Batch, texts_of
from fourworld._families.marks.history import History
from fourworld._families.memory import on_disk
from fourworld._families.records import Fields
from fourworld._families.records.memory import record_source
from fourworld._families.records.skipped import noting

MAX_COPIES = 200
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


def _check_copyable(source: Source, history: History, folder: MarksFolder) -> None:
    """Records that were marked in format 1 may have sites in quotations. No further copy changes those."""
    for version in history.latest.values():
        if version.id in source.texts and (wording := quoted_site(version, source)):
            raise InputError(
                f"{folder.marks_path}: the site {wording!r} of text {version.id!r} lies in a quotation or in code. "
                "Mark the texts anew in another --out for the new channels."
            )


def _draw(
    folder: MarksFolder, source: Source, names: Sequence[str], batches: Sequence[Batch], drawn: Marks | None
) -> tuple[Marks, dict[str, ChannelCopy]]:
    folder.make_key()
    channels = folder.keyed(names, len(batches))
    marks = Marks(copies=tuple(names), batches=sealed(batches, channels))
    if drawn and marks.copies != drawn.copies:
        _check_copyable(source, marks.history, folder)
    copies = {channel.name: ChannelCopy(folder, source, marks, channel) for channel in channels}
    for copy in copies.values():
        copy.check()
    folder.commit(marks, drawn)
    for copy in copies.values():
        copy.write()
    return marks, copies


def _result(
    folder: MarksFolder,
    batches: Sequence[Batch],
    marks: Marks | None,
    copies: Mapping[str, ChannelCopy],
    warnings: Sequence[Notice],
) -> MarkResult:
    latest, newest, table = History(batches).latest, batches[-1].texts, folder.table_path(len(batches) - 1)
    sites = sum(len(text.sites) for text in texts_of(batches))
    words = sum(len(version.text.split()) for version in latest.values())
    unmarked = [text.id for text in newest if not latest[text.id].sites]
    not_given = sorted({name for copy in copies.values() for name in copy.other_files()})
    return MarkResult(
        texts=len(latest),
        words=words,
        sites=sites,
        batches=len(batches),
        newest=newest,
        table=table if table.exists() else None,
        page=folder.page_path,
        copies={name: copy.path for name, copy in copies.items()},
        commitment=marks.commitment if marks else None,
        advice=advice(sites, words),
        warnings=(
            *naming("no-sites", "These texts have no site, and are the same in every copy", unmarked),
            *naming("left-in-copies", "These files were not given, and stay in the copies until deleted", not_given),
            *warnings,
        ),
    )


def mark(request: MarkRequest) -> MarkResult:
    """Write a marked copy of `texts` for each name in `copies`. With no names, write only the sites, for review.

    In a folder that has marks, the texts that are new or edited make a further batch, which every channel gets.
    `sites` is a table of the author's own, which takes the place of the sites that would be found.
    """
    given, folder = record_source(request.texts, "texts"), MarksFolder(Path(request.out))
    inputs, own_table = on_disk(given, request.sites), Path(request.sites) if request.sites else None
    check_apart_from_reports(folder.path)
    with noting() as skipped:
        source = read_source(given, Fields(request.text_field, request.id_field, encoding=request.encoding), folder)
        check_output_file(folder.page_path, inputs, "mark")
        with RunFolder(folder.path).locked():
            drawn = folder.marks() if folder.marks_path.exists() else None
            earlier_names = [channel.name for channel in folder.channels(drawn)] if drawn else []
            folder.check_has_only(earlier_names)
            names, batches = _names(request.copies, earlier_names), list(drawn.batches if drawn else ())
            if names and not drawn:
                check_output_file(folder.commitment_path, inputs, "mark")
            if new_batch := next_batch(source, folder, batches, own_table, request.encoding):
                batches.append(new_batch)
            if not any(text.sites for text in texts_of(batches)):
                raise InputError(
                    f"{own_table or given}: gives no site. The rules are for English prose outside quotations. Give "
                    "more text, or wordings of your own with --sites."
                )

            table = folder.table_path(len(batches) - 1)
            if not table.exists() and any(text.sites for text in batches[-1].texts):
                check_output_file(table, inputs, "mark")
                write_text(table, table_text(batches[-1].texts))
            is_under_review = new_batch and not request.copies
            marks, copies = (None, {}) if is_under_review else _draw(folder, source, names, batches, drawn)
    return _result(folder, batches, marks, copies, [*source.warnings, *Notice.of_skipped(skipped)])
