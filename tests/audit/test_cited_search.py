"""An audit that cites a search of the disclosed training set."""

import pytest

import fourworld
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.records import read_records


def test_it_adds_the_search_and_changes_no_finding_and_no_plan(case, again, trained, cli, flags, tmp_path):
    search = fourworld.search(claims=again["claims"], corpus=case.texts, out=tmp_path / "search")
    assert all(claim.kind == "copy" for claim in search.claims[:40] if case.truth[claim.id].has_record)
    plan, page = RunFolder(again["out"]).fields()["plan_sha256"], again["out"] / "report.html"
    assert "training set, training code and logs were not available" in page.read_text(encoding="utf-8")

    assert cli("audit", *flags(again), "--search", tmp_path / "search")[0] == 0 and not trained
    result = fourworld.AuditResult.model_validate_json((again["out"] / "report.json").read_bytes())
    assert result.claims == case.result.claims
    assert [claim.kind for claim in result.search.claims.values()] == [claim.kind for claim in search.claims]
    html = page.read_text(encoding="utf-8")
    assert "training set, training code" not in html and "Ask for the training set" not in html
    assert search.manifest_sha256 in html and html.count("Does the disclosed training set hold it?") == 42
    assert fourworld.verify(folder=again["out"], plan=plan)


@pytest.mark.parametrize(("change", "said"), [("id", "has no claim"), ("text", "has another text for the claim")])
def test_a_search_of_other_claims_is_refused(again, tmp_path, change, said):
    claims = [{"id": claim.id, "text": claim.text} for claim in read_records(again["claims"])]
    claims[3][change] += " too"
    fourworld.search(claims=claims, corpus=["A record."], out=tmp_path / "search")
    with pytest.raises(fourworld.InputError, match=said):
        fourworld.audit(**again, search=tmp_path / "search")


def test_a_folder_that_is_no_search_or_was_changed_is_refused(again, tmp_path):
    with pytest.raises(fourworld.InputError, match="not the folder of a search"):
        fourworld.audit(**again, search=again["out"])
    fourworld.search(claims=again["claims"], corpus=["A record."], out=tmp_path / "search")
    manifest = tmp_path / "search" / "manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b'"copy":0', b'"copy":1'))
    with pytest.raises(fourworld.InputError, match="plan has been changed"):
        fourworld.audit(**again, search=tmp_path / "search")
