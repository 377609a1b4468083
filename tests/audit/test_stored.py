"""The folders in stored/ are as releases wrote them. Never make them again: they stand for what users have kept.

Of format 1 are audit, image-audit, leakage and study. The others are of format 2.
"""

import json
import shutil
from pathlib import Path

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.verification import findings
from fourworld._audit.verification.corrections import CORRECTIONS

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def old_audit(tmp_path):
    return shutil.copytree(STORED / "audit", tmp_path / "audit")


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def rewrite_claim(folder, column, value):
    """The first claim, in report.json and in claims.csv alike."""
    before = json.loads((folder / "report.json").read_bytes())["claims"][0][column]
    edit(folder / "report.json", lambda report: report["claims"][0].update({column: value}))
    table = folder / "claims.csv"
    table.write_bytes(table.read_bytes().replace(str(before).encode(), value.encode(), 1))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_folder_verifies_untouched_and_wholly_once_it_is_reported_anew(name, tmp_path):
    untouched = fourworld.verify(folder=STORED / name, find_inputs=False)
    tables = {path.name for path in (STORED / name).glob("*.csv")}
    assert tables and {"report.json", *tables} <= set(untouched.files)
    folder = shutil.copytree(STORED / name, tmp_path / name)
    fourworld.report(folder=folder)
    anew = fourworld.verify(folder=folder, find_inputs=False)
    assert "report.html" in anew.files and not (anew.unchecked_files or anew.corrections or anew.changed_claims)
    assert anew.manifest_sha256 == untouched.manifest_sha256


def test_it_says_what_it_could_not_check_and_what_was_corrected(cli):
    status, out, _ = cli("verify", STORED / "audit")
    assert status == 0 and "Do not rely" not in out
    for said in ("made them: report.html", "its sentences", "the claims (claims.jsonl)", "no hash of its plan"):
        assert any(line.startswith("Not checked") and said in line for line in out.splitlines())
    assert all(correction.sentence in out for correction in CORRECTIONS if correction.kind == "audit")


def test_a_verdict_that_a_correction_may_have_changed_is_named(old_audit):
    fourworld.report(folder=old_audit)
    edit(old_audit / "report.json", lambda report: report["versions"].pop("edition"))
    assert fourworld.verify(folder=old_audit).changed_claims == ()
    rewrite_claim(old_audit, "verdict", "attribute")
    verification = fourworld.verify(folder=old_audit)
    assert verification.changed_claims == ("1790-Washington-1:2",)
    assert "is attribute" in verification.notes[-1] and "gives record-or-relative" in verification.notes[-1]


def test_only_a_correction_excuses_a_difference(old_audit, monkeypatch):
    rewrite_claim(old_audit, "verdict", "attribute")
    monkeypatch.setattr(findings, "CORRECTIONS", ())
    with pytest.raises(InputError, match="claims/0/verdict"):
        fourworld.verify(folder=old_audit)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda report: report["claims"][0].update(verdict="no-evidence"), "claims/0/verdict"),
        (lambda report: report["claims"][0].update(text="Another text"), "claims/0/text"),
        (lambda report: report["claims"][0]["evidence"]["p_values"].update(H00=1e-9), "p_values/H00"),
        (lambda report: report["claims"][0]["evidence"]["p_values"].pop("H00"), "p_values/H00"),
        (lambda report: report["claims"].pop(), "claims/3"),
        (lambda report: report["warnings"].pop(0), "warnings/few-shadows"),
        (lambda report: report["pooled"]["rates"]["ordinary"]["H00"].update(k=0), "ordinary/H00/k"),
    ],
)
def test_all_else_in_an_old_report_must_agree(old_audit, change, place):
    edit(old_audit / "report.json", change)
    with pytest.raises(InputError, match=place):
        fourworld.verify(folder=old_audit)


def test_an_old_table_must_say_what_its_report_says(old_audit):
    table = old_audit / "claims.csv"
    table.write_bytes(table.read_bytes().replace(b"record-or-relative", b"attribute", 1))
    with pytest.raises(InputError, match=r"claims\.csv"):
        fourworld.verify(folder=old_audit)


def test_an_old_folder_that_was_reported_anew_is_checked_like_a_new_one(old_audit):
    fourworld.report(folder=old_audit)
    page = old_audit / "report.html"
    page.write_bytes(page.read_bytes().replace(b"does not tell which", b"does tell which", 1))
    with pytest.raises(InputError, match=r"report\.html"):
        fourworld.verify(folder=old_audit)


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
