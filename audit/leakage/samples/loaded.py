"""Models that the caller has already loaded."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples import language
from fourworld._audit.leakage.samples.base import Sample
from fourworld._audit.runs.frozen import Exhibit
from fourworld._families.errors import InputError
from fourworld._families.memory import path_name
from fourworld._families.records.memory import is_instance
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import SETTINGS_FILES, model_folder
from fourworld._shadows.models.tokenizer import Tokenizer, has_tokenizer

GIVE_A_TOKENIZER = "A model is loaded, and its tokenizer is not known. Give that as `tokenizer`."


def name_in_memory(model: object) -> str:
    return f"<{type(model).__name__} in memory>"


def is_module(model: object) -> bool:
    return is_instance(model, "torch.nn", "Module")


def is_stock(model: object) -> bool:
    """A subclass may have a `forward` of its own, which its saved files would lose."""
    return hasattr(model, "save_pretrained") and type(model).__module__.startswith(("transformers.", "peft."))


def _origin_of_tokenizer(model: Any) -> str | None:
    """Where the model was loaded from, if a tokenizer lies there."""
    name = str(getattr(model, "name_or_path", ""))
    try:
        return name if name and has_tokenizer(model_folder(name, SETTINGS_FILES)) else None
    except InputError:
        return None


def _tokenizer(given: Given) -> Any:
    """The transformers tokenizer that was given, or else that of the model's or the base's origin."""
    if hasattr(given.tokenizer, "save_pretrained"):
        return given.tokenizer
    if given.tokenizer is not None:
        name = path_name(given.tokenizer, "tokenizer", "Give a tokenizer of transformers, or its folder or name.")
    elif origin := _origin_of_tokenizer(given.model) or _origin_of_tokenizer(given.base):
        name = origin
    elif isinstance(given.base, str | Path):
        name = str(given.base)
    else:
        raise InputError(GIVE_A_TOKENIZER)
    return Tokenizer(name, given.trust.code).pretrained


def saved(given: Given, scratch: Path) -> tuple[Given, dict[str, str]]:
    """With each stock model saved, so that it is read, hashed and probed as any other. Also their names, by folder."""
    stock = {role: model for role, model in (("model", given.model), ("base", given.base)) if is_stock(model)}
    folders = {role: str(scratch / f"{role} in memory") for role in stock}
    if stock:
        given.check_text_count()
        tokenizer = _tokenizer(given)
        for role, model in stock.items():
            model.save_pretrained(folders[role])
            tokenizer.save_pretrained(folders[role])
    names = {folders[role]: name_in_memory(model) for role, model in stock.items()}
    return replace(given, model=folders.get("model", given.model), base=folders.get("base", given.base)), names


def renamed(sample: Sample, names: dict[str, str]) -> Sample:
    """The folders of `saved` are gone after the run, so no report names them."""
    exhibits, notices = sample.exhibits, sample.notices
    for folder, name in names.items():
        exhibits = [
            one.model_copy(update={"name": name, "path": None}) if one.name == folder else one for one in exhibits
        ]
        notices = [one.model_copy(update={"message": one.message.replace(folder, name)}) for one in notices]
    return replace(sample, exhibits=exhibits, notices=notices)


def own_language_model(given: Given, scratch: Path) -> Sample:
    from fourworld._audit.leakage.samples.modules import LanguageModule

    _tokenizer(given).save_pretrained(scratch / "tokenizer")
    tokenizer = Tokenizer(str(scratch / "tokenizer"), given.trust.code)
    source = LanguageModule.of(given.model, name_in_memory(given.model))
    lacking = {"probe": "reads the layers of a transformers model, and `model` is a module of your own."}
    sample = language.without_files(given, tokenizer, lambda asked: Job(source, asked), lacking)
    exhibit = Exhibit(role="model", name=source.name, sha256=source.key)
    return replace(sample, exhibits=[exhibit, *sample.exhibits], in_process=True)
