"""The owner's answers to an auditor's queries."""

import json
import shutil

import pytest
from safetensors.numpy import load_file, save_file

import fourworld
from fourworld import InputError


def test_the_weights_are_never_left_unread_in_silence(case, tmp_path):
    answers = tmp_path / "answers.safetensors"
    arguments = {"queries": case.arguments["out"] / "queries.json", "model": case.arguments["model"], "out": answers}
    other_base = shutil.copytree(case.arguments["base"], tmp_path / "other")
    weights = load_file(other_base / "model.safetensors")
    save_file({name: 2 * values for name, values in weights.items()}, other_base / "model.safetensors")
    for base, cause in ((tmp_path / "gone", "no such model folder"), (other_base, "not those of the base")):
        with pytest.raises(InputError, match=f"{cause}.* --base, or .* --outputs-only"):
            fourworld.observe(**arguments, base=base)
        assert not answers.exists()
    fourworld.observe(**arguments, base=tmp_path / "gone", outputs_only=True)
    assert set(load_file(answers)) == {"offsets", "log_probs", "rival_tokens", "rival_log_probs"}


def test_the_order_of_the_queries_does_not_tell_the_named_versions(case):
    queries = json.loads((case.arguments["out"] / "queries.json").read_text())["queries"]
    targets = json.loads((case.arguments["out"] / "manifest.json").read_text())["targets"]
    assert targets[0]["relatives"][0]["passages"][0] in queries and queries == sorted(queries)
