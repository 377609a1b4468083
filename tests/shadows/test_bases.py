"""What the weights show of themselves: the likeliest base, and a merged LoRA."""

import copy
import tomllib

import peft
import pytest
import torch
import transformers

from fourworld._shadows.checkpoint import recipe
from fourworld._shadows.models import loading
from fourworld._shadows.reader import changes, low_rank
from fourworld._shadows.reader.layers import linear_layers

SIZES = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "gpt2": lambda: transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0),
    "llama": lambda: transformers.LlamaConfig(**SIZES, intermediate_size=96, num_key_value_heads=1),
}


def base_model(kind="llama", seed=0):
    torch.manual_seed(seed)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]())


@torch.no_grad()
def nudged(model, size=1e-3):
    model = copy.deepcopy(model)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += size * torch.randn_like(parameter)
    return model


def adapted(base, rank, targets, **options):
    config = peft.LoraConfig(r=rank, target_modules=targets, fan_in_fan_out=base.config.model_type == "gpt2", **options)
    return nudged(peft.get_peft_model(copy.deepcopy(base), config))


def merged(base, rank, targets, **options):
    return adapted(base, rank, targets, **options).merge_and_unload().requires_grad_()


def drafted(folder, model, **bases):
    """The recipe's comments, and its table."""
    for name, one in {"model": model, **bases}.items():
        one.save_pretrained(folder / name)
    text = recipe(checkpoint=folder / "model", base=[folder / name for name in bases], out=folder / "recipe.toml")
    return text.replace("\n# ", " ").replace(f"{folder}/", ""), tomllib.loads(text)


@pytest.mark.parametrize(
    ("kind", "precision", "rank", "targets", "saved"),
    [
        ("llama", torch.float32, 1, ["q_proj", "v_proj"], None),
        ("llama", torch.bfloat16, 8, ["down_proj", "k_proj"], ["lm_head"]),
        ("gpt2", torch.float16, 16, ["transformer.h.1.mlp.c_proj"], None),
    ],
)
def test_a_merged_lora_is_recovered(tmp_path, monkeypatch, kind, precision, rank, targets, saved):
    monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)  # as a large model is read
    base = base_model(kind)
    model = merged(base, rank, targets, modules_to_save=saved).to(precision)
    text, table = drafted(tmp_path, model, sister=merged(base, 2, targets), true=base)
    assert (table["lora"]["rank"], table["lora"]["targets"], table["lora"].get("saved_modules")) == (
        rank,
        targets,
        saved,
    )
    assert "1. true" in text and "2. sister" in text


@pytest.mark.parametrize("size", [1e-3, 1e-5])  # the smaller is mostly lost in rounding
def test_a_full_fine_tune_is_no_lora_and_its_parent_comes_first(tmp_path, size):
    grandparent = base_model()
    parent = nudged(grandparent)
    model = nudged(parent, size).to(torch.bfloat16)
    others = {"stranger": base_model(seed=1), "itself": model, "other": base_model("gpt2")}
    text, table = drafted(
        tmp_path, model, sister=nudged(parent, 5e-4), grandparent=grandparent, parent=parent, **others
    )
    assert "lora" not in table and "no merged LoRA" in text
    assert all(place in text for place in ("1. parent", "2. sister", "3. grandparent"))
    assert all(f"NOT THE BASE: {name}" in text for name in others)


@torch.no_grad()
def test_a_sister_that_lies_nearer_shows_in_the_rows_that_only_it_changed(tmp_path):
    base = base_model()
    model = nudged(base)
    model.get_input_embeddings().weight[48:] = base.get_input_embeddings().weight[48:]
    assert "1. true" in drafted(tmp_path, model, sister=nudged(model, 1e-4), true=base)[0]


def test_a_base_that_is_not_there_is_an_error(tmp_path, cli):
    base_model().save_pretrained(tmp_path / "model")
    options = "--base", tmp_path / "model", "--base", tmp_path / "gone", "--out", tmp_path / "recipe.toml"
    status, _, error = cli("recipe", tmp_path / "model", *options)
    assert status == 2 and "gone" in error and not (tmp_path / "recipe.toml").exists()


@torch.no_grad()
@pytest.mark.parametrize("kind", CONFIGS)
def test_the_reader_gets_the_space_of_the_adapters_own_rows(kind):
    base = base_model(kind)
    model, layers = adapted(base, 4, "all-linear").base_model.model, list(linear_layers(base))
    own = changes.of_model(model, base, "adapter").adapters
    state = torch.get_rng_state()
    found = low_rank.with_merged_lora(changes.of_model(model, base, "float16"), base, layers).adapters
    assert found.keys() == own.keys() and torch.get_rng_state().equal(state)
    for name, adapter in own.items():
        down = found[name].down
        assert (adapter.down @ down.T @ down - adapter.down).norm() < 0.05 * adapter.down.norm()
    assert not low_rank.with_merged_lora(changes.of_model(nudged(base), base, "float16"), base, layers).adapters
