"""A conversation or a completion as tokens, by the tokenizer's own chat template and TRL's rules for the loss."""

import datetime
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from fourworld._families.records.chat import Completion, Conversation, Message, Parts
from fourworld._families.rows import CONTEXT, MARKUP, TEXT, Row
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

Span = tuple[int, int]  # of characters

_GENERATION_TAG = re.compile(r"\{%-?\s*generation\s*-?%\}")  # by which transformers finds the assistant's tokens
CLOCK = "strftime_now"  # the function by which a template asks for the date
_DATE_CALL = re.compile(CLOCK + r"""\s*\(\s*(["'])([^"'\\]*)\1\s*\)""")
DEFAULT_DATE = "2024-07-26"  # the one that Llama 3's templates print where they have no clock


@dataclass(frozen=True)
class Rendered:
    row: Row
    string: str
    spans: Sequence[Span]  # of each token in the string


def _shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    return sum(takewhile(bool, (one == other for one, other in zip(first, second, strict=False))))


def _within(tokens: Sequence[Span], spans: Sequence[Span]) -> list[bool]:
    """Whether each token touches one of the spans. A tokenizer may give a space a span of no length."""
    return [any(low < max(end, start + 1) and start < high for low, high in spans) for start, end in tokens]


def _contents(string: str, messages: Sequence[Message]) -> list[Span | None]:
    """Where each message's words stand. The search runs backwards, since a template may put its own words first."""
    spans: list[Span | None] = []
    end = len(string)
    for message in reversed(messages):
        words = message["content"].strip()
        if words not in string:  # templates move or drop the reasoning
            words = words.rpartition("</think>")[2].strip()
        start = string.rfind(words, 0, end) if words else -1
        spans.append((start, start + len(words)) if start >= 0 else None)
        end = start if start >= 0 else end
    return spans[::-1]


def _dated(template: str, date: str) -> str:
    """With this date in place of each reading of the clock. transformers lets no caller replace the function."""
    day = datetime.date.fromisoformat(date)
    dated = _DATE_CALL.sub(lambda call: json.dumps(day.strftime(call[2])), template)
    if re.search(CLOCK + r"\b(?!\s+is\s)", dated):  # a template may still ask whether it is defined
        raise ValueError("it reads the clock in a way that the recipe's date cannot replace")
    return dated


