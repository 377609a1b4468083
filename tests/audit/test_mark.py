"""`mark`: the review of sites, the copies, the key and the commitment."""

import csv
import json

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.outputs import WRITTEN
from fourworld._families.records import read_records

TEXT = (
    'However, Ann Lee did not sell 40 cars, and often waits. She told us "we buy cars". The big dog sees the big cat.'
)
TEXTS = [{"id": "=one", "text": TEXT}, {"id": "two", "text": "They often ask and nearly always wait. " * 30}]
REVIEWED = {"sites.csv", "review.html"}


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def texts_of(path):
    return [record.text for record in read_records(path)]


@pytest.fixture
def mark(tmp_path):
    return lambda **options: fourworld.mark(**{"texts": TEXTS, "out": tmp_path / "marks"} | options)


def test_each_channel_gets_its_own_copy_and_only_the_commitment_is_printed(cli, tmp_path):
    (tmp_path / "texts.json").write_text(json.dumps(TEXTS))
    out = tmp_path / "marks"
    status, printed, _ = cli("mark", tmp_path / "texts.json", "--copies", "site, Acme Ltd", "--out", out)
    assert status == 0 and (out / "commitment.txt").read_text().strip() in printed and "too few" in printed
    assert (out / "secret.key").read_text().strip() not in printed
    assert (out / "secret.key").stat().st_mode & 0o077 == 0
    first, second = (texts_of(out / "copies" / f"{name}.jsonl") for name in ("site", "Acme Ltd"))
    assert len({first[1], second[1], TEXTS[1]["text"]}) == 3
    assert json.loads((out / "copies" / "site.jsonl").read_text().splitlines()[0]).keys() == {"id", "text"}


def test_no_coin_is_drawn_before_the_review_and_the_copies_follow_it(mark):
    proposed = mark()
    assert not proposed.copies and {path.name for path in proposed.table.parent.glob("[!.]*")} == REVIEWED
    rows = list(csv.DictReader(proposed.table.read_text(encoding="utf-8-sig").splitlines()))
    with proposed.table.open("w", newline="") as file:  # as a spreadsheet in another country saves it
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"alternative": "regularly" if row["wording"] == "often" else ""} for row in rows)
    marked = mark(copies=["A"])
    assert marked.sites == 31 < proposed.sites
    copy = texts_of(marked.copies["A"])
    assert "regularly" in copy[1]
    assert [text.replace("regularly", "often") for text in copy] == [row["text"] for row in TEXTS]


def test_a_later_channel_changes_nothing_earlier(mark, tmp_path):
    first = mark(copies="A,B")
    before = files(tmp_path / "marks")
    assert mark(copies="B,A") == first and files(tmp_path / "marks") == before
    first.copies["A"].unlink()
    later = mark(copies="C")
    after = files(tmp_path / "marks")
    assert list(later.copies) == ["A", "B", "C"]
    assert all(after[name] == before[name] for name in ("secret.key", "sites.csv", "copies/A.jsonl", "copies/B.jsonl"))
    assert after["commitment.txt"].decode().split() == [first.commitment, later.commitment]


def test_a_table_that_it_wrote_reads_back_as_the_same_sites(mark, speeches, tmp_path):
    texts = ["everyone", *(record.text for record in speeches[::200])]
    assert mark(texts=texts, copies="A").sites == mark(texts=texts, copies="B").sites > 50
    (tmp_path / "own.csv").write_text("id,wording,alternative\n1,- and,and\n")
    own = {"texts": ["Rain - and sun."], "out": tmp_path / "own"}
    assert mark(**own, sites=tmp_path / "own.csv", copies="A").sites == mark(**own, copies="B").sites == 1


def test_once_coins_are_drawn_the_sites_and_the_key_are_fixed(mark, tmp_path):
    table = mark(copies="A").table
    table.write_bytes(table.read_bytes().replace(b"frequently", b"regularly"))
    with pytest.raises(InputError, match="other sites than those for which coins were drawn"):
        mark(copies="B")
    table.unlink()
    key = tmp_path / "marks" / "secret.key"
    key.write_text("0" * 64)
    with pytest.raises(InputError, match=r"does not fit secret\.key"):
        mark(copies="B")
    key.unlink()
    with pytest.raises(InputError, match=r"secret\.key: is missing"):
        mark(copies="B")
    assert not key.exists() and not (tmp_path / "marks" / "copies" / "B.jsonl").exists()


