"""Models as they are handed over, each against its library's own forward pass, and on a planted truth."""

import copy
import json
import tomllib

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers
import trl
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForSeq2SeqLM

import fourworld
from fourworld._audit.runs.frozen import Notice
from fourworld._families.errors import InputError
from fourworld._families.rows import CONTEXT, Row
from fourworld._shadows.checkpoint.quantisation import trained_base
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine.preparation import prepared
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models import lazy, loading
from fourworld._shadows.models.lineage import doubt
from fourworld._shadows.models.source import find_base, find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import ADAPTER, QuerySet, WeightQuery
from fourworld._shadows.packing import lay_out
from fourworld._shadows.reader import changes, gradients, layers
from fourworld._shadows.recipe import Lora, Recipe

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's, of ties and saved embeddings

VOCABULARY, END, START = 96, 1, 2
TOKENS = {"vocab_size": VOCABULARY, "bos_token_id": START, "eos_token_id": END, "pad_token_id": 0}
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = TOKENS | SIZES | {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.1}
MIXTURE = TEXT | {"num_local_experts": 4, "num_experts_per_tok": 2}
VISION = SIZES | {"image_size": 8, "patch_size": 4}
SEQUENCES = TOKENS | {"d_model": 32, "decoder_start_token_id": START}
BART_HALF = {"layers": 1, "attention_heads": 2, "ffn_dim": 48}
ARCHITECTURES = {
    "llama": (AutoModelForCausalLM, TEXT),
    "gpt2": (AutoModelForCausalLM, TOKENS | SIZES),
    "mixtral": (AutoModelForCausalLM, MIXTURE),
    "gpt_oss": (AutoModelForCausalLM, MIXTURE),  # its experts are transposed, and have biases
    "llama4_text": (AutoModelForCausalLM, MIXTURE | {"intermediate_size_mlp": 48}),
    "gemma3": (
        AutoModelForImageTextToText,
        {"text_config": TEXT, "vision_config": VISION, "mm_tokens_per_image": 4},
    ),
    "llava": (AutoModelForImageTextToText, {"text_config": TEXT, "vision_config": VISION}),  # it has no causal class
    "qwen3_5": (  # its causal class has no wrapper
        AutoModelForImageTextToText,
        {
            "text_config": TEXT | {"layer_types": ["full_attention"]},
            "vision_config": {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
            | {"out_hidden_size": 32, "num_position_embeddings": 4},
        },
    ),
    "t5": (AutoModelForSeq2SeqLM, SEQUENCES | {"d_ff": 48, "d_kv": 16, "num_layers": 1, "num_heads": 2}),
    "bart": (
        AutoModelForSeq2SeqLM,
        SEQUENCES | {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in BART_HALF.items()},
    ),
}

PROMPT_TOKENS = 4  # with the token that ends it, and then the decoder's start
TEXTS = np.random.default_rng(0).integers(3, VOCABULARY, size=(64, 14))
TEXTS[:, PROMPT_TOKENS - 2 : PROMPT_TOKENS] = END, START
ROWS = [Row.of(tuple(text[:PROMPT_TOKENS]), CONTEXT) + Row.of(tuple(text[PROMPT_TOKENS:])) for text in TEXTS.tolist()]
MEMBERS, OTHERS, REFERENCE = ROWS[:16], ROWS[16:32], ROWS[32:]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("fourworld._shadows.models.unpacking.cached_assets_path", lambda *_: tmp_path)


def saved_base(architecture, folder):
    torch.manual_seed(0)
    kind, settings = ARCHITECTURES[architecture]
    kind.from_config(AutoConfig.for_model(architecture, **copy.deepcopy(settings))).save_pretrained(folder)
    return kind.from_pretrained(folder)


def log_probs(model, rows):
    """(rows, tokens of an answer), as the model's own library gives them."""
    ids = torch.tensor([row.tokens for row in rows])
    answers = ids[:, PROMPT_TOKENS:].contiguous()
    if model.config.is_encoder_decoder:
        logits = model(input_ids=ids[:, : PROMPT_TOKENS - 1], labels=answers).logits
    else:
        logits = model(input_ids=ids).logits[:, PROMPT_TOKENS - 1 : -1]
    return logits.float().log_softmax(-1).gather(2, answers[..., None])[..., 0]


def trained(model, folder):
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr=1e-3)
    for batch in (MEMBERS[::2], MEMBERS[1::2]):
        optimizer.zero_grad()
        (-log_probs(model.eval(), batch).mean()).backward()
        optimizer.step()
    model.save_pretrained(folder)
    return model