class Template:
    def __init__(self, tokenizer: Tokenizer, recipe: Recipe, *, masks_loss: bool) -> None:
        self._tokenizer, self._recipe = tokenizer, recipe
        self._loss = recipe.loss if masks_loss else "all"

    @cached_property
    def _replacement(self) -> str | None:
        """For the tokenizer's template. To find the assistant's tokens, TRL trains with one that it does not save."""
        if self._recipe.chat_template or self._loss != "assistant":
            return self._recipe.chat_template
        from trl.chat_template_utils import get_training_chat_template

        try:
            return get_training_chat_template(self._tokenizer.pretrained, require_prefix_preservation=False)
        except ValueError:  # TRL refuses this template, so another trainer used it
            return None

    @property
    def asks_for_date(self) -> bool:
        return CLOCK in str(self._replacement or self._tokenizer.pretrained.chat_template)

    def with_eos(self, text: str) -> str:
        eos = self._tokenizer.pretrained.eos_token
        return text + eos if self._recipe.eos and not text.endswith(eos) else text

    def render(self, parts: Parts) -> Rendered:
        if isinstance(parts, Conversation):
            return self._conversation(parts)
        start = self._tokenizer.decoder_start
        return self._completion(parts) if start is None else self._source_and_target(parts, start)

    def _encode(self, string: str, *, special_tokens: bool) -> tuple[list[int], list[Span]]:
        encoded = self._tokenizer.pretrained(
            string, add_special_tokens=special_tokens, return_offsets_mapping=True, verbose=False
        )
        return encoded["input_ids"], encoded["offset_mapping"]

    def _row(self, tokens: Sequence[int], is_text: Sequence[bool], has_loss: Sequence[bool]) -> Row:
        special = self._tokenizer.special_tokens
        roles = (
            CONTEXT if not loss else TEXT if text and token not in special else MARKUP
            for token, text, loss in zip(tokens, is_text, has_loss, strict=True)
        )
        return Row(tuple(tokens), "".join(roles))

    def _completion(self, parts: Completion) -> Rendered:
        string = parts.prompt + self.with_eos(parts.completion)
        tokens, spans = self._encode(string, special_tokens=True)
        # Tokens may merge across the boundary, so the completion starts where the two readings part.
        start = 0 if self._loss == "all" else _shared_length(self._encode(parts.prompt, special_tokens=True)[0], tokens)
        has_loss = [place >= start for place in range(len(tokens))]
        return Rendered(self._row(tokens, [True] * len(tokens), has_loss), string, spans)

    def _source_and_target(self, parts: Completion, decoder_start: int) -> Rendered:
        """An encoder-decoder's are tokenised apart. A long prompt loses its end, as in training, and not its answer."""
        tokenizer, limit = self._tokenizer.pretrained, self._recipe.max_tokens
        target = tokenizer(text_target=parts.completion, return_offsets_mapping=True, verbose=False)
        room = max(limit - len(target["input_ids"]), limit // 2) - 1
        opening = [*tokenizer(parts.prompt, truncation=True, max_length=room)["input_ids"], decoder_start]
        is_target = [False] * len(opening) + [True] * len(target["input_ids"])
        row = self._row([*opening, *target["input_ids"]], is_target, is_target)
        return Rendered(row, parts.completion, [(0, 0)] * len(opening) + target["offset_mapping"])

    def _source(self, parts: Conversation) -> str:
        template = self._tokenizer.pretrained.get_chat_template(self._replacement, parts.options.get("tools"))
        return _dated(template, self._recipe.date or DEFAULT_DATE)

    def _apply(self, parts: Conversation, turns: int | None = None, **options: Any) -> Any:
        options = {"tokenize": False, "chat_template": self._source(parts), **parts.options, **options}
        return self._tokenizer.pretrained.apply_chat_template(list(parts.messages[:turns]), **options)

    def _conversation(self, parts: Conversation) -> Rendered:
        string = self._apply(parts)
        tokens, spans = self._encode(string, special_tokens=False)
        contents = _contents(string, parts.messages)
        said = [span for span, turn in zip(contents, parts.messages, strict=True) if span and turn["role"] != "system"]
        has_loss = [True] * len(tokens)
        if self._loss == "assistant":
            has_loss = self._assistant_mask(parts, string, spans, contents)
        if parts.prompt_turns and self._loss != "all":
            prompt = self._apply(parts, parts.prompt_turns, add_generation_prompt=True)
            start = _shared_length(self._encode(prompt, special_tokens=False)[0], tokens)
            has_loss[:start] = [False] * start
        return Rendered(self._row(tokens, _within(spans, said), has_loss), string, spans)

    def _assistant_mask(
        self, parts: Conversation, string: str, tokens: Sequence[Span], contents: Sequence[Span | None]
    ) -> list[bool]:
        """The template's own marks, or else each turn from the end of its prompt through its closing tokens."""
        if _GENERATION_TAG.search(self._source(parts)):
            marked = self._apply(parts, tokenize=True, return_dict=True, return_assistant_tokens_mask=True)
            return list(map(bool, marked["assistant_masks"]))
        turns = []
        for number, (message, words) in enumerate(zip(parts.messages, contents, strict=True)):
            if message["role"] != "assistant":
                continue
            start = _shared_length(self._apply(parts, number, add_generation_prompt=True), string) if number else 0
            end = _shared_length(self._apply(parts, number + 1), string)
            if words and end < words[1]:  # the template writes a last turn otherwise than an earlier one
                start, end = words[0], words[1] + 1
            turns.append((start, end))
        return _within(tokens, turns)
