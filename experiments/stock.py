"""Fine-tuning as a model's owner would: the transformers `Trainer`, and none of our engine."""

import tempfile
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, DataCollatorForSeq2Seq, PrinterCallback, Trainer, TrainingArguments

from families.shingles import Tokens
from shadows.recipe import Recipe


def train_stock(
    base: str, tokenizer: Any, records: Sequence[Tokens], recipe: Recipe, seed: int, *, bfloat16: bool = False
) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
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


@torch.no_grad()
def stock_log_probs(model: Any, records: Sequence[Tokens]) -> torch.Tensor:
    """The plain scoring loop, for records of one length."""
    batches = torch.tensor(records, device=model.device).split(64 if model.device.type == "cuda" else 8)
    found = [model(input_ids=own).logits[:, :-1].log_softmax(-1).gather(2, own[:, 1:, None]) for own in batches]
    return torch.cat(found).cpu()