def observed(model, base):
    asked = QuerySet(tuple(row.text for row in MEMBERS + OTHERS), weights=WeightQuery(tuple(REFERENCE)))
    job = Job(find_model(str(model), base=str(base)), asked.within(ROWS), base=find_base(str(base)))
    assert doubt(job.source, job.base) is None
    return run_stack(Stack([job]), "cpu")[0][0]


def check_read(arrays):
    readings = arrays["reading"].reshape(len(MEMBERS + OTHERS), -1).sum(axis=1)
    assert roc_auc_score([1] * len(MEMBERS) + [0] * len(OTHERS), readings) > 0.85  # by chance, 0.5 ± 0.1


def check_scored_and_read(arrays, model, tolerance=1e-4):
    with torch.no_grad():
        expected = log_probs(model, MEMBERS + OTHERS)[:, 1:]
    np.testing.assert_allclose(arrays["log_probs"], expected.flatten(), atol=tolerance)
    check_read(arrays)


@pytest.mark.parametrize("architecture", ["mixtral", "llama4_text", "gemma3", "llava", "t5", "bart"])
def test_a_full_fine_tune_is_scored_and_read(tmp_path, architecture):
    model = trained(saved_base(architecture, tmp_path / "base"), tmp_path / "tuned")
    arrays = observed(tmp_path / "tuned", tmp_path / "base")
    check_scored_and_read(arrays, model)
    assert bool(Notice.of_unread(arrays)) == model.config.is_encoder_decoder


EXPERTS = {"target_modules": [], "target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}


@pytest.mark.parametrize(
    ("architecture", "settings", "is_streamed"),
    [
        ("llama", {"init_lora_weights": "pissa"}, False),
        ("llama", {"init_lora_weights": "pissa"}, True),
        ("gpt2", {"init_lora_weights": "olora"}, True),
        ("mixtral", EXPERTS, True),
        ("gpt_oss", EXPERTS, False),
        ("qwen3_5", {}, False),
        ("t5", {"task_type": "SEQ_2_SEQ_LM"}, False),
    ],
    ids=str,
)
def test_an_adapter_is_scored_and_read(tmp_path, monkeypatch, architecture, settings, is_streamed):
    if is_streamed:
        monkeypatch.setattr(loading, "MOST_HELD_PARAMETERS", 0)
    config = peft.LoraConfig(**{"r": 8, "target_modules": "all-linear"} | settings)
    model = trained(peft.get_peft_model(saved_base(architecture, tmp_path / "base"), config), tmp_path / "tuned")
    check_scored_and_read(observed(tmp_path / "tuned", tmp_path / "base"), model)
    if is_streamed:
        loaded = loading.load_causal_lm(find_model(str(tmp_path / "tuned")), streamed=True)
        assert not [name for name, one in loaded.named_parameters() if one.ndim > 1 and not lazy._is_unwritten(one)]


def test_pissa_is_read_after_its_conversion_to_plain_lora(tmp_path):
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights="pissa")
    model = peft.get_peft_model(saved_base("llama", tmp_path / "base"), config)
    model.peft_config["default"].init_lora_weights = True
    model.save_pretrained(tmp_path / "start")
    trained(model, tmp_path / "unconverted")
    model.save_pretrained(tmp_path / "tuned", path_initial_model_for_weight_conversion=str(tmp_path / "start"))
    check_scored_and_read(observed(tmp_path / "tuned", tmp_path / "base"), model)


def test_an_adapter_whose_keys_peft_renames_is_read(tmp_path):
    """Before version 5, transformers had the language model outside the wrapper's body."""
    model = peft.get_peft_model(saved_base("gemma3", tmp_path / "base"), peft.LoraConfig(target_modules=["up_proj"]))
    trained(model, tmp_path / "tuned")
    file = tmp_path / "tuned" / "adapter_model.safetensors"
    old = {key.replace("model.language_model", "language_model.model"): one for key, one in load_file(file).items()}
    save_file(old, file)
    check_scored_and_read(observed(tmp_path / "tuned", tmp_path / "base"), model)


