"""`trace`, on a tiny model that was trained on copies A and B, and not on C."""

import csv
import json
import shutil
from dataclasses import asdict
from itertools import chain
from types import SimpleNamespace

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.marks.queries import token_queries
from fourworld._audit.runs.plans import plan_sha256
from fourworld._families.marks.coins import Copy, unsealed_commitments
from fourworld._families.marks.sites import MarkedText, find_sites
from fourworld._families.records import read_records
from fourworld._shadows.models.tokenizer import Tokenizer
from tests.audit.reading import check_report
from tests.audit.test_endpoint import serve  # noqa: F401

SECRET_KEY = "1" * 64
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def traced(speeches, fine_tune, tiny_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    phrases = {
        site.before(record.text, 4) + site.wording + site.after(record.text, 3)
        for record in speeches[::40]
        for site in find_sites(record.text)
    }
    texts = [{"id": str(number), "text": text} for number, text in enumerate(sorted(phrases)[:300])]
    texts[200:] = [{"id": HOSTILE, "text": "\n".join(row["text"] for row in texts[200:])}]
    (folder / "marks").mkdir()
    (folder / "marks" / "secret.key").write_text(SECRET_KEY)
    first = fourworld.mark(texts=texts, copies="A,B", out=folder / "marks")
    marked = fourworld.mark(texts=texts, copies="C", out=folder / "marks")
    copied = [record.text for name in "AB" for record in read_records(marked.copies[name])]
    lines = [line for text in copied for line in text.splitlines()]
    model = fine_tune(lines, epochs=8.0, learning_rate=4e-3)  # at 1e-2 it would no longer pass for the base's child
    arguments = {"marks": folder / "marks", "model": model, "base": tiny_base}
    result = fourworld.trace(**arguments, out=folder / "out")
    return SimpleNamespace(
        arguments=arguments, out=folder / "out", texts=texts, result=result, first=first, marked=marked
    )


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode(errors="replace")


def disclosed_in(folder):
    """The copies whose keys are anywhere in it."""
    content = everything_in(folder)
    return "".join(name for name in "ABC" if Copy.of(name, bytes.fromhex(SECRET_KEY)).key in content)


def test_it_names_the_copies_that_were_trained_on_and_no_other(traced):
    assert [(copy.name, copy.found) for copy in traced.result.copies] == [("A", True), ("B", True), ("C", False)]
    assert [[(text.id, text.found) for text in copy.texts] for copy in traced.result.copies] == [
        [(HOSTILE, found)] for found in (True, True, False)
    ]
    report = json.loads((traced.out / "report.json").read_text())
    strongest = min(report["copies"], key=lambda copy: copy["p_value"])
    assert strongest["holm_p_value"] == pytest.approx(3 * strongest["p_value"], abs=0)
    rows = list(csv.DictReader((traced.out / "copies.csv").read_text().splitlines()))
    assert [float(row["p_value"]) for row in rows] == [copy["p_value"] for copy in report["copies"]]


def test_the_folder_gives_away_only_the_copies_that_were_found_and_their_figures_are_the_same(traced):
    assert disclosed_in(traced.out) == "AB"
    assert '"C"' not in (traced.out / "manifest.json").read_text() + (traced.out / "report.json").read_text()
    reported = fourworld.report(folder=traced.out)
    assert reported.copies == traced.result.copies[:2] and reported.tested_copies == 3


def test_the_publisher_may_choose_what_to_disclose_and_is_told_the_cost(traced, cli, tmp_path):
    out = shutil.copytree(traced.out, tmp_path / "out")
    weaker = max(traced.result.copies[:2], key=lambda copy: copy.p_value)
    options = traced.arguments["marks"], "--model", traced.arguments["model"], "--base", traced.arguments["base"]
    status, printed, _ = cli("trace", *options, "--out", out, "--disclose", weaker.name)
    assert status == 0 and disclosed_in(out) == weaker.name
    for said in (printed, (out / "report.html").read_text()):
        assert f"holds the key of copy {weaker.name}." in said and "2 of the 3 copies stay secret" in said
    (copy,) = fourworld.report(folder=out).copies
    assert copy.holm_p_value == pytest.approx(3 * weaker.p_value, abs=0)
    assert copy.texts[0].holm_p_value == pytest.approx(3 * weaker.texts[0].p_value, abs=0)
    plan = fourworld.verify(folder=traced.out).plan_sha256
    assert cli("verify", out, "--commitment", traced.first.commitment, "--plan", plan)[0] == 0

    assert cli("trace", *options, "--out", out, "--disclose", "C")[0] == 0
    status, printed, _ = cli("verify", out, "--commitment", traced.first.commitment)
    assert status == 0 and "Not checked: the keys of C" in printed
    assert "no copy 'D'" in cli("trace", *options, "--out", out, "--disclose", "D")[2]


def test_marks_of_format_1_give_away_only_what_their_first_commitment_needs(traced, tiny_base, tmp_path):
    marks, out = shutil.copytree(traced.arguments["marks"], tmp_path / "marks"), tmp_path / "out"
    shutil.copytree(traced.out, out)  # with the model's answers
    folder, arguments = MarksFolder(marks), traced.arguments | {"marks": marks, "out": out}
    stored = folder.marks()
    texts = stored.batches[0].texts
    _, of_two, of_three = unsealed_commitments(texts, [channel.copy(0) for channel in folder.channels(stored)])
    folder.marks_path.write_text(json.dumps({"format": 1, "copies": stored.copies, "texts": list(map(asdict, texts))}))

    folder.commitment_path.write_text(f"{of_two}\n{of_three}\n")
    assert not fourworld.trace(**arguments).warnings and disclosed_in(out) == "AB"
    assert fourworld.verify(folder=out, commitment=of_two).files

    folder.commitment_path.write_text(f"{of_three}\n")
    assert [warning.kind for warning in fourworld.trace(**arguments).warnings] == ["commitment-unsealed"]
    assert disclosed_in(out) == "ABC" and fourworld.verify(folder=out, commitment=of_three).files
    fourworld.trace(**arguments | {"model": tiny_base})
    assert disclosed_in(out) == "" and fourworld.verify(folder=out, commitment=of_three).files

    with pytest.raises(InputError, match="only with the keys of A,B,C"):
        fourworld.trace(**arguments, disclose="B")
    sealed = fourworld.mark(texts=traced.texts, out=marks).commitment
    fourworld.trace(**arguments, disclose="B")
    assert disclosed_in(out) == "B" and fourworld.verify(folder=out, commitment=sealed).files

    fourworld.mark(texts=[{"id": "later", "text": "We often wait."}], copies="A", out=marks)
    assert len(fourworld.trace(**arguments, outputs_only=True).batches) == 2
    assert fourworld.verify(folder=out, commitment=of_three).files


def test_batches_are_tested_together_or_up_to_a_day(traced, cli, tmp_path, monkeypatch):
    marks, out = shutil.copytree(traced.arguments["marks"], tmp_path / "marks"), tmp_path / "out"
    shutil.copytree(traced.out, out)  # with the model's answers
    arguments, edited = traced.arguments | {"marks": marks, "out": out}, traced.texts[-1]["text"] + "\nWe often wait."
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "4102444800")
    grown = fourworld.mark(texts=[{"id": HOSTILE, "text": edited}], copies="D", out=marks)
    folder = MarksFolder(marks)
    later_keys = [channel.keys[1] for channel in folder.channels(folder.marks())]

    earlier = fourworld.trace(**arguments, before="2100-01-01")
    assert earlier.copies == traced.result.copies and earlier.commitment == traced.marked.commitment
    assert not any(key in everything_in(out) for key in later_keys)
    for day, cause in (("2000-01-01", "Give a later day"), ("1/1/2100", "is no day")):
        with pytest.raises(InputError, match=cause):
            fourworld.trace(**arguments, before=day)

    whole = fourworld.trace(**arguments, outputs_only=True)
    assert [copy.found for copy in whole.copies] == [True, True, False, False]
    assert (whole.texts, whole.sites, whole.batches[1].date) == (earlier.texts, earlier.sites + 1, "2100-01-01")
    assert "batches" not in cli("verify", out, "--commitment", grown.commitment)[1]
    status, printed, _ = cli("verify", out, "--commitment", traced.marked.commitment)
    assert status == 0 and "covers only 1 of the 2 batches" in printed

    manifest = json.loads((out / "manifest.json").read_text()) | {"commitment": traced.marked.commitment}
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="not those that were committed to"):
        fourworld.report(folder=out)


