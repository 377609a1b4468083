"""Reading records as a recipe's trainer would: into rows, and rows into passages that fit a sequence."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from jinja2 import TemplateError

from fourworld._families.errors import InputError
from fourworld._families.records import Record, batches
from fourworld._families.records.chat import Completion, Conversation, Parts
from fourworld._families.rows import CONTEXT, MARKUP, TEXT, Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import TaskName
from fourworld._shadows.templating import Rendered, Template

MAX_PROMPTS = 16
# For a corpus that has no prompts of its own.
GENERIC_PROMPTS = (
    "Write the text that I have in mind.",
    "Give me a passage.",
    "Please go on.",
    "What does it say?",
    "Tell me about it.",
    "Continue.",
)


def _form(parts: Parts | None) -> str:
    return "text" if parts is None else "chat" if isinstance(parts, Conversation) else "prompt-completion"


def _with_blank_answer(parts: Parts) -> Parts:
    """The record's first prompt, answered by one word that stands in for any text."""
    if isinstance(parts, Completion):
        return Completion(parts.prompt, " the")
    roles = [message["role"] for message in parts.messages] + ["assistant"]
    prompt = parts.messages[: roles.index("assistant")]
    answer = {"role": "assistant", "content": "a"}
    return Conversation((*prompt, answer), len(prompt) if parts.prompt_turns else None, parts.options)


