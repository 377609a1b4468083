"""Records that have parts: a conversation, or a prompt with its completion."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from fourworld._families.errors import InputError

Message = dict[str, Any]  # a `role`, a `content` that is text, and whatever else a chat template may read


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...]
    prompt_turns: int | None = None  # where the row gave `prompt` and `completion`, how many messages the prompt has
    options: dict[str, Any] = field(default_factory=dict)  # for the template: `tools` and `chat_template_kwargs`

    @property
    def text(self) -> str:
        """What was said. A system message is most often the same in every row, so it is left out."""
        return "\n".join(message["content"] for message in self.messages if message["role"] != "system")


@dataclass(frozen=True)
class Completion:
    prompt: str
    completion: str

    @property
    def text(self) -> str:
        return self.prompt + self.completion


Parts = Conversation | Completion

PART_FIELDS = ("messages", "conversations", "prompt", "completion", "tools", "chat_template_kwargs")
SHAREGPT_KEYS = {"from": "role", "value": "content"}
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
SYSTEM_FIELDS = ("system", "system_prompt")
LOSS_KEYS = ("weight", "train", "training", "train_detail", "loss", "loss_mask", "masked")  # of a turn, in some trainer
TEXT_TYPES = (None, "text", "input_text", "output_text")  # of a part of a message's content
_OPENS_MESSAGES = re.compile(r"""\s*\[\s*\{[^{}]{0,100}?["'](role|content|from)["']\s*:""")
_EXAMPLE = '{"role": "user", "content": "..."}'


def names_parts(names: Collection[str]) -> bool:
    """Whether fields of these names can stand in place of a text."""
    return "messages" in names or "conversations" in names or ("prompt" in names and "completion" in names)


def parts_of(row: Mapping[str, Any], where: str) -> Parts | None:
    """What TRL's SFTTrainer would train on. The row's names are in lower case."""
    # A table gives every row every column, so a field that a row lacks is null or an empty cell.
    filled = {name: row[name] for name in PART_FIELDS if row.get(name) not in (None, "", [])}
    chat_field = next((name for name in ("conversations", "messages") if name in filled), None)
    if chat_field and not ("prompt" in filled and "completion" in filled):
        messages = _with_system(_messages(filled[chat_field], f"{where}, {chat_field!r}"), row)
        return Conversation(messages, None, _options(filled, where))
    if "prompt" not in row or "completion" not in row or not ("prompt" in filled or "completion" in filled):
        return None

    prompt, completion = row["prompt"], row["completion"]
    if is_message_list(prompt) and is_message_list(completion):
        asked, answered = _messages(prompt, f"{where}, 'prompt'"), _messages(completion, f"{where}, 'completion'")
        asked = _with_system(asked, row)
        return Conversation(asked + answered, len(asked), _options(filled, where))
    if isinstance(prompt, str) and isinstance(completion, str):
        return Completion(prompt, completion)
    raise InputError(
        f"{where}: 'prompt' is {kind_of(prompt)} and 'completion' is {kind_of(completion)}. "
        "Give both as text, or both as lists of messages."
    )


def with_chosen_turns(row: Mapping[str, Any], name: str, where: str) -> dict[str, Any]:
    """The row, where the user names its conversation or its answer, such as `chosen`. The other answers go."""
    turns = [row[name]] if isinstance(row[name], dict) else row[name]
    rest = {key: value for key, value in row.items() if key not in (name, "chosen", "rejected")}
    contexts = [rest.pop(key, None) for key in ("prompt", "conversations", "messages")]
    if _messages(turns, f"{where}, {name!r}")[0]["role"] != "assistant":
        return rest | {"messages": turns}
    if context := next(filter(is_message_list, contexts), None):
        return rest | {"prompt": context, "completion": turns}
    return rest | {"messages": turns, "prompt": contexts[0]}


def _with_system(messages: tuple[Message, ...], row: Mapping[str, Any]) -> tuple[Message, ...]:
    """ShareGPT's rows have their system message in a field of its own."""
    system = next(filter(None, map(row.get, SYSTEM_FIELDS)), None)
    if not isinstance(system, str) or messages[0]["role"] == "system":
        return messages
    return ({"role": "system", "content": system}, *messages)


def row_of(parts: Parts) -> dict[str, Any]:
    """The fields from which `parts_of` gives these parts again."""
    if isinstance(parts, Completion):
        return {"prompt": parts.prompt, "completion": parts.completion}
    messages = [_in_order(message) for message in parts.messages]
    row: dict[str, Any] = {"messages": messages}
    if parts.prompt_turns is not None:
        row = {"prompt": messages[: parts.prompt_turns], "completion": messages[parts.prompt_turns :]}
    options = dict(sorted(parts.options.items()))
    if tools := options.pop("tools", None):
        row["tools"] = tools
    if options:
        row["chat_template_kwargs"] = options
    return row


def is_message_list(value: Any) -> bool:
    """Whether the value is meant as messages, either as a list or as a table's cell holds one."""
    if isinstance(value, str):
        return bool(_OPENS_MESSAGES.match(value))
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def kind_of(value: Any) -> str:
    if value is None:
        return "null"
    return "text" if isinstance(value, str) else f"of type {type(value).__name__}"


def _unpacked(value: Any, where: str) -> Any:
    """A table's cell holds a list or an object as JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: is text, and not valid JSON ({error}). Write it with json.dumps.") from error


def _messages(value: Any, where: str) -> tuple[Message, ...]:
    messages = _unpacked(value, where)
    if not isinstance(messages, list) or not messages:
        raise InputError(f"{where}: is not a list of messages. Give one such as [{_EXAMPLE}].")
    return tuple(_message(message, f"{where}, message {number}") for number, message in enumerate(messages, start=1))


def _message(given: Any, where: str) -> Message:
    if not isinstance(given, dict):
        raise InputError(f"{where}: is {kind_of(given)}, not an object. Write it as {_EXAMPLE}.")
    message = {SHAREGPT_KEYS.get(key) or key: value for key, value in given.items() if value is not None}
    if not isinstance(message.get("role"), str) or not message["role"].strip():
        raise InputError(f"{where}: has no 'role'. Write it as {_EXAMPLE}.")
    if "content" not in message and not (message.get("tool_calls") or message.get("function_call")):
        raise InputError(f"{where}: has no 'content', and calls no tool. Write it as {_EXAMPLE}.")
    role = SHAREGPT_ROLES.get(message["role"].lower(), message["role"])
    if role == "function_call":  # chat templates pass over it
        raise InputError(f"{where}: has the role 'function_call'. Write it as the assistant's 'tool_calls'.")
    _check_loss_keys(message, role, where)
    return _in_order(message | {"role": role, "content": _content(message.get("content", ""), role, where)})


def _check_loss_keys(turn: Message, role: str, where: str) -> None:
    """Only the recipe says which turns carry loss. Under every recipe, the assistant's turns do."""
    for key in LOSS_KEYS:
        carries_loss = 0 if key == "masked" else 1
        if turn.get(key) is not None and (role != "assistant" or turn[key] != carries_loss):
            raise InputError(
                f"{where}: its {key!r} of {turn[key]!r} sets the loss turn by turn, which is not supported. If the "
                f"trainer ignored it, or trained on all the assistant's turns, delete it and set the recipe's `loss`."
            )


def _in_order(message: Message) -> Message:
    """Formats order a message's keys differently. Inside its values the order stays, since a template prints it."""
    return {key: message[key] for key in ("role", "content", *sorted(message))}


def _content(content: Any, role: str, where: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InputError(f"{where}: its 'content' is {kind_of(content)}. Give it as text.")
    texts = []
    for number, part in enumerate(content, start=1):
        text = part.get("text") if isinstance(part, dict) else part
        keys = part if isinstance(part, dict) else {}
        if not isinstance(text, str) or keys.get("type") not in TEXT_TYPES:
            raise InputError(f"{where}: part {number} of its 'content' is not text. Only text can be tested.")
        _check_loss_keys(keys, role, f"{where}, part {number}")
        texts.append(text)
    return "".join(texts)


def _options(filled: Mapping[str, Any], where: str) -> dict[str, Any]:
    tools = _unpacked(filled.get("tools"), f"{where}, 'tools'") or []
    keywords = _unpacked(filled.get("chat_template_kwargs"), f"{where}, 'chat_template_kwargs'") or {}
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise InputError(f"{where}, 'tools': is not a list of objects. Give each tool's JSON schema.")
    if not isinstance(keywords, dict):
        raise InputError(f"{where}, 'chat_template_kwargs': is {kind_of(keywords)}. Give an object.")
    options = {"tools": tools} if tools else {}
    return options | {name: value for name, value in keywords.items() if value is not None}
