"""The recipe that a checkpoint states, from files that TRL and the Trainer really wrote."""

import json
import pickle
import random
import shutil
import subprocess
import sys
import tomllib
import zipfile
from types import SimpleNamespace

import datasets
import peft
import pytest
import torch
import transformers
import trl

from fourworld._families.errors import InputError
from fourworld._shadows.checkpoint import contradictions, not_imitated, recipe
from fourworld._shadows.checkpoint.pickles import plain, read_object
from fourworld._shadows.recipe import Lora, Recipe, read_recipes

RECORDS = 37
QUIET = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "save_only_model": True}
TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
NO_WEIGHTS = shutil.ignore_patterns("*.safetensors", "checkpoint-*")


@pytest.fixture(scope="module")
def texts(speeches):
    return [" ".join(record.text.split()[:8]) for record in speeches[:RECORDS]]


@pytest.fixture(scope="module")
def sft(tiny_base, texts, tmp_path_factory):
    """LoRA on conversations: 10 batches and 4 steps an epoch, for 2 epochs."""
    folder = tmp_path_factory.mktemp("sft")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_base, chat_template=TEMPLATE)
    rows = [{"messages": [{"role": "user", "content": "Go"}, {"role": "assistant", "content": text}]} for text in texts]
    batch = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 3, "num_train_epochs": 2}
    options = {"learning_rate": 3e-4, "warmup_steps": 0.2, "weight_decay": 0.01, "logging_steps": 1, "save_steps": 5}
    trainer = trl.SFTTrainer(
        tiny_base,
        trl.SFTConfig(folder, bf16=False, **batch, **options, **QUIET),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=peft.LoraConfig(r=4, target_modules="all-linear", use_rslora=True, task_type="CAUSAL_LM"),
    )
    trainer.train()
    trainer.save_model(folder)
    return folder


@pytest.fixture(scope="module")
def trained(tiny_base, texts, tmp_path_factory):
    """By the plain Trainer, with its model card."""
    folder = tmp_path_factory.mktemp("trainer")
    tokens = transformers.AutoTokenizer.from_pretrained(tiny_base)(texts)["input_ids"]
    rows = [{"input_ids": ids[:8], "labels": ids[:8]} for ids in tokens]
    options = {"max_steps": 7, "lr_scheduler_type": "cosine", "warmup_steps": 2, "adam_beta2": 0.95, "save_steps": 4}
    arguments = transformers.TrainingArguments(folder, eval_strategy="steps", eval_steps=3, **options, **QUIET)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_base)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:2])
    trainer.train()
    trainer.save_model()
    trainer.create_model_card()
    return SimpleNamespace(folder=folder, arguments=arguments)


@pytest.fixture
def written(tmp_path):
    """The text and the recipe, once it is clear that the recipe loads and contradicts nothing."""

    def write(folder):
        out = tmp_path / "out" / "recipe.toml"
        out.unlink(missing_ok=True)
        text = recipe(checkpoint=folder, out=out)
        assert out.read_text(encoding="utf-8") == text
        [loaded] = read_recipes(out, Recipe)
        assert [sentence for sentence in contradictions(str(folder), [loaded]) if "not compared" not in sentence] == []
        assert (loaded.not_imitated or {}) == not_imitated(str(folder))
        return text.replace("\n#   ", " ").replace("\n# ", " "), loaded

    return write


def with_arguments(folder, tmp_path, *, without=(), **changes):
    """A copy of the checkpoint, as another version or another user would have saved it."""
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=NO_WEIGHTS)
    arguments = torch.load(folder / "training_args.bin", weights_only=False)  # this module's own
    vars(arguments).update(changes)
    for name in without:
        del vars(arguments)[name]
    torch.save(arguments, copy / "training_args.bin")
    return copy


