"""The folder that a model's name stands for: one on this machine, or a repository on the Hugging Face hub."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from fourworld._families.errors import InputError

_REMEDY = "Give a folder written by save_pretrained, or a name on the Hugging Face hub."
# A cached copy that lacks one of these would be another model, or would read text differently. It may lack the rest,
# since transformers downloads only what it needs.
_INDISPENSABLE = (
    *("config.json", "model.safetensors*", "model-*.safetensors", "pytorch_model*.bin", "adapter_*"),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "training_args.bin", "trainer_state.json"),
)
_ROUNDING = re.compile(r":((?:nf4|fp4)(?:-double)?|int8)$")


class Name(NamedTuple):
    place: str  # a folder, or a repository
    gguf_file: str = ""  # from PLACE/FILE.gguf
    rounding: str = ""  # from PLACE:nf4, which stands for the weights as bitsandbytes rounds them


def split_name(name: str) -> Name:
    if name.lower().endswith(".gguf") and not os.path.isdir(name):  # noqa: PTH112, which raises no error
        place, file = os.path.split(name)
        return Name(place or ".", gguf_file=file)
    if match := _ROUNDING.search(name):
        return Name(name[: match.start()], rounding=match[1])
    return Name(name)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _explain(name: str, error: Exception) -> str:
    from huggingface_hub import errors, is_offline_mode

    if isinstance(error, errors.GatedRepoError):
        return (
            f"{name}: is gated on the hub. Accept its terms on its page there, and log in with `hf auth login` or "
            "set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name}: is no folder, and the hub did not give it (it has no such revision). Check what follows the @."
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{name}: is no folder, and the hub did not give it (it has no such model, or a private one). {_REMEDY} "
            "For a private model, log in with `hf auth login`."
        )
    if isinstance(error, errors.HFValidationError):
        return f"{name}: is no folder, and the hub did not give it ({first_line(error)}). {_REMEDY}"
    if is_offline_mode():
        return f"{name}: is no folder, and HF_HUB_OFFLINE forbids a download. Unset it, or give a folder."
    return (
        f"{name}: is no folder, and the hub did not give it ({first_line(error.__cause__ or error)}). Check the "
        "connection and the free disk space, and run the command again: files that arrived whole are kept."
    )


def _snapshot(name: str, patterns: list[str], *, cached: bool = False) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    folder = snapshot_download(
        repository, revision=revision or None, allow_patterns=patterns, ignore_patterns=["*/*"], local_files_only=cached
    )
    return Path(folder)


def _is_wanted(file: str, patterns: list[str]) -> bool:
    return "/" not in file and any(fnmatch(file, pattern) for pattern in patterns)


def _download(name: str, patterns: list[str]) -> Path:
    """Some mirrors serve a commit's files but not its tree. A snapshot then fetches nothing, so each is asked for."""
    from huggingface_hub import HfApi, errors, hf_hub_download

    with suppress(errors.LocalEntryNotFoundError):
        _snapshot(name, patterns)
    repository, _, revision = name.partition("@")
    listing = HfApi().model_info(repository, revision=revision or None)
    for file in listing.siblings or ():
        if _is_wanted(file.rfilename, patterns):
            hf_hub_download(repository, file.rfilename, revision=listing.sha)
    return _snapshot(f"{repository}@{listing.sha}", patterns, cached=True)


def _usable_copy(name: str, patterns: list[str], failure: Exception) -> Path:
    """The cached copy, where the hub has failed and the copy has what matters."""
    from huggingface_hub import errors, get_cached_repo_tree

    try:
        return _snapshot(name, patterns, cached=True)
    except errors.IncompleteSnapshotError as incomplete:
        folder = Path(incomplete.snapshot_path)
    except (OSError, ValueError):
        raise InputError(_explain(name, failure)) from failure
    for file in get_cached_repo_tree(name.partition("@")[0], revision=folder.name):
        is_indispensable = any(fnmatch(file.path, pattern) for pattern in _INDISPENSABLE)
        if _is_wanted(file.path, patterns) and is_indispensable and not (folder / file.path).exists():
            raise InputError(f"{_explain(name, failure)} The cached copy lacks {file.path}.") from failure
    return folder


def model_folder(name: str, patterns: list[str]) -> Path:
    """A local folder, or the files that match `patterns` in a hub repository, which may be named as NAME@REVISION."""
    name = split_name(name).place
    try:
        if Path(name).is_dir():
            return Path(name).resolve()
        is_path = Path(name).exists() or Path(name).is_absolute() or name.startswith((".", "~"))
    except OSError as error:
        raise InputError(f"{name}: cannot be opened ({error.strerror}). {_REMEDY}") from error
    if is_path:
        raise InputError(f"{name}: no such model folder. {_REMEDY}")
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return _download(name, patterns)
    except Exception as error:  # the hub's client, its HTTP library and its storage client share no class of error
        return _usable_copy(name, patterns, error)
