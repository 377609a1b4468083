import csv
import json
import random
import shutil
import subprocess
import sys

import pytest

import fourworld
from fourworld import InputError, Verdict
from fourworld._audit.findings.text import one_line
from fourworld._families.records import Record, read_records, write_records
from fourworld._shadows.design import World
from fourworld._shadows.models.tokenizer import Tokenizer

EXPOSED = (Verdict.ATTRIBUTE, Verdict.RECORD_OR_RELATIVE)


def in_world(case, result, *worlds):
    return [claim for claim in result.claims if case.truth.get(claim.id) in worlds]


def kinds(result):
    return {warning.kind for warning in result.warnings}


def shadow_files(out):
    keys = [key for block in json.loads((out / "manifest.json").read_text())["shadows"] for key in block]
    return [out / "store" / "observations" / f"{key}.safetensors" for key in keys]


def test_reprints_fool_an_ordinary_audit_and_are_not_attributed(case):
    reprinted = in_world(case, case.result, World.H01)
    assert sum(claim.evidence.ordinary.flagged for claim in reprinted) >= 7
    assert sum(claim.verdict is Verdict.ATTRIBUTE for claim in reprinted) <= 1
    assert all(claim.relatives[0].id == f"reprint of {claim.id}" for claim in reprinted)
    assert sum(claim.verdict in EXPOSED for claim in in_world(case, case.result, World.H10, World.H11)) >= 18
    assert sum(claim.verdict is Verdict.NO_EVIDENCE for claim in in_world(case, case.result, World.H00)) >= 7
    attribute = case.result.pooled.rates.attribute
    assert attribute["H01"].value <= 0.05 and attribute["H10"].low > attribute["H01"].value


def test_the_files_keep_the_claims_order_and_state_each_cut(case):
    out, ids = case.arguments["out"], [record.id for record in read_records(case.arguments["claims"])]
    report = json.loads((out / "report.json").read_text())
    assert (report["format"], report["shadows"]) == (1, 32)
    assert [claim["id"] for claim in report["claims"]] == ids
    assert report["claims"][-2]["verdict"] == "abstain" and "too short" in report["claims"][-2]["reasons"][0]
    assert {"claim-cut", "claim-too-short"} <= kinds(case.result)
    assert all(claim.holm_p_value >= claim.p_value for claim in case.result.claims if claim.p_value is not None)
    exposures = [claim.exposure for claim in case.result.claims if claim.verdict in EXPOSED]
    assert all(one.found and one.p_value < one.holm_p_value for one in exposures) and exposures
    with (out / "claims.csv").open(newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [*ids[:-1], f"'{one_line(case.hostile)}"]


def test_the_terminal_shows_users_text_as_text(again, cli, flags, trained):
    status, out, err = cli("audit", *flags(again))
    assert (status, trained) == (0, [])
    assert "[red]\\x1b[2J" in out and "\x1b" not in out and "32 of 32" in err


def test_a_truncated_shadow_fails_verification_and_is_the_only_one_made_anew(again, trained):
    shutil.rmtree(again["out"] / "store" / "weights")
    path = shadow_files(again["out"])[5]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=path.name):
        fourworld.verify(folder=again["out"])
    fourworld.audit(**again)
    assert len(trained) == 1
    assert "report.html" in fourworld.verify(folder=again["out"]).files


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("report.json", '"verdict":"record-or-relative"', '"verdict":"attribute"'),
        ("report.json", '"alpha":0.05', '"alpha":0.06'),
        ("report.html", "falls short of showing", "succeeds in showing"),
        ("claims.csv", "no-evidence", "attribute"),
        ("manifest.json", '"seed":0', '"seed":1'),
        ("manifest.json", '"format":3', '"format":4'),
    ],
)
def test_verify_names_an_altered_file(again, cli, name, old, new):
    path = again["out"] / name
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
    status, _, err = cli("verify", again["out"])
    assert status == 2 and name in err


