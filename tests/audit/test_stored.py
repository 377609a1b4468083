"""The folders in stored/ are as releases wrote them. Never make them again: they stand for what users have kept.

Of format 1 are audit, image-audit, leakage and study. The others are of format 2.
"""

import json
import shutil
from pathlib import Path

import pytest

import fourworld
from fourworld import InputError, NotConfirmed
from fourworld._audit.runs import editions

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def old_audit(tmp_path):
    return shutil.copytree(STORED / "audit", tmp_path / "audit")


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def replace_in(path, old, new):
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode(), 1))


def verification(folder, **options):
    """Whether or not today's tests confirm every finding."""
    try:
        return fourworld.verify(folder=folder, **options)
    except NotConfirmed as outcome:
        return outcome.verification


def report_files(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and "store" not in path.relative_to(folder).parts]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_folder_is_whole_and_keeps_its_report_when_it_is_reported_anew(name, tmp_path):
    plan = json.loads((STORED / name / "manifest.json").read_bytes()).get("plan_sha256")
    untouched = verification(STORED / name, plan=plan)
    tables = {path.name for path in (STORED / name).glob("*.csv")}
    assert tables and {"report.json", *tables} == set(untouched.files) and "report.html" in untouched.unchecked_files
    folder = shutil.copytree(STORED / name, tmp_path / name)
    fourworld.report(folder=folder)
    anew = fourworld.verify(folder=folder, plan=plan)
    assert "report.html" in anew.files and not anew.unchecked_files
    assert anew.manifest_sha256 == untouched.manifest_sha256
    [kept] = (folder / "issued").iterdir()
    assert report_files(kept) == report_files(STORED / name)
    assert not any(b"/case/" in (folder / file).read_bytes() for file in anew.files)


@pytest.mark.parametrize("name", ["search", "trace", "study-2"])
def test_old_findings_that_todays_tests_give_too_are_confirmed(name, cli):
    status, out, _ = cli("verify", STORED / name)
    assert status == 0 and "Verified" in out and "Not confirmed" not in out
    assert any(line.startswith("Not checked") and "report.html" in line for line in out.splitlines())


def test_an_old_figure_that_today_has_no_counterpart_is_named(cli):
    status, out, _ = cli("verify", STORED / "study")  # it gave LR+ where nothing was flagged
    named = [line for line in out.splitlines() if line.startswith("Not confirmed")]
    assert status == 3 and named and all("lr_plus" in line and "today: none" in line for line in named)


def test_of_a_leakage_reports_many_records_only_some_are_named():
    lines = verification(STORED / "leakage-2").unconfirmed  # risk has since become two-sided
    assert sum(line.startswith("records ") for line in lines) == 5 and "more records" in lines[-1]


def test_a_first_release_report_whose_verdict_was_edited_is_not_confirmed(old_audit, cli):
    replace_in(old_audit / "report.json", '"verdict":"no-evidence"', '"verdict":"attribute"')
    replace_in(old_audit / "claims.csv", ",no-evidence,", ",attribute,")
    status, out, _ = cli("verify", old_audit)
    [line] = [line for line in out.splitlines() if "1791-Washington-1:6" in line]
    assert status == 3 and "verdict is 'attribute' (today: " in line and "Verified" not in out
    with pytest.raises(InputError, match="do not confirm"):  # a program that only catches this does not pass it
        fourworld.verify(folder=old_audit)


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("audit", lambda report: report["claims"][0].update(text="Another text"), "text is 'Another text'"),
        ("trace", lambda report: report.update(commitment="0" * 64), "commitment is '000"),
        ("search", lambda report: report["claims"][0].update(covered=0.125), "covered is 0.125"),
        ("leakage-2", lambda report: report["attacks"][0]["all_records"]["auc"].update(value=0.125), "is 0.125"),
        ("study-2", lambda report: report["metrics"][0].update(k=125), "k is 125"),
    ],
)
def test_any_finding_of_an_old_report_that_today_differs_is_named(name, change, said, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    edit(folder / "report.json", change)
    with pytest.raises(NotConfirmed) as outcome:
        fourworld.verify(folder=folder)
    assert any(said in line for line in outcome.value.verification.unconfirmed)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda report: report["claims"].pop(), "what was tested"),
        (lambda report: report["claims"][0].update(verdict="attribute"), "claims.csv"),
        (lambda report: report["claims"][0].pop("relatives"), "report.json: is damaged"),
        (lambda report: report["exhibits"][0].update(sha256="0" * 64), "exhibits"),
    ],
)
def test_an_old_report_that_no_release_could_have_written_is_refused(old_audit, cli, change, said):
    edit(old_audit / "report.json", change)
    status, _, err = cli("verify", old_audit)
    assert status == 2 and said in err