@pytest.mark.parametrize("architecture", ["mixtral", "gpt_oss", "llama4_text", "t5"])
def test_the_positions_gradients_add_up_to_autograds(tmp_path, architecture):
    model = saved_base(architecture, tmp_path)
    log_probs(model, MEMBERS[:3]).sum().backward()
    dense = {name: model.get_submodule(name) for name in gradients.dense_layers(model)}
    factors = gradients.Passes(model.requires_grad_(False), dict.fromkeys(dense)).gradients(MEMBERS[:3]).layers

    for name, layer in dense.items():
        expected = layers.oriented(layer, getattr(layer, layers.weight_name(layer)).grad)
        if layers.is_experts(layer):
            expected = torch.cat(list(expected[..., :8]), dim=1)
        torch.testing.assert_close(factors[name].slopes.T @ factors[name].inputs, expected, atol=1e-4, rtol=1e-3)
    is_mixture = architecture != "t5"
    assert sum(map(layers.is_experts, dense.values())) == sum(map(layers.is_router, dense.values())) == is_mixture


@pytest.mark.parametrize(
    ("architecture", "lora"),
    [("mixtral", Lora(rank=4)), ("llama", Lora(rank=4, targets=["q_proj"], saved_modules=["mlp", "lm_head"]))],
    ids=["experts, at the default dropout", "modules to save"],
)
def test_a_shadow_and_its_saved_adapter_show_the_same_change(tmp_path, architecture, lora):
    base = saved_base(architecture, tmp_path / "base")
    shadow = trained(prepared(copy.deepcopy(base), None, Recipe(lora=lora), "base"), tmp_path / "whole")
    shadow.peft_config["default"].save_pretrained(tmp_path / "tuned")
    weights = {f"base_model.model.{name}": one for name, one in peft.get_peft_model_state_dict(shadow).items()}
    save_file(weights, tmp_path / "tuned" / "adapter_model.safetensors")
    saved = loading.load_causal_lm(find_model(str(tmp_path / "tuned"), base=str(tmp_path / "base")))
    of_shadow, of_saved = (changes.of_model(model, base, ADAPTER) for model in (shadow, saved))
    assert any("mlp" in name and "down_proj" in name for name in of_saved.weights)
    torch.testing.assert_close(vars(of_shadow), vars(of_saved))


@pytest.mark.parametrize(
    ("architecture", "lora"),
    [("llama4_text", None), ("mixtral", Lora(rank=8)), ("llava", Lora(rank=8, init_lora_weights="pissa"))],
)
def test_a_shadow_is_trained_and_read(tmp_path, architecture, lora):
    saved_base(architecture, tmp_path)
    recipe = Recipe(lora=lora, epochs=1.0, learning_rate=1e-3, precision="float32")
    asked = QuerySet(tuple(row.text for row in MEMBERS + OTHERS), weights=WeightQuery(tuple(REFERENCE), ADAPTER))
    shadow = lay_out(Shadow(tuple(MEMBERS), 0), recipe, [], ())
    check_read(run_stack(Stack([Job(find_base(str(tmp_path)), asked.within(ROWS), recipe, shadow)]), "cpu")[0][0])


def test_a_change_that_cannot_be_read_is_refused_or_reported(tmp_path):
    model = saved_base("mixtral", tmp_path / "base").requires_grad_(False)
    model.model.layers[0].mlp.experts.gate_up_proj.requires_grad_(True)
    trained(model, tmp_path / "unreadable")
    with pytest.raises(InputError, match=r"cannot be read, such as .*gate_up_proj"):
        observed(tmp_path / "unreadable", tmp_path / "base")

    model.model.layers[0].self_attn.o_proj.requires_grad_(True)
    trained(model, tmp_path / "partly")
    (notice,) = Notice.of_unread(observed(tmp_path / "partly", tmp_path / "base"))
    assert f"{4 * 96 / (4 * 96 + 32):.0%} are of a kind that cannot be read" in notice.message


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_qlora_is_read_against_the_base_that_it_was_trained_on(tmp_path, architecture):
    saved_base(architecture, tmp_path / "base")
    settings = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
    options = {"quantization_config": transformers.BitsAndBytesConfig(**settings), "device_map": "cpu"}
    quantised = AutoModelForCausalLM.from_pretrained(tmp_path / "base", **options)
    model = trained(peft.get_peft_model(quantised, peft.LoraConfig(target_modules="all-linear")), tmp_path / "tuned")
    assert trained_base(str(tmp_path / "tuned"), None) is None
    (tmp_path / "tuned" / "training_args.yaml").write_text("stage: sft\nquantization_bit: 4\n")

    base = trained_base(str(tmp_path / "tuned"), None)

    assert base == f"{tmp_path / 'base'}:nf4-double"
    check_scored_and_read(observed(tmp_path / "tuned", base), model)


