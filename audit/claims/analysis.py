"""From an audit's stored observations to its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from audit.calibrators.tails import holm
from audit.claims import wording
from audit.claims.case import Claim
from audit.claims.evidence.check import measures
from audit.claims.evidence.examination import Examination
from audit.claims.evidence.group import Group
from audit.claims.evidence.rates import pooled
from audit.claims.evidence.readings import Layout, Readings, Shadows, Values, tokens_of
from audit.claims.evidence.rivals import rivals
from audit.claims.manifest import AuditManifest
from audit.claims.plan import MIN_BLOCKS, Block
from audit.claims.results import AuditResult, ClaimResult, Evidence, KnownRelative, RecipeFit, Rival
from audit.claims.scope import blind_spots
from audit.folder import RunFolder
from audit.frozen import Notice
from audit.verdict import Verdict
from families.files import file_sha256
from families.shingles import Tokens
from shadows.design import World
from shadows.observations import Observation

Numbers = tuple[int, ...]  # of the targets that share shadows


@dataclass(frozen=True)
class _Stored:
    manifest: AuditManifest
    observations: dict[str, Observation]

    @property
    def model(self) -> Observation:
        return self.observations[self.manifest.model]

    def blocks(self, recipe: int, group: Numbers | None = None) -> list[tuple[Block, list[Observation]]]:
        return [
            (block, [self.observations[key] for key in keys])
            for block, keys in zip(self.manifest.blocks, self.manifest.shadows, strict=True)
            if block.recipe == recipe and group in (None, block.targets)
        ]

    def fit(self, recipe: int) -> RecipeFit:
        manifest, shadows = self.manifest, [shadow for _, own in self.blocks(recipe) for shadow in own]

        def gains(texts: Sequence[Tokens]) -> tuple[Values, Values]:
            base = tokens_of(self.observations[manifest.base], manifest.asked, texts)
            theirs = np.array([tokens_of(shadow, manifest.asked_of_shadows, texts) for shadow in shadows])
            return tokens_of(self.model, manifest.asked, texts) - base, theirs - base

        found = measures(*gains(manifest.controls), *gains(manifest.members)) if shadows else []
        return RecipeFit(
            settings=manifest.recipes[recipe].model_dump(exclude_none=True),
            shadows=len(shadows),
            measures=tuple(found),
            ruled_out=any(measure.outside for measure in found),
        )

    def groups(self, recipes: Sequence[int], alpha: float) -> dict[Numbers, Group]:
        """Those that have enough blocks under every one of the recipes."""
        manifest, found = self.manifest, {}
        for numbers in dict.fromkeys(block.targets for block in manifest.blocks):
            blocks = [self.blocks(recipe, numbers) for recipe in recipes]
            if min(map(len, blocks)) >= MIN_BLOCKS:
                layout = Layout([manifest.targets[number] for number in numbers])
                shadows = [Shadows.read(layout, own, manifest.asked_of_shadows, manifest.controls) for own in blocks]
                found[numbers] = Group(layout, shadows, alpha, manifest.arms)
        return found

    def examine(self, group: Group) -> Examination:
        asked, controls = self.manifest.asked, self.manifest.controls
        return Examination(
            group, Readings(group.layout.read(self.model, asked), tokens_of(self.model, asked, controls))
        )

    def rivals(self, target: int, group: Numbers, recipes: Sequence[int]) -> list[Rival]:
        manifest, found, start = self.manifest, [], 0
        clean = [
            shadow
            for recipe in recipes
            for block, shadows in self.blocks(recipe, group)
            for shadow, world in zip(shadows, block.placements[group.index(target)].worlds, strict=True)
            if not World(world).has_relatives
        ]
        for passage in manifest.targets[target].passages:
            theirs = [shadow[manifest.asked_of_shadows.index[passage]] for shadow in clean]
            found += rivals(self.model[manifest.asked.index[passage]], theirs, start, manifest.spellings)
            start += len(passage)
        return found


def _clusters(manifest: AuditManifest) -> np.ndarray:
    """Claims that are relatives of one another are resampled together."""
    sets = DisjointSet(range(len(manifest.targets)))
    target_of = {claim.id: claim.target for claim in manifest.claims if claim.target is not None}
    for number, target in enumerate(manifest.targets):
        for relative in target.relatives:
            if relative.source == "claim" and relative.id in target_of:
                sets.merge(number, target_of[relative.id])
    return np.array([sets[number] for number in range(len(manifest.targets))])


def _result(manifest: AuditManifest, claim: Claim, ruling: wording.Ruling, evidence: Evidence | None) -> ClaimResult:
    relatives = () if claim.target is None else manifest.targets[claim.target].relatives
    return ClaimResult(
        id=claim.id,
        **ruling._asdict(),
        p_value=max(evidence.p_values.values()) if evidence and ruling.verdict is not Verdict.ABSTAIN else None,
        text="".join(claim.pieces),
        tokens=claim.tokens,
        tested_tokens=0 if claim.target is None else len(claim.pieces),
        relatives=tuple(KnownRelative(**relative.model_dump(exclude={"passages"})) for relative in relatives),
        copies=claim.copies,
        evidence=evidence,
    )


def _with_holm(claims: list[ClaimResult]) -> tuple[ClaimResult, ...]:
    """A claim on which the audit abstains still counts among those that were tried."""
    adjusted = holm([1.0 if claim.p_value is None else claim.p_value for claim in claims]).tolist()
    return tuple(
        claim if claim.p_value is None else claim.model_copy(update={"holm_p_value": p})
        for claim, p in zip(claims, adjusted, strict=True)
    )


def analyse(folder: RunFolder, alpha: float | None = None) -> AuditResult:
    """At the α that the audit was run with, unless another is given."""
    manifest = folder.read(AuditManifest)
    stored, alpha = _Stored(manifest, folder.observations(manifest)), alpha or manifest.alpha
    shadows = sum(map(len, manifest.shadows))
    fits = [stored.fit(recipe) for recipe in range(len(manifest.recipes))]
    allowed = [recipe for recipe, fit in enumerate(fits) if not fit.ruled_out]
    # With every recipe ruled out nothing is decided, but the report still shows what an ordinary audit would say.
    recipes = allowed or list(range(len(fits)))
    groups = stored.groups(recipes, alpha)
    examinations = {numbers: stored.examine(group) for numbers, group in groups.items()}

    too_few = wording.more_shadows(manifest.shadows_needed, manifest.alpha)
    advice = [too_few] * (shadows < manifest.shadows_needed)
    claims = []
    for claim in manifest.claims:
        numbers, evidence = next((numbers for numbers in groups if claim.target in numbers), None), None
        if claim.target is None:
            ruling = wording.too_short(claim)
        elif numbers is None:
            ruling = wording.abstention(too_few)
        else:
            wordings = stored.rivals(claim.target, numbers, recipes)
            evidence = examinations[numbers].evidence(claim, numbers.index(claim.target), wordings)
            ruling = wording.rule(claim, evidence, alpha, advice) if allowed else wording.abstention(wording.UNLIKE)
        claims.append(_result(manifest, claim, ruling, evidence))

    changed = f"The audit was planned at α = {manifest.alpha:g}. This report was made from it later, at {alpha:g}."
    searched = "The recipe was not stated in full. Its learning rate was matched to the model on the controls."
    notices = [
        (not allowed, "model-unlike-shadows", wording.UNLIKE),
        (bool(advice), "few-shadows", too_few),
        (alpha != manifest.alpha, "alpha-changed", changed),
        ("learning_rate" not in manifest.stated, "recipe-searched", searched),
    ]
    held_out = {numbers: group.held_out for numbers, group in groups.items()}
    return AuditResult(
        alpha=alpha,
        shadows=shadows,
        warnings=(*(Notice(kind=kind, message=text) for holds, kind, text in notices if holds), *manifest.warnings),
        claims=_with_holm(claims),
        arms={arm.value: arm.description for arm in manifest.arms},
        blind_spots=blind_spots(pair_arm=manifest.pair_arm),
        pooled=pooled(held_out, _clusters(manifest), manifest.arms) if groups else None,
        recipes=tuple(fits),
        stated=manifest.stated,
        sizes={
            "decoys": len(manifest.targets) - len({claim.target for claim in manifest.claims} - {None}),
            "controls": len(manifest.controls),
            "members": len(manifest.members),
            "background": manifest.background,
            "purged": manifest.purged,
        },
        seed=manifest.seed,
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=file_sha256(folder.manifest_path),
    )