def test_a_lora_run_of_trl_is_stated_whole(sft, tiny_base, written):
    text, stated = written(sft)
    layers = ["dense", "dense_4h_to_h", "dense_h_to_4h", "query_key_value"]
    assert sorted(name.rpartition(".")[2] for name in stated.lora.targets) == layers
    assert stated == Recipe(
        **{"learning_rate": 3e-4, "weight_decay": 0.01, "warmup_ratio": 0.2, "precision": "float32", "epochs": 2},
        **{"batch_size": 4, "accumulation": 3, "train_size": 40, "max_tokens": 64, "long_records": "cut", "eos": True},
        lora=Lora(rank=4, alpha=8, dropout=0, rslora=True, targets=stated.lora.targets),
    )
    assert f"Base model: {tiny_base}" in text
    assert "checkpoint-8/trainer_state.json is used" in text
    assert "37 to 40 records" in text
    assert "has a chat template" in text
    assert "MIDDLE" not in text and "They are off" not in text


def rates(name, steps, warmup, rate, options=None):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], rate)
    [factor] = transformers.get_scheduler(name, optimizer, warmup, steps, options).lr_lambdas
    return [rate * factor(step) for step in range(steps)]


def test_a_checkpoint_from_the_middle_gets_the_rates_that_it_was_trained_with(sft, trained, written):
    for folder, whole_run, step in (
        (sft, rates("linear", 8, 2, 3e-4), 5),
        (trained.folder, rates("cosine", 7, 2, 5e-5), 4),
    ):
        text, stated = written(folder / f"checkpoint-{step}")
        assert f"MIDDLE of a run: step {step} of {len(whole_run)}" in text
        ours = rates(
            stated.schedule, stated.max_steps, stated.warmup_steps, stated.learning_rate, stated.schedule_options
        )
        assert ours == pytest.approx(whole_run[:step])
        assert stated.train_size == 40


def test_the_state_is_the_one_that_belongs_to_the_weights(sft, tmp_path, written):
    folder = shutil.copytree(sft, tmp_path / "best")
    shutil.copy(folder / "checkpoint-5" / "adapter_model.safetensors", folder)
    text, stated = written(folder)
    assert stated.max_steps == 5
    assert "checkpoint-5/trainer_state.json is used" in text
    shutil.rmtree(folder / "checkpoint-5")
    text, stated = written(folder)
    assert (stated.epochs, stated.train_size) == (2, 40)
    assert "no saved step is known to have these weights" in text
    shutil.rmtree(folder / "checkpoint-8")
    assert "train_size: no file gives it" in written(folder)[0]


def test_packed_rows_are_counted_in_tokens(tiny_base, texts, tmp_path, written):
    options = {"packing": True, "packing_strategy": "wrapped", "max_length": 32, "neftune_noise_alpha": 5}
    schedule = {"lr_scheduler_type": "constant", "warmup_steps": 3, "num_train_epochs": 2, "logging_steps": 1}
    config = trl.SFTConfig(tmp_path / "packed", bf16=False, **options, **schedule, **QUIET)
    trainer = trl.SFTTrainer(tiny_base, config, train_dataset=datasets.Dataset.from_dict({"text": texts}))
    trainer.train()
    trainer.save_model()
    text, stated = written(tmp_path / "packed")
    assert stated.train_tokens == sum(len(row["input_ids"]) for row in trainer.train_dataset)
    assert "train_size" not in stated.model_fields_set
    assert (stated.packing, stated.long_records, stated.max_tokens) == ("wrapped", "split", 32)
    assert (stated.schedule, stated.warmup_steps, stated.learning_rate) == ("constant", 0, 2e-5)
    assert "NEFTune" in text


def train_rows(base, rows, folder, tokenizer, lora=None, **options):
    """As run_clm trains and saves."""
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    tokenizer.pad_token = tokenizer.eos_token
    trainer = transformers.Trainer(
        peft.get_peft_model(model, lora) if lora else model,
        transformers.TrainingArguments(folder, save_strategy="no", **options, **QUIET),
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()
    trainer.save_state()
    return folder


@pytest.mark.parametrize(
    ("block", "options"),
    [
        (32, {"num_train_epochs": 2}),
        (20, {"max_steps": 2, "gradient_accumulation_steps": 2, "lora": peft.LoraConfig(r=2)}),
    ],
)
def test_run_clms_blocks_follow_from_the_operations(tiny_base, speeches, tmp_path, written, block, options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_base)
    stream = [token for record in speeches[:40] for token in tokenizer(record.text)["input_ids"]]
    blocks = [stream[number * block :][:block] for number in range(52)]
    _, stated = written(train_rows(tiny_base, blocks, tmp_path / "model", tokenizer, **options))
    assert (stated.max_tokens, stated.packing, stated.splits_long_records) == (block, "wrapped", True)
    # Within its first epoch, a run shows only how many batches there were.
    assert stated.train_tokens == block * (56 if "max_steps" in options else 52)
    assert "train_size" not in stated.model_fields_set and not stated.eos


@pytest.mark.parametrize(("options", "max_tokens"), [({}, 64), ({"truncation": True, "max_length": 8}, 8)])
def test_single_records_are_not_taken_for_blocks(tiny_base, texts, tmp_path, written, options, max_tokens):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_base)
    rows = tokenizer(texts, **options)["input_ids"]
    text, stated = written(train_rows(tiny_base, rows, tmp_path / "model", tokenizer, num_train_epochs=1))
    assert (stated.max_tokens, stated.packing, stated.train_size) == (max_tokens, False, 40)
    assert "tokens on average" in text


