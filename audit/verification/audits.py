"""What the manifest of an audit must satisfy."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from fourworld._audit.design.arms import Arm, arm_in_turn
from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.design.plan import block_turn
from fourworld._audit.modalities.labelled.class_order import reordered_key
from fourworld._audit.modalities.labelled.manifest import LabelledManifest
from fourworld._audit.modalities.text.manifest import TextManifest
from fourworld._audit.tasks import task_named
from fourworld._audit.verification.consistency import (
    Observations,
    check_labels,
    check_observations_are_used,
    check_queries,
    check_worlds,
    require,
    require_distinct,
)
from fourworld._shadows.design import BLOCK_SHADOWS, digest, draw_worlds
from fourworld._shadows.observations import Arrays, QuerySet

_PLAIN = re.compile(r" *[A-Za-z0-9]{2,32}")


def check_audit(manifest: AuditManifest, observations: Observations) -> None:
    _check_case(manifest)
    if isinstance(manifest, TextManifest):
        _check_texts(manifest, observations)
    elif isinstance(manifest, LabelledManifest):
        _check_labelled(manifest, observations)


def _check_read_alike(manifest: AuditManifest, observations: Observations, *, was_asked: bool) -> None:
    """Otherwise the reading could be dropped, or swapped, once the outputs were seen to say something else."""
    forms = {tuple(observations[key].get("form", ())) for key in (manifest.model, *_shadow_keys(manifest))}
    require(len(forms) == 1 and (was_asked or forms == {()}), "observations", "their weights were not read alike")


def _check_texts(manifest: TextManifest, observations: Observations) -> None:
    for key in (manifest.model, manifest.base):
        _check_answers(observations[key], manifest.asked)
    for key in _shadow_keys(manifest):
        _check_answers(observations[key], manifest.asked_of_shadows)
    require(sum(manifest.control_passages) == len(manifest.controls), "controls", "their passages do not add up")
    require_distinct((target.passages for target in manifest.targets), "targets")
    _check_read_alike(manifest, observations, was_asked=manifest.reference is not None)
    _check_shown_texts(manifest)
    for index, block in enumerate(manifest.blocks):
        place = f"blocks.{index}"
        targets = [manifest.targets[number] for number in block.targets]
        drawn = draw_worlds([target.tokens for target in targets], index, manifest.seed).T.tolist()
        for placement, target, worlds in zip(block.placements, targets, drawn, strict=True):
            require(list(placement.worlds) == worlds, place, "its worlds do not follow from the seed and the targets")
            if placement.arm is Arm.KNOWN:
                require(placement.relatives == target.trained_relatives, place, "its known relatives are others")


def _check_labelled(manifest: LabelledManifest, observations: Observations) -> None:
    require(manifest.rests_on_shadows, "blocks", "a classifier needs shadows")
    require(manifest.base is None, "base", "a classifier has no such observation")
    _check_read_alike(manifest, observations, was_asked=manifest.reference_sha256 is not None)
    asked = [one for target in manifest.targets for one in (target.own, *target.views, *target.relatives)]
    asked += [*manifest.controls, *manifest.members]
    require_distinct((query for query, _ in set(asked)), "targets")  # a query has one label
    for observation in observations.values():
        check_queries((query for query, _ in asked), observation, "targets")
        check_labels((label for _, label in asked), observation, "targets")

    tested = [claim for claim in manifest.claims if claim.target is not None]
    classes = {(claim.label, manifest.targets[claim.target or 0].own[1]) for claim in tested}
    require_distinct((name for name, _ in classes), "claims.label")
    require_distinct((number for _, number in classes), "claims.label")
    placements = [placement for block in manifest.blocks for placement in block.placements]
    require(not any(placement.relatives for placement in placements), "blocks", "one holds texts")


def _shadow_keys(manifest: AuditManifest) -> list[str]:
    return [key for block in manifest.shadows for key in block]


def _check_case(manifest: AuditManifest) -> None:
    """What holds for every task."""
    require(1e-6 <= manifest.alpha <= 0.5, "alpha", "is no error rate that an audit takes")
    require(manifest.recipes and manifest.controls, "recipes, controls", "one is empty")
    require(manifest.blocks or not manifest.rests_on_shadows, "blocks", "there are none")
    require(len(manifest.shadows) == len(manifest.blocks), "shadows", "they are not those of the blocks")
    require(all(len(keys) == BLOCK_SHADOWS for keys in manifest.shadows), "shadows", "a block does not have four")
    require_distinct(_shadow_keys(manifest), "shadows")
    require(
        not {manifest.model, manifest.base} & set(_shadow_keys(manifest)), "shadows", "one is the model or its base"
    )
    used = [key for key in (manifest.model, manifest.base, *_shadow_keys(manifest)) if key]
    check_observations_are_used(manifest, used)
    require(list(dict.fromkeys(used)) == list(manifest.observations), "shadows", "their order has changed")
    _check_supplied(manifest)
    _check_claims(manifest)
    _check_recipes(manifest)
    _check_turns(manifest, len(manifest.recipes))


def _check_turns(manifest: AuditManifest, recipes: int) -> None:
    groups = list(dict.fromkeys(block.targets for block in manifest.blocks))
    for index, block in enumerate(manifest.blocks):
        place = f"blocks.{index}"
        require_distinct(block.targets, place)
        require(block.targets and set(block.targets) <= set(range(len(manifest.targets))), place, "no such target")
        group, turn, recipe = block_turn(index, len(groups), recipes)
        require((block.targets, block.recipe) == (groups[group], recipe), place, "is out of turn")
        check_worlds((placement.worlds for placement in block.placements), place)
        for placement in block.placements:
            target = manifest.targets[placement.target]
            one_relative = target.is_document or not manifest.rests_on_shadows
            arm = arm_in_turn(placement.target, turn, has_known=bool(target.relatives), one_relative=one_relative)
            require(placement.arm is arm, place, "an arm is out of turn")


def _check_supplied(manifest: AuditManifest) -> None:
    """Answers that came from the model's owner cannot pass for ones that the auditor observed."""
    require([exhibit.role for exhibit in manifest.exhibits].count("audited model") == 1, "exhibits", "not one model")
    supplied = [exhibit.sha256 for exhibit in manifest.exhibits if exhibit.role == "observations"]
    is_warned = any(warning.kind == "observations-supplied" for warning in manifest.warnings)
    require(is_warned == bool(supplied), "warnings", "they disagree with the exhibits on who observed the model")
    for sha256 in supplied:
        key = digest("supplied", sha256)
        require(manifest.model in (key, reordered_key(key)), "model", "is not the file that its owner supplied")


