"""`leakage` reads a text classifier's weights where it was tuned from a base."""

from dataclasses import replace

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.workflow import leakage, plan_leakage
from fourworld._families.labelled import Labelled
from fourworld._shadows import parts
from fourworld._shadows.design import Shadow
from fourworld._shadows.models.source import find_base
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import text_classifier

RECIPE = Recipe(epochs=1.0, learning_rate=1e-3, batch_size=8, max_tokens=24, train_size=40)


@pytest.fixture(scope="module")
def given(tiny_base, speeches, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("classifier"), Tokenizer(tiny_base)
    records = [{"id": one.id, "text": one.text, "label": n // 2 % 2} for n, one in enumerate(speeches[::100][:80])]
    members = records[::2]
    texts = tokenizer([record["text"] for record in members])
    trained = tuple(Labelled(text[:24], record["label"]) for text, record in zip(texts, members, strict=True))
    model = text_classifier.start(replace(find_base(tiny_base), classes=2), RECIPE, 1, "cpu")
    text_classifier.train(model, Shadow(trained, 1), RECIPE)
    model.save_pretrained(folder)
    tokenizer.pretrained.save_pretrained(folder)
    sides = {"members": members, "nonmembers": records[1::2]}
    return sides | {"model": folder, "base": tiny_base, "recipe": {"max_tokens": 24}, "jobs": 1}


def probes(result):
    return {record.id: record.scores["probe"] for record in result.records}


def test_the_probe_is_a_default_and_knows_nothing_of_the_sides(given, tmp_path, cli, monkeypatch):
    result = leakage(LeakageRequest(**given, out=tmp_path / "first"))
    assert result.attacks[0].score == "probe" and result.attacks[0].all_records.auc.low > 0.8
    assert not result.keeps_text

    monkeypatch.setattr(parts, "CPU_PART_TOKENS", 1000)
    swapped = given | {"members": given["nonmembers"], "nonmembers": given["members"]}
    again = fourworld.leakage(**swapped, scores=["probe"], show_text=True, out=tmp_path / "second")
    assert probes(again) == pytest.approx(probes(result), abs=0.02)
    assert cli("verify", tmp_path / "second")[0] == 0


def test_a_dry_run_counts_the_probe(given, tmp_path):
    preview = plan_leakage(LeakageRequest(**given, scores=["probe"], out=tmp_path))
    assert "Attacks: probe." in preview.notes and preview.seconds > 0


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"base": None}, "Give --base"),
        ({"outputs_only": True}, "--outputs-only forbids"),
        ({"recipe": {"max_tokens": 24, "from_scratch": True}}, "began with random ones"),
    ],
)
def test_a_probe_that_cannot_be_given_is_refused(given, changes, said, tmp_path):
    with pytest.raises(InputError, match=said):
        fourworld.leakage(**given | changes, scores=["probe"], out=tmp_path)


def test_a_model_that_was_not_tuned_from_its_base_keeps_its_other_scores(given, tmp_path):
    from transformers import AutoConfig, AutoModel, set_seed

    set_seed(1)  # the true base was drawn with 0
    AutoModel.from_config(AutoConfig.from_pretrained(given["base"])).save_pretrained(tmp_path / "base")
    Tokenizer(given["base"]).pretrained.save_pretrained(tmp_path / "base")
    result = leakage(
        LeakageRequest(**given | {"base": tmp_path / "base"}, scores=["loss", "probe"], out=tmp_path / "out")
    )
    assert [attack.score for attack in result.attacks] == ["loss"]
    assert "weights-not-read" in {notice.kind for notice in result.warnings}
