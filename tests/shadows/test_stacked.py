"""The faster engines against the plain one: step for step, and in the distribution of their shadows' scores."""

import gc
import pickle
import weakref
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
import transformers

from fourworld._families.errors import RunError
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine import graphs, loop, stacked
from fourworld._shadows.engine.fast import MIN_BFLOAT16_WIDTH, fits_fast_path
from fourworld._shadows.engine.summary import summarise
from fourworld._shadows.executors import Executor
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import Network, find_model
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import ImageRecipe, Lora, Recipe
from fourworld._shadows.store import Store
from fourworld._shadows.tasks import causal_lm, image_classifier

RECORDS = tuple(tuple(np.random.default_rng(n).integers(1, 60, 6 + n % 7).tolist()) for n in range(24))
RECIPE = Recipe(epochs=3.0, learning_rate=1e-2, batch_size=4, weight_decay=0.5, max_grad_norm=0.5, precision="float32")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def saved(kind, folder, width=16):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 2}
    grouped, opt = {"num_key_value_heads": 1}, {"ffn_dim": 16, "word_embed_proj_dim": width, "dropout": 0.0}
    lfm2 = grouped | {"layer_types": ["conv", "full_attention"], "num_hidden_layers": 2}
    more = {"llama": grouped, "qwen3": grouped, "gptj": {"rotary_dim": 4}, "opt": opt, "lfm2": lfm2}.get(kind, {})
    config = transformers.AutoConfig.for_model(kind, **sizes | more, intermediate_size=16)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return find_model(str(folder))


def lm_jobs(source, recipe, count=3):
    return [Job(source, QuerySet(RECORDS), recipe, Shadow(RECORDS[seed : seed + 10], seed)) for seed in range(count)]


def answers(jobs, name="log_probs", device="cpu"):
    return np.array([observation[name] for observation, _ in run_stack(Stack(jobs), device)])


def alone(jobs, name="log_probs"):
    return np.concatenate([answers([job], name) for job in jobs])


@pytest.fixture
def stacks(monkeypatch):
    """The size of each stack that was trained to its end."""
    sizes, finish = [], stacked.StackedPath.finish
    monkeypatch.setattr(
        stacked.StackedPath, "finish", lambda path, d: (sizes.append(len(path._models)), finish(path, d))
    )
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "lora"), [("gpt_neox", None), ("gpt2", None), ("opt", None), ("llama", None), ("llama", Lora(dropout=0.0))]
)
def test_stacked_language_models_equal_single_ones(tmp_path, stacks, kind, lora, device):
    source = saved(kind, tmp_path)
    recipe = RECIPE.model_copy(update={"lora": lora, "dropout": 0.0})
    single = alone(lm_jobs(source, recipe.model_copy(update={"engine": "plain"})))
    assert answers(lm_jobs(source, recipe), device=device) == pytest.approx(single, abs=2e-3)
    assert stacks == [3] and np.abs(single[0] - single[1]).max() > 0.02


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["llama", "qwen3"])
def test_wide_models_stack_in_bfloat16(tmp_path, stacks, kind, device):
    source = saved(kind, tmp_path, MIN_BFLOAT16_WIDTH)
    recipe = RECIPE.model_copy(update={"learning_rate": 1e-4, "epochs": 2.0})
    single = alone(lm_jobs(source, recipe, 2))
    halves = answers(lm_jobs(source, recipe.model_copy(update={"precision": "bfloat16"}), 2), device=device)
    assert stacks == [2] and np.abs(halves - single).mean() < 0.2 * np.abs(single[0] - single[1]).mean()


def test_a_model_that_reads_across_records_leaves_the_fast_path(tmp_path):
    model = causal_lm.start(saved("lfm2", tmp_path), None, 0, "cpu")
    assert not fits_fast_path(model, 16)
    together = causal_lm.observe(model, QuerySet(RECORDS[:2]))[1].log_probs
    assert together == pytest.approx(causal_lm.observe(model, QuerySet(RECORDS[1:2])).log_probs, abs=2e-6)


def test_a_finished_stack_is_freed_without_a_collection(tmp_path, monkeypatch, request):
    paths = []
    monkeypatch.setattr(stacked.StackedPath, "finish", lambda path, _: paths.append(weakref.ref(path)))
    jobs = lm_jobs(saved("gpt2", tmp_path), RECIPE)
    answers(jobs)  # a first run's lazy imports leave cycles that hold its frames
    request.addfinalizer(gc.enable)
    gc.disable()
    answers(jobs)
    assert paths[1]() is None


