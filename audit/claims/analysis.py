"""From an audit's stored observations to its result."""

from collections.abc import Sequence

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.claims.conclusion import Conclusion
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import MIN_BLOCKS, Place
from fourworld._audit.evidence.check import measures
from fourworld._audit.evidence.examined import WithShadows, without_shadows
from fourworld._audit.evidence.group import Group, ShadowGroup
from fourworld._audit.evidence.guesser import Guess
from fourworld._audit.evidence.layout import Layout, Stored
from fourworld._audit.evidence.signals import Signal
from fourworld._audit.findings.results import AuditResult, RecipeFit
from fourworld._audit.modalities.text.manifest import TextManifest
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.tasks import task_named
from fourworld._families.files import file_sha256
from fourworld._families.passages import joined


def read_manifest(folder: RunFolder) -> AuditManifest:
    task = task_named(str(folder.fields().get("task")), str(folder.manifest_path))
    return folder.read(task.modality.MANIFEST)


def _fit(stored: Stored, outputs: Signal, recipe: int) -> RecipeFit:
    """The model against one recipe's shadows, on the controls and the known members."""
    manifest = stored.manifest
    shadows = [key for _, keys in stored.blocks(recipe) for key in keys]
    if not shadows:
        return RecipeFit.of(manifest.recipes[recipe], np.empty(0), [])

    def scores(keys: Sequence[str], places: Sequence[Place]) -> Values:
        return np.array([outputs.read(stored.observations[key], places) for key in keys])

    def of_model_and_shadows(records: tuple[object, ...]) -> tuple[Values, Values]:
        in_model, in_shadows = (manifest.places(records, in_shadows=flag) for flag in (False, True))
        base = scores([manifest.base], in_model)[0] if manifest.base else 0
        return scores([manifest.model], in_model)[0] - base, scores(shadows, in_shadows) - base

    controls, members = of_model_and_shadows(manifest.controls), of_model_and_shadows(manifest.members)
    compared = measures(*controls, *members, "gain" if manifest.base else "margin")
    return RecipeFit.of(manifest.recipes[recipe], controls[1], compared)


def _guess(manifest: AuditManifest) -> Guess | None:
    if not isinstance(manifest, TextManifest):
        return None
    claims = [manifest.targets[number].tokens for number in manifest.claimed]
    is_counted = manifest.clusters[manifest.claimed] == manifest.claimed
    return Guess.of(claims, is_counted, list(map(joined, manifest.control_works)), manifest.alpha)


def _shadow_groups(stored: Stored, signals: Sequence[Signal], fits: Sequence[RecipeFit]) -> list[ShadowGroup]:
    manifest, groups = stored.manifest, []
    for numbers in dict.fromkeys(block.targets for block in manifest.blocks):
        of_recipes = [stored.blocks(recipe, numbers) for recipe in RecipeFit.usable(fits)]
        if min(map(len, of_recipes)) >= MIN_BLOCKS:
            layout = Layout(manifest, numbers)
            recipes = [WithShadows(stored, layout, signals, blocks) for blocks in of_recipes]
            groups.append(ShadowGroup(recipes, task_named(manifest.task).relatives))
    return groups


def analyse_stored(stored: Stored, alpha: float, manifest_sha256: str, *, outputs_only: bool = False) -> AuditResult:
    manifest = stored.manifest
    signals = task_named(manifest.task).signals_in(stored.observations[manifest.model])[: 1 if outputs_only else None]
    guess = _guess(manifest)
    fits: list[RecipeFit] = []
    groups: Sequence[Group]
    if manifest.rests_on_shadows:
        fits = [_fit(stored, signals[0], recipe) for recipe in range(len(manifest.recipes))]
        groups = _shadow_groups(stored, signals, fits)
    else:
        groups = [Group(without_shadows(stored, Layout(manifest, manifest.claimed), signals, guess))]
    return Conclusion(stored, alpha, fits, groups, guess).result(signals[-1].access, manifest_sha256)


def analyse(folder: RunFolder, alpha: float | None = None, *, outputs_only: bool = False) -> AuditResult:
    """At the α that the audit was run with, and from every signal that it stored, unless an experiment gives others."""
    manifest = read_manifest(folder)
    stored, sha256 = Stored(manifest, folder.observations(manifest)), file_sha256(folder.manifest_path)
    return analyse_stored(stored, alpha or manifest.alpha, sha256, outputs_only=outputs_only)
