import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import fourworld
from fourworld._families.errors import InputError
from fourworld._shadows.design import Shadow
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import find_model
from fourworld._shadows.observations import Observation, QuerySet
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.store import Store, checksum
from fourworld._shadows.tasks import causal_lm

RECORDS = ((1, 2, 3, 4), (5, 6, 7))


@pytest.fixture
def trained(monkeypatch):
    """The seeds of the shadows that get trained."""
    seeds, train = [], causal_lm.train
    monkeypatch.setattr(causal_lm, "train", lambda m, shadow, r: seeds.append(shadow.seed) or train(m, shadow, r))
    return seeds


def jobs(base, records=RECORDS, queries=RECORDS):
    return [Job(find_model(base), QuerySet.of(queries), Recipe(), Shadow(records, seed)) for seed in range(3)]


def test_only_a_damaged_shadow_is_trained_again(tiny_base, tmp_path, trained):
    store, work = Store(tmp_path, weights_gb=0), jobs(tiny_base)
    Executor("cpu", 1).run(work, store)
    path = store.observation_path(work[1].key)
    whole = path.read_bytes()
    for damaged in (whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=path.name):
            store.observation(work[1].key)
        Executor("cpu", 1).run(work, store)
        assert path.read_bytes() == whole
    assert trained == [0, 1, 2, 1, 1]


def test_changed_code_changes_the_key_of_the_answers_and_not_that_of_the_weights(tmp_path):
    package = Path(fourworld.__file__).parent
    copy = shutil.copytree(package, tmp_path / "fourworld", ignore=shutil.ignore_patterns("_audit"))
    (copy / "__init__.py").write_text("")
    script = (
        "from types import SimpleNamespace; from fourworld._shadows.jobs import Job, QuerySet, Shadow, Training;"
        "job = Job(SimpleNamespace(key='base'), QuerySet(((1, 2),)), Training(), Shadow(((1, 2),), 0));"
        "print(job.key, job.model_key)"
    )

    def keys():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    answers_key, weights_key = keys()
    reader = copy / "_shadows" / "tasks" / "causal_lm.py"
    reader.write_text(reader.read_text(encoding="utf-8") + "TEMPERATURE = 2\n", encoding="utf-8")
    later_answers_key, later_weights_key = keys()
    assert later_answers_key != answers_key and later_weights_key == weights_key


def test_changed_code_reads_kept_shadows_again_without_training(tiny_base, tmp_path, trained, monkeypatch):
    store = Store(tmp_path)
    Executor("cpu", 1).run(jobs(tiny_base), store)
    monkeypatch.setattr("fourworld._shadows.jobs.code_sha256", lambda: "a later release")
    Executor("cpu", 1).run(jobs(tiny_base), store)
    assert trained == [0, 1, 2] and len(list(tmp_path.glob("observations/*"))) == 6


def test_an_edited_record_neither_reuses_nor_deletes(tiny_base, tmp_path, trained):
    store = Store(tmp_path)
    for work in (jobs(tiny_base), jobs(tiny_base, ((1, 2, 3, 9), RECORDS[1]))):
        Executor("cpu", 1).run(work, store)
    assert len(trained) == len(list(tmp_path.glob("observations/*"))) == 6


def test_kept_weights_answer_a_new_query(tiny_base, tmp_path, trained):
    store, first, second = Store(tmp_path), jobs(tiny_base), jobs(tiny_base, queries=RECORDS[:1])
    Executor("cpu", 1).run(first, store)
    Executor("cpu", 1).run(second, store)
    assert len(trained) == 3
    before, after = (Observation(**store.observation(work[0].key)) for work in (first, second))
    assert after.log_probs == pytest.approx(before[0].log_probs)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.sampled_from("abc"), arrays(st.sampled_from(["f4", "f8", "i4"]), array_shapes(min_side=0))),
    st.data(),
)
def test_a_file_gives_back_what_was_put_or_nothing(tmp_path_factory, given_arrays, data):
    store = Store(tmp_path_factory.mktemp("store"))
    store.put_observation("key", given_arrays)
    expected, whole = checksum("", given_arrays), store.observation_path("key").read_bytes()
    assert checksum("", store.observation("key")) == expected
    place, change = data.draw(st.integers(0, len(whole) - 1)), data.draw(st.integers(1, 255))
    for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ change]) + whole[place + 1 :]):
        store.observation_path("key").write_bytes(damaged)
        assert not store.has_observation("key") or checksum("", store.observation("key")) == expected
    store.observation_path("other").write_bytes(whole)
    assert not store.has_observation("other")
