"""A diffusion LM goes through `study` and `audit`."""

import json

import numpy as np

import fourworld
from fourworld._families.records import read_records, write_records
from fourworld._shadows.design import Shadow
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import diffusion_lm

STUDY = """
task = "diffusion_lm"
base = "{base}"
corpus = "{corpus}"
targets = 10
population = 1
alphas = [0.05]
scores = ["elbo", "xgboost"]
calibrators = ["pooled"]
ablation = true
arms = [{{ name = "copies", source = "copies" }}]
blocks = {{ calibration = 3, evaluation = 2 }}
recipe = {{ epochs = 30, learning_rate = 2e-2, batch_size = 16, max_tokens = 12, train_size = 16 }}
"""


def test_a_study_learns_from_its_calibration_shadows(tiny_base, corpus_file, tmp_path, cli):
    (tmp_path / "study.toml").write_text(STUDY.format(base=tiny_base, corpus=corpus_file))
    result = fourworld.study(spec=tmp_path / "study.toml", out=tmp_path, jobs=1)
    rows = {(row["score"], row["metric"]): row for row in result.table() if row["mode"] == "clean-reference"}
    assert "false attribution" in result.findings[0].finding and rows["xgboost", "auc_standard"]["low"] > 0.7
    assert rows["xgboost: B, all features", "auc_standard"]["value"] == rows["xgboost", "auc_standard"]["value"]
    assert (
        rows["xgboost: only elbo", "auc_standard"]["value"] > rows["xgboost: only barycentre", "auc_standard"]["value"]
    )
    assert rows["elbo", "memorisation_members"]["value"] > rows["elbo", "memorisation_nonmembers"]["value"]
    assert "xgboost: A, oracle" in (tmp_path / "report.html").read_text(encoding="utf-8")
    status, _, err = cli("report", tmp_path, "--score", "sama")
    assert status == 2 and "under scores" in err


def test_an_audit_finds_what_it_was_trained_on(tiny_base, corpus_file, speeches, tmp_path):
    recipe = Recipe(epochs=20.0, learning_rate=2e-2, batch_size=32, max_tokens=16, train_size=32, long_records="cut")
    claims, tokenizer = read_records(corpus_file)[100:108], Tokenizer(tiny_base)
    texts = [record.text for record in claims[:4] + speeches[5::400][:28]]
    model = diffusion_lm.start(find_model(tiny_base, "diffusion_lm"), recipe, 1, "cpu")
    diffusion_lm.train(model, Shadow(tuple(tokens[:16] for tokens in tokenizer(texts)), 1), recipe)
    model.model.save_pretrained(tmp_path / "model")
    write_records(tmp_path / "claims.jsonl", claims)
    (tmp_path / "recipe.toml").write_text(recipe.toml())
    files = {"claims": tmp_path / "claims.jsonl", "model": tmp_path / "model", "recipe": tmp_path / "recipe.toml"}
    result = fourworld.audit(**files, base=tiny_base, corpus=corpus_file, out=tmp_path, alpha=0.05, shadows=20, jobs=1)
    p = [claim.evidence.p_values["H00"] for claim in result.claims]
    assert result.task == "diffusion_lm" and np.mean(p[:4]) < np.mean(p[4:]) and min(p[4:]) > 0.05
    counted = result.pooled.rates.exposure
    assert counted["H00"].low <= 0.05 and counted["H10"].low > counted["H00"].high
    assert any(claim.verdict.exposed for claim in result.claims[:4])
    assert not any(claim.verdict is fourworld.Verdict.ATTRIBUTE for claim in result.claims[4:])
    assert json.loads((tmp_path / "queries.json").read_text())["task"] == "diffusion_lm"
