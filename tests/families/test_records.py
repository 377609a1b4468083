import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from families import files
from families.errors import InputError
from families.records import Fields, Record, read_records, write_records
from families.records.writers import WRITERS

RECORDS = [
    Record("z", 'He said, "no";\nthen left\u2028quietly.'),
    Record("a", "Grüße, 世界"),
    Record("m", "x" * 140_000),
]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".tsv", ".parquet", ".jsonl.gz", ".CSV.gz"])
def test_every_format_gives_back_what_was_written(tmp_path, suffix):
    write_records(tmp_path / f"r{suffix}", RECORDS)
    assert read_records(tmp_path / f"r{suffix}") == RECORDS


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid,text\r\n1,red fox\r\n2,blue jay\r\n",
        "ID; Text \n1;red fox\n;\n\n2;blue jay\n",
        "Claims, as filed\n\nid,text\n1,red fox\n2,blue jay",
        'id, text\n1, red fox\n2, "blue jay"\n',
        "text\nred fox\nblue jay\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    (tmp_path / "r.csv").write_bytes(content.encode())
    assert read_records(tmp_path / "r.csv") == [Record("1", "red fox"), Record("2", "blue jay")]


def test_a_folder_of_texts_is_named_by_file(tmp_path):
    (tmp_path / "b.txt").write_bytes(b"two\r\nlines\r\n")
    (tmp_path / "a.txt").write_text("one")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    assert read_records(tmp_path) == [Record("a.txt", "one"), Record("b.txt", "two\nlines")]


def test_fields_can_be_renamed(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"key": 7, "body": "red fox"}')
    assert read_records(tmp_path / "r.jsonl", Fields("body", "key")) == [Record("7", "red fox")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.jsonl", b"", "is empty"),
        ("r.jsonl", b'{"body": "a"}', "line 1: no 'text' field"),
        ("r.jsonl", b'{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "line 2: duplicate id '1'"),
        ("r.jsonl", b'{"text": "a"}\n{"text": ', "line 2, column"),
        ("r.jsonl", b'{"id": 1, "text": null}', "is null"),
        ("r.jsonl", b'{"text": "\\ud800"}', "surrogate"),
        ("r.json", b"[" * 100_000, "nested past the limit"),
        ("r.csv", "text\ncafé".encode("cp1252"), "line 2: the encoding is not UTF-8"),
        ("r.csv", b"id,text\n1,red, fox", "line 2: has more cells"),
        ("r.parquet", b"PAR1", "not a whole Parquet file"),
        ("r.doc", b"PK", "not a format"),
        ("r.docx", b"PK", "not a whole .docx"),
        ("r.pdf", b"%PDF-1.7", "not a whole .pdf"),
        ("r.html", b"<p>a</p>" + b"<div>" * 300 + b"deep", "past a limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as raised:
        read_records(tmp_path / name)
    assert name in str(raised.value)


def test_half_a_gzip_file_gives_no_partial_corpus(tmp_path):
    data = gzip.compress("\n".join(json.dumps({"text": f"record {i}"}) for i in range(5000)).encode())
    (tmp_path / "r.jsonl.gz").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="cut short"):
        read_records(tmp_path / "r.jsonl.gz")


@pytest.mark.parametrize("name", ["r.txt.gz", "r.jsonl.gz", "r.csv.gz"])
def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "FREE_INFLATION_BYTES", 1000)
    (tmp_path / name).write_bytes(gzip.compress(b"a" * 200_000))
    with pytest.raises(InputError, match="200 times its size"):
        read_records(tmp_path / name)


texts = st.text(
    st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from('\r\n",;\t\ufeff\u2028'), min_size=1
)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(texts.filter(str.strip), min_size=1), st.sampled_from(sorted(WRITERS)), st.integers(1, 40))
def test_any_text_comes_back_wherever_the_chunks_end(tmp_path, monkeypatch, given_texts, suffix, chunk):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk)
    records = [Record(f"r{number}", text) for number, text in enumerate(given_texts)]
    write_records(tmp_path / f"r{suffix}", records)
    assert read_records(tmp_path / f"r{suffix}") == records
