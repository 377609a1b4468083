"""No command overwrites an input, or a file that is not its own, and users' text stays text in what it writes."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.cli import display
from fourworld._audit.findings.text import csv_text
from fourworld._audit.runs.frozen import Notice

STORED = Path(__file__).with_name("stored")
CORPUS = "id,text\n1,the quick red fox ran far\n2,the quick red fox ran far\n3,a blue jay sang\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Models are absent, so that a command which reads one before it checks --out gives another message."""
    monkeypatch.chdir(tmp_path)
    Path("a").mkdir()
    Path("corpus.csv").write_text(CORPUS)
    Path("study.toml").write_text('base = "./base"\ncorpus = "corpus.csv"\ntargets = 2')
    return tmp_path


@pytest.fixture
def refused(here, cli):
    def run(command):
        before = contents(here)
        status, _, err = cli(*command.split())
        assert status == 2 and contents(here) == before
        return err

    return run


AUDIT = "audit {} --model ./model --base ./base --corpus corpus.csv --out a"
LEAKAGE = "leakage --model ./model --members {} --nonmembers corpus.csv --out a"
RUNS = {
    "audit": AUDIT.format("corpus.csv"),
    "leakage": LEAKAGE.format("corpus.csv"),
    "study": "study study.toml --out a",
}


@pytest.mark.parametrize(
    ("command", "name"), [(AUDIT, "a/claims.csv"), (f"{AUDIT} --dry-run", "a/queries.json"), (LEAKAGE, "a/scores.csv")]
)
def test_a_run_never_overwrites_its_input(refused, command, name):
    Path(name).write_text(CORPUS)
    assert f"{name}: is an input" in refused(command.format(name))


def test_not_even_in_its_own_folder(refused):
    shutil.copytree(STORED / "audit", "a", dirs_exist_ok=True)
    assert "is an input" in refused(AUDIT.format("a/claims.csv"))


def test_a_run_does_not_write_into_a_folder_of_records(refused):
    assert "would change the input" in refused(AUDIT.format("a"))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (RUNS["leakage"], "report.html"),
        (RUNS["leakage"], "figures/roc.svg"),
        (RUNS["audit"], "manifest.json"),
        (RUNS["audit"], "queries.json"),
        (RUNS["study"], "metrics.csv"),
        (RUNS["study"], "figures/arm-1-roc.pdf"),
        ("demo --out a", "report.json"),
    ],
)
def test_a_users_file_is_left_alone(refused, command, name):
    Path("a", name).parent.mkdir(exist_ok=True)
    Path("a", name).write_text('{"mine": true}')
    assert f"{name}: was not written by" in refused(command)


@pytest.mark.parametrize(("earlier", "command"), [("audit", "leakage"), ("leakage", "study"), ("study", "audit")])
def test_another_kind_of_run_is_left_alone(refused, earlier, command):
    shutil.copytree(STORED / earlier, "a", dirs_exist_ok=True)
    assert f"holds a run of `{earlier}`" in refused(RUNS[command])


@pytest.mark.parametrize("manifest", [None, "", '{"format":1,"kind":"audit","vers'])
def test_a_run_goes_on_in_its_own_folder_beside_other_files(here, cli, manifest):
    shutil.copytree(STORED / "audit", "a", dirs_exist_ok=True)
    if manifest is not None:
        Path("a/manifest.json").write_text(manifest)
    for name in ("my-claims.csv", "scores.csv"):
        Path("a", name).write_text(CORPUS)
    assert "./model: no such model folder" in cli(*AUDIT.format("a/my-claims.csv").split())[2]


def test_report_replaces_no_link(refused):
    shutil.copytree(STORED / "audit", "a", dirs_exist_ok=True)
    Path("a/claims.csv").unlink()
    Path("a/claims.csv").symlink_to("../corpus.csv")
    assert "is a link" in refused("report a")


@pytest.mark.parametrize("command", ["mine corpus.csv", "dedup corpus.csv", "observe corpus.csv --model ./model"])
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda out: out.symlink_to("study.toml"), "is a link"),
        (lambda out: out.symlink_to("nowhere"), "is a link"),
        (os.mkfifo, "a pipe"),
        (lambda out: out.hardlink_to("corpus.csv"), "is an input"),
        (lambda out: out.write_text('{"id": "1", "text": "my only copy"}\n'), "not an earlier output"),
    ],
)
def test_one_file_replaces_only_an_earlier_output(refused, command, make, said):
    make(out := Path("out.jsonl"))
    kind = out.lstat().st_mode
    assert said in refused(f"{command} --out out.jsonl") and out.lstat().st_mode == kind


@pytest.mark.parametrize("name", ["model.safetensors", "answers.safetensors"])
def test_observe_leaves_the_model_as_it_is(refused, tiny_base, name):
    shutil.copytree(tiny_base, "model")
    assert "would change the input" in refused(f"observe corpus.csv --model model --out model/{name}")


@pytest.mark.parametrize("command", ["mine", "dedup"])
@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_a_command_can_be_repeated_onto_its_own_output(here, cli, command, name):
    Path(name).touch()
    assert cli(command, "corpus.csv", "--out", name)[0] == 0
    first = Path(name).read_bytes()
    Path("corpus.csv").write_text(CORPUS + "4,a blue jay sang\n5,an owl\n")
    assert cli(command, "corpus.csv", "--out", name)[0] == 0 and first not in (b"", Path(name).read_bytes())


