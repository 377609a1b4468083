"""What an extraction stores. Places in a text count characters, so that no tokenizer is needed to read them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fourworld._audit.runs.folder import Manifest
from fourworld._audit.runs.frozen import Frozen
from fourworld._shadows.observations import Arrays, Continued

Keys = tuple[str, ...]  # of observations, which are read end to end


class Text(Frozen):
    id: str
    role: Literal["claims", "controls", "siblings"]
    text: str
    windows: int  # that it has, scored or not; 0 if it is too short


class Window(NamedTuple):
    text: int
    prompt_start: int
    start: int  # of the half that the model is to give
    stop: int


class Scan(Frozen):
    """The windows that one model was asked about."""

    windows: tuple[Window, ...]
    observations: Keys


class Writing(Frozen):
    """What the model wrote after the prompt of a window."""

    window: int  # its place in the scan
    prompt: str  # with any start token and chat template
    prompt_tokens: tuple[int, ...]
    top_k: int | None
    seed: int
    text: str


class Fork(NamedTuple):
    """A place at which two versions part, after the same tokens."""

    place: int  # in `Versions.read`
    start: int
    other_start: int


class Forks(Frozen):
    """Where a text parts from another version of it."""

    text: int
    other: int
    forks: tuple[Fork, ...]


class Versions(Frozen):
    read: Keys  # every token of each recited text that has another version
    shared: tuple[int, ...]  # the places in `read` at which versions go on alike, each wording once
    forks: tuple[Forks, ...]
    rivals: Keys  # the other version's token, at each fork that the model reaches while reciting


class Answers(Frozen):
    top_k: int | None  # a server's probabilities are those of sampling from all tokens
    scan: Scan
    versions: Versions
    writings: tuple[Writing, ...]

    @property
    def observations(self) -> Keys:
        return self.scan.observations + self.versions.read + self.versions.rivals


class ExtractManifest(Manifest):
    kind: Literal["extract"] = "extract"
    alpha: float
    seed: int
    texts: tuple[Text, ...]  # the claims first
    pairs: tuple[tuple[int, int], ...]  # of a claim and a sibling
    model: Answers
    base: Scan | None  # of the claims


def joined(observations: Mapping[str, Arrays], keys: Sequence[str]) -> Continued:
    parts = [observations[key] for key in keys]
    lengths = [length for part in parts for length in np.diff(part["offsets"])]
    log_probs = np.concatenate([np.empty(0, np.float32), *(part["log_probs"] for part in parts)])
    return Continued(np.cumsum([0, *lengths]), log_probs)
