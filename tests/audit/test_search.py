"""`search`, as its user runs it."""

import csv
import json
import shutil
import subprocess
import sys
from functools import partialmethod
from types import SimpleNamespace

import pyarrow as pa
import pytest

import fourworld
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.search.analysis import analyse
from fourworld._audit.search.manifest import SearchManifest
from fourworld._families.coverage.training_set import TrainingSet
from fourworld._families.coverage.wholeness import damaged_files
from fourworld._families.files import write_bytes
from fourworld._families.records import Record, write_records
from tests.audit.reading import check_report

FOOTER = "Sign up today for our free morning newsletter, and never miss a story from our newsroom again."
HOSTILE = "=<img src=x onerror=alert(1)>\x1b[2J"


def part(text, first, stop=None):
    return " ".join(text.split()[first:stop])


@pytest.fixture(scope="module")
def disclosed(speeches, tmp_path_factory):
    """Two shards of pages that share a footer, with claims planted in the second."""
    folder = tmp_path_factory.mktemp("search")
    long_texts = [record.text for record in speeches if 150 <= len(record.text.split()) <= 170]
    names = ("inside", "retyped", "edited", "quoted", "split", "absent")
    claims = {name: part(text, 0, 150) for name, text in zip(names, long_texts[::20], strict=False)}
    claims["absent"] += f" {FOOTER}"
    claims["long"] = "\n\n".join(long_texts[121:161])
    claims[HOSTILE] = f"<script>alert(1)</script> {long_texts[170]}"
    claims["blank"] = " ... "
    pages = [f"{record.text} {FOOTER}" for record in speeches if len(record.text.split()) < 60][:300]
    planted = {
        "page": f"{pages[0]}\n{claims['inside']}\n{pages[1]}",
        "shouted": claims["retyped"].upper().replace(" ", "\n"),
        "reprint": f"{part(claims['edited'], 0, 70)} quite so {part(claims['edited'], 71, 120)}",
        "review": f"{pages[2]} “{part(claims['quoted'], 40, 70)}” {pages[3]}",
        "first part": part(claims["split"], 0, 90),
        "second part": part(claims["split"], 90),
        "abridged": " ".join(word for place, word in enumerate(claims["long"].split()) if place % 200 < 150),
        HOSTILE: claims[HOSTILE],
    }
    write_records(folder / "claims.jsonl", [Record(*claim) for claim in claims.items()])
    write_records(folder / "set" / "train-0-of-2.parquet", [Record(str(n), page) for n, page in enumerate(pages)])
    write_records(folder / "set" / "train-1-of-2.jsonl.gz", [Record(*record) for record in planted.items()])
    arguments = {"claims": folder / "claims.jsonl", "corpus": folder / "set", "out": folder / "out"}
    result = fourworld.search(**arguments, expect_records=308)
    by_id = {claim.id: claim for claim in result.claims}
    return SimpleNamespace(**arguments, result=result, by_id=by_id, planted=planted, pages=pages)


def test_it_finds_each_kind_with_its_file_and_place(disclosed):
    report = json.loads((disclosed.out / "report.json").read_bytes())
    matches = {
        claim["id"]: [(match["id"], match["kind"], match["exact"], match["place"]) for match in claim["matches"]]
        for claim in report["claims"]
    }
    assert matches == {
        "inside": [("page", "copy", True, "line 1")],
        "retyped": [("shouted", "copy", False, "line 2")],
        "edited": [("reprint", "relative", False, "line 3")],
        "quoted": [("review", "excerpt", False, "line 4")],
        "split": [("first part", "relative", False, "line 5"), ("second part", "excerpt", False, "line 6")],
        "absent": [],
        "long": [("abridged", "relative", False, "line 7")],
        HOSTILE: [(HOSTILE, "copy", True, "line 8")],
        "blank": [],
    }
    split, quoted = disclosed.by_id["split"], disclosed.by_id["quoted"]
    assert split.covered == 1 and "Together they hold 100%" in split.sentence
    assert quoted.matches[0].covered == pytest.approx(30 / 150, abs=0.02)
    assert [warning.kind for warning in disclosed.result.warnings] == ["claim-without-words"]


