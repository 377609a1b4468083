"""`search` finds a text wherever the files hold it, and however often."""

import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourworld
from fourworld._audit.verification.findings import unconfirmed
from fourworld._families.files import write_bytes

WORDS = [f"w{number}" for number in range(90)]
CLAIM, FIRST, SECOND = " ".join(WORDS), " ".join(WORDS[:40]), " ".join(WORDS[40:])
ASKED = [{"role": "user", "content": "Why?"}]


def search(corpus, tmp_path, claims=(CLAIM,), **options):
    result = fourworld.search(claims=list(claims), corpus=corpus, out=tmp_path / "out", jobs=1, **options)
    assert fourworld.verify(folder=tmp_path / "out", inputs=[corpus]).inputs == ("training set",)
    return result


def write_stream(file, rows):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".arrow":
        with path.open("wb") as file:
            write_stream(file, rows)
    elif path.suffix == ".csv":
        cells = [[cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()] for row in rows]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([list(rows[0]), *cells])
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".arrow", ".csv"])
def test_every_string_of_a_record_is_searched_and_its_field_is_named(tmp_path, suffix):
    rows = {
        "meta.body": lambda text: {"text": "title", "meta": {"body": text}},
        "contexts[1]": lambda text: {"text": "q", "contexts": ["Another.", text]},
        "prompt": lambda text: {"prompt": text, "messages": ASKED},
        "chosen": lambda text: {"conversations": ASKED, "chosen": text, "rejected": "No."},
        "rejected[0].content": lambda text: {"chosen": ASKED, "rejected": [{"role": "assistant", "content": text}]},
        "payload.page": lambda text: {"text": None, "payload": json.dumps({"page": text})},
        "article": lambda text: {"headline": "No field is named text", "article": text},
    }
    claims = [CLAIM.replace("w", letter) for letter in "abcdefg"]
    for number, (row, claim) in enumerate(zip(rows.values(), claims, strict=True)):
        write_rows(tmp_path / "set" / f"{number}{suffix}", [row(claim)])
    result = search(tmp_path / "set", tmp_path, claims, expect_records=len(rows))
    assert not result.warnings
    for field, claim in zip(rows, result.claims, strict=True):
        (match,) = claim.matches
        assert (match.exact, match.field, match.passages[0].record_start) == (True, field, 0)
        assert f"in {field})" in claim.sentence


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"turns": [{"at": "noon", "said": FIRST}, {"at": "night", "said": SECOND}]}, "turns[0].said to turns[1].said"),
        ({"completion": f" {SECOND}", "origin": "web", "prompt": FIRST}, "prompt to completion"),
        ({"prompt": CLAIM[:31], "completion": CLAIM[31:]}, "prompt to completion"),
        ({"prompt": "Recite", "completion": CLAIM}, "completion"),
        ({"tokens": WORDS}, "tokens[0] to tokens[89]"),
        ({"scores": {CLAIM: 0.5}}, "a key of scores"),
        ({"text": f"\ud83d {CLAIM}"}, "text"),
    ],
)
def test_a_copy_may_run_through_several_strings_or_be_a_key(tmp_path, row, field):
    (match,) = search(write_rows(tmp_path / "set.jsonl", [row]), tmp_path).claims[0].matches
    assert (match.kind, match.field) == ("copy", field)


def test_a_claim_that_is_json_is_found_as_it_stands(tmp_path):
    claim = json.dumps({"name": "parser", "version": 3, "scripts": {"build": "make all"}})
    assert search([{"file": claim}], tmp_path, [claim]).claims[0].matches[0].exact


def test_bytes_maps_and_joined_streams_are_searched(tmp_path):
    (folder := tmp_path / "set").mkdir()
    pq.write_table(pa.table({"text": [CLAIM.encode()]}), folder / "bytes.parquet")
    pairs = pa.array([[("body", CLAIM)]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"meta": pairs}), folder / "map.parquet")
    with (folder / "joined.arrow").open("wb") as file:
        write_stream(file, [{"text": "A record."}])
        write_stream(file, [{"text": CLAIM}])
    assert search(folder, tmp_path).claims[0].counts["copy"] == 3

    pq.write_table(pa.Table.from_arrays([[CLAIM], ["Another."]], ["text", "text"]), folder / "twice.parquet")
    with pytest.raises(fourworld.InputError, match="same name"):
        search(folder, tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("set.csv", f"{CLAIM}\n\nid,text\n1,A record.\n"),
        ("set.csv", f"1,{CLAIM}\n2,A record.\n3,Another.\n"),
        ("set.csv", f"id,,text\n1,{CLAIM},A record.\n"),
        ("set.json", json.dumps({"about": CLAIM, "data": [{"text": "A record."}]})),
        ("set.html", f"<p>A page.</p><p hidden>{CLAIM}</p>"),
    ],
)
def test_what_a_file_holds_beside_its_records_is_searched_once(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert search(tmp_path / name, tmp_path).claims[0].counts == {"copy": 1, "relative": 0, "excerpt": 0}


def test_shards_under_a_dotted_folder_are_searched_and_hashed(tmp_path):
    names = [".cache/datasets/a.arrow", ".data/b.jsonl", ".shard.jsonl"]
    for name in names:
        write_rows(tmp_path / "set" / name, [{"text": CLAIM}])
    write_rows(tmp_path / "set" / "seen.jsonl", [{"text": "A record."}])
    (tmp_path / "set" / ".cache" / "a.lock").write_text("12")
    result = search(tmp_path / "set", tmp_path)
    assert [match.file for match in result.claims[0].matches] == names
    assert {file.name for file in result.training_set.files} >= set(names)
    assert ".cache/a.lock" in first_page(tmp_path)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "out").glob("*.*"))

    moved = (tmp_path / "set").rename(tmp_path / "moved")
    search(moved, tmp_path / "again")
    assert fourworld.verify(folder=tmp_path / "out", plan=fourworld.verify(folder=tmp_path / "again/out").plan_sha256)