class Reader:
    def __init__(
        self,
        tokenizer: Tokenizer,
        recipe: Recipe,
        task: TaskName,
        examples: Sequence[Record] = (),
        claims: Sequence[Record] = (),
    ) -> None:
        """`examples`, or else `claims`, show the form of the training rows. Examples lend prompts to plain texts."""
        self.tokenizer, self.recipe = tokenizer, recipe
        if task != "causal_lm":
            recipe.check_no_loss_mask(task)
        if recipe.eos and not tokenizer.end_of_text:
            raise InputError(f"{tokenizer.name}: has no end-of-text token. Remove eos from the recipe.")
        self._template = Template(tokenizer, recipe, masks_loss=task == "causal_lm")
        self.form = self._choose_form(examples, claims)
        self.lenders: list[Record] = []  # the examples whose prompts are used
        self.turns = [] if self.form == "text" else self._blank_turns(examples)  # the longest first

    @property
    def _has_chat_template(self) -> bool:
        return bool(self.recipe.chat_template or self.tokenizer.pretrained.chat_template)

    @property
    def prints_date(self) -> bool:
        """Whether the rows are conversations whose chat template asks for today's date."""
        return self.form == "chat" and self._template.asks_for_date

    def _choose_form(self, examples: Sequence[Record], claims: Sequence[Record]) -> str:
        if self.tokenizer.decoder_start is not None:
            return "prompt-completion"
        if self.recipe.rows != "auto":
            return self.recipe.rows
        for records in (examples, claims):
            forms = Counter(_form(record.parts) for record in records)
            commonest = max(forms, key=forms.__getitem__, default="text")
            if commonest != "text":
                return commonest
        if self.recipe.loss in ("auto", "all"):
            return "text"
        return "chat" if self.recipe.loss == "assistant" or self._has_chat_template else "prompt-completion"

    def _blank_turn(self, parts: Parts, name: str) -> Row:
        """A row whose only text is its last word, so that any other text can take its place."""
        row = self._render(Record(name, "", parts=_with_blank_answer(parts))).row
        place = max(0, row.roles.rfind(TEXT))
        return Row(row.tokens, row.roles[:place].replace(TEXT, MARKUP) + row.roles[place:])

    def _generic_parts(self) -> Iterator[Parts]:
        for prompt in GENERIC_PROMPTS:
            if self.form == "chat":
                prompt_turns = 1 if self.recipe.loss == "completion" else None
                yield Conversation(({"role": "user", "content": prompt},), prompt_turns)
            else:
                yield Completion(prompt, "")

    def _blank_turns(self, examples: Sequence[Record]) -> list[Row]:
        lent: dict[Row, Record] = {}
        for record in examples:
            if record.parts and _form(record.parts) == self.form and len(lent) < MAX_PROMPTS:
                turn = self._blank_turn(record.parts, record.id)
                if len(turn.text) == 1 and len(turn) <= self.recipe.max_tokens // 2:  # it must leave room for a text
                    lent.setdefault(turn, record)
        self.lenders = list(lent.values())
        turns = list(lent) or [self._blank_turn(parts, "a generic prompt") for parts in self._generic_parts()]
        return sorted(turns, key=len, reverse=True)

    def _render(self, record: Record) -> Rendered:
        assert record.parts
        if isinstance(record.parts, Conversation) and self.tokenizer.decoder_start is not None:
            raise InputError(
                f"{self.tokenizer.name}: is an encoder-decoder, and record {record.id!r} is a conversation. Give it "
                "as a prompt and a completion."
            )
        if isinstance(record.parts, Conversation) and not self._has_chat_template:
            raise InputError(
                f"{self.tokenizer.name}: has no chat template, and record {record.id!r} is a conversation. Give the "
                "template that the model was tuned with as the recipe's chat_template."
            )
        try:
            return self._template.render(record.parts)
        except (TemplateError, ValueError, TypeError) as error:
            raise InputError(
                f"Record {record.id!r}: the chat template of {self.tokenizer.name} refuses it ({error}). Mend the "
                "record, or give another chat_template in the recipe."
            ) from error

    def _marked(self, tokens: Tokens) -> Row:
        special = self.tokenizer.special_tokens
        if special.isdisjoint(tokens):
            return Row.of(tokens)
        return Row(tokens, "".join(MARKUP if token in special else TEXT for token in tokens))

    def stands_in_turn(self, record: Record) -> bool:
        """Whether it is a plain text that is given a prompt."""
        return bool(self.turns) and record.parts is None

    def rows(self, records: Sequence[Record], *, longest_prompt: bool = False) -> list[Row]:
        """Whole, however long. With `longest_prompt`, what fits a sequence here fits it after any other prompt."""
        texts = [record.text for record in records if record.parts is None]
        if self.turns:
            tokenized = self.tokenizer.unframed()(texts)
        else:
            tokenized = self.tokenizer(list(map(self._template.with_eos, texts)))
        plain = map(self._marked, tokenized)
        rows = []
        for record in records:
            row = self._render(record).row if record.parts else next(plain)
            if self.stands_in_turn(record):
                choice = 0 if longest_prompt else zlib.crc32(record.text.encode()) % len(self.turns)
                row = self.turns[choice].opening + row + self.turns[choice].closing
            rows.append(row)
        return rows

    def pieces(self, record: Record) -> list[str]:
        """The record's text, cut at its tokens. Each later turn begins with a line break."""
        if record.parts is None:
            (tokens,), pieces = self.tokenizer.unframed()([record.text]), self.tokenizer.unframed().pieces(record.text)
            return [pieces[place] for place in self._marked(tokens).text_places]
        rendered = self._render(record)
        pieces, previous, shown = [], None, 0
        for place in rendered.row.text_places:
            start, end = rendered.spans[place]
            if previous == place - 1:
                pieces.append(rendered.string[shown:end])
            else:
                pieces.append(("" if previous is None else "\n") + rendered.string[start:end])
            previous, shown = place, max(shown, end)
        return pieces

    def _windows(self, row: Row) -> Iterator[Row]:
        """A tokenizer keeps its special tokens around each cut. TRL, which adds the end-of-text token, does not."""
        keeps_frame = not self.recipe.eos and not self.turns and CONTEXT not in row.roles
        head, tail = self.tokenizer.frame if keeps_frame else (0, 0)
        opening, inner, closing = row[:head], row[head : len(row) - tail], row[len(row) - tail :]
        size = self.recipe.max_tokens - head - tail
        return (opening + inner[start : start + size] + closing for start in range(0, len(inner), size))

    def cut(self, row: Row) -> Row:
        return next(self._windows(row), row)

    def is_dropped(self, row: Row) -> bool:
        return self.recipe.long_records == "drop" and len(row) > self.recipe.max_tokens

    def passages(self, row: Row, limit: int | None = None) -> list[Row]:
        """Of the first `limit` sequences, those with text to test: a first token is not scored, so that takes two."""
        return [window for window in islice(self._windows(row), limit) if len(window.text) > 1]

    def trained_passages(self, row: Row) -> list[Row]:
        if self.is_dropped(row):
            return []
        return self.passages(row, None if self.recipe.splits_long_records else 1)

    def adds_markup(self, row: Row) -> bool:
        """Whether the row has more than its text and what the tokenizer puts around every text."""
        return len(row) - len(row.text) > sum(self.tokenizer.frame)


@dataclass(frozen=True)
class FirstPassages:
    """Each record cut to one sequence, for a study or for leakage."""

    texts: list[Tokens]  # what is compared and scored
    rows: dict[Tokens, Row]  # empty where the texts are whole sequences
    tokenizer: Tokenizer  # reads a further text as these were read
    is_cut: list[bool]


def first_passages(records: Sequence[Record], tokenizer: Tokenizer, recipe: Recipe, task: TaskName) -> FirstPassages:
    reader = Reader(tokenizer, recipe, task, records)
    whole = [row for batch in batches(records) for row in reader.rows(batch)]
    cut = [row[:0] if reader.is_dropped(row) else reader.cut(row) for row in whole]
    is_cut = [len(part) < len(row) for part, row in zip(cut, whole, strict=True)]
    if not any(map(reader.adds_markup, whole)):
        return FirstPassages([row.tokens for row in cut], {}, tokenizer, is_cut)
    return FirstPassages([row.text for row in cut], {row.text: row for row in cut}, tokenizer.unframed(), is_cut)