def test_every_passage_stands_where_the_tables_say(disclosed):
    with (disclosed.out / "matches.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 8 and {row["file"] for row in rows} == {"train-1-of-2.jsonl.gz"}
    assert rows[-1]["record"].startswith("'=<img") and "\x1b" not in rows[-1]["record"]
    for claim in disclosed.result.claims:
        for match in claim.matches:
            for passage in match.passages:
                assert disclosed.planted[match.id].startswith(passage.record_text, passage.record_start)
                assert claim.text.startswith(passage.claim_text, passage.claim_start)
                assert passage.exact == (passage.claim_text == passage.record_text)


def test_a_stock_passage_is_shown_once_and_can_be_listed(disclosed, tmp_path):
    absent = disclosed.by_id["absent"]
    assert [(passage.text, passage.records) for passage in absent.stock_passages] == [(FOOTER[:-1], 302)]
    assert [match.id for match in absent.stock_matches] == ["0"] and "Record “0”" in absent.sentence
    assert absent.covered >= 17 / absent.words and absent.covered_by_matches == 0
    arguments = {"claims": disclosed.claims, "corpus": disclosed.corpus, "out": tmp_path}
    listed = fourworld.search(**arguments, stock_records=302, max_matches=10)
    assert listed.claims[5].counts["excerpt"] == 302 and len(listed.claims[5].matches) == 10
    assert listed.claims[5].matches[0].passages[-1].rarest_phrase_records == 302
    assert "matches-not-listed" in [warning.kind for warning in listed.warnings]


def test_boilerplate_that_is_most_of_a_claim_is_called_so(disclosed, tmp_path):
    write_records(tmp_path / "claims.jsonl", [Record("brief", f"Zebras gallop north. {FOOTER}")])
    (claim,) = fourworld.search(claims=tmp_path / "claims.jsonl", corpus=disclosed.corpus, out=tmp_path / "out").claims
    assert "at least 302 records, so it is either boilerplate or much reprinted" in claim.sentence


def test_workers_give_the_same_report(disclosed, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingSet, "pieces", partialmethod(TrainingSet.pieces, 20_000))
    counts = []
    arguments = {"claims": disclosed.claims, "corpus": disclosed.corpus, "expect_records": 308}
    fourworld.search(**arguments, out=tmp_path, jobs=2, progress=counts.append)
    assert len(counts) > 4 and counts[-1] == 308
    assert (tmp_path / "report.json").read_bytes() == (disclosed.out / "report.json").read_bytes()


def test_the_command_prints_its_findings_and_imports_no_torch(disclosed, tmp_path):
    program = (
        "import atexit, sys, fourworld; from fourworld._audit.cli import main; fourworld.search\n"
        "atexit.register(lambda: print({'torch', 'transformers'} & sys.modules.keys())); main()"
    )
    command = ["search", disclosed.claims, "--corpus", disclosed.corpus, "--out", tmp_path]
    out = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True, check=True).stdout
    assert "a whole copy of 3 of the 9 claimed texts, half or more of another 3, and an excerpt of another 1" in out
    assert out.endswith("set()\n") and "\x1b" not in out