@pytest.mark.parametrize("name", ["cut.arrow", "cut.arrow.gz"])
def test_other_commands_refuse_a_stream_that_was_cut_between_batches(tmp_path, name):
    stream = write_rows(tmp_path / "whole.arrow", [{"text": CLAIM}]).read_bytes()
    write_bytes(tmp_path / name, stream[:-8])
    with pytest.raises(fourworld.InputError, match="closing mark"):
        fourworld.dedup(corpus=tmp_path / name, out=tmp_path / "out.jsonl")


def first_page(tmp_path):
    return (tmp_path / "out" / "report.html").read_text(encoding="utf-8").partition("What was found")[0]


def test_what_may_be_text_and_cannot_be_searched_stands_on_the_first_page_or_stops_the_run(tmp_path):
    row = {"input_ids": list(range(50)), "packed": b"\x1f\x8b\xff"}
    result = search(write_rows(tmp_path / "set.parquet", [row | {"id": "a"}]), tmp_path)
    assert "input_ids" in first_page(tmp_path) and "packed" in first_page(tmp_path)
    assert "were not searched" in result.claims[0].sentence
    with pytest.raises(fourworld.InputError, match="only numbers or bytes"):
        search(write_rows(tmp_path / "set.parquet", [row]), tmp_path)


@pytest.mark.parametrize("holders", [20, 21, 500])
def test_being_copied_often_hides_no_work(tmp_path, holders):
    thirds = [" ".join(WORDS[first : first + 30]) for first in (0, 30, 60)]
    (claim,) = search([third for third in thirds for _ in range(holders)], tmp_path).claims
    assert claim.kind == "excerpt" and claim.covered_by_matches == 1
    assert {match.passages[0].record_text for match in claim.matches} == set(thirds)
    assert ("has 60 excerpts" if holders == 20 else "has at least 3 excerpts") in claim.sentence
    assert "Not found" not in first_page(tmp_path) and "In part." in first_page(tmp_path)


def test_one_passage_that_is_copied_often_has_a_record_to_show(tmp_path):
    (claim,) = search(["Another."] + [FIRST] * 21, tmp_path).claims
    assert [(match.id, match.passages[0].record_text) for match in claim.stock_matches] == [("2", FIRST)]
    assert "Not found" not in first_page(tmp_path) and FIRST in (tmp_path / "out" / "passages.csv").read_text()


def test_many_near_copies_are_all_listed_and_only_the_largest_are_quoted(tmp_path):
    rng = random.Random(0)

    def edited():
        changed = rng.sample(WORDS, 3)
        return " ".join("changed" if word in changed else word for word in WORDS)

    claims, corpus = [edited(), edited()], [{"text": "title", "body": edited()} for _ in range(300)]
    brief = search(corpus, tmp_path / "brief", claims)
    whole = search(corpus, tmp_path / "whole", claims, max_quoted=1000)
    for listed, quoted in zip(brief.claims, whole.claims, strict=True):
        assert [bool(match.passages) for match in listed.matches] == [True] * 10 + [False] * 290
        findings = [[match.model_dump(exclude={"passages"}) for match in claim.matches] for claim in (listed, quoted)]
        assert findings[0] == findings[1] and listed.sentence == quoted.sentence
    assert sum(file.stat().st_size for file in (tmp_path / "brief" / "out").iterdir()) < 1000 * 2 * 300


def test_an_old_report_that_lost_its_warning_of_a_partial_set_is_not_confirmed(tmp_path):
    result = search([FIRST], tmp_path, expect_records=2, allow_partial=True)
    report = result.model_dump(mode="json")
    assert not unconfirmed(report, report)
    assert unconfirmed(report | {"warnings": []}, report) == ["the report: is_partial is False (today: True)."]


def test_a_claim_past_the_limit_is_refused_before_the_set_is_opened(tmp_path):
    with pytest.raises(fourworld.InputError, match="the limit is 1,000,000 characters"):
        fourworld.search(claims=["word " * 200_001], corpus=tmp_path / "missing", out=tmp_path / "out")


def test_a_text_classifiers_claim_past_the_limit_is_refused_too(tiny_base, labelled_file, tmp_path):
    inputs = {"claims": [{"text": "word " * 200_001, "label": "war"}], "corpus": labelled_file, "base": tiny_base}
    with pytest.raises(fourworld.InputError, match="the limit is 1,000,000 characters"):
        fourworld.audit(**inputs, model=tiny_base, task="text_classifier", out=tmp_path / "out")
