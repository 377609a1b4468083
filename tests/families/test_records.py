import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fourworld._families import files
from fourworld._families.errors import InputError
from fourworld._families.records import Fields, Record, file_rows, read_records, write_records
from fourworld._families.records.rows import Aside, Reading
from fourworld._families.records.skipped import Tally, noting
from fourworld._families.records.writers import WRITERS

ZSTD = [".jsonl.zst", ".csv.zst", ".parquet.zst"]
RECORDS = [
    Record("z", 'He said, "no";\nthen left\u2028quietly.'),
    Record("a", "Grüße, 世界"),
    Record("m", "x" * 140_000),
]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".tsv", ".parquet", ".jsonl.gz", ".CSV.gz", *ZSTD])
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
@pytest.mark.filterwarnings("ignore:.*lines above a table's header")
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
        ("r.arrow", b"ARROW1", "not a whole Arrow file"),
        ("r.xlsx", b"PK", "not a whole .xlsx"),
        ("r.doc", b"PK", "not a format"),
        ("r.docx", b"PK", "not a whole .docx"),
        ("r.docx", b"\xd0\xcf\x11\xe0", "needs a password"),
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


@pytest.mark.parametrize(("name", "codec"), [("r.jsonl.gz", "gzip"), ("r.json.gz", "gzip"), ("r.jsonl.zst", "zstd")])
def test_half_a_compressed_file_gives_no_partial_corpus(tmp_path, name, codec):
    lines = "\n".join(json.dumps({"text": f"record {i}"}) for i in range(5000))
    data = pa.compress(lines.encode(), codec, asbytes=True)
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="cut short"):
        read_records(tmp_path / name)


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
@given(st.lists(texts.filter(str.strip), min_size=1), st.sampled_from(sorted(WRITERS)))
def test_any_text_comes_back(tmp_path, given_texts, suffix):
    records = [Record(f"r{number}", text) for number, text in enumerate(given_texts)]
    write_records(tmp_path / f"r{suffix}", records)
    assert read_records(tmp_path / f"r{suffix}") == records


