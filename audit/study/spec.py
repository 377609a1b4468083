"""The study file."""

import copy
import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from audit.calibrators.catalogue import CALIBRATORS
from audit.scores.text import SCORES
from families.errors import InputError
from shadows.recipe import Recipe
from shadows.settings import Settings, read_toml

Role = Literal["discovery", "calibration", "evaluation"]
ROLES: tuple[Role, ...] = ("discovery", "calibration", "evaluation")
Jaccard = Annotated[float, Field(ge=0, le=1)]
Pair = Field(min_length=2, max_length=2)

MAX_SWEPT = 64
DEFAULT_NEIGHBOURS = 25
SPEECHES = "sotu"  # the corpus that needs no file


class Blocks(Settings):
    """Rule 7: roles do not mix. A block is four shadows."""

    discovery: Annotated[int, Field(ge=0, le=1000)] = 0
    calibration: Annotated[int, Field(ge=3, le=1000)] = 8
    evaluation: Annotated[int, Field(ge=2, le=1000)] = 4


class ArmSpec(Settings):
    """What F = 1 adds to the training set."""

    name: Annotated[str, Field(min_length=1, max_length=60)]
    source: Literal["mined", "made-up", "paraphrase", "copies", "conflict"] = "mined"
    count: Annotated[int, Field(ge=1, le=256)] | None = None  # by default all that are mined, or one
    repeats: PositiveInt = 1
    jaccard: Annotated[list[Jaccard], Pair] = Field(default_factory=lambda: [0.0, 1.0])
    generator: str = "google/flan-t5-base"
    evaluate: bool = True  # an arm that only calibrates others needs no evaluation blocks

    @property
    def planned_relatives(self) -> int:
        """For each target, before the corpus is read. With no count, a mined family may be larger."""
        return (self.count or 1) * self.repeats

    def admits(self, jaccard: float) -> bool:
        low, high = self.jaccard
        return low <= jaccard and (jaccard < high or high == 1)


class Queries(Settings):
    """What each model is asked beside the records themselves."""

    moments: bool = True
    lowercase: bool = True
    neighbours: Annotated[int, Field(ge=0, le=100)] | None = None
    neighbour_model: str = "google-bert/bert-base-cased"
    neighbour_positions: PositiveInt = 512


class Spec(Settings):
    title: str = "Four-world study"
    base: str
    corpus: str
    text_field: str = "text"
    id_field: str = "id"
    targets: Annotated[int, Field(ge=2)]
    controls: NonNegativeInt = 0
    population: Annotated[int, Field(ge=1)] = 32
    min_tokens: Annotated[int, Field(ge=8)] | None = None
    dedup: Annotated[float, Field(ge=0.05, le=1)] | None = None
    seed: NonNegativeInt = 0
    alphas: Annotated[list[Annotated[float, Field(ge=1e-6, le=0.5)]], Field(min_length=1)] = [0.05, 0.01]
    scores: list[str] = Field(default_factory=list)
    calibrators: list[str] = Field(default_factory=list)
    bands: list[Jaccard] = Field(default_factory=list)
    transfers: list[Annotated[list[str], Pair]] = Field(default_factory=list)
    blocks: Blocks = Blocks()
    queries: Queries = Queries()
    recipe: Recipe = Recipe()
    arms: Annotated[list[ArmSpec], Field(min_length=1)] = [ArmSpec(name="natural")]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        arms = {arm.name: arm for arm in self.arms}
        if len(arms) < len(self.arms):
            raise ValueError("Two arms have one name. Rename one")
        for source, applied in self.transfers:
            if source not in arms or applied not in arms or not arms[applied].evaluate:
                raise ValueError(f"transfers: {source!r} and {applied!r} must name arms, and the second be evaluated")
        if not any(arm.evaluate for arm in self.arms):
            raise ValueError("No arm is evaluated. Set evaluate = true in one")
        if self.bands != sorted(set(self.bands)) or len(self.bands) == 1:
            raise ValueError("bands must be rising edges, such as [0.5, 0.8, 1.0]")
        for key, names, known in (("scores", self.scores, SCORES), ("calibrators", self.calibrators, CALIBRATORS)):
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"{key}: {unknown[0]!r} is unknown. Choose from {', '.join(known)}")
        if lacking := [name for name in self.scores if name in self.unsupported_scores]:
            raise ValueError(f"The score {lacking[0]!r} needs {self.unsupported_scores[lacking[0]]} under [queries]")
        return self

    @property
    def neighbours(self) -> int:
        asked = self.queries.neighbours
        return DEFAULT_NEIGHBOURS * ("neighbourhood" in self.scores) if asked is None else asked

    @property
    def unsupported_scores(self) -> dict[str, str]:
        """Scores that these queries cannot give, each with the setting that would."""
        needs = [
            ("min_k_plus_plus", self.queries.moments, "moments = true"),
            ("lowercase", self.queries.lowercase, "lowercase = true"),
            ("neighbourhood", self.neighbours, "neighbours = 1 or more"),
        ]
        return {score: setting for score, present, setting in needs if not present}

    def block_ids(self, arm: ArmSpec) -> list[tuple[Role, int]]:
        """Ids are interleaved, so that more blocks of one role change no other block."""
        return [
            (role, len(ROLES) * number + offset)
            for offset, role in enumerate(ROLES)
            for number in range(getattr(self.blocks, role) if arm.evaluate or role == "calibration" else 0)
        ]


Swept = dict[str, Any]


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _set(table: Any, keys: list[str], value: Any) -> None:
    """A list of tables, such as the arms, gets the value in each."""
    for own in table if isinstance(table, list) else [table]:
        if len(keys) == 1:
            own[keys[0]] = value
        else:
            _set(own.setdefault(keys[0], [{"name": "natural"}] if keys[0] == "arms" else {}), keys[1:], value)


def read_study(path: Path) -> list[tuple[Swept, Spec]]:
    """One study for each combination of the values under [sweep]."""
    table = read_toml(path)
    given = table.pop("sweep", {})
    remedy = 'Under [sweep], write each setting with a list of values, such as "recipe.epochs" = [1, 2].'
    sweep: dict[str, Any] = dict(_flatten(given)) if isinstance(given, dict) else {"sweep": None}
    for key, values in sweep.items():
        if not isinstance(values, list) or not values or key in ("alphas", "scores", "calibrators"):
            raise InputError(f"{path}: {key!r} cannot be swept like this. {remedy}")
    if (count := math.prod(map(len, sweep.values()))) > MAX_SWEPT:
        raise InputError(f"{path}: the sweep makes {count} studies, and the limit is {MAX_SWEPT}. Shorten its lists.")
    studies = []
    for values in product(*sweep.values()):
        swept, own = dict(zip(sweep, values, strict=True)), copy.deepcopy(table)
        for key, value in swept.items():
            try:
                _set(own, key.split("."), value)
            except (TypeError, AttributeError) as error:
                raise InputError(f"{path}: the swept key {key!r} names no setting. {remedy}") from error
        studies.append((swept, Spec.parse(own, str(path))))
    return studies
