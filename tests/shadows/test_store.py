import pytest

from families.errors import InputError
from shadows.design import Shadow
from shadows.executors import Executor
from shadows.jobs import Job
from shadows.models.source import find_model
from shadows.observations import Observation, QuerySet
from shadows.recipe import Recipe
from shadows.store import Store
from shadows.tasks import causal_lm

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
