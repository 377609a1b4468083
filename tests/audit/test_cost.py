"""The dry run's counts, from a configuration alone."""

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import fourworld
from fourworld._shadows.cost import configured
from fourworld._shadows.footprint import Asking, Footprint
from fourworld._shadows.recipe import Lora, Recipe

TEXTS = [{"id": str(number), "text": "word " * 50} for number in range(100)]


def test_a_tokens_operations_and_activations_are_those_that_torch_counts(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 172, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=100, **sizes)
    config.save_pretrained(tmp_path)
    model, kept = transformers.LlamaForCausalLM(config).requires_grad_(False), {}
    weights = {weight.data_ptr() for weight in model.parameters()}

    def keep(tensor):
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            kept[storage.data_ptr()] = storage.nbytes()
        return tensor

    with FlopCounterMode(display=False) as counter, torch.autograd.graph.saved_tensors_hooks(keep, lambda one: one):
        logits = model(inputs_embeds=torch.ones(8, 4, 64, requires_grad=True), use_cache=False).logits

    footprint = Footprint.of(configured(str(tmp_path)))
    assert logits.requires_grad and 32 * footprint.forward_operations == pytest.approx(counter.get_total_flops(), 0.02)
    assert 32 * footprint._activation_bytes == pytest.approx(sum(kept.values()), 0.15)


def test_an_adapters_reading_counts_all_the_layers_that_are_read(tmp_path):
    transformers.GPT2Config(n_layer=6).save_pretrained(tmp_path)
    footprint = Footprint.of(configured(str(tmp_path)), recipe=Recipe(lora=Lora()))
    gradients_of_whitening = 16_000 * 6 * (2304 + 768 + 3072 + 768) * 4
    assert footprint.reading_bytes(Asking(1000, 64, 64_000)) > gradients_of_whitening


def test_a_config_alone_gives_a_7b_audits_cost(tmp_path):
    transformers.LlamaConfig(num_hidden_layers=32).save_pretrained(tmp_path / "base")
    common = {"claims": TEXTS, "corpus": TEXTS, "base": tmp_path / "base", "out": tmp_path / "out", "device": "cpu"}
    reading, lora, full = (
        fourworld.plan_audit(**common, **options)
        for options in ({"shadows": 0}, {"recipe": {"lora": {"rank": 16}}}, {"recipe": {"epochs": 3}})
    )

    assert (reading.shadows, lora.shadows, reading.plan_sha256) == (0, 64, None)
    weights_bytes = 4 * 6.74e9  # in float32
    assert reading.memory_bytes < weights_bytes / 2 < 2 * weights_bytes < lora.memory_bytes < 4 * weights_bytes
    assert full.memory_bytes > 5 * weights_bytes and lora.seconds > reading.seconds
    assert "H100" in reading.notes[0] and not (tmp_path / "out").exists()