def test_a_classifiers_recipe_says_nothing_of_a_language_models_rows(tiny_base, texts, tmp_path, written):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_base)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_base, pad_token_id=0)
    rows = [{"input_ids": ids[:8], "labels": 0} for ids in tokenizer(texts)["input_ids"]]
    arguments = transformers.TrainingArguments(tmp_path / "model", num_train_epochs=1, **QUIET)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    text, stated = written(tmp_path / "model")
    assert stated.train_size == 40 and "packing" not in text and "chat_template" not in text


def test_the_trainers_card_alone_says_what_its_arguments_say(trained, tmp_path, written):
    _, stated = written(trained.folder)
    assert (stated.max_steps, stated.schedule, stated.warmup_steps, stated.adam_beta2) == (7, "cosine", 2, 0.95)
    assert (stated.train_size, stated.eos, stated.lora) == (40, False, None)
    folder = shutil.copytree(trained.folder, tmp_path / "card", ignore=NO_WEIGHTS)
    (folder / "training_args.bin").unlink()
    text, from_card = written(folder)
    assert from_card == stated.model_copy(update={"precision": "auto"})
    assert "weight_decay: no file gives it" in text


@pytest.mark.parametrize(
    ("changes", "expected", "said"),
    [
        ({"assistant_only_loss": True, "bf16": True}, {"loss": "assistant", "precision": "auto"}, "bfloat16 where"),
        ({"completion_only_loss": False, "optim": "sgd"}, {"loss": "all", "optimizer": "sgd", "momentum": 0}, ""),
        ({"packing": True}, {"packing": "bfd", "long_records": "cut"}, ""),
        ({"_n_gpu": 4}, {"devices": 4}, ""),
        ({"optim": "adafactor"}, {"optimizer": "adamw"}, "'adafactor'"),
        ({"truncation_mode": "keep_end"}, {"long_records": "cut"}, "keep_end"),
        ({"label_smoothing_factor": 0.1, "fp16": True}, {"precision": "auto"}, "smoothed"),
        ({"lr_scheduler_type": "reduce_lr_on_plateau"}, {"schedule": "linear"}, "reduce_lr_on_plateau"),
        ({"learning_rate": float("nan")}, {"learning_rate": 5e-5}, "cannot hold"),
        (
            {"max_seq_length": 48, "warmup_steps": 0, "warmup_ratio": 0.03, "packing": True}
            | {"without": ("max_length", "packing_strategy", "completion_only_loss")},
            {"max_tokens": 48, "warmup_ratio": 0.03, "packing": "wrapped", "long_records": "split", "loss": "all"},
            "older TRL",
        ),
    ],
)
def test_other_arguments(sft, tmp_path, written, changes, expected, said):
    text, stated = written(with_arguments(sft, tmp_path, **changes))
    assert {key: getattr(stated, key) for key in expected} == expected
    assert said in text


