"""Asking a server for the log-probabilities of prompts: one request for each, checked, and kept for a later run."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fourworld._families.chunks import chunks
from fourworld._families.errors import InputError
from fourworld._families.rows import CONTEXT, Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.code_hash import code_sha256
from fourworld._shadows.design import digest
from fourworld._shadows.endpoint.connection import Connection, Rejected
from fourworld._shadows.endpoint.echo import LISTED, SERVERS, TEST_PROMPTS, Echo, check_places, written_text
from fourworld._shadows.endpoint.spelling import Misread, Speller
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays, Continuation, Continued, Observation, QuerySet, Sampling

SAME_MODEL = 1e-3  # nats a token on the test prompts, beyond which kept replies count as another model's
PART_REQUESTS = 50  # so that a log gets no line for each request
CHECK_TOKENIZER = "Check that --base has the tokenizer of the model that is served."
USE_IDS = "Use a server that takes token ids, such as vLLM, or give the model's files."


class Replies(Protocol):
    """A store."""

    def has_observation(self, key: str) -> bool: ...
    def observation(self, key: str) -> Arrays: ...
    def put_observation(self, key: str, observation: Arrays) -> None: ...


class Form(Enum):
    """In which tokens are sent, the best first."""

    IDS = auto()
    TEXT = auto()
    TEXT_AFTER_START = auto()  # the server adds the start token itself


def _prompt(tokens: Tokens, form: Form, speller: Speller) -> str | list[int]:
    if form is Form.IDS:
        return list(tokens)
    return speller.text(tokens if form is Form.TEXT else tokens[1:])


class Endpoint:
    """Making one checks the address, and sends nothing. `progress` counts parts of `PART_REQUESTS` requests."""

    def __init__(self, address: str, replies: Replies, progress: Callable[[int, int], None] | None = None) -> None:
        self._connection, self._replies = Connection(address), replies
        self._progress = progress or (lambda *_: None)

    @cached_property
    def _model(self) -> str:
        return self._connection.model or self._connection.only_model()

    @property
    def name(self) -> str:
        """The address with the model's name, for which the server may have to be asked."""
        return f"{self._connection.root}#{self._model}"

    def _echo(self, prompt: str | list[int], *, is_trial: bool = False) -> Echo:
        # To llama-cpp-python, max_tokens = 0 means no limit. A temperature may scale the values that come back.
        body = {"model": self._model, "prompt": prompt, "echo": True, "logprobs": LISTED}
        body |= {"max_tokens": 1, "temperature": 1}
        return Echo.of(self._connection.ask("completions", body, is_trial=is_trial), self.name)

    def _identity(self, test_values: NDArray[np.floating]) -> str:
        """That of earlier replies if the model still answers as it did then, and otherwise a new one."""
        test_values = test_values[np.isfinite(test_values)]
        for number in count():
            key = digest("identity", self.name, number)
            if not self._replies.has_observation(key):
                self._replies.put_observation(key, {"log_probs": test_values})
            earlier = self._replies.observation(key)["log_probs"]
            if earlier.shape == test_values.shape and np.abs(earlier - test_values).mean() <= SAME_MODEL:
                break
        return digest(self.name, earlier.tolist(), code_sha256())

    def _keep(self, key: str, ask: Callable[[], Arrays], *, number: int) -> None:
        try:
            self._replies.put_observation(key, ask())
        except Misread as error:
            raise InputError(f"{self.name}: misread query {number}: {error}. {CHECK_TOKENIZER}") from error
        except Rejected as error:
            raise InputError(f"{error} That was query {number}: is it too long for the server?") from error

    def _each(self, requests: Sequence[tuple[str, Callable[[], Arrays]]]) -> list[Arrays]:
        """From the key of each reply, and the call that gets it."""
        lacking = [place for place, (key, _) in enumerate(requests) if not self._replies.has_observation(key)]
        parts = list(chunks(lacking, PART_REQUESTS))
        for done, part in enumerate(parts):
            self._progress(done, len(parts))
            for place in part:
                self._keep(*requests[place], number=place + 1)
        if parts:
            self._progress(len(parts), len(parts))
        return [self._replies.observation(key) for key, _ in requests]

    def _agree(self, start: Tokens, speller: Speller) -> tuple[Form, str]:
        """The best form in which the server reads prompts that begin with `start`, and the model's identity."""
        tests = [start + tokens for tokens in speller.tokenizer.unframed()(TEST_PROMPTS)]
        failures: list[Exception] = []
        for form in list(Form) if start else [Form.IDS, Form.TEXT]:
            try:
                echoes = [self._echo(_prompt(tokens, form, speller), is_trial=True) for tokens in tests]
                values = [speller.aligned(*pair)["log_probs"] for pair in zip(tests, echoes, strict=True)]
            except (Rejected, Misread) as error:
                failures.append(error)
                continue
            check_places(echoes[0], echoes[1], self.name)
            return form, self._identity(np.concatenate(values))
        if misread := next((error for error in failures if isinstance(error, Misread)), None):
            raise InputError(f"{self.name}: misread a test prompt: {misread}. {CHECK_TOKENIZER}")
        raise InputError(f"{failures[-1]} {SERVERS}")

    def _check_text_keeps(self, tokens: Tokens, speller: Speller, number: int) -> None:
        """Before any query is paid for."""
        tokenizer = speller.tokenizer
        as_written = tokenizer.unframed()([speller.text(tokens)])
        if tokens not in (*as_written, *tokenizer([speller.text(tokens[1:])])):
            raise InputError(
                f"{self.name}: takes only text, and query {number} would become other tokens as text, as when it is "
                f"cut inside a character. {USE_IDS}"
            )

    def _of_row(self, row: Row, form: Form, speller: Speller) -> Arrays:
        """The values of each token of the row's text but its first."""
        echo = self._echo(_prompt(row.tokens, form, speller))
        places = row.text_places[1:]
        arrays = {name: values[places] for name, values in speller.aligned(row.tokens, echo).items()}
        if (missing := np.flatnonzero(np.isnan(arrays["log_probs"]))).size:
            raise InputError(
                f"{self.name}: gave no log-probability for token {places[missing[0]] + 1} of a query. "
                f"llama-cpp-python gives none for the token after a start token. {USE_IDS}"
            )
        return arrays

    def _with_writing(self, row: Row, form: Form, speller: Speller, sampling: Sampling) -> Arrays:
        """The API gives text, so the tokens are those of that text after the prompt."""
        prompt, length = row.tokens[: row.text_places[1]], len(row.text) - 1
        body = {"model": self._model, "prompt": _prompt(prompt, form, speller), "max_tokens": length}
        settings = {"temperature": 0 if sampling.top_k == 1 else 1, "top_p": 1, "seed": sampling.seed}
        text = written_text(self._connection.ask("completions", body | settings), self.name)
        tokens = speller.tokens_after(prompt, text)[:length]
        written = np.pad(np.array(tokens, np.int32), (0, length - len(tokens)), constant_values=-1)
        return self._of_row(row, form, speller) | {"written": written}

    def _continued(self, queries: Sequence[Continuation], sampling: Sampling, tokenizer: Tokenizer) -> Continued:
        assert sampling.top_k in (None, 1), "a server lists too few rivals of a token to tell the top k"
        rows = [Row.of(prompt[:-1], CONTEXT) + Row.of(prompt[-1:] + tokens) for prompt, tokens in queries]
        arrays = self._of_rows(rows, tokenizer, None if sampling.seed is None else sampling)
        log_probs = arrays["log_probs"]
        if sampling.top_k == 1:
            log_probs = np.where(log_probs >= arrays["rival_log_probs"], 0, -np.inf).astype(np.float32)
        return Continued(arrays["offsets"], log_probs, arrays.get("written"))

    def observe(self, asked: QuerySet[Any], tokenizer: Tokenizer) -> Observation | Continued:
        """As of a checkpoint, but only its outputs and no moments. The server must read as `tokenizer` does."""
        if asked.sampling:
            return self._continued(asked.queries, asked.sampling, tokenizer)
        rows = [row[: row.text_places[-1] + 1] for row in asked.rows]  # what follows a text does not bear on it
        return Observation(**self._of_rows(rows, tokenizer))

    def _of_rows(self, rows: Sequence[Row], tokenizer: Tokenizer, writing: Sampling | None = None) -> Arrays:
        speller, special_tokens = Speller(tokenizer), tokenizer.special_tokens
        ask = partial(self._with_writing, sampling=writing) if writing else self._of_row
        starts = [row.tokens[:1] if row.tokens[0] in special_tokens else () for row in rows]
        agreed = {start: self._agree(start, speller) for start in sorted(set(starts))}
        requests = []
        for number, (row, start) in enumerate(zip(rows, starts, strict=True), 1):
            form, identity = agreed[start]
            if form is not Form.IDS:
                self._check_text_keeps(row.tokens, speller, number)
            requests.append((digest(identity, row.tokens, row.roles, writing), partial(ask, row, form, speller)))
        answers = self._each(requests)
        arrays = {name: np.concatenate([answer[name] for answer in answers]) for name in answers[0]}
        return {"offsets": np.cumsum([0] + [len(row.text) - 1 for row in rows])} | arrays

    def _of_text(self, text: str, echo: Echo | None = None) -> Arrays:
        log_probs = (echo or self._echo(text)).of_text(text)
        if log_probs is None:
            raise InputError(f"{self.name}: did not echo {text[:40]!r} with a value for each token. {SERVERS}")
        return {"log_probs": log_probs}

    def text_log_probs(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Of each text, summed over its tokens after the first. For a model whose tokenizer is not known."""
        try:
            echoes = [self._echo(text, is_trial=True) for text in TEST_PROMPTS]
        except Rejected as error:
            raise InputError(f"{error} {SERVERS}") from error
        check_places(echoes[0], echoes[1], self.name)
        values = [self._of_text(*pair)["log_probs"] for pair in zip(TEST_PROMPTS, echoes, strict=True)]
        identity = self._identity(np.concatenate(values))
        answers = self._each([(digest(identity, text), partial(self._of_text, text)) for text in texts])
        return np.array([answer["log_probs"].sum() for answer in answers])