@pytest.mark.parametrize("name", ["copies/A.jsonl", "commitment.txt", "secret.key", "marks.json", *sorted(REVIEWED)])
def test_a_file_of_someone_elses_is_kept(mark, tmp_path, name):
    path = tmp_path / "marks" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(InputError, match=name):
        mark(copies="A")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("copies", ["../A", "A,,B", "A,a", "A,A", "", "x" * 51, [f"c{n}" for n in range(201)]])
def test_a_name_must_be_a_plain_one_of_its_own(mark, copies):
    with pytest.raises(InputError, match="--copies"):
        mark(copies=copies)


def test_an_author_brings_sites_in_any_language(mark, tmp_path):
    (tmp_path / "own.csv").write_text("My sites\n\nID,Wording,Alternative\n1,commence,débute\n2,非常,十分\n", "utf-8")
    texts = ["Il recommence, puis commence.", "今天非常冷。", "Rien."]
    with pytest.raises(InputError, match="gives no site"):
        mark(texts=texts, copies="A")
    result = mark(texts=texts, sites=tmp_path / "own.csv", copies=[f"c{number}" for number in range(40)])
    worded = {text for path in result.copies.values() for text in texts_of(path)}
    assert worded == {*texts, "Il recommence, puis débute.", "今天十分冷。"}
    assert {warning.kind for warning in result.warnings} == {"no-sites", "input-skipped"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("three,,often,regularly", "no text has the id 'three'"),
        ("=one,,big,large", r"2 times. Give one of these as its start: \[\d+, \d+\]"),
        ("=one,,seldom,rarely", "0 times"),
        ("=one,3,often,regularly", "does not have 'often' at character '3'"),
        ("=one,,often,often", "are the same"),
        ("=one,,often,of\u200bten", "invisible"),
        ("=one,0,How,Why", "inside a word"),
        ("=one,,buy,purchase", "quotation"),
        ("=one,,40 cars,41 cars", "number"),
        ("=one,,did not sell,sold", "negation"),
        ("=one,,Ann Lee,Anne Lee", "name"),
        ("=one,,often,regularly\n=one,,often waits,waits a lot", "overlaps the site of .*line 2"),
    ],
)
def test_a_site_that_breaks_a_rule_is_refused_with_its_line(mark, tmp_path, rows, cause):
    (tmp_path / "own.csv").write_text(f"id,start,wording,alternative\n{rows}\n", "utf-8")
    with pytest.raises(InputError, match=rf"own.csv, line \d: .*{cause}"):
        mark(sites=tmp_path / "own.csv", copies="A")
    assert not (tmp_path / "marks" / "secret.key").exists()


NESTINGS = [("x", "x"), ("x", "x/deep/down"), ("x/deep/down", "x")]  # of the marks, and of the report


@pytest.mark.parametrize(("marks", "report"), NESTINGS)
def test_no_report_is_put_with_the_key(mark, tmp_path, marks, report):
    mark(copies="A", out=tmp_path / marks)
    before = files(tmp_path)
    for command in WRITTEN:
        with pytest.raises(InputError, match="holds the secret key"):
            RunFolder(tmp_path / report).check_writable(command)
    with pytest.raises(InputError, match="holds the secret key"):
        fourworld.search(claims=TEXTS, corpus=TEXTS, out=tmp_path / report)
    assert files(tmp_path) == before
    assert fourworld.search(claims=TEXTS, corpus=TEXTS, out=tmp_path / "beside").claims


@pytest.mark.parametrize(("marks", "report"), [*NESTINGS, ("link/marks", "x")])
def test_no_key_is_put_with_a_report(mark, tmp_path, marks, report):
    fourworld.search(claims=TEXTS, corpus=TEXTS, out=tmp_path / report)
    (tmp_path / "link").symlink_to(tmp_path / "x")
    before = files(tmp_path)
    with pytest.raises(InputError, match="holds a report"):
        mark(copies="A", out=tmp_path / marks)
    assert files(tmp_path) == before
