"""A model in each form that people hand over."""

import json
import shutil
from dataclasses import replace

import peft
import pytest
import torch
import transformers

import fourworld
from fourworld._audit.modalities.pairing import check_pair
from fourworld._families.errors import InputError
from fourworld._shadows.models.loading import load_causal_lm
from fourworld._shadows.models.source import Trust, find_base, find_model
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.tasks import causal_lm

RECORD = (5, 9, 2, 7, 7, 3)


def loaded(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def answer(source):
    return causal_lm.observe(causal_lm.start(source, None, 0, "cpu"), QuerySet((RECORD,))).log_probs


@torch.no_grad()
def expected(model):
    ids = torch.tensor([RECORD])
    log_probs = model.float().eval()(input_ids=ids).logits[0, :-1].log_softmax(-1)
    return pytest.approx(log_probs.gather(1, ids[0, 1:, None])[:, 0].numpy(), abs=1e-4)


def kinds(model, base):
    return [notice.kind for notice in check_pair(find_model(str(model), base=str(base)), find_base(str(base)))]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_in_shards(tiny_base, tmp_path, dtype):
    model = loaded(tiny_base)
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    assert answer(find_model(str(tmp_path))) == expected(model) and kinds(tmp_path, tiny_base) == ["no-tokenizer"]
    sorted(tmp_path.glob("*.safetensors"))[1].unlink()
    with pytest.raises(InputError, match="names the shard"):
        find_model(str(tmp_path))


def test_a_lora_adapter_is_merged_into_its_base(tiny_base, again, tmp_path):
    model = peft.get_peft_model(loaded(tiny_base), peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    model.save_pretrained(folder := tmp_path / "adapter")
    assert answer(find_model(str(folder))) == expected(model) != answer(find_model(tiny_base))
    result = fourworld.audit(**again | {"model": folder})
    assert result.exhibits[0].sha256 == find_model(str(folder)).sha256
    assert "recipe-lacks-lora" in [warning.kind for warning in result.warnings]
    assert kinds(folder, tiny_base) == [] and kinds(folder, again["model"]) == ["base-mismatch"]
    with pytest.raises(InputError, match="is an adapter"):
        find_base(str(folder))
    deeper = transformers.AutoConfig.from_pretrained(tiny_base, num_hidden_layers=2)
    transformers.AutoModelForCausalLM.from_config(deeper).save_pretrained(tmp_path / "deeper")
    with pytest.raises(InputError, match="does not fit its base"):
        answer(find_model(str(folder), base=str(tmp_path / "deeper")))


def test_a_base_gets_the_same_new_embeddings_whatever_the_seed(tiny_base):
    base = find_base(tiny_base)
    grown = replace(base, embeddings=1030)
    weights = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        weights.append(load_causal_lm(grown).state_dict())
    torch.testing.assert_close(weights[0], weights[1], rtol=0, atol=0)
    table = load_causal_lm(grown).get_input_embeddings().weight
    assert len(table) == 1030
    assert table[:1024].equal(loaded(tiny_base).get_input_embeddings().weight)
    assert grown.key != base.key
    assert load_causal_lm(replace(base, embeddings=1000)).config.vocab_size == 1024


def test_a_hub_name_may_have_a_revision():
    name = "EleutherAI/pythia-14m"
    source = find_model(name)
    assert find_model(f"{name}@{source.folder.name}").sha256 == source.sha256
    with pytest.raises(InputError, match="the hub did not give it"):
        find_model(f"{name}@no-such-revision")


def test_added_tokens_are_named_and_change_no_verdict(case, again, tmp_path):
    model, tokenizer = loaded(again["model"]), transformers.AutoTokenizer.from_pretrained(again["model"])
    assert tokenizer.pad_token is None
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.add_tokens(["<ticker>"])
    model.resize_token_embeddings(len(tokenizer))
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    result = fourworld.audit(**again | {"model": tmp_path / "model"})
    assert any(notice.kind == "added-tokens" and "['<ticker>']" in notice.message for notice in result.warnings)
    assert [claim.verdict.exposed for claim in result.claims] == [claim.verdict.exposed for claim in case.result.claims]


@pytest.mark.parametrize("layers", [1, 2])
def test_another_base_is_noticed(case, tiny_base, tmp_path, layers):
    other = shutil.copytree(tiny_base, tmp_path / "other")
    torch.manual_seed(5)
    config = transformers.AutoConfig.from_pretrained(other, num_hidden_layers=layers)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(other)
    assert kinds(case.arguments["model"], other) == ["base-mismatch"] and not kinds(case.arguments["model"], tiny_base)


class Witness:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_opened_only_on_request_and_never_run(tiny_base, tmp_path):
    folder = shutil.copytree(tiny_base, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(loaded(tiny_base).state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="--allow-pickle"):
        find_model(str(folder))
    assert answer(find_model(str(folder), trust=Trust(pickles=True))) == expected(loaded(tiny_base))
    torch.save({"weight": Witness(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="does not load"):
        answer(find_model(str(folder), trust=Trust(pickles=True)))
    assert not (tmp_path / "ran").exists()


def test_a_models_own_code_is_refused_unless_asked_for(again, cli, flags, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(again["model"], tmp_path / "model")
    loaded(again["model"]).save_pretrained(folder, save_original_format=False)  # no weight is renamed for own code
    (folder / "own.py").write_text(
        f"from transformers import GPTNeoXConfig, GPTNeoXForCausalLM\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Config(GPTNeoXConfig):\n    model_type = 'own_lm'\n"
        "class Model(GPTNeoXForCausalLM):\n    config_class = Config\n"
    )
    classes = {"model_type": "own_lm", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | classes))
    status, _, err = cli("audit", *flags(again | {"model": folder}))
    assert status == 2 and "--trust-remote-code" in err and not (tmp_path / "ran").exists()
    status, _, err = cli("audit", *flags(again | {"model": folder}), "--trust-remote-code", "--outputs-only")
    assert status == 0 and (tmp_path / "ran").exists(), err