@pytest.mark.parametrize("failure", [None, RuntimeError("capture invalidated"), torch.OutOfMemoryError("no room")])
def test_a_step_whose_recording_fails_is_run_as_it_is(monkeypatch, caplog, failure):
    """With stand-ins for CUDA, so it shows the order of the calls and no more."""
    cuda = MagicMock()
    cuda.graph.return_value.__exit__.side_effect = failure
    monkeypatch.setattr(graphs, "torch", SimpleNamespace(cuda=cuda))
    replayed = graphs.Replayed(torch.device("cuda"))
    results = [replayed(lambda number: [2 * number], torch.tensor(n))[0].item() for n in range(8)]
    assert cuda.graph.call_count == 1
    assert cuda.CUDAGraph.return_value.replay.call_count == (0 if failure else 8 - graphs.WARM_UP_CALLS)
    if failure:
        assert results == list(range(0, 16, 2)) and str(failure) in caplog.text


def test_a_device_without_foreach_or_scaling_trains_alike(tmp_path, monkeypatch):
    """As Apple's MPS is."""
    jobs = lm_jobs(saved("gpt_neox", tmp_path), RECIPE, 1)
    expected = alone(jobs)
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    monkeypatch.setattr(loop, "SCALING_DEVICES", ())
    assert alone(jobs) == pytest.approx(expected, abs=1e-4)


def test_a_clusters_stacks_are_sized_by_its_own_gpus(tmp_path):
    (job,) = lm_jobs(saved("gpt2", tmp_path), RECIPE, 1)
    cluster = SimpleNamespace(device="cuda", slots=lambda: 8)
    assert [Executor("cpu", workers, cluster=cluster).stack_size(job, 64) for workers in (1, 64)] == [8, 8]


@pytest.mark.parametrize("device", DEVICES)
def test_stacked_networks_equal_single_ones(pixels, stacks, device):
    records = tuple(map(Labelled, map(Image.of, pixels[0][:40]), pixels[1].tolist()))
    recipe = ImageRecipe(
        width=4, epochs=2.0, learning_rate=0.01, batch_size=12, crop=0, flip=False, precision="float32"
    )
    jobs = [Job(Network("resnet9", 3), QuerySet(records), recipe, Shadow(records[n : n + 32], n)) for n in range(3)]
    assert answers(jobs, "logits", device) == pytest.approx(alone(jobs, "logits"), abs=2e-3)
    rounded = recipe.model_copy(update={"precision": "bfloat16"})
    halves = answers([Job(job.source, job.query_set, rounded, job.shadow) for job in jobs], "logits", device)
    assert halves == pytest.approx(alone(jobs, "logits"), abs=0.05) and stacks == [3, 3]


def test_a_stacked_step_never_reads_a_value(tmp_path, pixels, monkeypatch):
    """A CUDA graph needs that. Tensors on the meta device have no values, so reading one is an error."""
    losses = []
    monkeypatch.setattr(stacked, "fit", lambda path, batches, *_: losses.append(path.backward(next(batches))))
    monkeypatch.setattr(causal_lm, "fits_fast_path", lambda *_: True)
    for kind in ("gpt_neox", "gpt2"):
        models = [causal_lm.start(saved(kind, tmp_path / kind), RECIPE, seed, "meta") for seed in range(2)]
        causal_lm.train_stacked(models, [Shadow(RECORDS, 0)] * 2, RECIPE)
    recipe, records = ImageRecipe(width=4, flip=False), tuple(Labelled(Image.of(image), 0) for image in pixels[0][:4])
    networks = [image_classifier.start(Network("resnet9", 3), recipe, seed, "meta") for seed in range(2)]
    image_classifier.train_stacked(networks, [Shadow(records, 0)] * 2, recipe)
    assert [loss.is_meta for loss in losses] == [True] * 3


def test_the_executor_stacks_what_it_can(tmp_path, stacks, caplog):
    recipe, store = RECIPE.model_copy(update={"engine": "stacked"}), Store(tmp_path / "store")
    jobs = [job for kind in ("gpt2", "gptj") for job in lm_jobs(saved(kind, tmp_path / kind), recipe)]
    Executor("cpu", 1).run(jobs, store)
    assert stacks == [3] and all(store.has_observation(job.key) and store.has_weights(job.model_key) for job in jobs)
    assert "gptj are trained one at a time: the model does not fit the fast path" in caplog.text


