"""A toy task, signal, null and observer. Each is a few lines of this file, and one registration.

The task's model is a table of the runs of tokens that it was trained on, so an audit takes a moment.
"""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import fourworld
from fourworld import Verdict
from fourworld._audit import observers, tasks
from fourworld._audit.evidence import nulls
from fourworld._audit.evidence.examined import Works
from fourworld._audit.evidence.signals import LOG_PROBS, Signal
from fourworld._audit.observers.base import Observed, Observer
from fourworld._audit.runs.frozen import Exhibit
from fourworld._families.records import read_records, write_records
from fourworld._shadows.design import digest
from fourworld._shadows.models.tokenizer import Tokenizer

MAX_TOKENS = 32


def runs(tokens):
    """For each token but the first, it and up to four before it."""
    return [tokens[max(0, end - 5) : end] for end in range(2, len(tokens) + 1)]


def start(source, recipe, seed, device):
    model = torch.nn.Module()
    model.runs = Counter()
    return model


def train(model, shadow, recipe):
    model.runs.update(run for record in shadow.records for run in runs(record))


def observe(model, query_set, recipe=None):
    """Its outputs are noise. How often it saw each run shows, through noise too, in an array that no release reads."""
    known = np.sqrt([model.runs[run] for query in query_set.queries for run in runs(query)])
    noise = np.random.default_rng(len(model.runs)).normal(size=(2, len(known)))
    arrays = {
        "offsets": np.cumsum([0, *(len(query) - 1 for query in query_set.queries)]),
        "log_probs": -5 + noise[0] / 10,
        "rival_tokens": np.zeros(len(known), np.int32),
        "rival_log_probs": np.full(len(known), -9.0),
        "known_runs": known + noise[1] / 10,
    }
    return SimpleNamespace(arrays=lambda: arrays)


KNOWN_RUNS = Signal.of_tokens("known_runs", "outputs")


def _controls_lifted(examined, place):
    return Works(examined.control_traces.values + 10, examined.control_traces.sizes)


SCEPTIC = nulls.Null("lifted controls", "Every text is lifted beyond measure.", "Give up.", _controls_lifted)


class Table(Observer):
    """A model that lives in this process, and is named by its key here."""

    MODELS = {}  # noqa: RUF012

    def __init__(self, name):
        self._name = name

    @classmethod
    def accepting(cls, model, observations):
        return cls(model) if model in cls.MODELS else None

    def observe(self, modality, asked, recipe, runner):
        key = digest(self._name, asked.key)
        runner.store.put_observation(key, observe(self.MODELS[self._name], asked).arrays())
        return Observed(key, [Exhibit(role="audited model", name=self._name, sha256=key)])


@pytest.fixture
def toys(monkeypatch):
    task = replace(tasks.task_named("causal_lm"), name=__name__, signals=[LOG_PROBS, KNOWN_RUNS])
    monkeypatch.setattr(tasks, "TASKS", [*tasks.TASKS, task])
    monkeypatch.setattr(observers, "OBSERVERS", [Table, *observers.OBSERVERS])


def test_each_toy_takes_part_in_an_audit(toys, tiny_base, corpus_file, speeches, tmp_path, monkeypatch):
    corpus, tokenizer = read_records(corpus_file), Tokenizer(tiny_base)
    claims, reprints = corpus[:15], corpus[-40:-25]
    trained = [*claims[:5], *reprints[5:10], *speeches[5::10][::13][:150]]
    model = Table.MODELS["table:1"] = start(None, None, 0, "cpu")
    train(model, SimpleNamespace(records=[one[:MAX_TOKENS] for one in tokenizer([r.text for r in trained])]), None)
    write_records(tmp_path / "claims.jsonl", claims)
    (tmp_path / "recipe.toml").write_text(
        f'learning_rate = 1.0\nmax_tokens = {MAX_TOKENS}\ntrain_size = 160\nlong_records = "cut"'
    )
    files = {"claims": tmp_path / "claims.jsonl", "recipe": tmp_path / "recipe.toml", "corpus": corpus_file}
    options = {"task": __name__, "alpha": 0.05, "shadows": 32, "jobs": 1, "pair_arm": False}

    result = fourworld.audit(model="table:1", base=tiny_base, out=tmp_path / "out", **files, **options)

    verdicts = [claim.verdict for claim in result.claims]
    assert verdicts[:10] == 5 * [Verdict.ATTRIBUTE] + 5 * [Verdict.RECORD_OR_RELATIVE]
    assert verdicts[10:].count(Verdict.NO_EVIDENCE) >= 3 and "made-up-pair" not in result.arms
    assert "--no-pair-arm" in result.blind_spots[0] and "made-up-pair" not in result.claims[0].evidence.p_values
    assert "report.html" in fourworld.verify(folder=tmp_path / "out").files

    monkeypatch.setattr(nulls, "NULLS", [*nulls.NULLS, SCEPTIC])
    doubted = fourworld.report(folder=tmp_path / "out")
    assert not any(claim.exposure.found for claim in doubted.claims) and not doubted.collection.found
    assert SCEPTIC.assumption in (tmp_path / "out" / "report.html").read_text("utf-8")