@pytest.mark.parametrize(
    ("name", "table", "old", "new"),
    [
        ("audit", "claims.csv", "record-or-relative", "attribute"),
        ("trace", "copies.csv", "False", "True"),
        ("search", "matches.csv", "copy", "excerpt"),
        ("study", "findings.csv", "false attribution", "neither"),
    ],
)
def test_an_old_table_must_say_what_its_report_says(name, table, old, new, cli, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    replace_in(folder / table, old, new)
    status, _, err = cli("verify", folder)
    assert status == 2 and table in err


def test_a_warning_cannot_be_deleted_from_an_old_folder(cli, tmp_path):
    for file in ("report.json", "manifest.json"):
        folder = shutil.copytree(STORED / "study-2", tmp_path / file)
        edit(folder / file, lambda content: content["warnings"].clear())
        assert cli("verify", folder)[0] == 2
    assert "is not the manifest that report.json was made from" in cli("report", folder)[2]


def test_an_old_folder_that_was_reported_anew_is_checked_like_a_new_one(old_audit):
    fourworld.report(folder=old_audit)
    replace_in(old_audit / "report.html", "</body>", "Guilty.</body>")
    with pytest.raises(InputError, match=r"report\.html"):
        fourworld.verify(folder=old_audit)


@pytest.mark.parametrize("edition", ["WORDING", "EDITION"])
def test_a_later_release_neither_voids_nor_replaces_todays_report(edition, monkeypatch, cli, tmp_path):
    (tmp_path / "texts.jsonl").write_text(json.dumps({"text": "Four score and seven years ago our fathers came."}))
    arguments = {"claims": tmp_path / "texts.jsonl", "corpus": tmp_path / "texts.jsonl", "jobs": 1}
    fourworld.search(**arguments, out=(folder := tmp_path / "out"))
    plan, page = fourworld.verify(folder=folder).plan_sha256, (folder / "report.html").read_bytes()

    monkeypatch.setattr(editions, edition, getattr(editions, edition) + 1)
    monkeypatch.setattr("fourworld._audit.report.search_files._answer", lambda _: "Other words.")
    status, out, _ = cli("verify", folder, "--plan", plan)
    assert status == 0 and "as report.sha256 lists them" in out and "take them on trust" not in out
    replace_in(folder / "report.html", "</body>", "Guilty.</body>")
    assert cli("verify", folder)[0] == 2

    (folder / "report.html").write_bytes(page)
    fourworld.search(**arguments, out=folder)
    assert (fourworld.verify(folder=folder).plan_sha256 == plan) == (edition == "WORDING")
    assert [path.read_bytes() for path in folder.glob("issued/*/report.html")] == [page]


def test_a_report_at_another_alpha_is_not_the_plan_that_was_lodged(cli, tmp_path):
    folder = shutil.copytree(STORED / "trace", tmp_path / "trace")
    plan = fourworld.verify(folder=folder).plan_sha256
    assert "alpha-changed" in {warning.kind for warning in fourworld.report(folder=folder, alphas=[0.3]).warnings}
    status, _, err = cli("verify", folder, "--plan", plan)
    assert status == 2 and "not of the plan that was lodged" in err and "alpha = 0.3" in err
    assert "Not as planned" in cli("verify", folder)[1]
    fourworld.report(folder=folder)
    assert cli("verify", folder, "--plan", plan)[0] == 0


@pytest.mark.parametrize("name", ["manifest.json", "report.json", "copies.csv", "store", "store/observations/*"])
def test_no_link_is_followed_out_of_the_folder(name, cli, tmp_path):
    folder = shutil.copytree(STORED / "trace", tmp_path / "trace")
    path = next(folder.glob(name))
    path.symlink_to(path.rename(tmp_path / "elsewhere"))
    status, _, err = cli("verify", folder)
    assert status == 2 and f"{path}: is a link to a place outside" in err


def test_an_old_folder_has_no_plan_and_no_inputs_to_check():
    with pytest.raises(InputError, match="hash is missing"):
        fourworld.verify(folder=STORED / "audit", plan="0" * 64)
    with pytest.raises(InputError, match="recorded no hashes"):
        fourworld.verify(folder=STORED / "audit", inputs=[__file__])


def list_blocks_four_times(manifest):
    manifest.update(blocks=manifest["blocks"] * 4, shadows=manifest["shadows"] * 4)


def drop_a_block(manifest):
    del manifest["blocks"][-1], manifest["shadows"][-1]


def swap_two_claims_targets(manifest):
    first, second = manifest["claims"][:2]
    first["target"], second["target"] = second["target"], first["target"]


def swap_two_shadows(manifest):
    manifest["shadows"][0].reverse()


def swap_two_targets(manifest):
    manifest["targets"][:2] = manifest["targets"][1::-1]


def replace_a_shown_text(manifest):
    pieces = manifest["claims"][0]["pieces"]
    pieces[:] = [" my", " own", " best", " novel"] * (len(pieces) // 4)


FORGERIES = [
    (name, forge, said)
    for forge, said in [
        (list_blocks_four_times, "listed twice"),
        (drop_a_block, "listed is not used"),
        (swap_two_claims_targets, "another's target"),
        (swap_two_shadows, "order"),
    ]
    for name in ("audit", "image-audit")
] + [("audit", swap_two_targets, "is shown as both"), ("audit", replace_a_shown_text, "is shown as both")]


@pytest.mark.parametrize(("name", "forge", "said"), FORGERIES)
def test_a_forged_manifest_is_refused_even_without_a_plan(name, forge, said, cli, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    edit(folder / "manifest.json", forge)
    for command in ("report", "verify"):
        status, _, err = cli(command, folder)
        assert status == 2 and "manifest.json" in err and said in err


@pytest.mark.parametrize("content", ["", "[]", "null", '{"format": 1}', '{"format": "1"}', '{"format": 2}'])
def test_a_manifest_that_is_none_is_bad_input(old_audit, cli, content):
    (old_audit / "manifest.json").write_text(content)
    status, _, err = cli("verify", old_audit)
    assert status == 2 and "manifest.json: is damaged" in err


def test_a_newer_format_is_neither_read_nor_overwritten(case, cli, flags, tmp_path):
    (tmp_path / "manifest.json").write_text(newer := '{"format": 4, "parts": []}')
    for command in (["report", tmp_path], ["verify", tmp_path], ["audit", *flags(case.arguments | {"out": tmp_path})]):
        status, _, err = cli(*command)
        assert status == 2 and "has format 4" in err and "Upgrade" in err
    assert (tmp_path / "manifest.json").read_text() == newer