def test_each_gpu_gets_a_worker(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert Executor.choose(None, "auto", None).devices == ["cuda:0", "cuda:1", "cuda:2"]


def test_out_of_memory_steps_back_and_changes_no_result(tmp_path, monkeypatch):
    jobs, tried, limit = lm_jobs(saved("gpt_neox", tmp_path), RECIPE, 2), [], [1]
    expected, train = alone(jobs), causal_lm.train

    def cramped(model, shadow, recipe):
        tried.append((model.is_activation_checkpointing, recipe.micro_batch))
        if (recipe.micro_batch or recipe.batch_size) > limit[0]:
            raise torch.OutOfMemoryError
        return train(model, shadow, recipe)

    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(causal_lm, "train", cramped)
    monkeypatch.setattr(stacked, "functional_call", full)
    assert answers(jobs) == pytest.approx(expected, abs=2e-3)
    assert tried == [(False, None), (True, None), (True, 2), (True, 1)] * 2
    limit[0] = 0
    with pytest.raises(RunError, match="does not fit"):
        answers(jobs[:1])


def test_a_shadow_that_cannot_be_read_for_lack_of_memory_is_not_trained_again(tmp_path, monkeypatch):
    jobs, store = lm_jobs(saved("gpt_neox", tmp_path / "base"), RECIPE, 1), Store(tmp_path / "store")

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"Reading .* lower --jobs") as raised:
        patch.setattr(causal_lm, "observe", lambda *_: torch.empty(2**50))
        Executor("cpu", 1).run(jobs, store)
    monkeypatch.delattr(causal_lm, "train")
    Executor("cpu", 1).run(jobs, store)

    assert store.has_observation(jobs[0].key) and "lora" not in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).weights.keys() == {jobs[0].model_key}  # as from a worker


@pytest.mark.parametrize("width", [7, 50])
def test_tiles_give_what_the_whole_logits_do(width):
    torch.manual_seed(0)
    logits, labels = 800 + 6 * torch.randn(200, 50), torch.randint(50, (200,))
    found = summarise(logits.clone().split(width, dim=1), labels, moments=True)
    log_probs = logits.double().log_softmax(dim=1)
    mu = (log_probs.exp() * log_probs).sum(dim=1)
    rivals = log_probs.scatter(1, labels[:, None], -torch.inf).max(dim=1)
    expected = {"log_probs": log_probs[range(200), labels], "mu": mu, "rival_log_probs": rivals.values}
    expected |= {"sigma": (log_probs.exp() * (log_probs - mu[:, None]) ** 2).sum(dim=1).sqrt()}
    for name, values in (expected | {"rival_tokens": rivals.indices}).items():
        assert found[name] == pytest.approx(values.numpy(), abs=1e-5), name


def test_shadows_of_every_engine_are_exchangeable(tmp_path):
    """A permutation test on each token's mean and spread, with dropout on and no seed shared. It has power."""
    source, count, seeds = saved("gpt2", tmp_path), 24, iter(range(1000))

    def shadows(together=False, **changes):
        recipe = RECIPE.model_copy(update=changes)
        jobs = [Job(source, QuerySet(RECORDS), recipe, Shadow(RECORDS[:12], next(seeds))) for _ in range(count)]
        return answers(jobs) if together else alone(jobs)

    def p_value(first, second):
        both, rng = np.vstack([first, second]), np.random.default_rng(0)
        both = (both - both.mean(axis=0)) / both.std(axis=0)
        orders = np.array([np.arange(2 * count), *(rng.permutation(2 * count) for _ in range(1999))])
        signs = np.where(orders < count, 1, -1)
        distances = (np.square(signs @ both).sum(axis=1), np.abs(signs @ np.square(both).sum(axis=1)))
        return 2 * min((by_order >= by_order[0]).mean() for by_order in distances)

    plain = shadows(engine="plain")
    others = [shadows(together, precision=name) for together in (False, True) for name in ("float32", "bfloat16")]
    assert min(p_value(plain, other) for other in others) > 0.01 / len(others)
    assert p_value(plain, shadows(learning_rate=1.2e-2)) <= 0.01 / len(others)
