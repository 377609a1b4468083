"""What `extract` gives, which is its `report.json`. Shares are fractions of a text's characters."""

from typing import Literal

from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice


class Passage(Frozen):
    start: int
    stop: int
    text: str
    probability: float  # the highest among its windows that were scored
    reproduced_by_base: float | None  # the share of it
    repeats_itself: bool  # so that any model could copy it from the prompt


class Try(Frozen):
    text: str
    top_k: int | None  # 1 is greedy, and needs no seed
    seed: int
    agreement: float  # the share of its words and the work's that match


class Example(Frozen):
    """One window, with what the model wrote after its prompt."""

    start: int
    prompt: str
    prompt_tokens: tuple[int, ...]
    text: str  # the work's own continuation
    probability: float
    is_reproduced: bool  # or else only nearly
    tries: tuple[Try, ...]


class ShownFork(Frozen):
    read_in: Literal["claim", "sibling"]  # the text that the model was given up to the fork
    before: str
    wording: str  # of that text
    other_wording: str
    probability: float  # of the wording's first token
    other_probability: float


class Version(Frozen):
    """A claim against one sibling. A p-value is null where that text is not recited up to any fork."""

    id: str
    reproduced: float | None  # of the sibling
    follows: Literal["claim", "sibling", "both", "undecided"]
    claim_p_value: float | None  # against "only the sibling was trained on"
    sibling_p_value: float | None  # against "only the claim was"
    holm_p_value: float | None  # of what it follows, adjusted for both directions of every pair
    forks: tuple[ShownFork, ...]


class Recited(Frozen):
    id: str
    characters: int
    reproduced: float | None  # null if it is too short to test
    nearly_reproduced: float | None  # beside what is reproduced
    windows: int
    scored_windows: int
    passages: tuple[Passage, ...]
    near_passages: tuple[tuple[int, int], ...]

    @property
    def is_recited(self) -> bool:
        return any(not passage.repeats_itself for passage in self.passages)


class RecitedClaim(Recited):
    reproduced_by_base: float | None
    reproduced_beyond_base: float | None  # by the model, and not by the base
    examples: tuple[Example, ...]
    versions: tuple[Version, ...]


class ExtractResult(Frozen):
    format: Literal[1] = 1
    kind: Literal["extract"] = "extract"
    alpha: float
    top_k: int | None
    claims: tuple[RecitedClaim, ...]
    controls: tuple[Recited, ...]
    null_places: int  # among which a preference for a version is ranked
    assumptions: tuple[str, ...]  # of that rank
    warnings: tuple[Notice, ...]
    exhibits: tuple[Exhibit, ...]
    versions: dict[str, str]
    manifest_sha256: str
