"""How the audit of a classifier stores its claims and targets."""

from typing import Any

from pydantic import Field

from fourworld._audit.design.manifest import AuditManifest, StoredClaim
from fourworld._audit.design.plan import Place
from fourworld._audit.findings.results import KnownRelative, Thumbnail
from fourworld._audit.runs.frozen import Frozen, is_absent
from fourworld._shadows.recipe import ImageRecipe, Recipe, TableRecipe


class LabelledTarget(Frozen):
    """What every model is asked about a claim or a decoy."""

    own: Place  # the record itself
    views: tuple[Place, ...]
    relatives: tuple[Place, ...]  # the known ones that shadows are trained on

    @property
    def passages(self) -> tuple[Place]:
        return (self.own,)

    @property
    def is_document(self) -> bool:
        return False


class LabelledClaim(StoredClaim):
    label: str
    text: str = ""
    thumbnail: Thumbnail | None = None
    relatives: tuple[KnownRelative, ...] = ()
    made_up: tuple[Thumbnail, ...] = ()
    cut: bool = False

    @property
    def noun(self) -> str | None:
        return "passage (the start of the claim, as far as training read it)" if self.cut else None


class LabelledManifest(AuditManifest):
    recipes: tuple[ImageRecipe | Recipe | TableRecipe, ...]
    claims: tuple[LabelledClaim, ...]
    targets: tuple[LabelledTarget, ...]
    controls: tuple[Place, ...]
    members: tuple[Place, ...]
    reference_sha256: str | None = Field(default=None, exclude_if=is_absent)  # if the weights were to be read

    def places(self, records: tuple[Place, ...], *, in_shadows: bool) -> list[Place]:
        return list(records)

    @property
    def control_works(self) -> list[tuple[Place, ...]]:
        return [(place,) for place in self.controls]

    def companions(self, target: LabelledTarget) -> list[tuple[Place, ...]]:
        return [(place,) for place in (*target.views, *target.relatives)]

    def scored_tokens(self, passage: Place) -> int:
        return 1

    def shown(self, claim: LabelledClaim) -> dict[str, Any]:
        return claim.model_dump(exclude={"target", "untested", "twins", "cut"})