def _check_claims(manifest: AuditManifest) -> None:
    require_distinct((claim.id for claim in manifest.claims), "claims")
    counts = [exhibit.records for exhibit in manifest.exhibits if exhibit.role == "claims"]
    require(counts == [len(manifest.claims)], "claims", "they are not as many as the exhibit holds")
    # Targets are numbered as the claims first name them.
    named = list(dict.fromkeys(claim.target for claim in manifest.claims if claim.target is not None))
    require(named == list(range(len(named))), "claims", "a claim has another's target")
    require(0 < len(named) <= len(manifest.targets), "claims", "a claim's target is missing")
    if manifest.search:
        require(list(manifest.search.claims) == [claim.id for claim in manifest.claims], "search", "has other claims")


def _check_recipes(manifest: AuditManifest) -> None:
    kind = task_named(manifest.task).recipe
    require(all(isinstance(recipe, kind) for recipe in manifest.recipes), "recipes", "one is for another task")
    require(set(manifest.stated) <= kind.model_fields.keys(), "stated", "a key is no setting")
    largest = max(recipe.train_size for recipe in manifest.recipes) if manifest.blocks else 0
    require(manifest.background >= largest and manifest.purged >= 0, "background", "could not fill a training set")
    if manifest.plan_sha256 is None:  # format 1 did not keep the recipes as they were given
        return
    is_to_be_matched = kind.is_to_be_matched(manifest.stated) and manifest.rests_on_shadows
    used = [recipe.model_dump(mode="json", exclude_unset=True) for recipe in manifest.recipes]
    matches = np.array(
        [[_is_run_of(one, planned, is_to_be_matched) for planned in manifest.planned_recipes] for one in used]
    )
    require(matches.any(axis=1).all(), "recipes", "one was not planned")
    require(is_to_be_matched or matches.any(axis=0).all(), "recipes", "one that was planned is missing")


def _is_run_of(recipe: dict[str, Any], planned: dict[str, Any], is_to_be_matched: bool) -> bool:
    left_open = {"learning_rate": is_to_be_matched, "precision": planned.get("precision") == "auto"}
    return recipe == planned | {name: recipe[name] for name, is_open in left_open.items() if is_open}


def _check_answers(observation: Arrays, asked: QuerySet) -> None:
    lengths = [len(query) - 1 for query in asked.queries]
    fits = "offsets" in observation and np.array_equal(np.diff(observation["offsets"]), lengths)
    require(fits, "targets, controls, members", "they are not the queries that the models answered")


def _check_shown_texts(manifest: TextManifest) -> None:
    """Without the tokenizer, what shows is whether each token is spelled the same way wherever it stands."""
    spelled = list(manifest.spellings.items())
    for claim in manifest.claims:
        if claim.target is not None:
            tokens = manifest.targets[claim.target].tokens
            require(len(claim.pieces) == len(tokens), "claims", f"the text of {claim.id!r} is not that of its tokens")
            spelled += zip(tokens, claim.pieces, strict=True)
    conflicts = []
    for token, spellings in _plain_spellings(spelled).items():
        longest = max(sorted(spellings), key=len)
        # A space that the tokenizer puts before a text takes the next token's first letter for its own.
        if others := sorted(spelling for spelling in spellings if not longest.endswith(spelling)):
            conflicts.append(f"token {token} is shown as both {longest!r} and {others[0]!r}")
    require(len(conflicts) <= 1, "claims", ", and ".join(conflicts[:2]))  # one token may stand for all unknown words


def _plain_spellings(spelled: Iterable[tuple[int, str]]) -> dict[int, set[str]]:
    """Only short runs of ASCII letters and digits: tokenizers fold case, spaces and accents."""
    spellings = defaultdict(set)
    for token, piece in spelled:
        if _PLAIN.fullmatch(piece):
            spellings[token].add(piece.strip().lower())
    return spellings