ENCODED = {
    "r.csv": "id,text\r\nr,“café”\r\n",
    "r.tsv": "id\ttext\r\nr\t“café”\r\n",
    "r.jsonl": '{"text": "“café”"}\n',
    "r.json": '[{"text": "“café”"}]',
    "r.txt": "“café”\n",
    "r.md": "“café”\n",
    "r.html": "<p>“café”</p>",
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ENCODED)
def test_another_encoding_is_read_when_it_is_named(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(ENCODED[name].encode(encoding))
    with noting() as said:
        assert [record.text for record in read_records(tmp_path / name, Fields(encoding=encoding))] == ["“café”"]
    assert not said
    if (name, encoding) != ("r.html", "utf-16"):  # a page's byte order mark is its declaration
        with pytest.raises(InputError, match=f"{name}.*--encoding, such as cp1252 or utf-16"):
            read_records(tmp_path / name)


def test_a_wrong_encoding_is_named(tmp_path):
    for name in ("latin-99", "base64", "", "a\0"):
        with pytest.raises(InputError, match=r"--encoding: .* is not a known encoding"):
            Fields(encoding=name)
    (tmp_path / "r.txt").write_bytes("a café".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-16"):
        read_records(tmp_path / "r.txt", Fields(encoding="utf-16"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "gb18030"])
def test_an_encoding_leaves_the_utf8_files_of_a_run_as_they_are(tmp_path, encoding):
    for name, content in ENCODED.items():
        (tmp_path / f"named {name}").write_bytes(content.replace("r,", "a,").replace("r\t", "b\t").encode(encoding))
        (tmp_path / f"utf8 {name}").write_bytes(content.replace("r,", "c,").replace("r\t", "d\t").encode())
    (tmp_path / "z.txt").write_text("only ASCII")
    texts = [record.text for record in read_records(tmp_path, Fields(encoding=encoding))]
    assert texts == ["“café”"] * 2 * len(ENCODED) + ["only ASCII"]


@pytest.mark.parametrize("lines", [1, 5000])
def test_a_file_in_two_encodings_is_refused_at_its_line(tmp_path, lines):
    (tmp_path / "r.jsonl").write_bytes('"café"\n'.encode() * lines + '"café"\n'.encode("cp1252"))
    with pytest.raises(InputError, match=f"line {lines + 1}: the encoding is not UTF-8"):
        read_records(tmp_path / "r.jsonl")
    with pytest.raises(InputError, match="partly UTF-8"):
        read_records(tmp_path / "r.jsonl", Fields(encoding="cp1252"))


FOX, JAY = {"id": "a", "text": "red fox"}, {"id": "b", "text": "blue jay"}


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    frame = pytest.importorskip("pandas").DataFrame([FOX, JAY])
    for table in (frame, frame.set_index("id")) if orient in ("columns", "index") else (frame,):
        table.to_json(tmp_path / "r.json", orient=orient)
        assert read_records(tmp_path / "r.json") == [Record(**FOX), Record(**JAY)]


def test_json_lines_named_json_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr("fourworld._families.records.json_files.MAX_JSON_BYTES", 10)
    (tmp_path / "c4.00000.json.gz").write_bytes(gzip.compress(f"{json.dumps(FOX)}\n{json.dumps(JAY)}\n".encode()))
    assert read_records(tmp_path / "c4.00000.json.gz") == [Record(**FOX), Record(**JAY)]


def test_a_title_is_never_taken_for_the_records(tmp_path):
    def read(document):
        (tmp_path / "r.json").write_text(json.dumps(document, indent=1))
        return read_records(tmp_path / "r.json")

    for rest in ({"data": [FOX, JAY]}, {"claims": [FOX]}, {"id": "set", "data": ["red fox"]}):
        with pytest.raises(InputError, match="could be one record, or a title"):
            read({"text": "My data set"} | rest)
    for key in ("data", "messages"):
        assert read({"title": "My data set", key: [FOX, JAY]}) == [Record(**FOX), Record(**JAY)]
    assert read(FOX | {"tags": ["wild"], "data": [1, 2]}) == [Record(**FOX)]
    with pytest.warns(UserWarning, match="read as one record.*'entities'"):
        assert read(FOX | {"entities": [{"text": "fox"}]}) == [Record(**FOX)]


@pytest.mark.parametrize(
    ("name", "content", "records", "asides"),
    [
        ("r.csv", "q;q\na;b;c\n", [["a", "b", "c"]], [["q", "q"]]),
        ("r.csv", "Title\nid,text\n1,Hello, world\n", [["1", "Hello", " world"]], [["Title"], ["id", "text"]]),
        ("r.json", '{"text": "Title", "data": [{"q": "a"}]}', [["a"]], [["Title"]]),
        ("r.json", '{"q": {"0": "a", "1": "b"}}', [["a"], ["b"]], []),
        ("r.jsonl", '["a", "b"]', [[["a", "b"]]], []),
    ],
)
def test_a_whole_reading_leaves_out_no_cell(tmp_path, name, content, records, asides):
    (path := tmp_path / name).write_text(content)
    rows = [row for _, row in file_rows(path, Reading(Fields(), Tally(path), is_whole=True))]
    assert [list(row.values()) for row in rows if not isinstance(row, Aside)] == records
    assert [list(row.values()) for row in rows if isinstance(row, Aside)] == asides


@pytest.mark.parametrize("name", ["r.parquet", "r.parquet.gzip", "r.parquet.gz"])
def test_parquet_as_other_programs_write_it(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        pq.write_table(pa.table({"id": [b"a"], "text": ["café".encode()]}), file, compression="gzip")
    assert read_records(tmp_path / name) == [Record("a", "café")]