def test_it_needs_no_base_and_takes_one_with_another_tokenizer(traced, tiny_chat_base, cli, tmp_path):
    for options in ([], ["--base", tiny_chat_base]):
        arguments = traced.arguments["marks"], "--model", traced.arguments["model"], "--out", tmp_path, *options
        status, printed, _ = cli("trace", *arguments)
        assert status == 0 and "the wordings of copy A and copy B." in printed and printed.count("< 0.0001") >= 4


def test_weights_are_read_only_against_the_real_base(traced, tiny_chat_base, tmp_path):
    from_outputs = fourworld.trace(**traced.arguments, outputs_only=True, out=tmp_path)
    assert (traced.result.access, from_outputs.access) == ("weights", "outputs")
    assert [copy.found for copy in from_outputs.copies] == [True, True, False]
    assert from_outputs.copies[0].p_value != traced.result.copies[0].p_value
    assert fourworld.trace(**traced.arguments | {"base": tiny_chat_base}, out=tmp_path).access == "outputs"


def test_a_model_that_saw_no_copy_gets_no_finding(traced, tiny_base, cli, tmp_path):
    status, printed, _ = cli("trace", traced.arguments["marks"], "--model", tiny_base, "--out", tmp_path)
    assert status == 0 and "No copy was found" in printed and "holds no key" in printed
    assert disclosed_in(tmp_path) == "" and cli("verify", tmp_path, "--commitment", traced.marked.commitment)[0] == 0


