"""Evidence from the weights, and the findings on named versions, on a model."""

from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.numpy import load_file
from scipy.stats import binom

import fourworld
from fourworld._audit.claims.analysis import analyse
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.records import read_records
from fourworld._families.rows import Row
from fourworld._shadows.design import Shadow, World
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import WEIGHT_FORMS, QuerySet, WeightQuery
from fourworld._shadows.recipe import Lora, Recipe
from fourworld._shadows.tasks import causal_lm

ALPHA = 0.05


def found(case, result, world, finding):
    claims = [claim for claim in result.claims if case.truth.get(claim.id) is world]
    return sum(claim.exposure.found if finding == "exposure" else bool(claim.versions(finding)) for claim in claims)


def test_a_model_tells_members_from_reprints(case):
    result = case.result
    assert result.access == "weights" and found(case, result, World.H10, "exposure") >= 9
    # Every reprint here inserts the same two words, so only the one word that it lacks can tell.
    assert found(case, result, World.H10, "excluded") >= 3 and found(case, result, World.H01, "favoured") >= 2
    assert found(case, result, World.H01, "excluded") + found(case, result, World.H10, "favoured") <= 1
    rates = result.pooled.alternatives
    assert max(rates["excluded"]["H01"].low, rates["favoured"]["H10"].low) <= ALPHA
    assert rates["excluded"]["H10"].low > rates["excluded"]["H01"].high
    assert rates["favoured"]["H01"].low > rates["favoured"]["H10"].high
    tested = [version for claim in result.claims for version in claim.alternatives if version.p_value is not None]
    assert all(version.holm_p_value >= version.p_value for version in tested) and len(tested) >= 40


def test_claims_that_were_not_trained_on_are_seldom_found(case, again, fine_tune):
    """One model's errors come together, so they are counted over three."""
    corpus, wrong = read_records(again["corpus"]), found(case, case.result, World.H00, "exposure")
    for turn in (1, 2):
        worlds = [World((number + turn) % len(World)) for number in range(40)]
        texts = [corpus[number].text for number, world in enumerate(worlds) if world.has_record]
        texts += [corpus[number - 40].text for number, world in enumerate(worlds) if world.has_relatives]
        claims = fourworld.audit(**again | {"model": fine_tune(texts + case.texts[40:])}).claims
        wrong += sum(claims[number].exposure.found for number, world in enumerate(worlds) if world is World.H00)
    assert wrong <= binom.ppf(0.99, 30, ALPHA)


def test_an_owner_who_gives_outputs_alone_gets_the_audit_of_outputs(case, again, tmp_path, trained):
    model, answers = again.pop("model"), tmp_path / "answers.safetensors"
    fourworld.observe(queries=again["out"] / "queries.json", model=model, out=answers, outputs_only=True)
    assert "reading" not in load_file(answers)
    result = fourworld.audit(**again, observations=answers)
    expected = analyse(RunFolder(case.arguments["out"]), outputs_only=True)
    assert (result.access, result.claims, trained) == ("outputs", expected.claims, [])
    assert found(case, result, World.H10, "excluded") >= 3 and fourworld.verify(folder=again["out"]).files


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
