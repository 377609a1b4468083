import json
import subprocess
import sys

import pytest

import fourworld
from fourworld._families.records import read_records

PASSAGE = " ".join(f"word{number}" for number in range(200))
ASKED = {"role": "user", "content": PASSAGE}
REPLY = {"role": "assistant", "content": "Yes."}


def test_mine_writes_a_line_for_each_family(cli, corpus_file, tmp_path):
    assert cli("mine", corpus_file, "--out", tmp_path / "families.jsonl")[0] == 0
    lines = {line["id"]: line for line in map(json.loads, (tmp_path / "families.jsonl").read_text().splitlines())}
    for record in read_records(corpus_file)[:40]:
        assert lines[record.id].keys() == {"id", "siblings", "copies"}
        assert lines[record.id]["siblings"][0]["id"] == f"reprint of {record.id}"


def test_dedup_keeps_every_column_and_never_overwrites_its_input(cli, tmp_path):
    corpus = tmp_path / "in.csv"
    corpus.write_text("id,body,year\n1,red fox,1990\n2,red fox,1991\n3,blue jay,1992\n")
    assert cli("dedup", corpus, "--out", tmp_path / "out.csv", "--text-field", "body")[0] == 0
    assert (tmp_path / "out.csv").read_text().splitlines() == ["id,body,year", "1,red fox,1990", "3,blue jay,1992"]
    assert cli("dedup", corpus, "--out", corpus, "--text-field", "body")[0] == 2


@pytest.mark.filterwarnings("ignore:Records that differ")
@pytest.mark.parametrize(
    "row",
    [
        lambda part: {"conversations": [{"from": "human", "value": PASSAGE}], "chosen": part, "rejected": "No."},
        lambda part: {"prompt": PASSAGE, "chosen": "Yes.", "rejected": part},
        lambda part: {"instruction": PASSAGE, "input": "", "output": part},
        lambda part: {"prompt": PASSAGE, "completion": part},
        lambda part: {"messages": [ASKED, REPLY | {"content": part}]},
        lambda part: {"messages": [{"role": "system", "content": part}, ASKED, REPLY]},
        lambda part: {"messages": [ASKED, REPLY | {"reasoning_content": part}]},
        lambda part: {"messages": [ASKED, REPLY | {"weight": len(part)}]},
        lambda part: {"messages": [ASKED, REPLY], "tools": [{"name": part}]},
        lambda part: {"messages": [ASKED, REPLY], "images": [part]},
        lambda part: {"text": PASSAGE, "sentiment": part},
        lambda part: {"text": PASSAGE, "target": "x", "source": part},
        lambda part: {"text": None, "answer": part},
    ],
)
def test_dedup_keeps_rows_that_differ_in_what_is_trained_on(tmp_path, row):
    rows = [{"id": number} | row(part) for number, part in enumerate(["a", "bb", "ccc", "dddd", "bb"])]
    assert fourworld.dedup(corpus=rows, out=tmp_path / "out.jsonl") == 4
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows[:4]


def test_near_duplicates_go_where_the_other_fields_agree_or_are_ignored(cli, tmp_path):
    corpus, out = tmp_path / "in.csv", tmp_path / "out.csv"
    corpus.write_text(
        f"text,label,url,shelf\n{PASSAGE},a,u,1\n{PASSAGE} more,a,v,1\n{PASSAGE},a,w,2\n{PASSAGE},b,x,1\n"
    )
    assert "differ in 'label', 'shelf' were all kept" in cli("dedup", corpus, "--out", out)[2]
    assert [record.id for record in read_records(out)] == ["1", "3", "4"]
    assert cli("dedup", corpus, "--out", out, "--ignore-field", "Shelf")[0] == 0
    assert [record.id for record in read_records(out)] == ["1", "4"]


def test_help_imports_nothing_heavy():
    script = "import sys, fourworld._audit.cli; print(sorted({'numpy', 'torch', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