def test_axolotls_settings_are_read_from_the_card(tmp_path, written):
    settings = """base_model: some/base
adapter: qlora
load_in_4bit: true
lora_r: 32
lora_alpha: 16
lora_target_linear: true
datasets:
  - path: chats.jsonl
    type: chat_template
    roles_to_train: [user, assistant]
lisa_n_layers: 2
plugins: [axolotl.integrations.liger.LigerPlugin]
flash_attention: true
wandb_project: theirs
lora_model_dir:
chat_template_jinja: "{{ messages }}\\n\\"\\e"
sequence_len: 2048
micro_batch_size: 2
gradient_accumulation_steps: 4
num_epochs: 4
learning_rate: 2e-4
lr_scheduler: cosine
warmup_ratio: 0.1
"""
    card = f"<details><summary>See axolotl config</summary>\n\n```yaml\n{settings}\n```\n</details>\n"
    (tmp_path / "README.md").write_bytes(card.replace("\n", "\r\n").encode())
    text, stated = written(tmp_path)
    assert stated == Recipe(
        **{"learning_rate": 2e-4, "schedule": "cosine", "warmup_ratio": 0.1, "epochs": 4, "batch_size": 2},
        **{"accumulation": 4, "max_tokens": 2048, "long_records": "drop", "loss": "assistant", "eos": True},
        chat_template='{{ messages }}\n"\x1b',
        lora=Lora(rank=32, alpha=16, dropout=0),
        not_imitated=stated.not_imitated,
    )
    assert "some/base" in text and "quantised" in text
    assert list(stated.not_imitated) == ["load_in_4bit", "datasets.roles_to_train", "lisa_n_layers"]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"a_later_setting": 0.3, "their_password": "hf_private"}, ["a_later_setting", "their_password"]),
        (
            {"optim_target_modules": ["dense"], "router_aux_loss_coef": 0.0, "train_on_prompt": True},
            ["train_on_prompt", "optim_target_modules", "router_aux_loss_coef"],
        ),
        ({"eos_token": "<|other|>", "loss_type": "dft"}, ["eos_token", "loss_type"]),
        (
            {"model_init_kwargs": {"resid_pdrop": 0.2, "dtype": torch.bfloat16}},
            ["model_init_kwargs.resid_pdrop"],
        ),
        ({"dataset_kwargs": {"add_special_tokens": False}}, ["dataset_kwargs.add_special_tokens"]),
        ({"average_tokens_across_devices": False, "_n_gpu": 2}, ["average_tokens_across_devices"]),
        ({"hf_deepspeed_config": SimpleNamespace(config={"scheduler": {"type": "WarmupLR"}})}, ["deepspeed.scheduler"]),
        ({"average_tokens_across_devices": False, "use_liger_kernel": True, "seed": 3, "report_to": ["wandb"]}, []),
        ({"without": ("dataset_text_field",)}, ["max_length", "packing_strategy"]),
    ],
)
def test_a_setting_that_is_not_known_to_be_harmless_is_named(sft, tmp_path, written, changes, named):
    text, stated = written(with_arguments(sft, tmp_path, **changes))
    assert all(name in text for name in named) and "hf_private" not in text
    assert list(stated.not_imitated or {}) == named


def test_so_is_a_setting_of_the_adapter(sft, tmp_path, written):
    folder = with_arguments(sft, tmp_path)
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | {"use_later_lora": True, "a_switch": False}))
    text, stated = written(folder)
    assert "use_later_lora = True" in text and list(stated.not_imitated) == ["use_later_lora"]
    assert "taken to do nothing: a_switch." in text


def test_a_key_that_is_added_at_the_end_is_no_note(trained, tmp_path):
    text = recipe(checkpoint=with_arguments(trained.folder, tmp_path, fp16=True), out=tmp_path / "recipe.toml")
    edited = Recipe.parse(tomllib.loads(text + 'loss = "all"'), "recipe")
    assert edited.loss == "all" and list(edited.not_imitated) == ["fp16"]


LLAMA_FACTORY = """bf16: true
cutoff_len: 512
dataset: chats
ddp_timeout: 180000000
do_train: true
finetuning_type: lora
flash_attn: auto
gradient_accumulation_steps: 8
learning_rate: 1.0e-04
lora_rank: 4
lora_target: q_proj,v_proj
lr_scheduler_type: cosine
model_name_or_path: some/base
num_train_epochs: 2.0
packing: false
per_device_train_batch_size: 2
plot_loss: true
stage: sft
template: alpaca
use_galore: true
"""


