"""Texts and conversations, as a language model reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from fourworld._audit.leakage.attacks import without_probe
from fourworld._audit.leakage.extraction import continuation_of, spans_of
from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.personal import personal_data, place_of
from fourworld._audit.leakage.results import COMPLETION, FIELD
from fourworld._audit.leakage.samples.base import Asking, Language, Sample, counting
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.pairing import obstacle_to_reading
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.runs.exhibits import model_exhibit, records_exhibit
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._audit.scores.readers import Subject
from fourworld._audit.tasks import task_named
from fourworld._families.errors import InputError
from fourworld._families.miner import mine_tokens
from fourworld._families.records import Record, read_records, records_sha256
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import digest
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource, find_base
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet, WeightQuery
from fourworld._shadows.reading import first_passages
from fourworld._shadows.recipe import Recipe

DEFAULT_TOKENS = 512


@dataclass(frozen=True)
class _Reading:
    """The records, and the models that read them."""

    records: Mapping[str, Sequence[Record]]
    tokenizer: Tokenizer
    model: ModelSource | None  # where it has files
    base: ModelSource | None
    exhibits: list[Exhibit]
    notices: list[Notice]


def _attacks(given: Given, task: str, lacking: Mapping[str, str]) -> list[str]:
    scores = given.attacks(task, lacking)
    if given.corpus is not None and not (given.recipe and set(LEARNED) & set(scores)):
        raise InputError("--corpus is for shadow transfer, which needs a diffusion LM, --base, --recipe and xgboost.")
    return scores


def _weight_query(rows: Sequence[Row], base: ModelSource) -> WeightQuery:
    """The records are one another's reference. It is drawn without regard to membership."""
    from fourworld._shadows.reader.sizing import size_of

    drawn = sorted(rows, key=lambda row: digest(row.tokens))
    return replace(WeightQuery.drawn_from(drawn, size_of(base).reference_tokens), crossed=True)


def from_files(given: Given, inputs: Inputs) -> Sample:
    """Of a model that has files."""
    scores = _attacks(given, inputs.task, {})
    given.check_text_count()
    texts = Texts(inputs)
    model, base = texts.model, texts.base if inputs.base else None
    assert model
    exhibits = [model_exhibit("model", model), *texts.exhibits]
    if "corpus" in inputs.files:
        exhibits[-1] = exhibits[-1].model_copy(update={"role": "shadows' corpus"})
    notices = list(texts.notices)
    if base and "probe" in scores and (obstacle := obstacle_to_reading(model, base)):
        scores, notice = without_probe(scores, obstacle)
        notices.append(notice)
    reading = _Reading(texts.records, texts.tokenizer, model, base, exhibits, notices)
    probed_against = base if "probe" in scores else None
    sample = _sample(given, inputs, scores, reading, lambda asked: Job(model, asked, base=probed_against))
    return replace(sample, texts=texts if "corpus" in inputs.files else None)


def without_files(given: Given, tokenizer: Tokenizer, asking: Asking, lacking: Mapping[str, str]) -> Sample:
    """Of a causal LM that can only be run. `lacking` gives the reason for each attack that this access lacks."""
    inputs = given.inputs(task_named("causal_lm"))
    scores = _attacks(given, inputs.task, lacking)
    given.check_text_count()
    by_role = {role: read_records(file, given.fields) for role, file in inputs.files.items()}
    base = find_base(given.base, trust=given.trust) if given.base else None
    exhibits = [model_exhibit("base model", base)] if base else []
    for role, records in by_role.items():
        exhibits.append(records_exhibit(role, inputs.files[role], records_sha256(records), len(records)))
    return _sample(given, inputs, scores, _Reading(by_role, tokenizer, None, base, exhibits, []), asking)


def _tested_length(recipe: Recipe, source: ModelSource | None) -> int:
    from fourworld._shadows.models.loading import context_tokens

    if "max_tokens" in recipe.model_fields_set:
        return recipe.max_tokens
    return min(DEFAULT_TOKENS, (source and context_tokens(source)) or DEFAULT_TOKENS)


