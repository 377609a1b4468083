"""Whether a model and the base that is named belong together."""

from audit.frozen import Frozen, Notice
from families.errors import InputError
from shadows.design import digest
from shadows.models.source import ModelSource
from shadows.models.tokenizer import Tokenizer, has_tokenizer

SHOWN_TOKENS = 8


class Vocabulary(Frozen):
    """The base's. Special tokens are left out: a new pad token changes no record's tokens."""

    size: int
    sha256: str


def _plain_tokens(tokenizer: Tokenizer) -> dict[str, int]:
    added = {number for number, token in tokenizer.pretrained.added_tokens_decoder.items() if token.special}
    special = added | set(tokenizer.pretrained.all_special_ids)
    return {token: number for token, number in tokenizer.vocabulary().items() if number not in special}


def vocabulary_of(tokenizer: Tokenizer) -> Vocabulary:
    return Vocabulary(size=len(tokenizer.vocabulary()), sha256=digest(_plain_tokens(tokenizer)))


def check_vocabulary(model: ModelSource, base: str, expected: Vocabulary) -> list[Notice]:
    if not has_tokenizer(model.folder):
        return [Notice(kind="no-tokenizer", message="The model has no tokenizer files. Its base's is assumed.")]
    tokens = _plain_tokens(Tokenizer.of(model))
    if digest({token: number for token, number in tokens.items() if number < expected.size}) != expected.sha256:
        raise InputError(
            f"{model.name}: its tokenizer differs from that of the base model, {base}, so the two would read "
            "other tokens. Name the model that it was fine-tuned from as --base."
        )
    added = sorted(token for token, number in tokens.items() if number >= expected.size)
    message = (
        f"The model's tokenizer adds tokens to its base's, such as {added[:SHOWN_TOKENS]}. Records "
        "are read in the base's tokens, so one that holds any of these may leave less of a trace."
    )
    return [Notice(kind="added-tokens", message=message)] * bool(added)


def check_pair(model: ModelSource, base: ModelSource) -> list[Notice]:
    from shadows.models.lineage import doubt

    notices = check_vocabulary(model, base.name, vocabulary_of(Tokenizer.of(base)))
    if model.sha256 == base.sha256:
        notices.append(Notice(kind="model-is-base", message="The model and its base are the same files."))
    if reason := doubt(model, base):
        message = f"{base.name} is probably not the base of {model.name}: {reason}. Check --base."
        notices.append(Notice(kind="base-mismatch", message=message))
    return notices
