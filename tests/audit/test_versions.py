"""Evidence from the weights, and the findings on named versions: on a planted truth, and on a model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file
from scipy.stats import binom

import fourworld
from fourworld._audit.claims.analysis import analyse
from fourworld._audit.evidence.tokens.alternatives import PairCalibration, Pairs, PairShadows
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.rows import Row
from fourworld._families.shingles import novel_tokens
from fourworld._shadows.design import Shadow, World
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import WEIGHT_FORMS, QuerySet, WeightQuery
from fourworld._shadows.recipe import Lora, Recipe
from fourworld._shadows.tasks import causal_lm

ALPHA, BLOCKS, MODELS = 0.05, 8, 20
CLAIM = tuple(range(48))
VERSIONS = {
    "edited": (*CLAIM[:20], 90, 91, 92, 93, *CLAIM[24:]),
    "an excerpt": CLAIM[:36],
    "longer": (*CLAIM, *range(100, 112))[2:],
}
PAIRS = [((CLAIM,), (version,)) for version in VERSIONS.values()] * 16


def lifts(rng, world, strength=1.0):
    """(tokens, 2 signals). A trained pair of tokens is lifted, by an amount that varies; the second signal is noise."""
    parts = []
    for (claim,), (version,) in PAIRS:
        trained = [claim] * world.has_record + [version] * world.has_relatives
        lift, noise = strength * rng.uniform(0.5, 2.5), rng.normal(size=(128, 2))
        for text in (claim, version):
            shared_noise = noise[list(text[1:])] + rng.normal(0, 0.2, (len(text) - 1, 2))
            parts.append(shared_noise + np.outer(lift * ~novel_tokens(text, trained), [1, 0]))
    return np.concatenate(parts)


@pytest.fixture(scope="module")
def decide():
    rng, pairs = np.random.default_rng(0), Pairs(PAIRS)
    shadows = pairs.differences(np.array([[lifts(rng, world) for world in World] for _ in range(BLOCKS)]))
    calibration = PairCalibration(pairs, PairShadows(shadows, np.ones((BLOCKS, len(PAIRS)), bool)))

    def decisions(world, strength=1.0):
        """(2, decisions, kinds of version): whether "only the version" is rejected, and whether "only the claim" is."""
        models = pairs.differences(np.array([lifts(rng, world, strength) for _ in range(MODELS)]))
        return (calibration.p_values(models) <= ALPHA).reshape(2, -1, len(VERSIONS))

    return decisions


@pytest.mark.parametrize("strength", [0.3, 1.0, 3.0])
def test_each_kind_of_version_is_wrongly_excluded_or_favoured_at_most_at_alpha(decide, strength):
    excluded, favoured = decide(World.H01, strength)[0], decide(World.H10, strength)[1]
    most = binom.ppf(0.999, len(excluded), ALPHA)
    assert (excluded.sum(axis=0) <= most).all() and (favoured.sum(axis=0) <= most).all()


def test_both_directions_have_power(decide):
    assert (decide(World.H10)[0].mean(axis=0) > 0.75).all() and (decide(World.H01)[1].mean(axis=0) > 0.75).all()


def found(case, result, world, finding):
    claims = [claim for claim in result.claims if case.truth.get(claim.id) is world]
    return sum(claim.exposure.found if finding == "exposure" else bool(claim.versions(finding)) for claim in claims)


def test_a_model_tells_members_from_reprints(case):
    result = case.result
    assert result.access == "weights" and found(case, result, World.H10, "exposure") >= 9
    # Every reprint here inserts the same two words, so the model learns them apart from any one text.
    assert found(case, result, World.H10, "excluded") >= 5 and found(case, result, World.H01, "favoured") >= 2
    assert found(case, result, World.H01, "excluded") + found(case, result, World.H10, "favoured") <= 1
    assert found(case, result, World.H00, "exposure") <= 2
    rates = result.pooled.alternatives
    assert max(rates["excluded"]["H01"].low, rates["favoured"]["H10"].low) <= ALPHA
    assert min(rates["excluded"]["H10"].low, rates["favoured"]["H01"].low) > 0.75
    tested = [version for claim in result.claims for version in claim.alternatives if version.p_value is not None]
    assert all(version.holm_p_value >= version.p_value for version in tested) and len(tested) >= 40


def test_an_owner_who_gives_outputs_alone_gets_the_audit_of_outputs(case, again, tmp_path, trained):
    model, answers = again.pop("model"), tmp_path / "answers.safetensors"
    fourworld.observe(queries=again["out"] / "queries.json", model=model, out=answers, outputs_only=True)
    assert "reading" not in load_file(answers)
    result = fourworld.audit(**again, observations=answers)
    expected = analyse(RunFolder(case.arguments["out"]), outputs_only=True)
    assert (result.access, result.claims, trained) == ("outputs", expected.claims, [])
    assert found(case, result, World.H10, "excluded") >= 3 and fourworld.verify(folder=again["out"]).files


def test_answers_to_the_queries_of_the_first_release_still_serve(case, again, tmp_path):
    manifest = json.loads((again["out"] / "manifest.json").read_text())
    claimed = [manifest["targets"][claim["target"]] for claim in manifest["claims"] if claim["target"] is not None]
    texts = sorted({tuple(text) for text in [*(one["passages"][0] for one in claimed), *manifest["controls"]]})
    today = json.loads((again["out"] / "queries.json").read_text())
    vocabulary = {name: today["vocabulary"][name] for name in ("size", "sha256")}
    old = {"format": 1, "task": "causal_lm", "base": today["base"], "vocabulary": vocabulary, "queries": texts}
    (tmp_path / "old.json").write_text(json.dumps(old))
    fourworld.observe(queries=tmp_path / "old.json", model=again.pop("model"), out=tmp_path / "answers")
    result = fourworld.audit(**again | {"shadows": 16}, observations=tmp_path / "answers")
    assert found(case, result, World.H10, "exposure") >= 8
    assert all(version.p_value is None for claim in result.claims for version in claim.alternatives)


@pytest.mark.parametrize("form", WEIGHT_FORMS)
def test_a_shadow_reads_as_the_same_model_would_once_it_was_saved(tiny_base, speeches, tmp_path, form):
    from peft import LoraConfig, get_peft_model

    texts = tuple(text[:24] for text in Tokenizer(tiny_base)([record.text for record in speeches[:24]]))
    recipe = Recipe(learning_rate=1e-3, precision="float32", lora=Lora(rank=4, alpha=8.0, dropout=0.0))
    base, shadow = find_model(tiny_base), Shadow(texts[:8], 3)
    tuned = causal_lm.start(base, recipe, shadow.seed, "cpu")
    causal_lm.train(tuned, shadow, recipe)
    config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear")
    saved = get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(tiny_base), config)
    saved.get_base_model().load_state_dict(tuned.state_dict())
    (saved if form == "adapter" else saved.merge_and_unload().to(getattr(torch, form))).save_pretrained(tmp_path)

    weights = WeightQuery(tuple(map(Row.of, texts[8:])))
    asked = QuerySet(texts[:10], weights=weights)
    [(of_model, _)] = run_stack(Stack([Job(find_model(str(tmp_path)), asked, base=base)]), "cpu")
    asked = replace(asked, weights=replace(weights, form=form))
    [(of_shadow, _)] = run_stack(Stack([Job(base, asked, recipe, shadow)]), "cpu")
    assert WEIGHT_FORMS[of_model["form"][0]] == form and of_model["reading"].std() > 0
    assert of_shadow["reading"] == pytest.approx(of_model["reading"], abs=0.02 * float(of_model["reading"].std()))
