"""The next batch: the texts that are new or edited, and their sites."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.marks.source import Source
from fourworld._audit.marks.table import read_table, table_text
from fourworld._audit.runs.folder import today
from fourworld._families.errors import InputError
from fourworld._families.files import read_bytes, write_text
from fourworld._families.marks.batches import Batch
from fourworld._families.marks.history import PUBLISHED, History, Version
from fourworld._families.marks.sites import SENTENCE, MarkedText, propose_sites
from fourworld._shadows.design import digest

MOST_REWORDED_SENTENCES = 2  # which an author may well have chosen unaided


def quoted_site(version: Version, source: Source) -> str | None:
    """Marks of format 1 may have one, and so may a page whose layout has changed."""
    verbatim = source.verbatim[version.id]
    return next((site.wording for site in version.sites if any(verbatim[site.start : site.end])), None)


def _is_changed(text_id: str, source: Source, history: History) -> bool:
    latest = history.latest.get(text_id)
    if latest is None or latest.text != source.texts[text_id]:
        return True
    return text_id in source.documents and bool(quoted_site(latest, source))


def _check_unmarked(changed: Sequence[str], source: Source, history: History) -> None:
    """A text that came from one channel's copy would take that channel's coins into all the others."""
    reworded = history.reworded_sentences() if changed else set()
    texts_with = {
        sentence[0].rstrip(): text_id
        for text_id in changed
        for sentence in SENTENCE.finditer(source.texts[text_id])
        if sentence[0].rstrip() in reworded and not all(source.verbatim[text_id][slice(*sentence.span())])
    }
    if len(texts_with) > MOST_REWORDED_SENTENCES:
        sentence, text_id = next(iter(texts_with.items()))
        raise InputError(
            f"Text {text_id!r} seems to come from a marked copy: {len(texts_with)} of the new sentences are earlier "
            f"ones with their alternatives, such as {sentence[:200]!r}. Edit the unmarked texts, and give those."
        )


def _check_last_table(folder: MarksFolder, batches: Sequence[Batch]) -> None:
    """An editor who strikes a row too late must be told so."""
    if not batches or not (path := folder.table_path(len(batches) - 1)).exists():
        return
    texts = {text.id: text.text for text in batches[-1].texts}
    if read_table(path, texts, {text_id: bytearray() for text_id in texts}) != batches[-1].texts:
        raise InputError(
            f"{path}: has other sites than those for which coins were drawn. Move it away to go on with those, or "
            "mark the texts anew in another --out."
        )


def _drop_outdated_table(folder: MarksFolder, table: Path, texts: Mapping[str, str]) -> None:
    """A text that came after the sites were proposed has no row, and would pass for one whose rows were all struck."""
    proposal = json.loads(read_bytes(folder.proposal_path)) if folder.proposal_path.exists() else {}
    if proposal.get("table") != table.name or not table.exists():
        return
    if proposal["rows"] == digest(read_bytes(table).hex()):  # nobody has edited it
        if proposal["texts"] != digest(texts):
            table.unlink()
    elif later := texts.keys() - set(proposal["ids"]):
        raise InputError(
            f"{table}: was proposed before the text {min(later)!r} came. Leave the later texts out until this batch "
            "is drawn, or move the table away to have all sites proposed anew."
        )


def _note_proposal(folder: MarksFolder, table: Path, proposed: Sequence[MarkedText]) -> None:
    if any(text.sites for text in proposed):
        texts, rows = {text.id: text.text for text in proposed}, table_text(proposed).encode().hex()
        proposal = {"table": table.name, "rows": digest(rows), "texts": digest(texts), "ids": list(texts)}
        write_text(folder.proposal_path, json.dumps(proposal))


def next_batch(
    source: Source, folder: MarksFolder, batches: Sequence[Batch], own_table: Path | None, encoding: str
) -> Batch | None:
    """Its sites come from the author's table, or else the folder's, or else the rules. None if no text has changed."""
    _check_last_table(folder, batches)
    history, table = History(batches), folder.table_path(len(batches))
    changed = [text_id for text_id in source.texts if _is_changed(text_id, source, history)]
    _check_unmarked(changed, source, history)

    kept, masks = {}, {}
    for text_id in changed:
        kept[text_id], masks[text_id] = history.carried(text_id, source.texts[text_id], source.verbatim[text_id])
    drawn = {text_id: set(map(history.site, kept[text_id])) for text_id in changed}
    for text_id in source.texts.keys() - kept.keys():
        drawn[text_id] = set(history.latest[text_id].sites)
        masks[text_id] = bytearray([PUBLISHED]) * len(source.texts[text_id])

    def tabled(path: Path, encoding: str = "utf-8") -> tuple[MarkedText, ...]:
        texts = read_table(path, source.texts, masks, encoding, drawn=drawn, documents=source.documents)
        return tuple(text for text in texts if text.id in kept)

    own = tabled(own_table, encoding) if own_table else None
    if not changed:
        return None
    unmarked = {text_id: source.texts[text_id] for text_id in changed}
    if own is None:
        _drop_outdated_table(folder, table, unmarked)
    texts = tabled(table) if table.exists() else own
    if own is not None and own != texts:
        raise InputError(f"{table}: has other sites than {own_table}. Move it, or leave out --sites.")
    if texts is None:
        others = [version.text for version in history.latest.values() if version.id not in kept]
        texts = propose_sites(unmarked, masks, others)
        _note_proposal(folder, table, texts)
    return Batch(texts, date=today(), kept={text_id: sites for text_id, sites in kept.items() if sites})