def _with_extraction(sample: Sample, given: Given, records: Sequence[Record], reading: _Reading) -> Sample:
    """Only a causal LM's files give the likeliest tokens. Any other model's answers on the records serve instead."""
    assert sample.language
    personal = personal_data(records, given.personal_fields, given.phone_regions)
    rows = [sample.language.rows.get(one.tokens) or Row.of(one.tokens) for one in sample.subjects]
    spans = [tuple(spans_of(row, values, reading.tokenizer.decode)) for row, values in zip(rows, personal, strict=True)]
    kinds = {span.kind for of_record in spans for span in of_record}
    for name in given.personal_fields:
        if FIELD + name not in kinds:
            raise InputError(
                f"--personal-field {name}: no record has such a field, with a value that stands in its text after the "
                "first word. Check the name."
            )
    untested = sum(
        len(values) > sum(span.kind != COMPLETION for span in of_record)
        for values, of_record in zip(personal, spans, strict=True)
    )
    if untested:
        message = (
            f"In {untested:,} of the records some personal data was not sought, since it opens the text or lies "
            "outside the part that is tested."
        )
        sample.notices.append(Notice(kind="personal-data-untested", message=message))

    # The hash of a phone number or a name could be undone by trying them all.
    telling = [place for place, values in enumerate(personal) if any(place_of(v, sample.ids[place]) for v in values)]
    if telling and not given.show_text:
        numbers = {id(one): number for side in reading.records.values() for number, one in enumerate(side, start=1)}
        for place in telling:
            sample.ids[place] = f"record no. {numbers[id(records[place])]}"
        message = (
            f"For {len(telling):,} of the records the id holds personal data. Their numbers in the files stand in."
        )
        sample.notices.append(Notice(kind="ids-numbered", message=message))

    asked = [continuation_of(span, row) for row, of_record in zip(rows, spans, strict=True) for span in of_record]
    can_continue = reading.model and reading.tokenizer.decoder_start is None
    return replace(sample, spans=spans, continuations=asked if can_continue else ())


def _sample(given: Given, inputs: Inputs, scores: list[str], reading: _Reading, asking: Asking) -> Sample:
    from fourworld._shadows.models.loading import check_fits

    records, members, sampling = given.joined(reading.records, lambda record: record.text)
    length = _tested_length(inputs.recipes[0], reading.model or reading.base)
    recipe = inputs.recipes[0].model_copy(update={"max_tokens": length})
    read = first_passages(records, reading.tokenizer, recipe, inputs.task)
    tokenizer, rows = read.tokenizer, list(read.rows.values())

    is_kept = [len(tokenizer.frame.inner(passage)) > 1 for passage in read.texts]
    passages = list(compress(read.texts, is_kept))
    texts = [
        tokenizer.decode(passage) if is_cut or rows else record.text
        for record, passage, is_cut in compress(zip(records, read.texts, read.is_cut, strict=True), is_kept)
    ]
    lowered: list[Tokens] = []
    if "lowercase" in scores:
        for passage, whole in zip(passages, tokenizer([text.lower() for text in texts]), strict=True):
            lower = tokenizer.frame.cut(whole, length)
            if len(lower) < 2:
                lower = passage
            if read.rows:
                rows.append(read.rows[passage].reworded(lower)[:length])
                lower = rows[-1].text
            lowered.append(lower)
    highest_token = max(map(max, [*passages, *(row.tokens for row in rows if row)]), default=0)
    for source in filter(None, (reading.model, reading.base)):
        check_fits(source, length, 1 + highest_token)

    queries = tuple(sorted(set(passages), key=lambda passage: (len(passage), passage)))
    asked = QuerySet(queries, "min_k_plus_plus" in scores, task_named(inputs.task).scores.passes(scores))
    of_model = asked.extended(lowered).within(rows)
    if reading.base and "probe" in scores:
        of_model = replace(of_model, weights=_weight_query(asked.within(rows).rows, reading.base))
    too_long = f"are longer than {length} tokens, and are cut there. A recipe's max_tokens sets that"
    sample = Sample(
        task=inputs.task,
        scores=scores,
        ids=[record.id for record in compress(records, is_kept)],
        members=list(compress(members, is_kept)),
        subjects=[
            Subject(
                text=text,
                tokens=passage,
                query=asked.index[passage],
                lowercase=of_model.index[lowered[n]] if lowered else None,
            )
            for n, (text, passage) in enumerate(zip(texts, passages, strict=True))
        ],
        families=mine_tokens(passages),
        appearance=texts,
        model=asking(of_model),
        base=Job(reading.base, replace(asked, moments=False).within(rows)) if reading.base else None,
        language=Language(tokenizer, read.rows, reading.model or reading.base, asked, asking),
        exhibits=reading.exhibits,
        notices=[
            *reading.notices,
            *sampling,
            *counting("records-cut", sum(read.is_cut), too_long),
            *counting("records-too-short", is_kept.count(False), "have under two tokens, and are left out"),
        ],
    )
    if inputs.task != "causal_lm":
        return sample
    return _with_extraction(sample, given, list(compress(records, is_kept)), reading)
