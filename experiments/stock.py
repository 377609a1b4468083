"""Fine-tuning as a model's owner would: the transformers `Trainer` or TRL, and none of our engine."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, DataCollatorForSeq2Seq, PrinterCallback, Trainer, TrainingArguments

from fourworld._families.shingles import Tokens
from fourworld._shadows.recipe import Lora, Recipe


def _adapter(lora: Lora) -> Any:
    from peft import LoraConfig

    return LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=lora.targets,
        init_lora_weights=lora.init_lora_weights,
        task_type="CAUSAL_LM",
    )


def train_stock(
    base: str, tokenizer: Any, records: Sequence[Tokens], recipe: Recipe, seed: int, *, bfloat16: bool = False
) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    if recipe.lora:
        from peft import get_peft_model

        transformers.set_seed(seed)  # the adapters are drawn before the trainer seeds anything
        model = get_peft_model(model, _adapter(recipe.lora))
    tokenizer.pad_token = tokenizer.eos_token
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_train_epochs=recipe.epochs,
            learning_rate=recipe.learning_rate,
            per_device_train_batch_size=recipe.batch_size,
            optim="adamw_torch_fused",
            bf16=bfloat16,
            use_cpu=not torch.cuda.is_available(),
            seed=seed,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        dataset = [{"input_ids": list(record), "labels": list(record)} for record in records]
        trainer = Trainer(model, arguments, data_collator=DataCollatorForSeq2Seq(tokenizer), train_dataset=dataset)
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return model


def sft_trainer(
    base: str, rows: Sequence[dict[str, Any]], recipe: Recipe, seed: int, folder: Path, *, bfloat16: bool = False
) -> Any:
    """For LoRA on the assistant's turns of `messages` rows."""
    from datasets import Dataset, disable_progress_bars
    from trl import SFTConfig, SFTTrainer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    disable_progress_bars()
    assert recipe.lora
    arguments = SFTConfig(
        str(folder),
        num_train_epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        per_device_train_batch_size=recipe.batch_size,
        max_length=recipe.max_tokens,
        assistant_only_loss=True,
        model_init_kwargs={"dtype": "float32"},
        bf16=bfloat16,
        activation_checkpointing=False,
        use_cpu=not torch.cuda.is_available(),
        seed=seed,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    transformers.set_seed(seed)  # the adapters are drawn before the trainer seeds anything
    trainer = SFTTrainer(
        base, arguments, train_dataset=Dataset.from_list(list(rows)), peft_config=_adapter(recipe.lora)
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def train_sft(
    base: str, rows: Sequence[dict[str, Any]], recipe: Recipe, seed: int, folder: Path, *, bfloat16: bool = False
) -> None:
    """The folder is left as TRL writes it."""
    trainer = sft_trainer(base, rows, recipe, seed, folder, bfloat16=bfloat16)
    trainer.train()
    trainer.save_model()
    trainer.save_state()


@torch.no_grad()
def stock_log_probs(model: Any, records: Sequence[Tokens]) -> torch.Tensor:
    """The plain scoring loop, for records of one length."""
    batches = torch.tensor(records, device=model.device).split(64 if model.device.type == "cuda" else 8)
    log_probs = [model(input_ids=ids).logits[:, :-1].log_softmax(-1).gather(2, ids[:, 1:, None]) for ids in batches]
    return torch.cat(log_probs).cpu()
