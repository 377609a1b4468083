"""Running scores that may be the user's own, and may ask a language model questions of their own.

Such a score is a generator. It yields texts, is sent the model's `Answer` on each, and in the end returns its value.
All scores wait until each has asked, so that a model is loaded once for a round of questions.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fourworld._audit.scores.readers import LogitReader, Subject, TokenReader
from fourworld._audit.scores.text import Answer, Values
from fourworld._families.errors import InputError
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays, Observation

Queries = Mapping[int, tuple[Tokens, ...]]  # by the model's place in the reader


def asking(job: Job, queries: tuple[Tokens, ...]) -> Job:
    """The same model, asked about other rows. Its weights are not read for them."""
    return replace(job, query_set=replace(job.query_set, queries=queries, contexts={}, weights=None), base=None)


class _Call(NamedTuple):
    """Of one score, on what one model said of one record."""

    name: str
    model: int
    record: int


@dataclass(frozen=True)
class Access:
    """How new questions reach the models of a reader."""

    tokenizer: Tokenizer
    rows: Mapping[Tokens, Row]  # of the records that are read inside a prompt or a template
    source: ModelSource | None  # whose context a question must fit
    observe: Callable[[Queries], Iterable[tuple[Arrays, Arrays | None]]]  # each model's answers, and its base's

    def row_of(self, question: Any, record: Tokens, name: str) -> Row:
        """A question takes its record's place in a prompt or a template."""
        tokens = self.tokenizer([question])[0] if isinstance(question, str) else question
        are_ids = isinstance(tokens, Collection) and all(isinstance(token, int | np.integer) for token in tokens)
        if not are_ids or len(tokens) < 2 or min(tokens) < 0:
            raise InputError(
                f"The score {name!r} asked about {question!r:.60}. Yield a list of questions, each a string or a list "
                "of token ids, of two tokens or more."
            )
        return self.rows.get(record, Row.of(record)).reworded(tuple(map(int, tokens)))

    def _check_fit(self, rows: Sequence[Row]) -> None:
        from fourworld._shadows.models.loading import context_tokens

        longest, context = max(map(len, rows)), self.source and context_tokens(self.source)
        if context and longest > context:
            raise InputError(f"A score's question has {longest} tokens, and the model reads {context}. Shorten it.")
        if (highest := max(max(row.tokens) for row in rows)) >= len(self.tokenizer.pretrained):
            raise InputError(f"A score's question has the token id {highest}, which the tokenizer lacks. Mend it.")

    def answers(self, questions: Mapping[int, Sequence[Row]]) -> Iterator[tuple[tuple[int, Row], Answer]]:
        """Of each model, on each of its rows."""
        for rows in questions.values():
            self._check_fit(rows)
        observed = self.observe({model: tuple(row.tokens for row in rows) for model, rows in questions.items()})
        for (model, rows), of_rows in zip(questions.items(), observed, strict=True):
            of_model, of_base = (arrays and Observation(**arrays).of_texts(rows).arrays() for arrays in of_rows)
            subjects = [
                Subject(query=place, tokens=row.text, text=self.tokenizer.decode(row.text))
                for place, row in enumerate(rows)
            ]
            [answers] = TokenReader(subjects, [of_model or {}], of_base).answers
            yield from (((model, row), answer) for row, answer in zip(rows, answers, strict=True))


def _finished(waiting: Mapping[_Call, Any], reader: TokenReader, access: Access) -> Iterator[tuple[_Call, Any]]:
    """The value that each generator returns."""
    replies: dict[_Call, list[Answer] | None] = dict.fromkeys(waiting)
    while replies:
        asked: dict[_Call, list[Row]] = {}
        of_models: dict[int, dict[Row, None]] = defaultdict(dict)
        for call, reply in replies.items():
            try:
                questions = waiting[call].send(reply)
            except StopIteration as end:
                yield call, end.value
                continue
            if isinstance(questions, str) or not isinstance(questions, Iterable):
                raise InputError(f"The score {call.name!r} must yield a list of questions, as in `yield [text]`.")
            record = reader.answers[call.model][call.record].tokens
            asked[call] = [access.row_of(question, record, call.name) for question in questions]
            of_models[call.model] |= dict.fromkeys(asked[call])
        answers = dict(access.answers({model: list(rows) for model, rows in of_models.items() if rows}))
        replies = {call: [answers[call.model, row] for row in rows] for call, rows in asked.items()}


def _of_texts(scores: Mapping[str, Any], reader: TokenReader, access: Access | None) -> dict[str, Any]:
    values = {name: [list(map(score, answers)) for answers in reader.answers] for name, score in scores.items()}
    waiting = {
        _Call(name, model, record): value
        for name in scores
        for model, record in np.ndindex(reader.shape)
        if isinstance(value := values[name][model][record], Generator)
    }
    if waiting and access is None:
        raise InputError(
            f"The score {next(iter(waiting)).name!r} asks the models questions, and a finished folder holds no model. "
            "Give it to `study`, with the same `out`."
        )
    if access:
        for call, value in _finished(waiting, reader, access):
            values[call.name][call.model][call.record] = value
    return values


def checked_scores(
    scores: Mapping[str, Any], reader: LogitReader | TokenReader, access: Access | None = None
) -> dict[str, Values]:
    """Each score's (models, records) values."""
    if isinstance(reader, TokenReader):
        given = _of_texts(scores, reader, access)
    else:
        given = {name: reader.score(score) for name, score in scores.items()}
    values = {name: np.array(of_score, dtype=float) for name, of_score in given.items()}
    for name, of_score in values.items():
        if of_score.shape != reader.shape or not np.isfinite(of_score).all():
            raise InputError(f"The score {name!r} must give one finite number for each record. Mend it.")
    return values
