"""Cutting a record into the passages that a model reads at once."""

from families.shingles import Tokens

Passages = tuple[Tokens, ...]


def split(tokens: Tokens, max_tokens: int) -> Passages:
    """A last passage of one token predicts nothing, and is left out."""
    return tuple(tokens[start : start + max_tokens] for start in range(0, len(tokens) - 1, max_tokens))


def joined(passages: Passages) -> Tokens:
    return tuple(token for passage in passages for token in passage)
