"""(X, y) pairs, for any classifier with `predict_proba` and for a torch module that returns logits."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourworld._audit.leakage.attacks import ANY_CLASSIFIER, LABEL_ONLY
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.leakage.samples.features import Array, Features, Strings, features_of
from fourworld._audit.leakage.samples.loaded import name_in_memory
from fourworld._audit.leakage.samples.probabilities import as_logits, first_improper
from fourworld._audit.runs.frozen import Exhibit
from fourworld._audit.runs.runner import Runner
from fourworld._audit.scores.readers import Subject
from fourworld._families.errors import InputError
from fourworld._shadows.design import generator
from fourworld._shadows.observations import Arrays
from fourworld._shadows.store import checksum

VIEW_SHARES = np.linspace(0.05, 0.5, 16)  # of a row that is changed, in each query of the label-only attack
MAX_CLASSES_WITH_VIEWS = 100  # with more, their answers take too much room to be stored unasked
MODULE_BATCH_ROWS = 256
_OF_MODULES = "A classifier takes a batch of the rows of X, and returns (rows, classes) logits."


def is_pair(given: object) -> bool:
    """Two records in a list are strings or dicts, which no X is."""
    return isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], str | dict)


def _pair(given: Any, role: str) -> tuple[Features, list[Any]]:
    if not is_pair(given):
        raise InputError(f"`{role}` is of type {type(given).__name__}. With this model, give it as a pair (X, y).")
    features = features_of(given[0], role)
    labels = np.asarray(given[1].tolist() if hasattr(given[1], "tolist") else given[1], dtype=object)
    if labels.shape not in ((len(features),), (len(features), 1)):
        raise InputError(
            f"`{role}`: X has {len(features):,} rows, and y the shape {labels.shape}. Give one label a row."
        )
    if not len(features):
        raise InputError(f"`{role}`: has no rows. Give some.")
    return features, labels.ravel().tolist()


def _module_logits(module: Any, features: Features) -> np.ndarray:
    from fourworld._audit.leakage.samples.modules import logits_of

    if not isinstance(features, Array) or features.values.dtype == object:
        raise InputError("`members`: a torch module takes X as a tensor or an array of numbers. Give one.")
    batches = np.split(features.values, range(MODULE_BATCH_ROWS, len(features), MODULE_BATCH_ROWS))
    logits = np.concatenate([logits_of(module, batch, _OF_MODULES).cpu().numpy() for batch in batches])
    if not np.isfinite(logits).all():
        raise InputError("`model`: gives logits that are not finite. Check that its training did not diverge.")
    return logits


def _probabilities(model: Any, features: Features) -> np.ndarray:
    try:
        return np.asarray(model.predict_proba(features.values), dtype=float)
    except Exception as error:
        raise InputError(
            f"`model`: predict_proba failed ({error!r}). Give a fitted model, and X as it takes it."
        ) from error


def _logits(model: Any, features: Features) -> np.ndarray:
    has_probabilities = hasattr(model, "predict_proba")
    answers = _probabilities(model, features) if has_probabilities else _module_logits(model, features)
    if answers.ndim != 2 or len(answers) != len(features) or answers.shape[1] < 2:
        raise InputError(
            f"`model`: gave an answer of shape {answers.shape} for {len(features):,} rows. It must have a column for "
            "each of two or more classes."
        )
    if has_probabilities and (row := first_improper(answers)) is not None:
        raise InputError(f"`model`: predict_proba gave {answers[row].tolist()[:8]}. Give probabilities that sum to 1.")
    return as_logits(answers) if has_probabilities else answers


def _classes(model: Any, columns: int) -> list[Any]:
    """In the order of the model's columns."""
    classes = np.asarray(getattr(model, "classes_", range(columns))).tolist()
    if len(classes) != columns:
        raise InputError(f"`model`: has {len(classes)} classes_, and gives {columns} columns. Give one for each.")
    return classes


def _numbers(labels: Sequence[Any], classes: Sequence[Any], role: str) -> np.ndarray:
    number_of = {name: number for number, name in enumerate(classes)}
    for place, label in enumerate(labels):
        if not isinstance(label, str | int | float | np.generic) or label not in number_of:
            raise InputError(
                f"`{role}`, row {place}: the label {label!r} is none of the model's classes, such as {classes[:8]}. "
                "Give y as the model was fitted on it."
            )
    return np.array([number_of[label] for label in labels])


def _exhibit(role: str, features: Features, labels: np.ndarray) -> Exhibit:
    fingerprint = hashlib.sha256(labels.tobytes())
    for content in features.contents():
        fingerprint.update(content)
    return Exhibit(role=role, name=f"<{role} in memory>", sha256=fingerprint.hexdigest(), records=len(features))


def from_pairs(given: Given) -> Sample:
    given.refuse("with (X, y) pairs", "base", "tokenizer", "corpus", "recipe")
    model, pairs = given.model, {role: _pair(given, role) for role, given in given.sides.items()}
    given.check_count((f"`{role}`", labels) for role, (_, labels) in pairs.items())
    inside, outside = (features for features, _ in pairs.values())
    if type(inside) is not type(outside) or inside.columns != outside.columns:
        raise InputError("`nonmembers`: its X is not of the same type, or has other columns, than the members'.")
    classes = _classes(model, _logits(model, inside.take([0, len(inside) - 1])).shape[1])
    impossible = {} if inside.CAN_BE_CHANGED else {LABEL_ONLY: "cannot change a sparse matrix. Give a dense one."}
    costly = [LABEL_ONLY] if len(classes) > MAX_CLASSES_WITH_VIEWS or not hasattr(model, "predict_proba") else []
    scores = given.attacks(ANY_CLASSIFIER, impossible, costly)

    ids, drawn, numbers, exhibits = [], [], [], []
    tested_places, sampling = given.drawn([len(inside), len(outside)], [inside.contents(), outside.contents()])
    for (role, (features, given_labels)), places in zip(pairs.items(), tested_places, strict=True):
        names, every_number = features.ids(), _numbers(given_labels, classes, role)
        ids += [names[place] for place in places]
        drawn.append(features.take(places))
        numbers.append(every_number[places])
        exhibits.append(_exhibit(role, features, every_number))
    tested, labels = drawn[0].joined(drawn[1]), np.concatenate(numbers)
    shares, count = VIEW_SHARES if LABEL_ONLY in scores else VIEW_SHARES[:0], len(tested)

    def ask(runner: Runner) -> tuple[Arrays, Exhibit]:
        rng, answers = generator(0, "views"), [_logits(model, tested)]
        answers += [_logits(model, tested.changed(share, rng)) for share in shares]
        arrays = {"logits": np.concatenate(answers)}
        return arrays, Exhibit(role="audited model", name=name_in_memory(model), sha256=checksum("asked", arrays))

    texts = tested.values if isinstance(tested, Strings) else [""] * count
    queries = count * (1 + len(shares))
    return Sample(
        task=ANY_CLASSIFIER,
        scores=scores,
        ids=ids,
        members=[place < len(drawn[0]) for place in range(count)],
        subjects=[
            Subject(query=place, label=label, text=texts[place], views=tuple(range(place + count, queries, count)))
            for place, label in enumerate(labels.tolist())
        ],
        families=tested.families(),
        appearance=tested.appearance(labels),
        model=Direct(ask, [f"The model is asked about {queries:,} rows. Their time is not estimated."]),
        classes=tuple(map(str, classes)),
        exhibits=exhibits,
        notices=sampling,
    )