def test_a_warning_cannot_be_deleted_from_the_manifest(traced, tiny_base, tmp_path):
    fourworld.trace(**traced.arguments | {"model": tiny_base}, out=tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"warnings": []}))
    assert [warning.kind for warning in fourworld.report(folder=tmp_path).warnings] == ["model-is-base"]


def test_what_is_asked_does_not_depend_on_the_key(traced, tmp_path):
    fourworld.mark(texts=traced.texts, copies="A", out=tmp_path / "marks")
    fourworld.trace(**traced.arguments | {"marks": tmp_path / "marks"}, out=tmp_path / "out")
    ours, theirs = (json.loads((out / "manifest.json").read_text()) for out in (traced.out, tmp_path / "out"))
    assert ours["batches"][0]["seals"][0] != theirs["batches"][0]["seals"][0]
    assert all(ours[name] == theirs[name] for name in ("model", "base", "observations"))


@pytest.mark.parametrize("adds_start", [False, True])
def test_each_sites_tokens_are_found_in_a_text_longer_than_the_context(speeches, tiny_base, adds_start):
    tokenizer = Tokenizer(tiny_base)
    if adds_start:
        tokenizer.pretrained.bos_token, tokenizer.pretrained.add_bos_token = "<|endoftext|>", True
    text = "Ça va — " + " ".join(record.text for record in speeches[:40])
    sites = tuple(find_sites(text))
    queries, spans = token_queries([MarkedText("1", text, sites)], tokenizer, 48)
    answered = list(chain.from_iterable(query[1:] for query in queries))
    assert len(sites) > 20 and max(map(len, queries)) <= 48
    assert all((query[0] == 0) == adds_start for query in queries)
    for site, both in zip(sites, spans, strict=True):
        for wording, (first, stop) in zip((site.wording, site.alternative), both, strict=True):
            assert tokenizer.decode(answered[first:stop]).lstrip().startswith(wording)