def test_llama_factorys_settings_are_read(tmp_path, written):
    (tmp_path / "training_args.yaml").write_text(LLAMA_FACTORY)
    (tmp_path / "torchtune_config.yaml").write_text("epochs: 1")
    text, stated = written(tmp_path)
    assert stated == Recipe(
        **{"learning_rate": 1e-4, "schedule": "cosine", "epochs": 2, "batch_size": 2, "accumulation": 8},
        **{"max_tokens": 512, "long_records": "cut", "rows": "chat", "loss": "assistant"},
        lora=Lora(rank=4, alpha=8, dropout=0, targets=["q_proj", "v_proj"]),
        not_imitated=stated.not_imitated,
    )
    assert list(stated.not_imitated) == ["template", "use_galore"]
    assert "Base model: some/base" in text and "NOT READ: torchtune_config.yaml" in text

    (tmp_path / "training_args.yaml").write_text("stage: pt\nfinetuning_type: full\ncutoff_len: 256")
    assert written(tmp_path)[1] == Recipe(
        max_tokens=256, packing="wrapped", long_records="split", rows="text", loss="all", eos=True
    )


def test_the_day_that_a_chat_template_printed(sft, tmp_path, written):
    folder = with_arguments(sft, tmp_path)
    (folder / "chat_template.jinja").write_text("{{ strftime_now('%d %b %Y') }}" + TEMPLATE)
    text, stated = written(folder)
    assert "date: the chat template prints the day" in text and stated.date is None
    (folder / "runs" / "Mar09").mkdir(parents=True)
    (folder / "runs" / "Mar09" / "events.out.tfevents.1741521600.host.1.0").touch()
    assert written(folder)[1].date == "2025-03-09"


def test_contradictions_compare_meanings(sft, written):
    _, stated = written(sft)

    def said(*changes):
        return contradictions(str(sft), [stated.model_copy(update=change) for change in changes])

    def lora(**changes):
        return {"lora": stated.lora.model_copy(update=changes)}

    alike = [{"batch_size": 12, "accumulation": 1}, {"max_steps": 8}, {"warmup_steps": 2}, {"train_size": RECORDS}]
    alike += [lora(targets="all-linear"), {"loss": "all"}, {"precision": "auto"}, {"chat_template": TEMPLATE}]
    for change in alike:
        assert said(change) == []
    unlike = {
        "effective batch": {"accumulation": 1},
        "epochs = 2": {"max_steps": 9},
        "warmup_ratio": {"warmup_steps": 3},
        "37 to 40": {"train_size": 41},
        "lora.targets": lora(targets=["query_key_value"]),
        "lora.dora": lora(dora=True),
        "lora.rslora": lora(rslora=False),
        "no [lora]": {"lora": None},
        "loss": {"loss": "assistant"},
        "packing": {"packing": "bfd"},
        "chat_template": {"chat_template": "{{ messages }}"},
    }
    for words, change in unlike.items():
        [sentence] = said(change)
        assert words in sentence
    assert said({"learning_rate": 1e-4}, {"learning_rate": 3e-4}) == []
    [sentence] = said({"learning_rate": 1e-4}, {"learning_rate": 2e-4})
    assert "0.0003" in sentence and "0.0001 or 0.0002" in sentence


def test_a_model_that_states_nothing(tiny_base, tmp_path):
    assert contradictions(tiny_base, [Recipe()]) == []
    with pytest.raises(InputError, match="write the recipe by hand"):
        recipe(checkpoint=tiny_base, out=tmp_path / "recipe.toml")
    assert not (tmp_path / "recipe.toml").exists()
    assert "no such model folder" in contradictions(str(tmp_path / "gone"), [Recipe()])[0]


def test_no_other_file_is_overwritten(sft, tmp_path):
    out = tmp_path / "recipe.toml"
    text = recipe(checkpoint=sft, out=out)
    assert recipe(checkpoint=sft, out=out) == text
    for content, checkpoint in ((text + "# mine\n", sft), ("epochs = 1\n", tmp_path / "not even looked for")):
        out.write_text(content, encoding="utf-8")
        with pytest.raises(InputError, match="already exists"):
            recipe(checkpoint=checkpoint, out=out)
        assert out.read_text(encoding="utf-8") == content


