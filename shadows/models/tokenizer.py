"""A model's tokenizer, as plain tuples of token ids."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from families.errors import InputError
from families.passages import Frame
from families.shingles import Tokens
from shadows.models.source import SETTINGS_FILES, ModelSource, model_folder

_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model")
_BATCH_TEXTS = 1024


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _VOCABULARY_FILES)


class Tokenizer:
    def __init__(self, name: str, remote_code: bool = False) -> None:
        folder = model_folder(name, SETTINGS_FILES)
        # Without these files transformers may build a tokenizer that turns every text into no tokens.
        if not has_tokenizer(folder):
            raise InputError(f"{name}: has no tokenizer files. Save the tokenizer there with save_pretrained.")
        from transformers import AutoTokenizer

        try:
            # A literal "<|endoftext|>" in a record is text, not a command.
            options = {"split_special_tokens": True, "trust_remote_code": remote_code}
            self.pretrained = AutoTokenizer.from_pretrained(folder, **options)
        except Exception as error:  # the tokenizers library raises the bare class
            raise InputError(f"{name}: the tokenizer cannot be loaded ({error}). Save it again.") from error

    @classmethod
    def of(cls, source: ModelSource) -> Self:
        own = source.adapter if source.adapter and has_tokenizer(source.adapter) else source.folder
        return cls(str(own), source.trust.code)

    def __call__(self, texts: Sequence[str]) -> list[Tokens]:
        batches = (list(texts[start : start + _BATCH_TEXTS]) for start in range(0, len(texts), _BATCH_TEXTS))
        return [tuple(ids) for batch in batches for ids in self.pretrained(batch, verbose=False)["input_ids"]]

    def decode(self, tokens: Tokens) -> str:
        return self.pretrained.decode(list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def pieces(self, text: str) -> list[str]:
        """The text cut at its tokens. A character that spans several tokens goes to the first."""
        spans = self.pretrained(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
        ends = [0]
        for _, end in spans:
            ends.append(max(end, ends[-1]))
        return [text[start:end] for start, end in pairwise(ends)]

    @cached_property
    def frame(self) -> Frame:
        special = self.pretrained("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return Frame(special.index(0), special[::-1].index(0))

    @property
    def end_of_text(self) -> Tokens:
        return () if self.pretrained.eos_token_id is None else (self.pretrained.eos_token_id,)

    def vocabulary(self) -> dict[str, int]:
        return self.pretrained.get_vocab()
