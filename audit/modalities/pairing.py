"""Whether a model and the base that is named belong together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fourworld._audit.runs.frozen import Frozen, Notice
from fourworld._families.errors import InputError
from fourworld._families.shingles import Tokens
from fourworld._shadows.checkpoint import contradictions, not_imitated
from fourworld._shadows.design import digest
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.models.tokenizer import Tokenizer, has_tokenizer
from fourworld._shadows.recipe import OBJECTIVE, Recipe, Training

SHOWN_TOKENS = 8
SAMPLE_TEXT = "The Café's 2,048 ﬁles —\n\n  “quoted”."  # it shows added special tokens, spacing and normalisation


class Vocabulary(Frozen):
    """A tokenizer's. Special tokens are left out of the hash: a new pad token changes no record's tokens."""

    size: int
    sha256: str
    # A query file of format 1 has neither of these.
    sample: tuple[int, ...] | None = None  # how it reads `SAMPLE_TEXT`
    template_sha256: str | None = None


def _plain_tokens(tokenizer: Tokenizer) -> dict[str, int]:
    special = tokenizer.special_tokens | set(tokenizer.pretrained.all_special_ids)
    return {token: number for token, number in tokenizer.vocabulary().items() if number not in special}


def vocabulary_of(tokenizer: Tokenizer) -> Vocabulary:
    return Vocabulary(
        size=len(tokenizer.vocabulary()),
        sha256=digest(_plain_tokens(tokenizer)),
        sample=tokenizer([SAMPLE_TEXT])[0],
        template_sha256=digest(tokenizer.pretrained.chat_template),
    )


def _has_own_tokenizer(model: ModelSource) -> bool:
    return has_tokenizer(model.folder) or bool(model.adapter and has_tokenizer(model.adapter))


def reading_tokenizer(model: ModelSource | None, base: ModelSource) -> Tokenizer:
    """The one that the model was trained with: its own, where it has one."""
    return Tokenizer.of(model if model and _has_own_tokenizer(model) else base)


def for_tokenizer(base: ModelSource, tokenizer: Tokenizer) -> ModelSource:
    """With a row for each token that fine-tuning added."""
    from fourworld._shadows.models.loading import embedding_rows

    rows, needed = embedding_rows(base), len(tokenizer.vocabulary())
    return replace(base, embeddings=needed) if needed > rows and tokenizer.name != base.name else base


def _differences(model: ModelSource, base: str, expected: Vocabulary) -> dict[str, str]:
    """By kind of warning, how the model's tokenizer reads otherwise. Another vocabulary is an error."""
    tokenizer = Tokenizer.of(model)
    tokens, actual = _plain_tokens(tokenizer), vocabulary_of(tokenizer)
    if digest({token: number for token, number in tokens.items() if number < expected.size}) != expected.sha256:
        raise InputError(
            f"{model.name}: its tokenizer differs from that of the base model, {base}, so the two would read "
            "other tokens. Name the model that it was fine-tuned from as --base."
        )
    differences = {}
    if added := sorted(token for token, number in tokens.items() if number >= expected.size):
        differences["added-tokens"] = f"adds tokens to its base's, such as {added[:SHOWN_TOKENS]}"
    if expected.sample is not None and actual.sample != expected.sample:
        differences["tokenizer-differs"] = "reads a text otherwise than its base's, as by adding a start token"
    elif expected.template_sha256 not in (None, actual.template_sha256):
        differences["tokenizer-differs"] = "has another chat template than its base's"
    return differences


def check_queried_vocabulary(model: ModelSource, base: str, expected: Vocabulary, *, has_prompts: bool) -> None:
    """The auditor wrote the queries without the model's tokenizer, so it must read as theirs does."""
    if not _has_own_tokenizer(model):
        return
    unchecked = {} if has_prompts else {"template_sha256": None}
    if difference := _differences(model, base, expected.model_copy(update=unchecked)).get("tokenizer-differs"):
        raise InputError(
            f"{model.name}: its tokenizer {difference}, so the queries are not what it was trained on. Send the "
            "auditor its tokenizer's files. They put them into a copy of the base's folder, and write the queries anew."
        )


def check_reads(model: ModelSource, queries: Sequence[Tokens]) -> None:
    from fourworld._shadows.models.loading import check_fits

    check_fits(model, max(map(len, queries)), 1 + max(map(max, queries)))


def check_pair(model: ModelSource, base: ModelSource) -> list[Notice]:
    from fourworld._shadows.models.lineage import doubt

    notices = []
    if _has_own_tokenizer(model):
        for kind, difference in _differences(model, base.name, vocabulary_of(Tokenizer.of(base))).items():
            message = f"The model's tokenizer {difference}. Every model here reads records by the model's."
            notices.append(Notice(kind=kind, message=message))
    else:
        notices.append(Notice(kind="no-tokenizer", message="The model has no tokenizer files. Its base's is assumed."))
    if model.sha256 == base.sha256:
        notices.append(Notice(kind="model-is-base", message="The model and its base are the same files."))
    if reason := doubt(model, base):
        message = f"{base.name} is probably not the base of {model.name}: {reason}. Check --base."
        notices.append(Notice(kind="base-mismatch", message=message))
    return notices


def check_imitation(checkpoint: str | None, recipes: Sequence[Training]) -> list[Notice]:
    """For an audit with shadows: what they cannot imitate, by the recipes and by the model's own files."""
    text_recipes = [recipe for recipe in recipes if isinstance(recipe, Recipe)]
    departures: dict[str, str] = {}
    for recipe in text_recipes:
        departures |= recipe.not_imitated or {}
    if checkpoint and (text_recipes or Path(checkpoint).is_dir()):  # any other model may be a file, or in memory
        departures |= not_imitated(checkpoint)
    if OBJECTIVE in departures:
        raise InputError(
            f"{checkpoint or 'The recipe'}: {departures[OBJECTIVE]} Shadows imitate supervised training only, so "
            "their error rates would not be this model's. Audit it without them, by --shadows 0."
        )
    return [
        Notice(kind="recipe-not-imitated", message=f"The shadows do not imitate this part of the training: {sentence}")
        for sentence in departures.values()
    ]


def check_recipes(model: ModelSource, recipes: Sequence[Recipe]) -> list[Notice]:
    """Against what the checkpoint's own files say."""
    sentences = contradictions(model.name, recipes, str(model.folder))
    if sentences and not recipes[0].model_fields_set:
        sentences = ["No recipe was given, but the model's own files state one. `fourworld recipe` writes it out."]
    notices = [Notice(kind="recipe-contradicted", message=sentence) for sentence in sentences]
    if model.adapter and not any(recipe.lora for recipe in recipes):
        message = "The model is a LoRA adapter, and its shadows train every weight. Add lora to the recipe."
        notices.append(Notice(kind="recipe-lacks-lora", message=message))
    return notices


def obstacle_to_reading(model: ModelSource, base: ModelSource) -> str | None:
    """Why the one's weights cannot be read against the other's."""
    from fourworld._shadows.reader.sizing import is_built_as

    if model.sha256 == base.sha256:
        return "the model is its base"
    return None if is_built_as(model, base) else "the model is not built as its base is"
