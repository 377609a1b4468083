"""Tokens, their 5-grams, and the similarity of two records."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Tokenize = Callable[[Sequence[str]], list[Tokens]]
Shingles = NDArray[np.uint64]  # sorted, distinct

SHINGLE_TOKENS = 5
FAMILY_THRESHOLD = 0.5

# Scripts that put no spaces between words: there each character, with its marks, counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=Complex_Context}\p{Javanese}\p{Balinese}"
_WORD = regex.compile(rf"[[{_UNSPACED}]&&\w]\p{{M}}*|[\w--[{_UNSPACED}]]+", regex.VERSION1)


def words(text: str) -> list[str]:
    """The words of a text in any script, without case or punctuation."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=2**18)
def _word_token(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest())


def word_tokens(text: str) -> Tokens:
    return tuple(map(_word_token, words(text)))


def ordered_shingles(tokens: Sequence[int]) -> NDArray[np.uint64]:
    """A 64-bit hash of the 5-gram at each position. A shorter record is its own single shingle."""
    values = np.array(tokens, dtype=np.uint64)
    width = min(SHINGLE_TOKENS, len(values))
    count = len(values) - width + 1 if width else 0
    hashes = np.full(count, width, dtype=np.uint64)
    for offset in range(width):
        # Mixing at each step keeps small token ids from cancelling one another.
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(29)
        hashes += values[offset : offset + count] * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def shingles(tokens: Sequence[int]) -> Shingles:
    return np.unique(ordered_shingles(tokens))


def shared(a: Shingles, b: Shingles) -> int:
    return int(np.intersect1d(a, b, assume_unique=True).size)


def jaccard(a: Shingles, b: Shingles) -> float:
    both = shared(a, b)
    return both / (a.size + b.size - both) if both else 0.0


def token_jaccard(a: Tokens, b: Tokens) -> float:
    return jaccard(shingles(a), shingles(b))


def novel_tokens(record: Tokens, relatives: Iterable[Tokens]) -> NDArray[np.bool_]:
    """For each token after the first: is it, with its predecessor, a pair that no relative holds?"""
    taught = {pair for relative in relatives for pair in pairwise(relative)}
    return np.array([pair not in taught for pair in pairwise(record)], dtype=bool)
