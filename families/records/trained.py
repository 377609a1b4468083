"""The fields that trainers learn from. A record for a model holds each of them, or its row is refused."""

from collections.abc import Iterator, Mapping
from typing import Any

from fourworld._families.errors import InputError
from fourworld._families.records.chat import SYSTEM_FIELDS, Completion, Parts, row_of

_PREFERENCES = ("chosen", "rejected", "chosen_response", "rejected_response")
_MEDIA = ("images", "image", "videos", "video", "audios", "audio")
_TOKENS = ("input_ids", "completion_mask", "assistant_masks", "loss_mask")
_QUESTIONS, _ANSWERS = ("instruction", "input", "prompt"), ("output", "response", "completion", "completions")
_TURNS = ("messages", "conversations", "reasoning", "reasoning_content", "thinking", "tool_calls")
_SETTINGS = (*SYSTEM_FIELDS, "history", "tools", "functions", "documents", "chat_template_kwargs")
TRAINED_FIELDS = (*_PREFERENCES, *_MEDIA, *_TOKENS, *_QUESTIONS, *_ANSWERS, *_TURNS, *_SETTINGS)
_REMEDIES = {
    **dict.fromkeys(
        _PREFERENCES, "Preference training is not supported. To test one answer, name it with --text-field"
    ),
    **dict.fromkeys(_MEDIA, "Only text can be tested"),
    **dict.fromkeys(_TOKENS, "Give the row before it was tokenized, and set the recipe's `loss`"),
}
_AS_TRAINED = "Write the row as it was trained on: as a 'text', as 'messages', or as a 'prompt' and a 'completion'"
_LABELS = ("role", "from", "type")  # keys whose values a template does not print as they are
_EMPTY: tuple[Any, ...] = (None, "", [], {}, "[]", "{}")  # a table's cell holds a list or an object as JSON


def is_filled(value: Any) -> bool:
    return value not in _EMPTY and value == value  # pandas writes a missing value as NaN


def check_nothing_dropped(row: Mapping[str, Any], content: Parts | str, where: str) -> None:
    """`content` is what was read from the row, whose names are in lower case."""
    read = _fields_read(row, content)
    for name in filter(row.__contains__, TRAINED_FIELDS):
        if name not in read and is_filled(row[name]) and not _is_repeated(row, name, content):
            raise InputError(
                f"{where}: trainers learn from {name!r}, and it would be left out. "
                f"{_REMEDIES.get(name, _AS_TRAINED)}. If the trainer did not read that field, delete it."
            )
    is_pair = "completion" in read
    if (is_pair and str(row.get("label")).lower() == "false") or str(row.get("kto_tag")).lower() == "false":
        name = "kto_tag" if "kto_tag" in row else "label"
        raise InputError(
            f"{where}: its {name!r} is false, so the model was trained away from this answer, which is not "
            "supported. Delete such rows."
        )


def _fields_read(row: Mapping[str, Any], content: Parts | str) -> set[str]:
    """With those that mean nothing to a trainer beside such content, as an article's picture does."""
    if isinstance(content, str):
        return {*_MEDIA, *_SETTINGS}
    if isinstance(content, Completion):
        return {"prompt", "completion"}
    if content.prompt_turns is not None:
        return {"prompt", "completion", "tools", "chat_template_kwargs"}
    turns = "conversations" if is_filled(row.get("conversations")) else "messages"
    return {turns, "tools", "chat_template_kwargs"}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in _LABELS]
    if isinstance(value, list):
        for inner in value:
            yield from _leaves(inner)
    elif value is not None:
        yield value


def _is_repeated(row: Mapping[str, Any], name: str, content: Parts | str) -> bool:
    """Whether the content has all of the field's text, as when a row keeps the fields that its text was made from."""
    has_question = any(is_filled(row.get(question)) for question in _QUESTIONS)
    if name in _REMEDIES or (name in _ANSWERS and isinstance(content, str) and not has_question):
        return False  # a short answer may stand in its own question, as in "Yes or no?"
    whole = content if isinstance(content, str) else " ".join(map(str, _leaves(row_of(content))))
    whole = " ".join(whole.split())
    return all(isinstance(leaf, str) and " ".join(leaf.split()) in whole for leaf in _leaves(row[name]))
