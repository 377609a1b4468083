"""The coins that choose each copy's wordings, and the commitment that fixes them."""

import hashlib
import hmac
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fourworld._families.marks.sites import MarkedText, reworded

KEY_BYTES = 32


def _keyed_hash(key: bytes, message: str) -> bytes:
    return hmac.digest(key, message.encode(), "sha256")


@dataclass(frozen=True)
class Copy:
    """Each has a key of its own, so that a report can disclose it and keep the secret key, and other copies, secret."""

    name: str
    key: str  # in hexadecimal

    @classmethod
    def of(cls, name: str, secret_key: bytes) -> Self:
        return cls(name, _keyed_hash(secret_key, name).hex())

    @property
    def seal(self) -> str:
        """It fixes the name and the key, and reveals neither."""
        return chained("fourworld copy", [self.name, self.key])

    def coins(self, text: MarkedText) -> NDArray[np.bool_]:
        """For each site, whether this copy has the alternative."""
        count = len(text.sites)
        stream = hashlib.shake_256(_keyed_hash(bytes.fromhex(self.key), text.id)).digest(count // 8 + 1)
        return np.unpackbits(np.frombuffer(stream, np.uint8), count=count).astype(bool)

    def worded(self, text: MarkedText) -> str:
        return reworded(text.text, compress(text.sites, self.coins(text)))


def chained(earlier: str, content: list[object]) -> str:
    return hashlib.sha256((earlier + json.dumps(content)).encode()).hexdigest()


def _chain(scheme: str, texts: Sequence[MarkedText], of_copies: Sequence[list[object]]) -> list[str]:
    link = scheme
    for text in texts:
        link = chained(link, [text.id, text.text, [[one.start, one.wording, one.alternative] for one in text.sites]])
    chain = []
    for of_copy in of_copies:
        link = chained(link, of_copy)
        chain.append(link)
    return chain


def commitments(texts: Sequence[MarkedText], seals: Sequence[str]) -> list[str]:
    """One for each copy. It fixes the texts, the sites, and the seals of that copy and of all before it."""
    return _chain("fourworld marks 2", texts, [[seal] for seal in seals])


def unsealed_commitments(texts: Sequence[MarkedText], copies: Sequence[Copy]) -> list[str]:
    """As marks of format 1 have them. One can be checked only with the key of every copy that it covers."""
    return _chain("fourworld marks 1", texts, [[copy.name, copy.key] for copy in copies])
