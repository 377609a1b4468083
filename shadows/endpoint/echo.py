"""A server's echo of a prompt, with a log-probability for each token, and the checks that need no tokenizer."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from fourworld._families.errors import InputError

LISTED = 5  # how many of the likeliest tokens are asked for at each place: the most that OpenAI's API allows
FLOOR = -9999  # the API's stand-in for a probability of 0
ROUNDING = 1e-3
# They part at one word, after which a model expects very different ones.
TEST_PROMPTS = ("He was born in the United States of America.", "He was born in the middle of a cold night.")
MIN_CONTRAST = 4
SERVERS = (
    'It must answer /completions with "echo" and "logprobs", as vLLM does. Otherwise give the model\'s files, or ask '
    "its owner to run `fourworld observe`."
)

LogProb = Annotated[float, Field(strict=True, allow_inf_nan=False, le=ROUNDING)]


class _LogProbs(BaseModel):
    tokens: Annotated[list[str], Field(min_length=2)]
    token_logprobs: list[LogProb | None]
    top_logprobs: list[dict[str, LogProb] | None]


class _Choice(BaseModel):
    logprobs: _LogProbs


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt


class _Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1, max_length=1)]
    usage: _Usage


def written_text(reply: Any, server: str) -> str:
    match reply:
        case {"choices": [{"text": str(text)}]}:
            return text
    raise InputError(f"{server}: answered a prompt with no text. {SERVERS}")


@dataclass(frozen=True)
class Echo:
    """Each list has an entry for each token that the server listed: the prompt's, then any that it generated."""

    spellings: list[str]
    log_probs: NDArray[np.float64]  # NaN where it gave none, as for the first
    likeliest: list[dict[str, float]]  # by spelling
    prompt_tokens: int
    generated_tokens: int

    @classmethod
    def of(cls, reply: Any, server: str) -> Self:
        try:
            completion = _Completion.model_validate(reply)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][:5])) or "the reply"
            raise InputError(
                f"{server}: gives no log-probabilities of a prompt ({place}: {first['msg']}). {SERVERS}"
            ) from None
        listed, usage = completion.choices[0].logprobs, completion.usage
        if not len(listed.tokens) == len(listed.token_logprobs) == len(listed.top_logprobs):
            raise InputError(f"{server}: lists unequal numbers of tokens and of log-probabilities. {SERVERS}")
        log_probs = np.array(listed.token_logprobs, dtype=np.float64).clip(max=0)
        if (log_probs <= FLOOR).any():
            raise InputError(
                f"{server}: gives a token of the prompt no probability at all, so its values are not the model's own. "
                "Have it report them before sampling settings such as top_k apply."
            )
        likeliest = [entries or {} for entries in listed.top_logprobs]
        return cls(listed.tokens, log_probs, likeliest, usage.prompt_tokens, usage.completion_tokens)

    def of_text(self, text: str) -> NDArray[np.float64] | None:
        """The values of the prompt's tokens after the first that is listed. None if the tokens are another text's."""
        end = len(self.spellings) - self.generated_tokens
        log_probs = self.log_probs[1:end]
        # Servers differ on spaces and on tokens that hold part of a character, and may list a start token.
        is_spelled = _letters("".join(self.spellings[:end])).endswith(_letters(text))
        is_whole = self.prompt_tokens - end in (0, 1)
        return log_probs if is_spelled and is_whole and np.isfinite(log_probs).all() else None


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text)


def _distance(first: dict[str, float], second: dict[str, float]) -> float:
    """Between two lists of the likeliest tokens, in nats. A token off a list is at most as likely as its last."""
    floors = [min(entries.values()) for entries in (first, second)]
    gaps = (
        max(first.get(spelling, FLOOR), floors[0]) - max(second.get(spelling, FLOOR), floors[1])
        for spelling in first | second
    )
    return max(map(abs, gaps))


def check_places(first: Echo, second: Echo, server: str) -> None:
    """From the echoes of `TEST_PROMPTS`: that each value is the token's own, given the tokens before it.

    Where the prompts part, the model has read the same, and must expect the same. One place later it must not.
    """
    pairs = list(zip(first.spellings, second.spellings, strict=False))
    parting = next((place for place, (one, other) in enumerate(pairs) if one != other), len(pairs))
    # Servers add the prompt's own token to each list, however unlikely it is.
    added = {spelling for pair in pairs[parting : parting + 2] for spelling in pair}
    lists = [
        [{name: entries[name] for name in entries.keys() - added} for entries in echo.likeliest[parting : parting + 2]]
        for echo in (first, second)
    ]
    if not all(len(two) == 2 and all(two) for two in lists):
        raise InputError(
            f"{server}: does not list the likeliest tokens at each place of a prompt, so its values cannot be "
            f"checked. {SERVERS}"
        )
    at_parting, after_parting = map(_distance, *lists)
    if not after_parting > MIN_CONTRAST * at_parting:
        raise InputError(
            f"{server}: its log-probabilities are one place off, or are not the model's: the value of a token does not "
            "follow from the tokens before it. llama-cpp-python does this to a prompt with no start token (BOS). "
            "Serve the model otherwise, or give its files."
        )
