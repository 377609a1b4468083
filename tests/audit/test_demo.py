"""The demo, on the tiny model."""

from fourworld._audit.api import demo
from fourworld._families.records import read_records
from fourworld._shadows.recipe import Recipe


def test_it_audits_a_known_truth_and_keeps_what_the_user_changed(cli, monkeypatch, tiny_base, corpus_file, tmp_path):
    recipe = Recipe(epochs=3.0, learning_rate=1e-2, batch_size=16, max_tokens=32, train_size=48, precision="float32")
    smaller = {"BASE": tiny_base, "RECIPE": recipe, "CLAIMS": 8, "CORPUS_RECORDS": 400}
    for name, value in (
        smaller | {"MIN_NOVEL_TOKENS": 2, "state_of_the_union": lambda: read_records(corpus_file)}
    ).items():
        monkeypatch.setattr(demo, name, value)
    status, out, _ = cli("demo", "--out", tmp_path, "--shadows", 16, "--jobs", 1)
    assert status == 0 and "Of 2 texts whose reprint alone was trained on" in out and "fourworld audit" in out
    assert out.count("H10 the record") == 2 and cli("verify", tmp_path)[0] == 0

    claims = tmp_path / "inputs" / "claims.jsonl"
    claims.write_text(kept := claims.read_text().replace('"id": "', '"id": "mine ', 1))
    assert cli("demo", "--out", tmp_path, "--shadows", 16, "--jobs", 1)[0] == 0
    assert claims.read_text() == kept and "mine " in (tmp_path / "claims.csv").read_text()


def test_without_shadows_it_finds_a_body_of_work(cli, monkeypatch, tiny_base, corpus_file, tmp_path):
    recipe = Recipe(epochs=4.0, learning_rate=1e-2, batch_size=16, max_tokens=32, train_size=96, precision="float32")
    smaller = {"BASE": tiny_base, "RECIPE": recipe, "LARGE_RECIPE": recipe, "CONTROLS": 60, "REFERENCE_RECORDS": 100}
    for name, value in (smaller | {"state_of_the_union": lambda: read_records(corpus_file)}).items():
        monkeypatch.setattr(demo, name, value)
    status, out, _ = cli("demo", "--out", tmp_path, "--shadows", 0, "--jobs", 1)
    assert status == 0 and "Of 20 texts that were trained on, fourworld finds a trace of 20" in out
    assert "The evidence supports this for at least" in out and "--shadows 0" in out
