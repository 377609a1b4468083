"""A model's tokenizer, as plain tuples of token ids."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from fourworld._families.chunks import chunks
from fourworld._families.errors import InputError
from fourworld._families.passages import Frame
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.source import SETTINGS_FILES, ModelSource, model_folder, read_settings

_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model")
_BATCH_TEXTS = 1024


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _VOCABULARY_FILES)


class Tokenizer:
    def __init__(self, name: str, remote_code: bool = False) -> None:
        self.name, self._adds_special_tokens = name, True
        self.decoder_start: int | None = None  # the token with which an encoder-decoder begins its answer
        folder = model_folder(name, SETTINGS_FILES)
        # Without these files transformers may build a tokenizer that turns every text into no tokens.
        if not has_tokenizer(folder):
            raise InputError(f"{name}: has no tokenizer files. Save the tokenizer there with save_pretrained.")
        from transformers import AutoTokenizer

        try:
            # A special token that stands in a record's text is that one token, as trainers read it.
            self.pretrained = AutoTokenizer.from_pretrained(folder, trust_remote_code=remote_code)
        except Exception as error:  # the tokenizers library raises the bare class
            raise InputError(f"{name}: the tokenizer cannot be loaded ({error}). Save it again.") from error

    @classmethod
    def of(cls, source: ModelSource) -> Self:
        folder = source.adapter if source.adapter and has_tokenizer(source.adapter) else source.folder
        tokenizer = cls(str(folder), source.trust.code)
        tokenizer.name = source.name
        config = read_settings(source.folder / "config.json")
        if source.task == "causal_lm" and config.get("is_encoder_decoder"):
            tokenizer.decoder_start = config.get("decoder_start_token_id")
            if not isinstance(tokenizer.decoder_start, int):
                raise InputError(f"{source.name}: is an encoder-decoder with no decoder_start_token_id. Set it there.")
        return tokenizer

    def unframed(self) -> Self:
        """The same, but that it puts no special tokens around a text."""
        tokenizer = copy.copy(self)
        tokenizer._adds_special_tokens, tokenizer.frame = False, Frame()
        return tokenizer

    def _encode(self, text: str | list[str], **options: bool) -> Any:
        return self.pretrained(text, add_special_tokens=self._adds_special_tokens, verbose=False, **options)

    def __call__(self, texts: Sequence[str]) -> list[Tokens]:
        return [tuple(ids) for batch in chunks(texts, _BATCH_TEXTS) for ids in self._encode(list(batch))["input_ids"]]

    def decode(self, tokens: Tokens) -> str:
        return self.pretrained.decode(list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def pieces(self, text: str) -> list[str]:
        """The text cut at its tokens. A character that spans several tokens goes to the first."""
        spans = self._encode(text, return_offsets_mapping=True)["offset_mapping"]
        ends = [0]
        for _, end in spans:
            ends.append(max(end, ends[-1]))
        return [text[start:end] for start, end in pairwise(ends)]

    @cached_property
    def frame(self) -> Frame:
        special = self.pretrained("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return Frame(special.index(0), special[::-1].index(0))

    @cached_property
    def special_tokens(self) -> frozenset[int]:
        """But for the unknown token, which stands for a text's own word."""
        added = {number for number, token in self.pretrained.added_tokens_decoder.items() if token.special}
        special = added | set(self.pretrained.all_special_ids)
        stands_for_words = {self.pretrained.unk_token_id} - {self.pretrained.eos_token_id, self.pretrained.bos_token_id}
        return frozenset(special - stands_for_words)

    def holds_special_token(self, text: str) -> bool:
        return not self.special_tokens.isdisjoint(self.unframed()([text])[0])

    @property
    def end_of_text(self) -> Tokens:
        return () if self.pretrained.eos_token_id is None else (self.pretrained.eos_token_id,)

    def vocabulary(self) -> dict[str, int]:
        return self.pretrained.get_vocab()
