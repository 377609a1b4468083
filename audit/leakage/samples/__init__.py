"""The members and non-members, in whichever form they and the model were given."""

from dataclasses import replace
from pathlib import Path

from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples import labelled, language, loaded, pairs, probabilities, served
from fourworld._audit.leakage.samples.base import Sample
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.tasks import choose_task
from fourworld._families.errors import InputError
from fourworld._families.memory import path_name
from fourworld._shadows.endpoint import is_endpoint
from fourworld._shadows.models.estimators import TABLE_TASK

_GIVE_A_MODEL = "Give a folder or a name, a loaded torch module, or a fitted classifier with predict_proba."
_GIVE_A_BASE = "Give a folder or a name, or a model that transformers has loaded."


def sample_of(given: Given, scratch: Path) -> Sample:
    """Asks the model about no record yet. `scratch` must last as long as the run."""
    model = given.model
    if model is None:
        return probabilities.from_tables(given)
    if hasattr(model, "predict_proba") or (loaded.is_module(model) and pairs.is_pair(given.sides["members"])):
        return pairs.from_pairs(given)
    if not loaded.is_module(model):
        given = replace(given, model=path_name(model, "model", _GIVE_A_MODEL))
    if not (loaded.is_module(model) or loaded.is_module(given.base)):
        given.refuse("unless a model is loaded", "tokenizer")
    given, names = loaded.saved(given, scratch)
    if given.base is not None:
        given = replace(given, base=path_name(given.base, "base", _GIVE_A_BASE))
    sample = loaded.own_language_model(given, scratch) if loaded.is_module(given.model) else _named(given)
    return loaded.renamed(sample, names)


def _named(given: Given) -> Sample:
    if is_endpoint(given.model):
        return served.from_server(given)
    if given.task == TABLE_TASK:
        raise InputError(
            "`leakage` opens no pickled estimator. Give the fitted one from Python, with (X, y) pairs, or leave out "
            "--model and give tables of its probabilities."
        )
    task = choose_task(given.task, given.model, given.files["members"])
    if issubclass(task.modality, Texts):
        return language.from_files(given, given.inputs(task))
    if issubclass(task.modality, LabelledModality):
        return labelled.from_files(given, given.inputs(task), task.modality)
    raise InputError(f"`leakage` measures language models and classifiers, and not {task.name}.")