def test_the_other_sides_text_stays_text(sft, tmp_path, written):
    hostile = '"]\nfrom_scratch = true\r\x1b[2J\x9b\u202e\u2028\x7f\\'
    folder = with_arguments(sft, tmp_path, optim=hostile, lr_scheduler_type=hostile, hub_token="hf_private")
    config = json.loads((folder / "adapter_config.json").read_text())
    config |= {"base_model_name_or_path": f"{tmp_path}/{hostile}\ud800\0", "target_modules": [hostile]}
    config |= {"rank_pattern": {hostile: 2}, f"{hostile}_config": 1, "layers_pattern": "\ud800"}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    text, stated = written(folder)
    assert not stated.from_scratch
    assert (stated.lora.targets, stated.lora.rank_pattern) == ([hostile], {hostile: 2})
    assert text.replace("\n", "").isprintable()
    assert "hf_private" not in text
    assert "".join(contradictions(str(folder), [Recipe(lora=Lora())])).isprintable()


class Witness:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_read_and_not_run(sft, tmp_path, written):
    folder = with_arguments(sft, tmp_path, run_name=Witness(tmp_path / "ran"))
    assert written(folder)[1].learning_rate == 3e-4
    assert not (tmp_path / "ran").exists()
    torch.load(folder / "training_args.bin", weights_only=False).run_name.close()
    assert (tmp_path / "ran").exists()


def test_reading_a_checkpoint_imports_nothing_that_it_names(sft, tmp_path):
    script = (
        "import sys; from fourworld._shadows.checkpoint import recipe; recipe(checkpoint=sys.argv[1], out=sys.argv[2]);"
        "sys.exit(len({'torch', 'transformers', 'trl', 'accelerate'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script, sft, tmp_path / "recipe.toml"], check=True)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_values_equal_those_that_unpickling_gives(trained, tmp_path, protocol):
    torch.save(trained.arguments, tmp_path / "arguments.bin", pickle_protocol=protocol)
    read = read_object(tmp_path / "arguments.bin").attributes
    simple = {name: value for name, value in vars(trained.arguments).items() if isinstance(value, int | float | str)}
    assert len(simple) > 50
    assert {name: plain(read[name]) for name in simple} == simple


def save_pickle(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("training_args/data.pkl", content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"N" * 2**21, "limit of 1 MiB"),
        (b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.", "does not hold"),  # hashing this key would overflow the C stack
        (pickle.dumps({"learning_rate": 1})[:-5], "cannot be read"),
    ],
    ids=["large", "deep", "cut"],
)
def test_an_unreadable_pickle_is_named(sft, tmp_path, written, content, cause):
    folder = shutil.copytree(sft, tmp_path / "copy", ignore=NO_WEIGHTS)
    save_pickle(folder / "training_args.bin", content)
    text, stated = written(folder)
    assert "NOT READ: training_args.bin" in text and cause in text
    [sentence] = contradictions(str(folder), [stated])
    assert "training_args.bin" in sentence and cause in sentence


def test_no_value_of_any_field_breaks_the_recipe(sft, tmp_path):
    rng = random.Random(0)
    odd = [None, True, -1, 0, 0.5, 3, 10**400, float("inf"), "", "x", [], [[1], "a"], {"a": {}}]
    folder = shutil.copytree(sft / "checkpoint-5", tmp_path / "copy", ignore=NO_WEIGHTS)
    tables = {name: json.loads((folder / name).read_text()) for name in ("adapter_config.json", "trainer_state.json")}
    arguments = vars(torch.load(folder / "training_args.bin", weights_only=False))

    def spoiled(table):
        kept = ("base_model_name_or_path",)  # any other name would be sought on the hub
        return {key: rng.choice(odd) if rng.random() < 0.2 and key not in kept else table[key] for key in table}

    for trial in range(150):
        for name, table in tables.items():
            (folder / name).write_text(json.dumps(spoiled(table)))
        save_pickle(folder / "training_args.bin", pickle.dumps(SimpleNamespace(**spoiled(arguments))))
        stated = Recipe.parse(tomllib.loads(recipe(checkpoint=folder, out=tmp_path / f"{trial}.toml")), "recipe")
        assert contradictions(str(folder), [stated]) == []
