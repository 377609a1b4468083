"""Each is refused with exit status 2 and a remedy, before any training."""

import gzip
import json
import shutil

import pytest

ONE = json.dumps({"id": "a", "text": "The members of the two houses are called upon to consider this matter."}) + "\n"


@pytest.mark.parametrize(
    ("option", "name", "content", "said"),
    [
        ("claims", "c.jsonl", None, "no such file"),
        ("claims", "c.jsonl", "", "empty"),
        ("claims", "c.jsonl", '{"body": "x"}', "no 'text' field"),
        ("claims", "c.jsonl", ONE * 2, "duplicate id"),
        ("claims", "c.txt", "a", "too short"),
        pytest.param("claims", "c.txt", "word " * 200_001, "too long", id="too long"),
        ("corpus", "c.jsonl", ONE, "too small"),
        pytest.param("corpus", "c.jsonl.gz", gzip.compress(ONE.encode(), mtime=0)[:40], "cut short", id="gzip"),
        ("controls", "c.jsonl", ONE, "can serve as controls"),
        ("recipe", "r.toml", "epoch = 2", "Did you mean 'epochs'"),
        ("model", "nowhere", None, "no such model folder"),
    ],
)
def test_a_bad_file_is_named(case, cli, flags, trained, tmp_path, option, name, content, said):
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    status, out, err = cli("audit", *flags(case.arguments | {option: tmp_path / name, "out": tmp_path / "out"}))
    assert (status, out, trained) == (2, "", [])
    assert said in err and name in err


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"shadows": 30}, "multiple of 4"),
        ({"alpha": 5}, "--alpha"),
        ({"alpha": 1e-6, "shadows": None}, "raise --alpha"),
        ({"device": "abacus"}, "--device"),
        ({"model": None}, "--observations"),
    ],
)
def test_a_bad_option_is_named(case, cli, flags, trained, tmp_path, changes, said):
    status, _, err = cli("audit", *flags(case.arguments | changes | {"out": tmp_path}))
    assert (status, trained) == (2, []) and said in err


def test_tokenizers_that_differ(case, cli, flags, trained, tmp_path):
    model = shutil.copytree(case.arguments["model"], tmp_path / "model")
    table = json.loads((model / "tokenizer.json").read_text())
    vocabulary = table["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (model / "tokenizer.json").write_text(json.dumps(table))
    status, _, err = cli("audit", *flags(case.arguments | {"model": model, "out": tmp_path / "out"}))
    assert (status, trained) == (2, []) and "tokenizer differs" in err