def test_another_alpha_and_verification_need_no_torch(again):
    script = (
        "import sys, fourworld; found = fourworld.report(folder=sys.argv[1], alphas=[0.2]);"
        "fourworld.verify(folder=sys.argv[1]); print(found.alpha, found.warnings[0].kind, 'torch' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script, again["out"]], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["0.2", "alpha-changed", "False"]


def test_new_weights_at_the_same_path_are_observed_and_a_wrong_recipe_abstains(case, again, fine_tune, tmp_path):
    model = shutil.copytree(again["model"], tmp_path / "model")
    assert "model-unlike-shadows" not in kinds(fourworld.audit(**again | {"model": model}))
    shutil.copytree(fine_tune(case.texts, epochs=20.0), model, dirs_exist_ok=True)
    result = fourworld.audit(**again | {"model": model})
    assert "model-unlike-shadows" in kinds(result)
    assert result.pooled is None and not result.assumptions and result.collection.p_value is None
    assert {claim.verdict for claim in result.claims} == {Verdict.ABSTAIN}
    tokens = [token for claim in result.claims if claim.evidence for token in claim.evidence.tokens]
    assert tokens and not any(token.supported for token in tokens)


def test_too_few_shadows_abstain_and_say_how_many_would_do(again):
    result = fourworld.audit(**again | {"shadows": 4, "alpha": 0.001})
    needed = fourworld.plan_audit(**{k: v for k, v in again.items() if k != "shadows"} | {"alpha": 0.001})
    assert {claim.verdict for claim in result.claims} == {Verdict.ABSTAIN}
    said = {warning.kind: warning.message for warning in result.warnings}
    assert f"--shadows {needed.shadows} would do" in said["few-shadows"] and needed.shadows > 500


def test_a_changed_corpus_neither_reuses_nor_deletes_stale_shadows(again, tmp_path, trained):
    before, corpus = shadow_files(again["out"]), read_records(again["corpus"])
    write_records(tmp_path / "corpus.jsonl", [*corpus[:-1], Record("edited", corpus[-1].text.replace("quite", "not"))])
    fourworld.audit(**again | {"corpus": tmp_path / "corpus.jsonl", "shadows": 8})
    assert trained and all(path.exists() for path in before)


def test_the_owner_can_answer_without_handing_over_the_model(case, again, cli, flags, tmp_path, trained):
    model, answers, queries = again.pop("model"), tmp_path / "answers.safetensors", again["out"] / "queries.json"
    queries.unlink()
    status, out, _ = cli("audit", *flags(again), "--dry-run")
    assert status == 0 and "Shadows: 32" in out and "cannot show" in out and "about 0:0" in out
    assert 0 < len(trained) < 16  # the probes
    trained.clear()
    assert cli("observe", queries, "--model", model, "--out", answers)[0] == 0
    result = fourworld.audit(**again, observations=answers)
    assert result.claims == case.result.claims and not trained and "observations-supplied" in kinds(result)
    with pytest.raises(InputError, match="other queries"):
        fourworld.audit(**again, observations=answers, seed=1)
    answers.write_bytes(answers.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="has changed"):
        fourworld.audit(**again, observations=answers)


def test_a_list_of_recipes_keeps_those_that_the_controls_allow(case, again, tmp_path):
    (tmp_path / "list.toml").write_text(case.recipe.toml().replace("epochs = 4.0", "epochs = [0.5, 4]"))
    result = fourworld.audit(**again | {"recipe": tmp_path / "list.toml"})
    assert [(fit.settings["epochs"], fit.ruled_out) for fit in result.recipes] == [(0.5, True), (4, False)]
    assert sum(claim.verdict in EXPOSED for claim in in_world(case, result, World.H10, World.H11)) >= 16


def test_the_search_finds_a_learning_rate_that_was_not_stated(case, again, fine_tune, tmp_path):
    (tmp_path / "part.toml").write_text(case.recipe.toml().replace("learning_rate = 0.01", ""))
    write_records(tmp_path / "members.jsonl", [Record(str(i), text) for i, text in enumerate(case.texts[-8:])])
    changes = {"recipe": tmp_path / "part.toml", "members": tmp_path / "members.jsonl", "shadows": 16}
    result = fourworld.audit(**again | changes | {"model": fine_tune(case.texts, learning_rate=3e-3)})
    (fit,) = result.recipes
    assert 2e-3 <= fit.settings["learning_rate"] <= 4.5e-3 and not fit.ruled_out
    assert len(fit.measures) == 4 and "recipe-searched" in kinds(result)


def test_a_document_is_one_claim_and_related_claims_are_each_others_relatives(
    case, again, speeches, fine_tune, tmp_path
):
    document = " ".join(speeches[3333].text.split()[:40] + speeches[4444].text.split()[:60])
    first, second = speeches[5555].text[:70], speeches[5555].text[:62] + " quite so"
    write_records(tmp_path / "claims.jsonl", [Record("doc", document), Record("1", first), Record("2", second)])
    (tmp_path / "split.toml").write_text(case.recipe.toml().replace('"cut"', '"split"'))
    changes = {"claims": tmp_path / "claims.jsonl", "recipe": tmp_path / "split.toml"}
    model = fine_tune([first, *(record.text for record in speeches[6::10][::12][:95])])
    doc, one, two = fourworld.audit(**again | changes | {"model": model}).claims
    assert doc.tested_tokens > 4 * 32 and doc.text == document[: len(doc.text)]
    assert doc.evidence.rates.exposure["H10"].value == 1
    assert [relative.id for relative in (*one.relatives, *two.relatives)] == ["2", "1"]
    assert one.evidence.p_values["H00"] <= 0.05 and two.verdict is not Verdict.ATTRIBUTE


def test_each_claim_has_its_own_text_and_one_token_too_many_is_stated(again, speeches, tmp_path):
    tokenizer = Tokenizer(again["base"])
    tokens = tokenizer([speeches[number].text for number in (1111, 2222, 3333)])
    texts = dict(
        zip("zam", (tokenizer.decode(text[:n]) for text, n in zip(tokens, (33, 13, 20), strict=True)), strict=True)
    )
    write_records(tmp_path / "claims.jsonl", [Record(*pair) for pair in texts.items()])
    result = fourworld.audit(**again | {"claims": tmp_path / "claims.jsonl", "shadows": 4})
    assert [(claim.id, claim.tokens, claim.tested_tokens) for claim in result.claims] == [
        ("z", 33, 32),
        ("a", 13, 13),
        ("m", 20, 20),
    ]
    assert all(texts[claim.id].startswith(claim.text) for claim in result.claims)
    assert any(warning.kind == "claim-cut" and warning.message.endswith(": z.") for warning in result.warnings)


def test_a_retyped_document_is_named_even_in_a_corpus_that_is_only_sampled(again, monkeypatch, tmp_path):
    corpus, claims = read_records(again["corpus"]), tmp_path / "claims"
    corpus.append(Record("plain", 'He said "it\'s a well-known café", and then he left the room to them.'))
    claims.mkdir()
    page = "<p>He said “it’s a well‑known cafe\u0301”,<br>and then<br>he left the<br>room to them.</p>"
    (claims / "page.html").write_text(page, encoding="utf-8")
    (claims / "copy.txt").write_text(corpus[3].text)
    write_records(tmp_path / "corpus.jsonl", corpus)
    monkeypatch.setattr("fourworld._audit.modalities.text.corpus.SAMPLE_RECORDS", 400)
    result = fourworld.audit(**again | {"claims": claims, "corpus": tmp_path / "corpus.jsonl", "shadows": 4})
    (said,) = (warning.message for warning in result.warnings if warning.kind == "typography")
    assert "page.html differs from the record plain" in said and "claims-extracted" in kinds(result)
    assert [claim.relatives[0].id for claim in result.claims] == [f"reprint of {corpus[3].id}", "plain"]
    assert result.sizes["background"] < 400 and result.exhibits[3].records == len(corpus)


def test_claims_in_another_language_than_the_controls_are_not_found(case, again, fine_tune, tmp_path):
    rng = random.Random(0)
    chinese = ["".join(chr(0x4E00 + rng.randrange(400)) for _ in range(12)) for _ in range(34)]
    write_records(tmp_path / "claims.jsonl", [Record(str(n), text) for n, text in enumerate(chinese[:4])])
    model = fine_tune(case.texts[:-30] + chinese[4:])  # on none of the claims
    result = fourworld.audit(**again | {"claims": tmp_path / "claims.jsonl", "model": model, "shadows": 16})
    assert all(claim.evidence.ordinary.flagged for claim in result.claims)  # the language alone lifts them
    assert {claim.verdict for claim in result.claims} == {Verdict.ABSTAIN} and "claim-unlike-controls" in kinds(result)
    assert not any(claim.exposure.found for claim in result.claims)
    assert "claim-unlike-controls" not in kinds(case.result)
