"""The publisher's folder, when a run is stopped or its files are mixed up."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.marks.folder import MarksFolder

TEXTS = [{"id": "one", "text": "They often ask and nearly always wait. " * 12}]
FORMAT_1 = Path(__file__).with_name("marks_of_format_1")  # as a release wrote it, of TEXTS for A and B, and then C

# For each N in turn, a new process marks the texts, and gets the fault just before its Nth change to the folder.
STOPPED_RUNS = """
import itertools, os, resource, signal, sys
from fourworld._audit.marks import marking, request

def mark(texts, **options):
    records = [{"id": "one", "text": text}, {"id": "two", "text": "We often go."}]
    marking.mark(request.MarkRequest(texts=records[:texts], **options))

fault, root, text = sys.argv[1:]
mark(2, copies="A", out=f"{root}/first")  # so that no child has to compile the rules
for step in itertools.count():
    if child := os.fork():
        if os.waitpid(child, 0)[1] == 0:
            break
        continue
    events = itertools.count()

    def strike(event, arguments):
        is_change = event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and next(events) == step:
            if fault == "signal":
                os.kill(os.getpid(), signal.SIGTERM)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    mark(1, out=f"{root}/{step}")
    sys.addaudithook(strike)
    try:
        mark(1, copies="A", out=f"{root}/{step}")
        mark(2, copies="B", out=f"{root}/{step}")
    except OSError:
        os._exit(1)
    os._exit(0)
"""


def is_kept(path):
    return path.suffix not in (".html", ".sha256")  # the page for review is written anew


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*") if is_kept(path)}


@pytest.fixture
def marks(tmp_path):
    fourworld.mark(texts=TEXTS, copies="A,B", out=tmp_path / "marks")
    return tmp_path / "marks"


def assert_refused(marks, cause, copies="A,B"):
    before = files(marks)
    with pytest.raises(InputError, match=cause):
        fourworld.mark(texts=TEXTS, copies=copies, out=marks)
    assert files(marks) == before


@pytest.mark.parametrize("fault", ["signal", "full disk"])
def test_a_run_that_is_stopped_at_any_step_is_finished_by_the_next(tmp_path, fault):
    subprocess.run([sys.executable, "-c", STOPPED_RUNS, fault, tmp_path, TEXTS[0]["text"]], check=True)
    states, later = set(), [{"id": "two", "text": "We often go."}]
    for marks in tmp_path.glob("[0-9]*"):
        before = files(marks)
        states.add(frozenset(before))
        assert len(before.get("secret.key", b" " * 65)) == 65
        drawn = MarksFolder(marks).marks().commitment if "marks.json" in before else ""
        result = fourworld.mark(texts=[*TEXTS, *later], copies="A,B", out=marks)
        after = files(marks)
        assert result.commitment.encode() in after["commitment.txt"] and "copies/B.jsonl" in after
        assert after["commitment.txt"].startswith(before.get("commitment.txt", b""))
        assert drawn.encode() in after["commitment.txt"]
        assert all(after[name].startswith(before[name]) for name in before.keys() - {"marks.json"})
    assert len(states) == 7  # the table alone, and then each further file


@pytest.mark.parametrize("written", ["", "3fa9c01b22"])
def test_part_of_a_key_is_replaced_only_if_no_coin_was_drawn(marks, tmp_path, written):
    fresh = fourworld.mark(texts=TEXTS, out=tmp_path / "fresh").table.parent
    (fresh / "secret.key").write_text(written)
    assert fourworld.mark(texts=TEXTS, copies="A", out=fresh).copies["A"].is_file()
    assert len((fresh / "secret.key").read_text()) == 65

    (marks / "secret.key").write_text(written)
    assert_refused(marks, "is not a key")
    for name in ("marks.json", "commitment.txt"):
        (marks / name).unlink()
        assert_refused(marks, "A.jsonl: is no copy", copies="C")


@pytest.mark.parametrize("content", [lambda other: other, lambda _: b"", lambda other: other[:40], lambda _: b"\xff"])
def test_a_copy_that_was_swapped_or_emptied_is_refused_until_it_is_moved(marks, content):
    path = marks / "copies" / "A.jsonl"
    whole = path.read_bytes()
    path.write_bytes(content(path.with_name("B.jsonl").read_bytes()))
    assert_refused(marks, r"A\.jsonl: is not the copy")
    path.unlink()
    fourworld.mark(texts=TEXTS, out=marks)
    assert path.read_bytes() == whole


def test_no_commitment_is_made_with_another_key(marks, tmp_path):
    for folder, cause in ((marks, "does not fit"), (shutil.copytree(FORMAT_1, tmp_path / "old"), "is not the copy")):
        (folder / "secret.key").write_text("0" * 64)
        (folder / "commitment.txt").unlink()
        assert_refused(folder, cause)
    shutil.rmtree(marks / "copies")
    assert_refused(marks, "does not fit")


def test_marks_of_format_1_take_a_new_channel_and_keep_their_commitments(tmp_path):
    marks = shutil.copytree(FORMAT_1, tmp_path / "marks")
    result = fourworld.mark(texts=marks / "marks.json", copies="D", out=marks)
    before, after = files(FORMAT_1), files(marks)
    assert list(result.copies) == ["A", "B", "C", "D"]
    assert after["commitment.txt"] == before["commitment.txt"] + f"{result.commitment}\n".encode()
    assert all(after[name] == before[name] for name in before.keys() - {"marks.json", "commitment.txt"})


def test_marks_of_format_1_take_new_texts(tmp_path):
    marks = shutil.copytree(FORMAT_1, tmp_path / "marks")
    result = fourworld.mark(texts=[*TEXTS, {"id": "two", "text": "We often go. " * 40}], copies="A", out=marks)
    assert (result.batches, result.sites) == (2, 64)
    for name in ("commitment.txt", "copies/A.jsonl", "copies/C.jsonl"):
        before, after = (FORMAT_1 / name).read_bytes(), (marks / name).read_bytes()
        assert after.startswith(before) and len(after.splitlines()) == len(before.splitlines()) + 1
    only_new = fourworld.mark(texts=[{"id": "three", "text": "You often go."}], copies="A", out=marks)
    assert [json.loads(line)["id"] for line in only_new.copies["B"].read_text().splitlines()] == ["one", "two", "three"]
