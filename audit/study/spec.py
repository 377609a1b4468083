"""A study's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fourworld._audit.calibrators.catalogue import CALIBRATORS
from fourworld._audit.scores.catalogue import Catalogue
from fourworld._audit.study.origin import Origin
from fourworld._audit.tasks import task_named
from fourworld._families.errors import InputError
from fourworld._families.records import Fields
from fourworld._families.variants.images import VIEWS
from fourworld._shadows.models.source import ModelSource, Trust, find_base
from fourworld._shadows.recipe import ImageRecipe, Recipe, TableRecipe, Training
from fourworld._shadows.settings import Settings
from fourworld._shadows.tasks import TaskName

Role = Literal["discovery", "calibration", "evaluation"]
ROLES: tuple[Role, ...] = get_args(Role)
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=256)]
Pair = Field(min_length=2, max_length=2)
ImageSource = Literal["clean", "copies", "faithful", "low-fidelity", "density", "random", "conflict"]
TableSource = Literal["clean", "copies", "edited", "jittered", "density", "random", "conflict"]

DEFAULT_NEIGHBOURS = 25


class Blocks(Settings):
    """A block is four shadows. It has one role, so that no rate is measured on shadows that set its threshold."""

    discovery: Annotated[int, Field(ge=0, le=1000)] = 0
    calibration: Annotated[int, Field(ge=3, le=1000)] = 8
    evaluation: Annotated[int, Field(ge=2, le=1000)] = 4

    def ids(self, role: Role) -> range:
        """Interleaved, so that more blocks of one role change no other block."""
        return range(ROLES.index(role), len(ROLES) * getattr(self, role), len(ROLES))


class ArmSpec(Settings):
    """What F = 1 adds to the training set."""

    name: Annotated[str, Field(min_length=1, max_length=60)]
    source: str
    count: Count | None = None
    repeats: PositiveInt = 1
    recipe: dict[str, Any] = {}  # changes to the study's, such as a defence
    evaluate: bool = True  # an arm that only calibrates others needs no evaluation blocks

    @property
    def adds_nothing(self) -> bool:
        return self.source == "clean"

    @property
    def planned_relatives(self) -> int:
        """For each target, before the corpus is read. With no count, a mined family may be larger."""
        return 0 if self.adds_nothing else (self.count or 1) * self.repeats

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("calibration", "evaluation") if self.evaluate else ("calibration",)


class TextArm(ArmSpec):
    """With no count, all relatives that are mined, or one of another source."""

    source: Literal["clean", "mined", "made-up", "paraphrase", "copies", "conflict"] = "mined"
    jaccard: Annotated[list[Share], Pair] = [0.0, 1.0]
    generator: str = "google/flan-t5-base"

    def admits(self, jaccard: float) -> bool:
        low, high = self.jaccard
        return low <= jaccard and (jaccard < high or high == 1)


class ExampleArm(ArmSpec):
    """One that is named after a source has it."""

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_source(cls, table: Any) -> Any:
        named = isinstance(table, dict) and table.get("name") in get_args(cls.model_fields["source"].annotation)
        return {"source": table["name"]} | table if named else table


class ImageArm(ExampleArm):
    source: ImageSource = "faithful"
    count: Count = 8
    shift: Annotated[int, Field(ge=0, le=16)] = 2
    degrees: Annotated[float, Field(ge=0, le=180)] = 10.0
    mirror: bool = True


class TableArm(ExampleArm):
    source: TableSource = "edited"
    count: Count = 1
    cells: PositiveInt = 1  # that an edit changes
    noise: Annotated[float, Field(gt=0, le=10)] = 0.1  # of a jitter, in standard deviations of each column


class Queries(Settings):
    """What a language model is asked beside the records themselves."""

    moments: bool = True
    lowercase: bool = True
    neighbours: Annotated[int, Field(ge=0, le=100)] | None = None
    neighbour_model: str = "google-bert/bert-base-cased"
    neighbour_positions: PositiveInt = 512
    weights: bool | None = None  # by default, if `scores` names the probe


class Spec(Settings):
    CALIBRATOR_INPUTS: ClassVar[tuple[str, ...]] = ()  # what the calibrators can read beside a record's score
    SIMILARITY: ClassVar[str] = "Jaccard"
    FINDING_CALIBRATOR: ClassVar[str] = "pooled"  # under which the first score names each arm's finding

    title: str = "Four-world study"
    task: TaskName
    base: str
    corpus: str
    targets: Annotated[int, Field(ge=2)]
    candidates: Annotated[int, Field(ge=2)] | None = None  # that discovery chooses among; by default the targets
    vulnerable: PositiveInt | None = None  # the targets that discovery chooses; by default half
    controls: NonNegativeInt = 0
    population: Annotated[int, Field(ge=1)] = 32
    seed: NonNegativeInt = 0
    alphas: Annotated[list[Annotated[float, Field(ge=1e-6, le=0.5)]], Field(min_length=1)] = [0.05, 0.01]
    scores: list[str] = []
    calibrators: list[str] = []
    ablation: bool = False  # of the score xgboost's features, with the conditions of shadow transfer
    bands: list[Share] = []
    transfers: list[Annotated[list[str], Pair]] = []
    blocks: Blocks = Blocks()
    recipe: Training
    arms: list[Any]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        arms = {arm.name: arm for arm in self.arms}
        if len(arms) < len(self.arms):
            raise ValueError("Two arms have one name. Rename one")
        for source, applied in self.transfers:
            if source not in arms or applied not in arms or not arms[applied].evaluate:
                raise ValueError(f"transfers: {source!r} and {applied!r} must name arms, and the second be evaluated")
        if not any(arm.evaluate for arm in self.arms):
            raise ValueError("No arm is evaluated. Give one with evaluate = true")
        if self.bands != sorted(set(self.bands)) or len(self.bands) == 1:
            raise ValueError("bands must be rising edges, such as [0.5, 0.8, 1.0]")
        if (self.candidates or self.vulnerable) and not self.blocks.discovery:
            raise ValueError("candidates and vulnerable are for discovery. Set discovery = 1 or more under [blocks]")
        if not (self.vulnerable or 0) <= self.targets <= self.drawn:
            raise ValueError("vulnerable cannot exceed targets, nor targets candidates")
        for key, names, known in (
            ("scores", self.scores, self.catalogue.names),
            ("calibrators", self.calibrators, self.possible_calibrators),
        ):
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"{key}: {unknown[0]!r} is unknown to this task. Choose from {', '.join(known)}")
        if self.ablation and "xgboost" not in self.catalogue.names:
            raise ValueError("ablation is for the score xgboost, which this task lacks. Remove it")
        if lacking := [name for name in self.scores if name in self.unsupported_scores]:
            raise ValueError(f"The score {lacking[0]!r} needs {self.unsupported_scores[lacking[0]]}")
        for arm in self.arms:
            self.recipe_of(arm)
        return self

    def base_name(self, origin: Origin) -> str:
        """A folder or a file beside the study file, or else a name."""
        return str(origin.folder / self.base) if (origin.folder / self.base).exists() else self.base

    def source(self, origin: Origin, trust: Trust) -> ModelSource | None:
        """The pretrained model that shadows start from, if they do."""
        return None

    def recipe_of(self, arm: ArmSpec) -> Training:
        if shared := sorted(arm.recipe.keys() & {*self.recipe.FIXED_KEYS - {"width", "norm"}, "train_size"}):
            raise ValueError(f"The arm {arm.name!r} changes {shared[0]}, which all arms share. Use [sweep] for it")
        try:
            return self.recipe.parse(self.recipe.model_dump() | arm.recipe, f"the recipe of the arm {arm.name!r}")
        except InputError as error:
            raise ValueError(str(error).removesuffix(".")) from error

    @property
    def catalogue(self) -> Catalogue:
        return task_named(self.task).scores

    @property
    def fields(self) -> Fields:
        return Fields()

    @property
    def drawn(self) -> int:
        """The records that may become targets."""
        return self.candidates or self.targets

    @property
    def possible_calibrators(self) -> list[str]:
        inputs = ("targets", *self.CALIBRATOR_INPUTS)
        return [name for name, calibrator in CALIBRATORS.items() if calibrator.reads in inputs]

    @property
    def unsupported_scores(self) -> dict[str, str]:
        """Scores that the queries cannot give, each with the setting that would."""
        return {}

    @property
    def score_names(self) -> list[str]:
        return self.scores or [name for name in self.catalogue.names if name not in self.unsupported_scores]

    @property
    def queries_per_record(self) -> int:
        return 1

    def revised(self, changes: Mapping[str, Any], source: str) -> Self:
        """For another report on the same observations."""
        return self.parse(self.model_dump() | dict(changes), source)


class TextSpec(Spec):
    text_field: str = "text"
    id_field: str = "id"
    label_field: str = "label"
    encoding: str = "utf-8"
    min_tokens: Annotated[int, Field(ge=8)] | None = None
    dedup: Annotated[float, Field(ge=0.05, le=1)] | None = None
    queries: Queries = Queries()
    recipe: Recipe = Recipe()
    arms: list[TextArm] = [TextArm(name="natural")]

    def source(self, origin: Origin, trust: Trust) -> ModelSource:
        return find_base(self.base_name(origin), self.task, trust)

    @property
    def fields(self) -> Fields:
        return Fields(self.text_field, self.id_field, self.label_field, self.encoding)

    @property
    def passes(self) -> tuple[str, ...]:
        """The further passes that each model makes over the records."""
        return ()


class ProbedSpec(TextSpec):
    """Of a task whose weights can be read."""

    @property
    def reads_weights(self) -> bool:
        return "probe" in self.scores if self.queries.weights is None else self.queries.weights

    @model_validator(mode="after")
    def _has_weights_to_compare(self) -> Self:
        if self.reads_weights and any(self.recipe_of(arm).from_scratch for arm in self.arms):  # type: ignore[attr-defined]
            raise ValueError("The score 'probe' reads the change from a base's weights. Remove it, or from_scratch")
        return self

    @property
    def unsupported_scores(self) -> dict[str, str]:
        return {} if self.reads_weights else {"probe": "weights = true under [queries]"}


class CausalSpec(ProbedSpec):
    task: Literal["causal_lm"] = "causal_lm"

    @property
    def neighbours(self) -> int:
        if self.queries.neighbours is not None:
            return self.queries.neighbours
        return DEFAULT_NEIGHBOURS if "neighbourhood" in self.scores else 0

    @property
    def unsupported_scores(self) -> dict[str, str]:
        needs = [
            ("min_k_plus_plus", self.queries.moments, "moments = true"),
            ("lowercase", self.queries.lowercase, "lowercase = true"),
            ("neighbourhood", self.neighbours, "neighbours = 1 or more"),
        ]
        lacking = {score: f"{setting} under [queries]" for score, present, setting in needs if not present}
        return lacking | super().unsupported_scores

    @property
    def queries_per_record(self) -> int:
        return 1 + self.queries.lowercase + self.neighbours

    def revised(self, changes: Mapping[str, Any], source: str) -> Self:
        """What the models were asked stays as it was."""
        asked = self.queries.model_dump() | {"neighbours": self.neighbours, "weights": self.reads_weights}
        return super().revised({**changes, "queries": asked}, source)


class DiffusionSpec(TextSpec):
    task: Literal["diffusion_lm"]
    asked: list[str] | None = None  # the scores that the models' passes serve; by default those under `scores`

    @property
    def passes(self) -> tuple[str, ...]:
        return self.catalogue.passes(self.asked or self.scores or self.catalogue.names)

    @property
    def unsupported_scores(self) -> dict[str, str]:
        lacking = (name for name in self.catalogue.names if set(self.catalogue.passes([name])) - set(self.passes))
        remedies = dict.fromkeys(lacking, "a run with it under scores")
        if not self.queries.moments:
            remedies["min_k_plus_plus"] = "moments = true under [queries]"
        return remedies

    def revised(self, changes: Mapping[str, Any], source: str) -> Self:
        return super().revised({**changes, "asked": self.asked or self.score_names}, source)


class TextClassifierSpec(ProbedSpec):
    CALIBRATOR_INPUTS: ClassVar[tuple[str, ...]] = ("family", "features")

    task: Literal["text_classifier"]

    def revised(self, changes: Mapping[str, Any], source: str) -> Self:
        """What the models were asked stays as it was."""
        asked = self.queries.model_dump() | {"weights": self.reads_weights}
        return super().revised({**changes, "queries": asked}, source)


class ImageSpec(Spec):
    CALIBRATOR_INPUTS: ClassVar[tuple[str, ...]] = ("views", "family", "features")
    SIMILARITY: ClassVar[str] = "correlation"

    task: Literal["image_classifier"]
    population: Annotated[int, Field(ge=1)] = 256
    recipe: ImageRecipe = ImageRecipe()
    arms: list[ImageArm] = [ImageArm(name="faithful")]

    @property
    def unsupported_scores(self) -> dict[str, str]:
        return {} if self.recipe.architecture else {"probe": "a file of weights as the base, and its architecture"}

    @property
    def queries_per_record(self) -> int:
        return 1 + len(VIEWS)


class TableSpec(Spec):
    CALIBRATOR_INPUTS: ClassVar[tuple[str, ...]] = ("family", "features")
    SIMILARITY: ClassVar[str] = "row similarity"
    # Many non-members get a unanimous vote, so a threshold on the score itself would flag no record in any world.
    FINDING_CALIBRATOR: ClassVar[str] = "lira_offline_global"

    task: Literal["table_classifier"]
    id_field: str = "id"
    label_field: str = "label"
    encoding: str = "utf-8"
    recipe: TableRecipe = TableRecipe()
    arms: list[TableArm] = [TableArm(name="edited")]

    def base_name(self, origin: Origin) -> str:
        return self.base

    @property
    def fields(self) -> Fields:
        return Fields(id=self.id_field, label=self.label_field, encoding=self.encoding)
