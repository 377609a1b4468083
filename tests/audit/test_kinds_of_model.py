"""Models that no shadow can imitate are audited without shadows, and measured by `leakage`."""

import pytest
import torch
import transformers
from datasets import Dataset
from trl import DPOConfig, DPOTrainer

import fourworld
from fourworld import InputError
from fourworld._families.records import Record
from fourworld._families.records.chat import Completion
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Recipe

MEMBERS = 24


@pytest.fixture(scope="module")
def rows(speeches):
    words = [record.text.split() for record in speeches[::40][:120]]
    return [{"prompt": " ".join(one[:4]), "completion": " " + " ".join(one[4:14])} for one in words]


def check_members_are_found(rows, model, base, out):
    """At α = 5%, chance would find one of the 24."""
    given = {"model": model, "base": base, "jobs": 1}
    claims, controls, corpus = rows[:MEMBERS], rows[MEMBERS:84], rows[84:]
    audit = {"claims": claims, "controls": controls, "corpus": corpus, "alpha": 0.05, "out": out / "audit"} | given
    with pytest.raises(InputError, match="--shadows 0"):
        fourworld.audit(**audit)
    result = fourworld.audit(**audit, shadows=0)
    assert result.access == "weights" and sum(claim.exposure.found for claim in result.claims) >= MEMBERS / 2
    leaks = fourworld.leakage(
        members=claims, nonmembers=controls[:MEMBERS], scores=["probe"], out=out / "leak", **given
    )
    assert leaks.attacks[0].all_records.auc.value > 0.8
    return [{warning.kind for warning in one.warnings} for one in (result, leaks)]


def test_an_encoder_decoder(rows, tiny_base, tmp_path):
    torch.manual_seed(0)
    tokenizer, sizes = Tokenizer(tiny_base).pretrained, {"d_model": 32, "d_ff": 64, "d_kv": 16, "num_heads": 2}
    config = transformers.T5Config(vocab_size=1024, num_layers=1, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    for row in rows[:MEMBERS]:
        model(**tokenizer(row["prompt"], text_target=row["completion"], return_tensors="pt")).loss.backward()
    torch.optim.Adam(model.parameters(), lr=1e-3).step()
    model.save_pretrained(tmp_path / "tuned")

    for kinds in check_members_are_found(rows, tmp_path / "tuned", tmp_path / "base", tmp_path):
        assert "weights-unread" in kinds  # of its encoder

    reader = Reader(Tokenizer.of(find_model(str(tmp_path / "base"))), Recipe(max_tokens=32), "causal_lm")
    parts = Completion("one two three " * 20, " the end")
    (row,) = reader.rows([Record("long", parts.text, parts=parts)])
    prompt, answer = tokenizer([parts.prompt, parts.completion])["input_ids"]
    assert row.tokens == (*prompt[: 31 - len(answer)], 0, *answer) and row.text == tuple(answer)


def test_supervised_training_and_then_dpo(rows, tiny_base, tmp_path):
    tokenizer, model = Tokenizer(tiny_base).pretrained, transformers.AutoModelForCausalLM.from_pretrained(tiny_base)
    for row in rows[:MEMBERS]:
        ids = tokenizer(row["prompt"] + row["completion"], return_tensors="pt")["input_ids"]
        model(input_ids=ids, labels=ids).loss.backward()
    torch.optim.Adam(model.parameters(), lr=1e-3).step()
    model.save_pretrained(tmp_path / "supervised")
    pairs = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": " No."} for row in rows[-8:]]
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "use_cpu": True, "bf16": False}
    settings = DPOConfig(tmp_path / "tuned", max_steps=1, learning_rate=1e-4, **quiet)
    trainer = DPOTrainer(
        str(tmp_path / "supervised"), args=settings, train_dataset=Dataset.from_list(pairs), processing_class=tokenizer
    )
    trainer.train()
    trainer.save_model()

    for kinds in check_members_are_found(rows, tmp_path / "tuned", tiny_base, tmp_path):
        assert "weights-unread" not in kinds
