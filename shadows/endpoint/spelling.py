"""Servers name tokens by their text. This matches those names with a tokenizer's ids."""

from functools import cached_property

import numpy as np

from fourworld._families.shingles import Tokens
from fourworld._shadows.endpoint.echo import Echo
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays

PART_OF_A_CHARACTER = "\ufffd"
BY_ID = "token_id:"  # how vLLM names tokens under --return-tokens-as-token-ids


class Misread(Exception):
    """A server's echo is not that of the tokens which were meant."""


class Speller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def text(self, tokens: Tokens) -> str:
        """With its special tokens."""
        return self.tokenizer.pretrained.decode(list(tokens), clean_up_tokenization_spaces=False)

    def tokens_after(self, prompt: Tokens, text: str) -> Tokens:
        """Of a text that goes on from the prompt. Read alone, SentencePiece would give it a space."""
        before = self.text(prompt)
        head, whole, alone = self.tokenizer.unframed()([before, before + text, text])
        return whole[len(head) :] if whole[: len(head)] == head else alone

    @cached_property
    def _spellings(self) -> dict[int, str]:
        """Each token after a letter, since at the start of a text SentencePiece drops a space."""
        (letter,) = self.tokenizer.unframed()(["a"])
        start = len(self.text(letter))
        return {token: self.text((*letter, token))[start:] for token in self.tokenizer.vocabulary().values()}

    @cached_property
    def _ids(self) -> dict[str, int]:
        spelled = sorted(self._spellings.items())
        whole = {spelling: token for token, spelling in spelled if spelling and PART_OF_A_CHARACTER not in spelling}
        return whole | {f"{BY_ID}{token}": token for token, _ in spelled}

    @cached_property
    def _unnamed(self) -> int:
        """Stands for a rival whose spelling is no token's own, as that of a part of a character is."""
        return self.tokenizer.unframed()([PART_OF_A_CHARACTER])[0][-1]

    def _names(self, spelling: str, token: int) -> bool:
        expected = self._spellings.get(token, "")
        if spelling.startswith(BY_ID):
            return spelling == f"{BY_ID}{token}"
        if PART_OF_A_CHARACTER in expected or (token in self.tokenizer.special_tokens and not spelling):
            return True
        in_vocabulary = self.tokenizer.pretrained.convert_ids_to_tokens(token)
        return spelling.strip() == expected.strip() or spelling == in_vocabulary

    def _listed_places(self, tokens: Tokens, echo: Echo) -> list[int]:
        """The places in `tokens` of the echo's entries: all, or as llama-cpp-python has it, all but start tokens."""
        if echo.prompt_tokens != len(tokens):
            raise Misread(f"it read {echo.prompt_tokens} tokens, and not {len(tokens)}")
        start_token = self.tokenizer.pretrained.bos_token_id
        places = list(range(len(tokens)))
        if len(echo.spellings) - echo.generated_tokens < len(tokens):
            places = [place for place in places if tokens[place] != start_token]
        if len(echo.spellings) < len(places):
            raise Misread(f"it listed {len(echo.spellings)} tokens of {len(tokens)}")
        for place, spelling in zip(places, echo.spellings, strict=False):
            if not self._names(spelling, tokens[place]):
                expected = self._spellings.get(tokens[place])
                raise Misread(f"it read token {place + 1} as {spelling[:40]!r}, and not as {expected!r}")
        return places

    def aligned(self, tokens: Tokens, echo: Echo) -> Arrays:
        """The values of each token, with NaN where the server gave none."""
        log_probs = np.full(len(tokens), np.nan, dtype=np.float32)
        rival_log_probs = log_probs.copy()
        rival_tokens = np.full(len(tokens), self._unnamed, dtype=np.int32)
        for entry, place in enumerate(self._listed_places(tokens, echo)):
            log_probs[place] = rival_log_probs[place] = echo.log_probs[entry]
            rivals = {name: value for name, value in echo.likeliest[entry].items() if name != echo.spellings[entry]}
            if rivals:  # parts of characters share one spelling, so none may be left
                rival = max(rivals, key=rivals.__getitem__)
                rival_tokens[place] = self._ids.get(rival, self._unnamed)
                rival_log_probs[place] = min(0, rivals[rival])
        return {"log_probs": log_probs, "rival_tokens": rival_tokens, "rival_log_probs": rival_log_probs}