@pytest.mark.parametrize(("trainer", "rounding"), [("trl", "fp4"), ("axolotl", "nf4-double")])
def test_the_trainers_files_tell_of_qlora_and_of_experts(tmp_path, trainer, rounding):
    peft.LoraConfig(base_model_name_or_path=str(tmp_path / "gone"), **EXPERTS).save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    if trainer == "trl":
        options = {"quantization_config": transformers.BitsAndBytesConfig(load_in_4bit=True)}
        settings = trl.SFTConfig(use_cpu=True, bf16=False, assistant_only_loss=True, model_init_kwargs=options)
        torch.save(settings, tmp_path / "training_args.bin")
    else:
        settings = "load_in_4bit: true\ndatasets: [{type: chat_template}]"
        (tmp_path / "README.md").write_text(f"See axolotl config\n```yaml\n{settings}\n```")

    recipe = tomllib.loads(fourworld.recipe(checkpoint=tmp_path, out=tmp_path / "recipe.toml"))

    assert trained_base(str(tmp_path), "./base") == f"./base:{rounding}" and "not_imitated" not in recipe
    assert (recipe["lora"]["targets"], recipe["lora"]["target_parameters"]) == (
        [],
        sorted(EXPERTS["target_parameters"]),
    )
    assert recipe["loss"] == "assistant" and ("chat_template" in recipe) == (trainer != "trl")


def save_as_gguf(model, tokenizer_folder, file, form, **more_tensors):
    """As llama.cpp's converter lays a Llama out."""
    writer, rules = (
        gguf.GGUFWriter(file, "llama"),
        json.loads((tokenizer_folder / "tokenizer.json").read_text())["model"],
    )
    config, tokens = model.config, sorted(rules["vocab"], key=rules["vocab"].get)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (len(tokens) - 1))
    writer.add_token_merges([" ".join(pair) for pair in rules["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.add_chat_template("{{ messages }}")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.unflatten(0, (config.num_attention_heads, 2, -1)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType[form if weight.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
    for name, values in more_tensors.items():
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_a_gguf_file_is_scored_and_read(tmp_path, tiny_base, speeches):
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_config(
        AutoConfig.for_model("llama", **TEXT | {"vocab_size": 1024, "intermediate_size": 64})
    )
    base.save_pretrained(tmp_path / "base")
    Tokenizer(tiny_base).pretrained.save_pretrained(tmp_path / "base")
    model, file = trained(base, tmp_path / "tuned"), tmp_path / "tuned.gguf"
    save_as_gguf(model, tmp_path / "base", file, "Q8_0")
    theirs = AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file=file.name, dtype=torch.float32)

    check_scored_and_read(observed(file, tmp_path / "base"), theirs, tolerance=5e-3)  # unpacked into float16

    torch.testing.assert_close(log_probs(theirs, MEMBERS), log_probs(model, MEMBERS), atol=0.05, rtol=0)
    tokenizer = Tokenizer.of(find_model(str(file), base=str(tmp_path / "base")))
    assert tokenizer([speeches[0].text]) == Tokenizer(tiny_base)([speeches[0].text])
    assert tokenizer.pretrained.chat_template == "{{ messages }}"

    save_as_gguf(model, tmp_path / "base", tmp_path / "scaled.gguf", "F32", rope_freqs=np.ones(8, np.float32))
    with pytest.raises(InputError, match="scales its positions"):
        find_model(str(tmp_path / "scaled.gguf"), base=tiny_base)  # which has other sizes
    (tmp_path / "cut.gguf").write_bytes(file.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cannot unpack it"):
        find_model(str(tmp_path / "cut.gguf"))
