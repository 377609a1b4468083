"""`--shadows 0` and `--budget`, on a model that was trained on more text than the auditor has."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

import fourworld
from fourworld import InputError, Verdict
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.records import Record, read_records, write_records
from fourworld._shadows.design import World
from tests.audit.reading import check_report

TRAIN_SIZE = 256


@pytest.fixture(scope="module")
def bare(tiny_base, corpus_file, speeches, fine_tune, tmp_path_factory):
    """Claims, controls and the rest of the training set are drawn alike from the same speeches."""
    folder, records = tmp_path_factory.mktemp("bare"), speeches[::7][:1440]
    claims, controls = records[::36], records[1::12]
    reprints = [
        Record(f"reprint of {one.id}", _reprinted(one.text, other.text))
        for one, other in zip(claims, records[2::36], strict=True)
    ]
    worlds = [World(number % 4) for number in range(len(claims))]
    texts = [claim.text for claim, world in zip(claims, worlds, strict=True) if world.has_record]
    texts += [reprint.text for reprint, world in zip(reprints, worlds, strict=True) if world.has_relatives]
    texts += [record.text for record in records[3::6][: TRAIN_SIZE - len(texts)]]
    for name, of_role in {"claims": claims, "controls": controls, "siblings": reprints}.items():
        write_records(folder / f"{name}.jsonl", [Record(one.id, one.text) for one in of_role])
    arguments = {name: folder / f"{name}.jsonl" for name in ("claims", "controls", "siblings")}
    arguments |= {"model": fine_tune(texts, epochs=6.0), "base": tiny_base, "alpha": 0.05, "out": folder / "out"}
    (folder / "rows.toml").write_text('max_tokens = 32\nlong_records = "cut"')
    arguments |= {"recipe": folder / "rows.toml", "jobs": 1}
    return SimpleNamespace(arguments=arguments, records=records, result=fourworld.audit(**arguments))


def _reprinted(text, other):
    """With two words of another text in place of two of its own."""
    words = text.split()
    return " ".join([*words[:6], *other.split()[6:8], *words[8:]])


@pytest.fixture
def once_more(bare, tmp_path):
    return bare.arguments | {"out": shutil.copytree(bare.arguments["out"], tmp_path / "out")}


def test_it_finds_members_and_claims_no_more_than_it_can(bare):
    result = bare.result
    assert (result.shadows, result.pooled, result.recipes, result.access) == (0, None, (), "weights")
    found = {world: sum(claim.exposure.found for claim in result.claims[world::4]) for world in World}
    assert found[World.H00] <= 1 and found[World.H10] + found[World.H11] >= 10
    assert {claim.verdict for claim in result.claims} == {Verdict.RECORD_OR_RELATIVE, Verdict.ABSTAIN}
    assert all(claim.verbatim_at_least is None and claim.p_value is None for claim in result.claims)
    excluded = {world: sum(bool(claim.versions("excluded")) for claim in result.claims[world::4]) for world in World}
    assert excluded[World.H01] < excluded[World.H10] and excluded[World.H01] <= 1
    assert result.collection.found and 10 <= result.collection.at_least <= 30
    assert "report.html" in fourworld.verify(folder=bare.arguments["out"]).files
    assert set(fourworld.scores(folder=bare.arguments["out"])["role"]) == {"audited"}


def test_the_report_and_the_terminal_lead_with_the_body_of_work(bare, once_more, cli, flags, trained, browser):
    status, out, _ = cli("audit", *flags(once_more), "--shadows", 0)
    assert (status, trained) == (0, []) and "It trained no shadows" in out
    answer = f"The evidence supports this for at least {bare.result.collection.at_least} of the 40 texts."
    assert f"Was the model trained on some version of these texts?\n{answer}" in out
    page = (once_more["out"] / "report.html").read_text("utf-8")
    check_report(browser, page, bare.result)
    assert f'id="answer"><p><strong>{answer}' in page and "--shadows 0" in page
    assert "Without shadows they cannot be excluded" in page and "None seen" not in page


def test_without_a_recipe_whole_works_are_read_against_whole_controls(once_more, bare):
    del once_more["recipe"], once_more["siblings"]
    controls = [*read_records(once_more["controls"])[:30], Record("copy", bare.records[0].text)]
    result = fourworld.audit(
        **once_more
        | {
            "claims": [one.text for one in bare.records[:72:36]],
            "controls": [{"id": one.id, "text": one.text} for one in controls],
        }
    )
    assert all(claim.tested_tokens >= claim.tokens - 1 > 64 for claim in result.claims)
    manifest = json.loads((once_more["out"] / "manifest.json").read_text())
    assert len(manifest["control_passages"]) == result.sizes["controls"] == 30 < len(manifest["controls"])
    assert any(one.kind == "controls-overlap" and one.message.endswith(": copy.") for one in result.warnings)


def test_against_a_sister_that_was_trained_on_the_controls_nothing_is_found(once_more, fine_tune):
    del once_more["siblings"]
    sister = fine_tune([record.text for record in read_records(once_more["controls"])], epochs=6.0)
    result = fourworld.audit(**once_more | {"base": sister})
    assert "base-holds-controls" in {one.kind for one in result.warnings}
    assert {claim.exposure.p_value for claim in result.claims} == {None} and not result.collection.found


def test_a_budget_that_the_full_design_does_not_fit_trains_nothing(once_more, corpus_file, trained):
    del once_more["controls"]
    for budget in (4, 64):  # with the rate not stated, the full design would take more than 64
        result = fourworld.audit(**once_more, corpus=corpus_file, budget=budget)
        assert (result.shadows, trained) == (0, []) and "over-budget" in {one.kind for one in result.warnings}


def test_a_budget_that_it_fits_changes_nothing(case, again):
    assert fourworld.audit(**again, budget=32).claims == case.result.claims


def test_the_dry_run_forecasts_less_power_in_a_larger_training_set(bare, tmp_path):
    def dry_run(**recipe):
        return fourworld.plan_audit(**bare.arguments | {"out": tmp_path, "recipe": {"max_tokens": 32} | recipe})

    unknown, large = dry_run(), dry_run(train_size=10_000)
    (sentence,) = (note for note in unknown.notes if "expect to find" in note)
    shares = [int(share) for share in re.findall(r"(\d+)% among", sentence)]
    assert unknown.power is None and shares[0] > shares[1] == round(100 * large.power) > shares[2] >= 5


def test_the_dry_runs_plan_is_the_runs_and_the_owner_can_answer_it(bare, once_more, cli, flags, tmp_path):
    status, out, _ = cli("audit", *flags(once_more), "--dry-run")
    assert status == 0 and "attributes no text" in out and "120 controls" in out
    fourworld.verify(folder=once_more["out"], plan=out.split("The plan's hash is ")[1][:64])
    model, answers = once_more.pop("model"), tmp_path / "answers.safetensors"
    fourworld.observe(queries=once_more["out"] / "queries.json", model=model, base=once_more["base"], out=answers)
    assert fourworld.audit(**once_more, observations=answers).claims == bare.result.claims


def test_a_finished_audit_still_verifies_after_a_dry_run_of_another_plan(bare, once_more):
    preview = fourworld.plan_audit(**once_more | {"siblings": None})
    assert any("finished audit, and was kept" in note for note in preview.notes)
    fourworld.verify(folder=once_more["out"])


def test_a_finished_audit_still_verifies_after_another_was_stopped(once_more, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "collect", stop)
    with pytest.raises(KeyboardInterrupt):
        fourworld.audit(**once_more | {"siblings": None})
    fourworld.verify(folder=once_more["out"])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"alpha": 0.001},
            r"controls\.jsonl: only 120 records can serve as controls, and a p-value of 0\.001 takes 999",
        ),
        ({"shadows": 16}, "Give --corpus"),
        ({"controls": None}, "Or give --controls"),
        ({"budget": float("nan")}, "Give the number of fine-tunes"),
        ({"budget": -1}, "Give the number of fine-tunes"),
        ({"task": "text_classifier"}, "needs shadows"),
    ],
)
def test_what_cannot_be_done_is_refused(bare, tmp_path, changes, said):
    with pytest.raises(InputError, match=said):
        fourworld.audit(**bare.arguments | {"out": tmp_path / "out"} | changes)
