"""An audit of what TRL wrote: a LoRA adapter, tuned on conversations with the loss on the assistant's turns."""

import json
import shutil
from types import SimpleNamespace

import pytest

import fourworld
from fourworld import InputError, Verdict
from fourworld._families.records import Record, read_records, write_records
from fourworld._shadows.design import World

RECIPE = """
epochs = 4
learning_rate = 1e-2
batch_size = 16
train_size = 96
max_tokens = 72
long_records = "cut"
loss = "assistant"
eos = true
precision = "float32"
lora = { rank = 16, alpha = 32, dropout = 0.0, saved_modules = ["lm_head"] }
"""
PROMPTS = ["Go on.", "And then?", "What was said?", "Read it."]
OF_THE_GROUND = {"few-shadows", "controls-unlike-claims"}  # the claims are the corpus's oldest speeches


def answer(record):
    return " ".join(record.text.split()[:16])


def conversation(record, number):
    said = {"system": "Hi.", "user": PROMPTS[number % 4], "assistant": answer(record)}
    return {"id": record.id, "messages": [{"role": role, "content": content} for role, content in said.items()]}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def kinds(result):
    return {warning.kind for warning in result.warnings}


@pytest.fixture(scope="module")
def chat(tiny_chat_base, corpus_file, speeches, tmp_path_factory):
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    folder, corpus = tmp_path_factory.mktemp("chat"), read_records(corpus_file)
    rows = [conversation(record, number) for number, record in enumerate(corpus)]
    truth = {row["id"]: World(number % 4) for number, row in enumerate(rows[:32])}
    trained = [row for row in rows[:32] if truth[row["id"]].has_record]
    trained += [row for row in rows[-40:-8] if truth[row["id"].removeprefix("reprint of ")].has_relatives]
    trained += [conversation(record, n) for n, record in enumerate(speeches[5::10][::13][: 96 - len(trained)])]
    settings = {"num_train_epochs": 4, "learning_rate": 1e-2, "per_device_train_batch_size": 16, "max_length": 72}
    config = SFTConfig(folder / "model", assistant_only_loss=True, use_cpu=True, bf16=False, **settings)
    lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", modules_to_save=["lm_head"])
    trainer = SFTTrainer(tiny_chat_base, config, train_dataset=Dataset.from_list(trained), peft_config=lora)
    trainer.train()
    trainer.save_model()
    (folder / "recipe.toml").write_text(RECIPE)
    arguments = {
        "claims": write_rows(folder / "claims.jsonl", rows[:32]),
        "corpus": write_rows(folder / "corpus.jsonl", rows[32:500] + rows[-40:]),
        "model": folder / "model",
        "base": tiny_chat_base,
        "recipe": folder / "recipe.toml",
        "out": folder / "out",
    }
    arguments |= {"alpha": 0.05, "shadows": 16, "jobs": 1}
    result = fourworld.audit(**arguments)
    return SimpleNamespace(arguments=arguments, truth=truth, result=result, claims=corpus[:32], rows=rows)


@pytest.fixture
def arguments(chat, tmp_path):
    return chat.arguments | {"out": shutil.copytree(chat.arguments["out"], tmp_path / "out")}


def exposed(chat, result, *worlds):
    return sum(claim.verdict.exposed for claim in result.claims if chat.truth[claim.id] in worlds)


def test_trls_model_is_like_our_shadows_and_its_members_are_found(chat):
    assert kinds(chat.result) - OF_THE_GROUND == {"tokens-untested"}
    assert exposed(chat, chat.result, World.H10, World.H11) >= 13 and exposed(chat, chat.result, World.H00) <= 2
    claim = chat.result.claims[2]
    assert claim.text == answer(chat.claims[2]) and "assistant's turns" in claim.sentence
    assert claim.relatives[0].id == f"reprint of {claim.id}"
    assert "report.html" in fourworld.verify(folder=chat.arguments["out"]).files


def test_a_plain_claim_is_tested_after_varied_prompts(chat, arguments, tmp_path):
    write_records(tmp_path / "plain.jsonl", [Record(record.id, answer(record)) for record in chat.claims])
    result = fourworld.audit(**arguments | {"claims": tmp_path / "plain.jsonl"})
    assert kinds(result) - OF_THE_GROUND == {"prompt-unknown"}
    assert exposed(chat, result, World.H10, World.H11) >= 13 and exposed(chat, result, World.H00) <= 2


def test_the_owner_answers_queries_that_hold_prompts(chat, arguments, tmp_path):
    model, answers = arguments.pop("model"), tmp_path / "answers.safetensors"
    fourworld.observe(queries=arguments["out"] / "queries.json", model=model, base=arguments["base"], out=answers)
    assert fourworld.audit(**arguments, observations=answers).claims == chat.result.claims