def test_a_served_model_is_traced_with_no_tokenizer(traced, serve, cli, tmp_path):  # noqa: F811
    server, marks, out = serve(traced.arguments["model"]), tmp_path / "marks", tmp_path / "out"
    marks.mkdir()
    shutil.copy(traced.arguments["marks"] / "secret.key", marks)  # so these few texts get the coins that they had
    marked = fourworld.mark(texts=traced.texts[:80], copies="A,B,C", out=marks)
    status, printed, _ = cli("trace", marks, "--model", server.address, "--out", out, "--dry-run")
    assert status == 0 and f"sends {2 * marked.sites} requests" in printed and not server.prompts
    result = fourworld.trace(marks=marks, model=server.address, out=out)
    assert [copy.found for copy in result.copies] == [True, True, False]
    assert [warning.kind for warning in result.warnings] == ["model-served"]
    assert fourworld.verify(folder=out).plan_sha256 in printed


def test_verify_checks_the_keys_against_the_published_commitment(traced, cli):
    plan = fourworld.plan_trace(**traced.arguments).plan_sha256
    status, printed, _ = cli("verify", traced.out, "--commitment", traced.marked.commitment.upper(), "--plan", plan)
    assert status == 0 and "the keys of A, B." in printed and "Withheld: 1 of 3" in printed and "copies.csv" in printed
    status, printed, _ = cli("verify", traced.out, "--commitment", traced.first.commitment)
    assert status == 0 and "the keys of A, B." in printed
    assert "Not checked: that this commitment was published" in cli("verify", traced.out)[1]
    status, _, error = cli("verify", traced.out, "--commitment", "0" * 64)
    assert status == 2 and "not those of the commitment" in error


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (lambda manifest: manifest["disclosed"][0].update(keys=["0" * 64]), "commitment"),
        (lambda manifest: manifest["disclosed"][0].update(name="D"), "commitment"),
        (lambda manifest: manifest["batches"][0]["seals"].pop(), "commitment"),
        (lambda manifest: manifest["disclosed"].append(manifest["disclosed"][0]), "disclosed"),
        (lambda manifest: manifest["batches"][0]["texts"][0]["sites"].clear(), "commitment"),
        (lambda manifest: manifest["model"]["spans"].pop(), "each site"),
        (lambda manifest: manifest["model"]["spans"].__setitem__(0, manifest["model"]["spans"][1]), "overlap"),
        (lambda manifest: manifest.update(base=None), "not used"),
        (lambda manifest: manifest.update(reads_weights=False), "says otherwise"),
    ],
)
def test_a_forged_manifest_is_refused(traced, tmp_path, forge, cause):
    path = shutil.copytree(traced.out, tmp_path / "out") / "manifest.json"
    manifest = json.loads(path.read_text())
    forge(manifest)
    path.write_text(json.dumps(manifest | {"plan_sha256": plan_sha256(manifest)}))
    with pytest.raises(InputError, match=cause):
        fourworld.report(folder=path.parent)


def test_the_report_can_be_made_at_another_level(traced, tmp_path):
    out = shutil.copytree(traced.out, tmp_path / "out")
    result = fourworld.report(folder=out, alphas=[1e-6])
    assert result.alpha == 1e-6 and fourworld.verify(folder=out).files
    assert [copy.p_value for copy in result.copies] == [copy.p_value for copy in traced.result.copies[:2]]


def test_the_secret_key_stays_out_of_the_run_folder(traced):
    assert SECRET_KEY not in everything_in(traced.out)
    with pytest.raises(InputError, match="holds the secret key"):
        fourworld.trace(**traced.arguments, out=traced.arguments["marks"])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("secret.key", "1", "2"),
        ("marks.json", '"C"', '"D"'),
        ("commitment.txt", "\n", ""),
        ("copies/A.jsonl", " the ", " a "),
    ],
)
def test_marks_that_have_changed_are_refused(traced, tmp_path, name, old, new):
    path = shutil.copytree(traced.arguments["marks"], tmp_path / "marks") / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"commitment\.txt|A\.jsonl"):
        fourworld.trace(**traced.arguments | {"marks": tmp_path / "marks"}, out=tmp_path / "out")


def test_the_page_shows_each_copy_and_keeps_text_as_text(traced, browser):
    check_report(browser, traced.out / "report.html", traced.result)
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((traced.out / "report.html").as_uri())
    assert page.locator("#copies .verdict").all_inner_texts() == ["found", "found"]
    assert traced.marked.commitment in page.inner_text("#first-page")
    assert HOSTILE in page.inner_text("#texts") and page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
