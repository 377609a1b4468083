"""Audits of classifiers whose truth is known."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.stats import binom

import fourworld
from experiments.stock_images import train_stock_images
from fourworld import Verdict
from fourworld._audit.claims.analysis import analyse
from fourworld._audit.design.arms import arm_in_turn
from fourworld._audit.design.plan import Block, Placement
from fourworld._audit.evidence.examined import WithShadows
from fourworld._audit.evidence.group import ShadowGroup
from fourworld._audit.evidence.layout import Layout, Stored
from fourworld._audit.evidence.peaks import PeakTest
from fourworld._audit.evidence.signals import MARGINS
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.labelled.manifest import LabelledManifest, LabelledTarget
from fourworld._audit.modalities.labelled.texts import LabelledTexts
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._families.records import DEFAULT_FIELDS
from fourworld._families.variants.images import moved
from fourworld._shadows.design import Shadow, World, draw_worlds
from fourworld._shadows.models.source import NO_TRUST, find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import ImageRecipe, Recipe
from fourworld._shadows.tasks import text_classifier
from tests.audit.reading import check_report

RECIPE = ImageRecipe(
    width=4, epochs=8.0, optimizer="adamw", learning_rate=2e-2, batch_size=32, train_size=128, crop=0, flip=False
).model_copy(update={"precision": "float32"})


@pytest.fixture(scope="module")
def case(pixels, tmp_path_factory):
    folder, examples = (
        tmp_path_factory.mktemp("case"),
        list(map(Labelled, map(Image.of, pixels[0]), pixels[1].tolist())),
    )
    claims, siblings = examples[:40], [Labelled(moved(image, 0, 1), label) for image, label in examples[:40]]
    truth, trained = {}, []
    for number, (image, label) in enumerate(claims):
        name, world = f"{label}/<b>{number}.png", World(number % 4)
        (folder / "claims" / str(label)).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(image.pixels).save(folder / "claims" / name)
        truth[name] = world
        trained += [claims[number]] * world.has_record + [siblings[number]] * world.has_relatives
    corpus = [*examples[200:600], *siblings[:20], claims[2]]
    np.savez(folder / "corpus.npz", x=[image.content.pixels for image in corpus], y=[image.label for image in corpus])
    model = train_stock_images("resnet9", 3, (trained + examples[700:])[: RECIPE.train_size], RECIPE, 0)
    save_file({f"module.{name}": own for name, own in model.state_dict().items()}, folder / "model.safetensors")
    (folder / "recipe.toml").write_text(RECIPE.toml())
    arguments = {"claims": folder / "claims", "model": folder / "model.safetensors", "corpus": folder / "corpus.npz"}
    arguments |= {"base": "resnet9", "recipe": folder / "recipe.toml", "alpha": 0.05, "shadows": 32, "jobs": 1}
    arguments["out"] = folder / "out"
    return SimpleNamespace(arguments=arguments, truth=truth, model=model, result=fourworld.audit(**arguments))


def test_an_ordinary_audit_takes_a_shifted_image_for_the_claim_and_ours_does_not(case):
    claims = {world: [claim for claim in case.result.claims if case.truth[claim.id] is world] for world in World}
    held_out = case.result.pooled.rates
    assert held_out.ordinary["H01"].low > 0.05 >= held_out.attribute["H01"].value
    assert sum(claim.verdict is Verdict.ATTRIBUTE for claim in claims[World.H00] + claims[World.H01]) <= 1
    assert sum(claim.verdict.exposed for claim in claims[World.H10] + claims[World.H11]) >= 8
    assert fourworld.verify(folder=case.arguments["out"]).files


def test_the_report_shows_the_family_as_thumbnails(case, browser):
    check_report(browser, case.arguments["out"] / "report.html", case.result)
    page = browser.new_page()
    page.goto((case.arguments["out"] / "report.html").as_uri())
    number, claim = next((n, claim) for n, claim in enumerate(case.result.claims) if claim.id == "2/<b>2.png")
    family = page.locator(".family").nth(number)
    assert claim.copies == ("420",) and "402 (found by the audit)" in family.inner_text()
    assert family.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)") == [16] * 6
    assert "images?" in page.inner_text("h1") and not re.search(r"\b(token|text)s?\b", page.inner_text("main"))
    assert page.locator("b").count() == 0


def test_a_model_unlike_its_shadows_gets_abstain(case, again):
    again["model"] = again["out"] / "untrained.safetensors"
    torch.manual_seed(0)
    save_file(fourworld.network(name="resnet9", classes=3, width=4).state_dict(), again["model"])
    result = fourworld.audit(**again)
    assert {claim.verdict for claim in result.claims} == {Verdict.ABSTAIN}
    assert result.warnings[0].kind == "model-unlike-shadows"


@pytest.mark.parametrize(
    ("fault", "said"),
    [("width", "width"), ("pickle", "safetensors"), ("label", "'7' is out of range"), ("loose", "no label")],
)
def test_bad_input_is_refused_before_training(case, cli, flags, tmp_path, fault, said):
    arguments = case.arguments | {"out": tmp_path / "out"}
    if fault in ("label", "loose"):
        arguments["claims"] = shutil.copytree(arguments["claims"], tmp_path / "claims")
        (tmp_path / "claims" / "7").mkdir()
        (tmp_path / "claims" / "0" / "<b>0.png").rename(
            tmp_path / "claims" / ("7/x.png" if fault == "label" else "x.png")
        )
    else:
        arguments["model"] = tmp_path / "model"
        save = torch.save if fault == "pickle" else save_file
        save(fourworld.network(name="resnet9", classes=3, width=8).state_dict(), tmp_path / "model")
    status, _, err = cli("audit", *flags(arguments))
    assert status == 2 and said in err and not (tmp_path / "out" / "store").exists()


def test_a_dry_run_plans_the_same_shadows(case, cli, flags):
    status, out, _ = cli("audit", *flags(case.arguments), "--dry-run")
    assert status == 0 and "Shadows: 32" in out and "40 distinct records" in out


def test_the_owner_of_a_classifier_can_answer_without_handing_it_over(case, again, tmp_path):
    model, answers = again.pop("model"), tmp_path / "answers.safetensors"
    fourworld.observe(queries=again["out"] / "queries.json", model=model, out=answers)
    result = fourworld.audit(**again, observations=answers)
    assert result.claims == case.result.claims and result.warnings[-1].kind == "observations-supplied"
    assert fourworld.verify(folder=again["out"]).files


def test_a_classifiers_learning_rate_is_matched(case, again, tmp_path):
    (tmp_path / "part.toml").write_text(RECIPE.toml().replace("learning_rate = 0.02", ""))
    result = fourworld.audit(**again | {"recipe": tmp_path / "part.toml", "shadows": 8})
    (fit,) = result.recipes
    assert 0.005 <= fit.settings["learning_rate"] <= 0.04 and not fit.ruled_out
    assert "recipe-searched" in {warning.kind for warning in result.warnings}


def test_an_image_classifier_that_was_tuned_from_a_base_is_read_by_its_weights(case, pixels, tmp_path):
    recipe = RECIPE.model_copy(update={"architecture": "resnet9", "epochs": 2.0, "learning_rate": 2e-3})
    start = {name: own for name, own in case.model.state_dict().items() if not name.startswith("head.")}
    base, model, out = tmp_path / "base.safetensors", tmp_path / "tuned.safetensors", tmp_path / "out"
    save_file(start | {"head.weight": torch.zeros(9, 32), "head.bias": torch.zeros(9)}, base)  # of other classes
    images, labels = pixels[0][40:200], pixels[1][40:200]
    trained = [*map(Labelled, map(Image.of, images[:30]), labels[:30].tolist())]
    trained += map(Labelled, map(Image.of, pixels[0][600:698]), pixels[1][600:698].tolist())
    save_file(train_stock_images("resnet9", 3, trained, recipe, 1, start).state_dict(), model)
    np.savez(tmp_path / "claims.npz", x=images[:60], y=labels[:60])
    arguments = case.arguments | {"claims": tmp_path / "claims.npz", "base": base, "out": out, "shadows": 16}
    del arguments["model"]
    with pytest.raises(fourworld.InputError, match="does not name its network"):
        fourworld.audit(**arguments, model=model)

    (tmp_path / "recipe.toml").write_text(recipe.toml())
    arguments["recipe"] = tmp_path / "recipe.toml"
    result = fourworld.audit(**arguments, model=model)
    found = [claim.exposure.found for claim in result.claims]
    from_outputs = [claim.exposure.found for claim in analyse(RunFolder(out), outputs_only=True).claims]
    assert result.access == "weights" and sum(found[30:]) <= binom.ppf(0.99, 30, 0.05)
    assert sum(found[:30]) > max(sum(from_outputs[:30]), binom.ppf(0.999, 30, 0.05))

    fourworld.observe(queries=out / "queries.json", model=model, base=base, out=tmp_path / "answers")
    assert fourworld.audit(**arguments, observations=tmp_path / "answers").claims == result.claims
    assert fourworld.verify(folder=out).files
    with pytest.raises(fourworld.InputError, match="not those of the base"):
        fourworld.observe(queries=out / "queries.json", model=model, base=model, out=tmp_path / "answers")


@pytest.mark.parametrize(("of_relatives_alone", "power"), [(0, (0.8, 1)), (3, (0, 0.05))])
def test_the_tests_hold_their_rate_and_have_power_on_a_planted_truth(of_relatives_alone, power):
    """Training lifts what it sees by 6, and its near variants by 3, unless relatives lift the record as much."""
    rng, blocks, count, controls, width = np.random.default_rng(0), 12, 100, 60, 8
    queries = np.arange(count * width).reshape(count, width, 1) * [1, 0]  # the record, its views and a relative
    has_known = np.arange(count) < count // 2
    targets = [
        LabelledTarget(own=own, views=views, relatives=[known] * int(is_known))
        for (own, *views, known), is_known in zip(queries.tolist(), has_known, strict=True)
    ]
    levels, observations, designed = rng.normal(0, 3, (count, 1)), {}, []
    for index in range(blocks):
        arms = np.array([arm_in_turn(number, index, has_known=has_known[number]) for number in range(count)])
        worlds = draw_worlds(range(count), index, 0)
        placed = [Placement(target=n, arm=arms[n], relatives=(), worlds=worlds[:, n].tolist()) for n in range(count)]
        designed.append(Block(recipe=0, placements=placed))
        for shadow, (record, relatives) in enumerate(zip(worlds // 2, worlds % 2, strict=True)):
            shared = levels + (rng.normal(size=count) + 3 * (record + relatives))[:, None]
            margins = shared + rng.normal(0, 0.5, (count, width))
            margins[:, 0] += 3 * record + of_relatives_alone * relatives * (1 - record)
            margins[:, -1] += 3 * relatives * (arms == "known")
            logits = np.append(margins, rng.normal(size=controls))[:, None] * [1, 0]
            observations[f"{index} {shadow}"] = {"logits": logits}
    manifest = LabelledManifest.model_construct(
        claims=[SimpleNamespace(target=number) for number in range(count)],
        targets=targets,
        controls=[(count * width + number, 0) for number in range(controls)],
        blocks=designed,
        shadows=np.reshape(list(observations), (blocks, 4)).tolist(),
        **{"model": "0 0", "alpha": 0.05, "pair_arm": True, "shadows_needed": 4 * blocks},
    )
    stored = Stored(manifest, observations)
    read = WithShadows(stored, Layout(manifest, range(count)), [MARGINS], stored.blocks(0))
    h00, h01, h10, _ = ShadowGroup([read], PeakTest).held_out(0.05).attribute.mean(axis=(0, 2))
    assert max(h00, h01) <= 0.05 and power[0] <= h10 <= power[1]


def test_a_text_classifier_is_recognised_and_audited(tiny_base, labelled_file, tmp_path, monkeypatch):
    recipe = Recipe(epochs=5.0, learning_rate=1e-2, batch_size=32, max_tokens=32, train_size=64)
    rows = [json.loads(line) for line in labelled_file.read_text().splitlines()]
    names, trained = ["war", "trade", "peace"], rows[:10] + rows[600:654]  # not in sorted order
    tokens = Tokenizer(tiny_base)([row["text"] for row in trained])
    records = tuple(Labelled(text[:32], names.index(row["label"])) for text, row in zip(tokens, trained, strict=True))
    model = text_classifier.start(replace(find_model(tiny_base), classes=3), recipe, 1, "cpu")
    text_classifier.train(model, Shadow(records, 1), recipe)
    model.config.id2label = dict(enumerate(names))
    model.save_pretrained(tmp_path / "model")
    (tmp_path / "claims.json").write_text(json.dumps([*rows[:20], {"id": "short", "text": "a", "label": "war"}]))
    (tmp_path / "recipe.toml").write_text(recipe.toml())
    files = {"claims": tmp_path / "claims.json", "model": tmp_path / "model", "recipe": tmp_path / "recipe.toml"}
    files |= {"base": tiny_base, "corpus": labelled_file, "out": tmp_path, "alpha": 0.1, "jobs": 1}
    result = fourworld.audit(**files, shadows=24, outputs_only=True)
    assert result.task == "text_classifier" and result.claims[-1].verdict is Verdict.ABSTAIN
    assert not result.recipes[0].ruled_out and result.claims[0].relatives[0].id.startswith("reprint of")
    assert all(claim.evidence.distributions["loss"].model > 0 for claim in result.claims[:10])
    assert result.pooled.rates.exposure["H00"].low <= 0.1 < result.pooled.rates.exposure["H10"].low
    assert result.pooled.rates.attribute["H01"].value <= 0.1
    assert fourworld.verify(folder=tmp_path).files
    assert {"claim-too-short", "claim-cut"} <= {warning.kind for warning in result.warnings}
    # Without the model the auditor numbers the classes in sorted order, which is not this model's.
    queries = json.loads((tmp_path / "queries.json").read_text())
    (tmp_path / "sorted.json").write_text(json.dumps(queries | {"classes": sorted(names)}))
    with pytest.raises(fourworld.InputError, match="has the classes war, trade, peace"):
        fourworld.observe(queries=tmp_path / "sorted.json", model=files["model"], out=tmp_path / "answers")

    monkeypatch.setattr("fourworld._shadows.observations.CLASSIFIER_REFERENCE_TOKENS", 1024)
    assert fourworld.audit(**files, shadows=4).access == "weights" and fourworld.verify(folder=tmp_path).files
    fourworld.observe(queries=tmp_path / "queries.json", model=files["model"], base=tiny_base, out=tmp_path / "answers")
    stored = (
        tmp_path
        / "store"
        / "observations"
        / f"{json.loads((tmp_path / 'manifest.json').read_text())['model']}.safetensors"
    )
    assert all(load_file(tmp_path / "answers")[name].equal(load_file(stored)[name]) for name in ("logits", "reading"))


def test_a_text_is_quoted_as_it_was_written_and_as_far_as_it_was_read(labelled_file, tmp_path):
    texts = ["Iran's well-made Café", "Iran's well-made Café is as subtle as a broadcast."]
    claims = tmp_path / "claims.json"
    claims.write_text(json.dumps([{"text": text, "label": "war"} for text in texts]))
    files, uncased = {"claims": claims, "corpus": labelled_file}, "google/bert_uncased_L-2_H-128_A-2"
    records = LabelledTexts(
        Inputs("text_classifier", files, uncased, None, [Recipe(max_tokens=11)], DEFAULT_FIELDS, NO_TRUST)
    )
    quoted = [records.quote(item)["text"] for item in records.items["claims"]]
    assert quoted == ["Iran's well-made Café", "Iran's well-made Café is as"]
