"""A model that stays in its files gives what it gives in memory, and is never held whole."""

from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
import transformers

from fourworld._audit.runs.runner import Runner
from fourworld._families.rows import Row
from fourworld._shadows import parts
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models import lazy, loading
from fourworld._shadows.models.source import find_model
from fourworld._shadows.observations import QuerySet, WeightQuery
from fourworld._shadows.reader import observer
from fourworld._shadows.store import Store
from tests.shadows.stand_in import standing_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's, of ties and saved embeddings

SIZES = {"vocab_size": 48, "hidden_size": 16, "num_attention_heads": 2, "bos_token_id": 0, "eos_token_id": 0}
KINDS = {
    "gpt2": {},  # Conv1D, and a tied head
    "llama": {"intermediate_size": 24},
    "mixtral": {"intermediate_size": 24, "num_key_value_heads": 1, "num_local_experts": 4},  # loading fuses its experts
}
TEXTS = [tuple(text) for text in np.random.default_rng(0).integers(48, size=(20, 9)).tolist()]
ASKED = QuerySet(tuple(TEXTS[:4]), weights=WeightQuery(tuple(map(Row.of, TEXTS[4:]))))


def saved_job(folder, kind, adapter=None, layers=2):
    """The base is in bfloat16 and in shards."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=layers, initializer_range=0.2, **SIZES, **KINDS[kind]
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder / "base", max_shard_size="8KB")
    if adapter is not None:
        model = peft.get_peft_model(model.float(), peft.LoraConfig(r=3, **adapter))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(folder / "tuned")
    base = str(folder / "base")
    return Job(find_model(str(folder / "tuned"), base=base), ASKED, base=find_model(base))


def answers(job, device="cpu"):
    observer._kept.clear()
    ((arrays, _),) = run_stack(Stack([job]), device)
    return arrays


@pytest.mark.parametrize(
    ("kind", "adapter"),
    [
        ("gpt2", None),
        ("mixtral", None),
        ("gpt2", {"target_modules": ["c_attn", "lm_head"]}),
        ("llama", {"target_modules": ["v_proj"], "use_dora": True, "modules_to_save": ["lm_head"]}),
    ],
)
def test_streamed_and_held_models_give_the_same_answers(kind, adapter, tmp_path, monkeypatch):
    job = saved_job(tmp_path, kind, adapter)
    held = answers(job)
    monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)
    streamed = answers(job)

    _, base = observer._kept["base"]
    assert all(lazy._is_unwritten(weight) for weight in base.parameters() if weight.ndim > 1)
    assert held["reading"].std() > 0.1
    for name, values in held.items():
        np.testing.assert_allclose(streamed[name], values, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("adapter", [None, {"target_modules": "all-linear"}], ids=["full", "lora"])
def test_few_of_a_streamed_models_weights_are_in_memory_at_once(adapter, tmp_path, monkeypatch):
    """Of 16 matrices in each model. The backward pass would hold them all, and so would a merge."""
    job, storages, counts = saved_job(tmp_path, "llama", adapter), [], []
    in_float32 = lazy._Saved.in_float32

    def counted(saved, device):
        weight = in_float32(saved, device)
        storages[:] = [one for one in storages if not one.expired()]
        storages.append(torch.multiprocessing.reductions.StorageWeakRef(weight.untyped_storage()))
        counts.append(len(storages))
        return weight

    monkeypatch.setattr(lazy._Saved, "in_float32", counted)
    monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)
    answers(job)
    assert len(counts) > 100 and max(counts) <= 4


def test_a_streamed_model_is_asked_in_parts_and_resumes(tmp_path, monkeypatch):
    job, store, told = saved_job(tmp_path, "llama", layers=1), Store(tmp_path / "store"), []
    whole = answers(job)
    monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)
    monkeypatch.setattr(parts, "CPU_PART_TOKENS", 18)
    observer._kept.clear()

    def interrupt(done, _):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Runner(Executor("cpu", 2), store, interrupt).run([job])
    [resumed] = Runner(Executor("cpu", 2), store, lambda *counts: told.append(counts)).run([job])

    assert told == [(1, 2), (2, 2)]
    np.testing.assert_allclose(resumed["reading"], whole["reading"], atol=1e-3)


def test_writing_to_a_lazy_weight_reaches_its_views_and_not_its_copies():
    weight = lazy.Lazy(torch.empty(2, 3), torch.device("cpu"), lazy._Values(lambda _: torch.zeros(2, 3)))
    view, copy = weight.T, weight.clone()
    weight[1] += 1
    assert view.sum(dim=0).tolist() == [0, 3] and not copy.any()


@pytest.mark.parametrize(
    ("kind", "adapter", "streamed"), [("gpt2", None, False), ("gpt2", None, True), ("llama", {}, True)]
)
def test_another_device_gives_the_same_answers(kind, adapter, streamed, tmp_path, monkeypatch):
    job = saved_job(tmp_path, kind, adapter, layers=1)
    job = replace(job, query_set=replace(ASKED, weights=replace(ASKED.weights, crossed=not streamed)))
    monkeypatch.setattr(observer, "_kept", {})
    on_cpu = answers(job)
    if streamed:
        monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)

    with standing_in() as device:
        with pytest.raises(AssertionError, match="two devices"):
            torch.ones(2, device=device) + torch.ones(2)
        elsewhere = answers(job, device)

    assert str(observer._kept["base"][1].device) == device
    for name, values in on_cpu.items():
        np.testing.assert_allclose(elsewhere[name], values, atol=0.01, err_msg=name)
