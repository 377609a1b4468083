"""Telling a data set's records from the files that describe it."""

import json
from pathlib import Path

from fourworld._families.errors import InputError
from fourworld._families.files import read_text, visible_files
from fourworld._families.records.documents import DOCUMENTS
from fourworld._families.records.formats import READERS, format_of
from fourworld._families.records.skipped import Tally

DESCRIPTIONS = ("readme", "license", "licence")
METADATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dataset-metadata.json")
MAX_STATE_BYTES = 2**24


def data_files(folder: Path, skipped: Tally, *, with_hidden: bool = False) -> list[Path]:
    files = visible_files(folder, skipped.add_file, with_hidden=with_hidden)
    extras = {file for file in files if file.name.lower() in METADATA or _is_marker(file)}
    extras |= _descriptions(files)

    states = [file for file in files if file.name == "state.json" and file.with_name(METADATA[0]).is_file()]
    for state in states:
        shards = _saved_shards(state)
        # Dataset.map leaves its cache in the folder, with the same records again.
        extras |= {state} | (set(state.parent.glob("*.arrow")) - shards)
        if len(states) > 1:
            skipped.add_file("the splits of a saved data set were read as one collection", state.parent)

    for file in sorted(extras):
        skipped.add_file("files that accompany a data set, and are not its records, were skipped", file)
    return [file for file in files if file not in extras]


def _is_marker(file: Path) -> bool:
    """Such as the _SUCCESS and _metadata that Spark writes."""
    return file.name.startswith("_") and not file.suffix


def _descriptions(files: list[Path]) -> set[Path]:
    """A README among documents of its own format is one of them, and so is a folder of nothing but READMEs."""
    named = {file for file in files if file.stem.lower() in DESCRIPTIONS and format_of(file) in ("", *DOCUMENTS)}
    formats = {format_of(file) for file in files if file not in named} or READERS.keys()
    return {file for file in named if format_of(file) not in formats or not file.suffix}


def _saved_shards(state: Path) -> set[Path]:
    """The files of a data set that `save_to_disk` wrote."""
    try:
        entries = json.loads(read_text(state, MAX_STATE_BYTES))["_data_files"]
        shards = {state.with_name(entry["filename"]) for entry in entries}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{state}: does not list the data set's files ({error}). Save the data set again.") from error
    for shard in sorted(shards):
        if not shard.is_file() or not shard.stat().st_size:
            raise InputError(f"{shard}: is missing or empty, and {state.name} lists it. Copy the data set again.")
    return shards
