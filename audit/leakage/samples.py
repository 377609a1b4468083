"""The members and non-members of each task, as its model reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from audit.claims.classifier.media import MEDIA
from audit.claims.exchange import check_vocabulary, vocabulary_sha256
from audit.frozen import Exhibit, Notice
from audit.scores.catalogue import readings
from audit.scores.readers import Subject
from families.errors import InputError
from families.image_search import mine_images
from families.miner import Family, mine_tokens
from families.records import Fields, read_records
from families.records.images import ImageRecord
from families.shingles import Tokens
from shadows.jobs import Job
from shadows.models.source import ModelSource, find_model
from shadows.models.tokenizer import Tokenizer, has_tokenizer
from shadows.observations import QuerySet
from shadows.recipe import Recipe
from shadows.tasks import TaskName

MAX_RECORDS = 100_000
DEFAULT_TOKENS = 512
BASELINE_SIDE = 4


@dataclass(frozen=True)
class Request:
    task: TaskName
    files: Mapping[str, str]  # "members", then "nonmembers"
    model: str
    base: str | None
    recipe: Any
    scores: Sequence[str]
    fields: Fields
    remote_code: bool


@dataclass
class Sample:
    ids: list[str]
    members: list[bool]
    subjects: list[Subject]
    families: Sequence[Family[Any]]  # their ids are places in the sample
    appearance: Any  # what a classifier without the model reads: texts, or rows of numbers
    model: Job
    base: Job | None
    exhibits: list[Exhibit]
    notices: list[Notice] = field(default_factory=list)


def _check_size(count: int, request: Request) -> None:
    if count > MAX_RECORDS:
        raise InputError(
            f"{request.files['members']}: with the non-members, over {MAX_RECORDS:,} records. Sample them."
        )


def tokenizer_of(model: ModelSource, base: ModelSource | None) -> Tokenizer:
    return Tokenizer.of(model if base is None or has_tokenizer(model.folder) else base)


def _tested_length(recipe: Recipe, source: ModelSource) -> int:
    from shadows.models.loading import context_tokens

    if "max_tokens" in recipe.model_fields_set:
        return recipe.max_tokens
    return min(DEFAULT_TOKENS, context_tokens(source) or DEFAULT_TOKENS)


def _language_model(request: Request) -> Sample:
    from shadows.models.loading import check_fits

    records = {role: read_records(Path(name), request.fields, MAX_RECORDS) for role, name in request.files.items()}
    _check_size(sum(map(len, records.values())), request)
    model, base = (
        find_model(name, request.task, request.remote_code) if name else None for name in (request.model, request.base)
    )
    assert model
    tokenizer, length = tokenizer_of(model, base), _tested_length(request.recipe, model)
    if base:
        check_vocabulary(model, base.name, vocabulary_sha256(Tokenizer.of(base)))
    every = [(record, role == "members") for role, own in records.items() for record in own]
    whole = tokenizer([record.text for record, _ in every])
    kept = [number for number, tokens in enumerate(whole) if len(tokenizer.frame.inner(tokens)) > 1]
    tokens = [tokenizer.frame.cut(whole[number], length) for number in kept]
    texts = [
        every[n][0].text if own == whole[n] else tokenizer.decode(own) for n, own in zip(kept, tokens, strict=True)
    ]
    lowered: list[Tokens] = []
    if "lowercase" in request.scores:
        found = (tokenizer.frame.cut(own, length) for own in tokenizer([text.lower() for text in texts]))
        lowered = [lower if len(lower) > 1 else own for lower, own in zip(found, tokens, strict=True)]
    for source in filter(None, (model, base)):
        check_fits(source, length, 1 + max(map(max, tokens), default=0))
    # Records of like length share a batch.
    queries = tuple(sorted(set(tokens), key=lambda own: (len(own), own)))
    asked = QuerySet(queries, "min_k_plus_plus" in request.scores, readings(request.task, request.scores))
    with_lowered, cut = asked.extended(lowered), sum(len(own) > length for own in whole)
    counts = {
        "records-cut": (cut, f"are longer than {length} tokens, and are cut there. A recipe's max_tokens sets that"),
        "records-too-short": (len(every) - len(kept), "have under two tokens, and are left out"),
    }
    return Sample(
        ids=[every[number][0].id for number in kept],
        members=[every[number][1] for number in kept],
        subjects=[
            Subject(text=text, query=asked.index[own], lowercase=with_lowered.index[lowered[n]] if lowered else None)
            for n, (text, own) in enumerate(zip(texts, tokens, strict=True))
        ],
        families=mine_tokens(tokens),
        appearance=texts,
        model=Job(model, with_lowered),
        base=Job(base, replace(asked, moments=False)) if base else None,
        exhibits=[
            *(Exhibit(role=r, name=s.name, sha256=s.sha256) for r, s in (("model", model), ("base model", base)) if s),
            *(Exhibit.of(role, request.files[role], own) for role, own in records.items()),
        ],
        notices=[
            Notice(kind=kind, message=f"{count} records {text}.") for kind, (count, text) in counts.items() if count
        ],
    )


def _classifier(request: Request) -> Sample:
    if request.task == "image_classifier" and request.base is None:
        raise InputError("Give --base, the classifier's architecture, such as resnet18.")
    medium = MEDIA[request.task](
        request.files, request.base or request.model, request.model, [request.recipe], request.fields
    )
    items = [(item, role == "members") for role in request.files for item in medium.items[role]]
    _check_size(len(items), request)
    examples = [item.example for item, _ in items]
    asked = QuerySet.of(examples)
    job, exhibit = medium.audited(request.model, asked, request.recipe)
    if request.task == "image_classifier":
        texts = [""] * len(items)
        families: Sequence[Family[Any]] = mine_images(
            ImageRecord(str(n), own.content, "", "") for n, own in enumerate(examples)
        )
        small = [own.content.fitted(BASELINE_SIDE).pixels.ravel() / 255 for own in examples]
        labels = np.unique([own.label for own in examples], return_inverse=True)[1]
        appearance: Any = np.hstack([small, labels[:, None] == np.arange(labels.max() + 1)])
    else:
        appearance = texts = [medium.show(own.content)["text"] for own in examples]
        families = mine_tokens([own.content for own in examples])
    cut = sum(bool(item.rest) for item, _ in items)
    return Sample(
        ids=[item.id for item, _ in items],
        members=[member for _, member in items],
        subjects=[Subject(query=asked.index[e], label=e.label, text=t) for e, t in zip(examples, texts, strict=True)],
        families=families,
        appearance=appearance,
        model=job,
        base=None,
        exhibits=[exhibit, *medium.exhibits],
        notices=[Notice(kind="records-cut", message=f"{cut} records are cut at the recipe's max_tokens.")] * bool(cut),
    )


def read_sample(request: Request) -> Sample:
    return _classifier(request) if request.task in MEDIA else _language_model(request)