def search_set(cli, disclosed, corpus, *options):
    return cli("search", disclosed.claims, "--corpus", corpus, "--out", corpus.parent / "out", *options)


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "jsonl.zst", "json", "csv", "tsv", "parquet"])
def test_a_file_that_is_cut_short_is_an_error(disclosed, tmp_path, cli, suffix):
    path = tmp_path / f"set.{suffix}"
    write_records(path, [Record(str(number), page) for number, page in enumerate(disclosed.pages)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    status, out, err = search_set(cli, disclosed, path)
    assert status == 2 and path.name in err and not out and not (tmp_path / "out" / "report.json").exists()


def cut_between_batches(folder, suffix=""):
    table = pa.table({"text": ["A record."]})
    with pa.OSFile(str(folder / "more.arrow"), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    assert not damaged_files(folder)
    stream = (folder / "more.arrow").read_bytes()
    (folder / "more.arrow").unlink()
    write_bytes(folder / f"more.arrow{suffix}", stream[:-8])


@pytest.mark.parametrize(
    ("damage", "options", "said"),
    [
        (lambda folder: (folder / "train-1-of-2.jsonl.gz").unlink(), (), "one of 2 shards"),
        (lambda folder: (folder / "train-1-of-2.jsonl.gz").write_bytes(b""), (), "is empty"),
        (lambda folder: (folder / "more.parquet").symlink_to("missing"), (), "link to a file that is missing"),
        (cut_between_batches, (), "closing mark"),
        (lambda folder: cut_between_batches(folder, ".gz"), (), "closing mark"),
        (lambda folder: write_bytes(folder / ".more" / "a.csv.zst", b"text\nA rec"), (), "line end"),
        (lambda folder: None, ("--expect-records", 309), "has 308 records"),
    ],
)
def test_a_set_that_may_not_be_whole_is_searched_only_on_request(disclosed, tmp_path, cli, damage, options, said):
    corpus = shutil.copytree(disclosed.corpus, tmp_path / "set")
    damage(corpus)
    status, _, err = search_set(cli, disclosed, corpus, *options)
    assert status == 2 and said in err and not (tmp_path / "out" / "manifest.json").exists()
    status, out, _ = search_set(cli, disclosed, corpus, *options, "--allow-partial")
    assert status == 0 and said in out
    assert (tmp_path / "out" / "report.html").read_text(encoding="utf-8").count("The set may not be whole.") == 1 + 9

    folder = RunFolder(tmp_path / "out")
    folder.write(SearchManifest.model_validate(folder.fields() | {"warnings": []}))
    assert fourworld.report(folder=folder.path).is_partial


def test_a_set_that_grows_while_it_is_searched_is_an_error(disclosed, tmp_path):
    path = tmp_path / "set.jsonl"
    path.write_text('"A record."\n')
    with pytest.raises(fourworld.InputError, match="changed while it was searched"):
        fourworld.search(
            claims=disclosed.claims, corpus=path, out=tmp_path / "out", progress=lambda _: path.write_text("12")
        )


def test_system_messages_and_repeated_ids_are_searched(disclosed, tmp_path):
    text = disclosed.by_id["inside"].text
    messages = [{"role": "system", "content": f"Answer from this: {text}"}, {"role": "user", "content": "Why?"}]
    rows = [{"id": 1, "messages": messages}, {"id": 1, "body": text}, {"id": 2, "body": "Short.", "context": text}]
    (tmp_path / "set.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = {"claims": disclosed.claims, "corpus": tmp_path / "set.jsonl", "out": tmp_path / "out"}
    matches = fourworld.search(**arguments, corpus_text_field="body").claims[0].matches
    assert [(match.id, match.place) for match in matches] == [("1", "line 1"), ("1", "line 2"), ("2", "line 3")]


def test_records_may_be_lists(disclosed, tmp_path):
    claims, corpus = [disclosed.by_id["inside"].text], ["A record.", disclosed.planted["page"]]
    (match,) = fourworld.search(claims=claims, corpus=corpus, out=tmp_path).claims[0].matches
    assert (match.id, match.place, match.exact) == ("2", "record 2", True)
    assert fourworld.verify(folder=tmp_path, inputs=[claims, corpus]).inputs == ("claims", "training set")


def test_bad_options_are_refused_and_no_input_is_overwritten(disclosed, cli):
    given = ("search", disclosed.claims, "--corpus", disclosed.corpus)
    for options, said in (
        (("--out", disclosed.corpus / "out"), "would change the input"),
        (("--out", disclosed.out, "--stock-records", 0), "--stock-records is 0"),
        (("--out", disclosed.out, "--max-quoted", 0), "--max-quoted is 0"),
    ):
        status, _, err = cli(*given, *options)
        assert status == 2 and said in err
    inputs = [disclosed.claims, disclosed.corpus]
    assert fourworld.verify(folder=disclosed.out, inputs=inputs).inputs == ("claims", "training set")


def test_verify_and_report_need_only_the_folder(disclosed, tmp_path):
    folder = shutil.copytree(disclosed.out, tmp_path / "out")
    files = fourworld.verify(folder=folder, find_inputs=False).files
    assert files == ("report.json", "report.html", "matches.csv", "passages.csv")
    for name, old, new in (("matches.csv", b"relative", b"copy"), ("report.json", b'"exact":false', b'"exact":true')):
        (folder / name).write_bytes((folder / name).read_bytes().replace(old, new, 1))
        with pytest.raises(fourworld.InputError, match=name):
            fourworld.verify(folder=folder)
        (folder / name).unlink()
        assert fourworld.report(folder=folder) == disclosed.result


@pytest.mark.parametrize(
    ("forge", "said"),
    [
        (lambda coverage: coverage["holdings"][0]["passages"][0].update(text="Other words."), "not have its words"),
        (lambda coverage: coverage["holdings"][0]["passages"][0].update(stop_word=10**6), "outside its covered"),
        (lambda coverage: coverage["holdings"].clear(), "not those counted"),
        (lambda coverage: coverage["covered_runs"].append([0, 1]), "not in order"),
    ],
)
def test_a_forged_match_fails_even_with_a_new_hash(disclosed, tmp_path, forge, said):
    folder = RunFolder(shutil.copytree(disclosed.out, tmp_path / "out"))
    fields = folder.fields()
    forge(fields["claims"][2]["coverage"])
    folder.write(SearchManifest.model_validate(fields))
    with pytest.raises(fourworld.InputError, match=said):
        fourworld.verify(folder=folder.path)


def test_a_match_that_was_struck_out_fails_against_a_second_search(disclosed, tmp_path):
    arguments = {"claims": disclosed.claims, "corpus": disclosed.corpus, "expect_records": 308}
    fourworld.search(**arguments, out=tmp_path)
    plan, folder = fourworld.verify(folder=tmp_path).plan_sha256, RunFolder(tmp_path)
    assert fourworld.verify(folder=disclosed.out, plan=plan)
    fields = folder.fields()
    fields["claims"][0]["coverage"] |= {"holdings": [], "counts": {"copy": 0, "relative": 0, "excerpt": 0}}
    folder.write(SearchManifest.model_validate(fields))
    assert not analyse(folder).claims[0].matches and fourworld.report(folder=tmp_path)
    with pytest.raises(fourworld.InputError, match="not of the plan"):
        fourworld.verify(folder=tmp_path, plan=plan)


@pytest.fixture(scope="module")
def page(browser, disclosed):
    page = browser.new_page()
    page.goto((disclosed.out / "report.html").as_uri())
    yield page
    page.close()


def test_the_report_shows_passages_side_by_side_and_users_text_stays_text(page, disclosed):
    assert page.locator("script, img").count() == 0
    page.locator("#summary a", has_text="edited").click()
    claimed, held = page.locator(":target .sides td").all()
    assert claimed.bounding_box()["y"] == held.bounding_box()["y"]
    assert claimed.locator("mark").all_inner_texts() == held.locator("mark").all_inner_texts()
    assert "quite so" in held.inner_text() and "quite so" not in "".join(held.locator("mark").all_inner_texts())
    assert "exact to the character" in held.inner_text()
    assert "exact to the character" not in page.inner_text("#claim-2")
    assert "<script>alert(1)</script>" in page.inner_text("#claim-8 .sides")
    assert page.locator("#claim-5 .sides").count() == 2 and "302 records" in page.inner_text("#claim-6 .stock")


def test_the_report_answers_first_and_prints(browser, disclosed):
    first_page, *_ = check_report(browser, disclosed.out / "report.html", disclosed.result, exhibits=9)
    copies = sum(claim.kind == "copy" for claim in disclosed.result.claims)
    assert f"Someofthem.Itholdsawholecopyof{copies}ofthe9claimedtexts" in first_page.body