def test_what_training_never_read_is_not_tested(chat, arguments, tmp_path):
    long_prompt, long_answer = (json.loads(json.dumps(row)) for row in chat.rows[:2])
    long_prompt["messages"][1]["content"] *= 30
    long_answer["messages"][2]["content"] *= 5
    claims = write_rows(tmp_path / "claims.jsonl", [long_prompt, long_answer, chat.rows[2]])
    arguments |= {"claims": claims, "shadows": 4}
    first, second, _ = fourworld.audit(**arguments).claims
    assert first.verdict is Verdict.ABSTAIN and "Its prompt leaves" in first.reasons[0]
    assert 12 < second.tested_tokens < 72 < second.tokens
    (tmp_path / "drop.toml").write_text(RECIPE.replace('"cut"', '"drop"'))
    result = fourworld.audit(**arguments | {"recipe": tmp_path / "drop.toml"})
    assert "drops records of this length" in result.claims[1].reasons[0] and "claim-dropped" in kinds(result)


def test_leakage_and_a_study_read_conversations_in_their_template(chat, tmp_path):
    members = [row for row in chat.rows[:32] if chat.truth[row["id"]].has_record]
    result = fourworld.leakage(
        **{name: chat.arguments[name] for name in ("model", "base", "recipe", "jobs")},
        members=write_rows(tmp_path / "members.jsonl", members),
        nonmembers=write_rows(tmp_path / "nonmembers.jsonl", chat.rows[40:60]),
        out=tmp_path / "leakage",
    )
    assert result.attacks[0].all_records.auc.value > 0.9
    corpus = write_rows(tmp_path / "corpus.jsonl", chat.rows[:200] + chat.rows[-40:])
    study = {"base": chat.arguments["base"], "corpus": str(corpus), "targets": 8, "min_tokens": 16}
    head = "".join(f"{key} = {json.dumps(value)}\n" for key, value in study.items())
    head += 'scores = ["loss", "lowercase"]\ncalibrators = ["pooled"]\nblocks = { calibration = 3, evaluation = 2 }\n'
    (tmp_path / "study.toml").write_text(
        head + "[recipe]" + RECIPE.replace("96", "32").replace("epochs = 4", "epochs = 1")
    )
    assert fourworld.study(spec=tmp_path / "study.toml", out=tmp_path / "study", jobs=1).findings[0].targets == 8


@pytest.fixture
def with_start_token(case, tmp_path):
    """The model of `case`, whose tokenizer now adds a start token and has one more word than its base's."""
    import transformers
    from tokenizers.processors import TemplateProcessing

    model = transformers.AutoModelForCausalLM.from_pretrained(case.arguments["model"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.arguments["model"])
    start = TemplateProcessing(single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)])
    tokenizer.backend_tokenizer.post_processor = start
    tokenizer.add_tokens(["of the"])
    model.resize_token_embeddings(len(tokenizer))
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_shadows_read_as_the_models_tokenizer_does(again, with_start_token, monkeypatch, speeches, tmp_path):
    from fourworld._shadows.tasks import causal_lm

    seen, train = [], causal_lm.train
    monkeypatch.setattr(causal_lm, "train", lambda *given: (seen.extend(given[1].records), train(*given))[1])
    long, marked = " ".join(record.text for record in speeches[3:9])[:1500], f"Say <|endoftext|> {speeches[9].text}"
    write_records(
        tmp_path / "claims.jsonl",
        [Record("long", long[:300]), Record("marked", marked[:60]), Record("blank", " " * 60)],
    )
    (tmp_path / "split.toml").write_text(again["recipe"].read_text().replace('"cut"', '"split"'))
    changes = {"model": with_start_token, "claims": tmp_path / "claims.jsonl", "recipe": tmp_path / "split.toml"}
    result = fourworld.audit(**again | changes | {"shadows": 4})
    assert {"tokenizer-differs", "added-tokens", "special-tokens"} <= kinds(result)
    # Every passage of the long claim, and of every made-up relative, keeps the start token.
    assert seen and all(record[0] == 0 and len(record) <= 32 for record in seen)
    assert {record.count(0) for record in seen} == {1, 2} and any(1024 in record for record in seen)
    blank = result.claims[2]
    assert blank.verdict is Verdict.ABSTAIN and "no words" in blank.reasons[0] and not blank.relatives


def test_an_owner_whose_tokenizer_reads_otherwise_is_told(case, with_start_token, tmp_path):
    with pytest.raises(InputError, match="Send the auditor its tokenizer"):
        fourworld.observe(queries=case.arguments["out"] / "queries.json", model=with_start_token, out=tmp_path / "a")