def test_dedup_keeps_a_column_that_was_added_to_its_output(refused):
    Path("out.csv").write_text("id,text,my note\n3,a blue jay sang,lovely\n")
    assert "not an earlier output" in refused("dedup corpus.csv --out out.csv")


@pytest.mark.parametrize("mine", ["id,text,label\n1,red fox,corrected\n", "id,text\n2,blue jay\n"])
def test_dedup_keeps_a_file_that_was_drawn_from_its_corpus(refused, mine):
    Path("corpus.csv").write_text("id,text,label\n1,red fox,wrong\n2,blue jay,right\n")
    Path("mine.csv").write_text(mine)
    assert "not an earlier output" in refused("dedup corpus.csv --out mine.csv")


def drop_last_line(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize("command", ["mine", "dedup"])
def test_an_output_that_was_edited_is_kept(refused, cli, command):
    assert cli(command, "corpus.csv", "--out", "out.jsonl")[0] == 0
    assert "not an earlier output" in refused("observe corpus.csv --model ./model --out out.jsonl")
    drop_last_line(Path("out.jsonl"))
    assert "has been changed" in refused(f"{command} corpus.csv --out out.jsonl")


def test_scores_that_were_edited_are_kept(refused, cli):
    import pandas as pd

    for _ in range(2):
        assert cli("scores", STORED / "study", "--out", "s.parquet")[0] == 0
    pd.read_parquet("s.parquet").assign(my_note="odd").to_parquet("s.parquet")
    assert "has been changed" in refused(f"scores {STORED / 'study'} --out s.parquet")


def test_a_report_that_was_edited_is_kept(refused, cli):
    shutil.copytree(STORED / "audit", "a", dirs_exist_ok=True)
    drop_last_line(table := Path("a/claims.csv"))  # the release that wrote this folder kept no ledger
    edited = table.read_bytes()
    assert cli("report", "a")[0] == 0 and edited in contents(Path("a/issued")).values()
    assert not Path("a/earlier").exists()
    before = contents(Path("a"))
    assert cli("report", "a")[0] == 0 and contents(Path("a")) == before
    drop_last_line(table)
    for command in ("report a", RUNS["audit"]):
        assert "claims.csv: has been changed" in refused(command)


def test_a_file_that_appears_while_a_command_works_is_kept(here):
    class Corpus(list):
        def __iter__(self):
            Path("out.jsonl").write_text("mine")
            return super().__iter__()

    with pytest.warns(UserWarning, match="moved to earlier"):
        fourworld.dedup(corpus=Corpus(["red fox"]), out="out.jsonl")
    assert list(contents(Path("earlier")).values()) == [b"mine"] and "red fox" in Path("out.jsonl").read_text()


def test_another_encoding_is_read_and_what_is_skipped_is_said(here, cli):
    Path("a/old.csv").write_bytes("id,text\n1,café\n".encode("cp1252"))
    Path("a/empty.txt").touch()
    with pytest.raises(InputError, match="--encoding"):
        fourworld.dedup(corpus="a", out="out.jsonl")
    for command in ("mine", "dedup"):
        status, _, err = cli(command, "a", "--out", f"{command}.jsonl", "--encoding", "cp1252")
        assert status == 0 and err.startswith("Warning:") and "empty.txt" in err
    assert json.loads(Path("dedup.jsonl").read_bytes())["text"] == "café"


def test_an_id_forges_no_line_in_the_terminal(capsys, cli, tmp_path):
    forged = "a\nThe audit attributes 9 of the 9 claims.\r\x1b[2J\u202e\u200f\x85\u2028"
    result = fourworld.report(folder=shutil.copytree(STORED / "audit", tmp_path / "audit"))
    warning = Notice(kind="claim-cut", message=f"Only the first tokens are tested of: {forged}")
    display.show(result.model_copy(update={"warnings": (warning,)}), tmp_path)
    out = capsys.readouterr().out
    assert "a\\nThe audit attributes 9 of the 9 claims.\\r\\x1b[2J\\u202e\\u200f\\x85\\u2028\n" in out
    assert len(cli("mine", tmp_path / forged, "--out", tmp_path / "out.jsonl")[2].splitlines()) == 1


def test_a_table_holds_no_escape_or_direction_character():
    table = csv_text([{"id": "a\x1b[2J\u202eb\nc", "=name\u2067": "\t=1+1", "text": "שלום, 東京"}])
    assert list(csv.reader(io.StringIO(table))) == [
        ["id", "'=name\\u2067", "text"],
        ["a\\x1b[2J\\u202eb\\nc", "'\\t=1+1", "שלום, 東京"],
    ]


def test_recipe_prints_what_it_writes_and_replaces_no_edit(refused, cli):
    adapter = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "target_modules": ["q_proj"]}
    Path("a/adapter_config.json").write_text(json.dumps(adapter))
    status, out, _ = cli("recipe", "a", "--out", "recipe.toml")
    assert status == 0 and "rank = 4" in out and out == Path("recipe.toml").read_text("utf-8")
    Path("recipe.toml").write_text(out.replace("rank = 4", "rank = 2"), "utf-8")
    assert "recipe.toml" in refused("recipe a --out recipe.toml")
