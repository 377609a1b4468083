"""The fast path against the plain one and the stock Trainer, on real models."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from experiments.stock import train_stock
from fourworld._families.errors import InputError, RunError
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine.denoiser import load_denoiser
from fourworld._shadows.engine.fast import FastPath, fits_fast_path
from fourworld._shadows.engine.plain import PlainPath
from fourworld._shadows.models.loading import load_causal_lm
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import Lora, Recipe
from fourworld._shadows.tasks import causal_lm

PYTHIA, GPT2 = "EleutherAI/pythia-14m", "distilbert/distilgpt2"


def records_for(name, speeches, count=8):
    tokens = Tokenizer(name)([record.text for record in speeches[:count]])
    return [record[: 30 + 3 * (number % 8)] for number, record in enumerate(tokens)]


def load(name, recipe=None, device="cpu"):
    return causal_lm.start(find_model(name), recipe, 0, device)


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_probes_allow_for_the_rounding_of_threads(threads, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    assert fits_fast_path(load_causal_lm(find_model(PYTHIA)), 64)
    assert load_denoiser(find_model(PYTHIA, "diffusion_lm")).config.mask_token_id


def test_a_model_that_reads_ahead_is_refused(tmp_path):
    transformers.AutoModelForMaskedLM.from_pretrained("google/bert_uncased_L-2_H-128_A-2").save_pretrained(tmp_path)
    with pytest.raises(InputError, match="later tokens change earlier predictions"):
        load_causal_lm(find_model(str(tmp_path)))


@pytest.mark.parametrize("name", [PYTHIA, GPT2])
def test_loss_and_gradients_equal_the_plain_paths(name, speeches):
    """Both are judged against float64, with unfused attention: on Pythia the fused kernel's error hides any other."""
    records = records_for(name, speeches, 4)
    exact, plain, fast = load(name).double(), load(name), load(name)
    assert fits_fast_path(fast, 64)
    path = FastPath(fast, records)
    with sdpa_kernel(SDPBackend.MATH):
        losses = [PlainPath(exact).backward(records), PlainPath(plain).backward(records), path.backward(records)]
    assert float(losses[2]) == pytest.approx(float(losses[1]), rel=1e-4)
    if path._rows is not None:
        table = fast.get_input_embeddings().weight
        table.grad = torch.zeros_like(table).index_copy(0, path._rows, path._table.grad)
    truth = [p.grad.float() for p in exact.parameters()]

    def error(model):
        distances = (torch.dist(p.grad, true) for p, true in zip(model.parameters(), truth, strict=True))
        return math.hypot(*distances) / math.hypot(*map(torch.norm, truth))

    plain_error, fast_error = error(plain), error(fast)
    assert fast_error < max(3 * plain_error, 1e-5) < 0.01


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_training_follows_the_stock_trainer(tiny_base, speeches, engine):
    records = records_for(tiny_base, speeches)
    recipe = Recipe(epochs=6.0, learning_rate=3e-3, batch_size=8, engine=engine)  # one batch, so order is no matter
    ours, stock = load(tiny_base), train_stock(tiny_base, Tokenizer(tiny_base).pretrained, records, recipe, 0)
    before = causal_lm.observe(ours, QuerySet.of(records)).log_probs
    assert len(causal_lm.train(ours, Shadow(tuple(records), 0), recipe)) == 6
    after, theirs = (causal_lm.observe(model.cpu().eval(), QuerySet.of(records)).log_probs for model in (ours, stock))
    assert (after - before).mean() > 0.3
    assert after == pytest.approx(theirs, abs=2e-3)


def test_weight_decay_reaches_the_rows_that_no_record_uses(tiny_base, speeches):
    shadow, models = Shadow(tuple(records_for(tiny_base, speeches)), 0), [load(tiny_base), load(tiny_base)]
    for model, engine in zip(models, ["auto", "plain"], strict=True):
        causal_lm.train(model, shadow, Recipe(learning_rate=1e-2, weight_decay=5.0, engine=engine))
    torch.testing.assert_close(*(model.get_input_embeddings().weight for model in models), atol=2e-4, rtol=0)


def test_bfloat16_learns_as_much(speeches):
    shadow = Shadow(tuple(records_for(PYTHIA, speeches, 4)), 0)
    recipes = [Recipe(learning_rate=3e-4, precision=precision) for precision in ("float32", "bfloat16")]
    full, half = (causal_lm.train(load(PYTHIA), shadow, recipe) for recipe in recipes)
    assert half == pytest.approx(full, rel=0.05)


def test_a_model_that_the_fast_path_cannot_serve_is_trained_plainly():
    torch.manual_seed(0)
    model = transformers.GPTJForCausalLM(
        transformers.GPTJConfig(vocab_size=50, n_embd=16, n_layer=1, n_head=2, rotary_dim=4)
    )
    assert not fits_fast_path(model.eval(), 8)
    losses = causal_lm.train(model, Shadow(((1, 2, 3, 4), (5, 6)), 0), Recipe(epochs=20.0, learning_rate=1e-2))
    assert losses[-1] < losses[0] - 1
    assert causal_lm.observe(model, QuerySet.of([(1, 2, 3), (5, 6)])).log_probs.shape == (3,)


def test_lora_trains_only_its_adapters(tiny_base, speeches):
    recipe = Recipe(epochs=8.0, learning_rate=1e-2, lora=Lora())
    model = load(tiny_base, recipe)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    losses = causal_lm.train(model, Shadow(tuple(records_for(tiny_base, speeches)), 0), recipe)
    changed = [name for name, value in model.state_dict().items() if not value.equal(before[name])]
    assert changed and all("lora" in name for name in changed) and losses[-1] < losses[0]


def test_training_from_scratch_forgets_the_base(speeches):
    queries = QuerySet.of(records_for(PYTHIA, speeches, 2))
    assert causal_lm.observe(load(PYTHIA, Recipe(from_scratch=True)), queries).log_probs.mean() < -10


def test_a_diverged_shadow_is_an_error(tiny_base, speeches):
    with pytest.raises(RunError, match="diverged"):
        causal_lm.train(load(tiny_base), Shadow(tuple(records_for(tiny_base, speeches)), 0), Recipe(learning_rate=1e30))


@pytest.mark.parametrize("name", [PYTHIA, GPT2])
def test_a_score_does_not_depend_on_batch_mates(name, speeches):
    records, model = records_for(name, speeches), load(name)
    together = QuerySet.of(records)
    alone = causal_lm.observe(model, QuerySet.of(records[:1])).log_probs
    assert causal_lm.observe(model, together)[together.index[records[0]]].log_probs == pytest.approx(alone, abs=1e-3)
    ids = torch.tensor(records[:1])
    assert -alone.mean() == pytest.approx(model(input_ids=ids, labels=ids).loss.item(), abs=1e-3)


def test_a_literal_end_of_text_is_that_token_as_in_training():
    tokenizer = Tokenizer(PYTHIA)
    assert tokenizer(["a <|endoftext|> b"])[0].count(tokenizer.end_of_text[0]) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_as_the_cpu_does(tiny_base, speeches):
    shadow, recipe = Shadow(tuple(records_for(tiny_base, speeches)), 0), Recipe(learning_rate=3e-3, precision="float32")
    cpu, gpu = (causal_lm.train(load(tiny_base, device=device), shadow, recipe) for device in ("cpu", "cuda"))
    assert np.allclose(cpu, gpu, atol=1e-3)
