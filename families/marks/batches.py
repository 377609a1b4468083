"""Marks grow by batches. Each has keys of its own, so a key that is disclosed gives away no later coin."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fourworld._families.marks.coins import Copy, chained, commitments, unsealed_commitments
from fourworld._families.marks.sites import MarkedText


class Placed(NamedTuple):
    """A site in one version of a text, and where its coin was drawn."""

    start: int
    batch: int  # from 0
    id: str
    site: int  # among the sites of that text in that batch


@dataclass(frozen=True)
class Batch:
    texts: tuple[MarkedText, ...]  # new or edited, each with only the sites that no earlier batch has
    seals: tuple[str, ...] = ()  # of each channel's key; marks of format 1 have none
    date: str | None = None  # on which its coins were drawn; marks of format 1 have none
    kept: dict[str, tuple[Placed, ...]] = field(default_factory=dict)  # by id: an edited text's earlier sites


@dataclass(frozen=True)
class Channel:
    name: str
    keys: tuple[str, ...]  # of its copy of each batch

    @classmethod
    def of(cls, name: str, secret_key: bytes, batches: int) -> Self:
        # No channel's name has a slash, so no copy's key is a batch's secret.
        later = [hmac.digest(secret_key, f"batch/{number}".encode(), "sha256") for number in range(2, batches + 1)]
        return cls(name, tuple(Copy.of(name, secret).key for secret in [secret_key, *later]))

    def copy(self, batch: int) -> Copy:
        return Copy(self.name, self.keys[batch])

    @property
    def seals(self) -> tuple[str, ...]:
        return tuple(Copy(self.name, key).seal for key in self.keys)

    def coins(self, batches: Sequence[Batch]) -> NDArray[np.bool_]:
        """For every site, in the order of `texts_of`."""
        return np.concatenate([self.copy(at).coins(text) for at, batch in enumerate(batches) for text in batch.texts])


def texts_of(batches: Sequence[Batch]) -> list[MarkedText]:
    """An edited text is there once for each version, and each site once in all."""
    return [text for batch in batches for text in batch.texts]


class Coverage(NamedTuple):
    """A commitment fixes the first so many of each."""

    batches: int
    channels: int


def sealed_commitments(batches: Sequence[Batch]) -> dict[Coverage, str]:
    """Each also fixes all earlier batches, so that none can be left out of a trace."""
    chain: dict[Coverage, str] = {}
    for number, batch in enumerate(batches, start=1):
        for channels, of_batch in enumerate(commitments(batch.texts, batch.seals), start=1):
            earlier = chain.get(Coverage(number - 1, channels))
            chain[Coverage(number, channels)] = chained(earlier, [of_batch]) if earlier else of_batch
    return chain


def checkable_commitments(batches: Sequence[Batch], disclosed: Sequence[Channel]) -> dict[str, Coverage]:
    """Those that can be checked with only these keys."""
    by_seal = {channel.seals[0]: channel.copy(0) for channel in disclosed}
    first_copies = [by_seal[seal] for seal in takewhile(by_seal.__contains__, batches[0].seals)]
    unsealed = enumerate(unsealed_commitments(batches[0].texts, first_copies), start=1)
    checkable = {commitment: Coverage(1, channels) for channels, commitment in unsealed}
    return checkable | {commitment: coverage for coverage, commitment in sealed_commitments(batches).items()}
