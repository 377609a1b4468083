"""What the audit of a classifier stores."""

from typing import Literal

from audit.claims.arms import Arm
from audit.claims.manifest import CaseManifest
from audit.claims.results import KnownRelative, Thumbnail
from audit.frozen import Frozen
from shadows.recipe import ImageRecipe, Recipe

Asked = tuple[int, int]  # a place in the query set, and the label that is scored there


class Probes(Frozen):
    """What every model is asked about a claim or a decoy."""

    own: Asked
    views: tuple[Asked, ...]
    relatives: tuple[Asked, ...]  # the known ones that shadows are trained on


class LabelledClaim(Frozen):
    id: str
    label: str
    target: int | None  # none if it is too short to test
    text: str = ""
    thumbnail: Thumbnail | None = None
    relatives: tuple[KnownRelative, ...] = ()
    made_up: tuple[Thumbnail, ...] = ()
    copies: tuple[str, ...] = ()
    twins: tuple[str, ...] = ()  # records that hold all of the tested part, and differ after it
    cut: bool = False


class Block(Frozen):
    recipe: int
    targets: tuple[int, ...]
    arms: tuple[Arm, ...]  # of each target
    worlds: tuple[tuple[int, ...], ...]  # (4 shadows, targets)


class ClassifierManifest(CaseManifest):
    kind: Literal["classifier-audit"] = "classifier-audit"
    recipes: tuple[ImageRecipe | Recipe, ...]
    claims: tuple[LabelledClaim, ...]
    targets: tuple[Probes, ...]
    controls: tuple[Asked, ...]
    members: tuple[Asked, ...]
    blocks: tuple[Block, ...]
