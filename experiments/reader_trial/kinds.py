"""What rounding, other kinds of adapter and DPO leave of the trace. Each is made from a finished trial's folder."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from datasets import Dataset
from scipy.stats import mannwhitneyu
from trl import DPOConfig, DPOTrainer

import fourworld
from experiments.blind_trial import RESULTS, record
from experiments.reader_trial.owner import LORA
from experiments.reader_trial.roles import read_rows
from experiments.stock import train_stock
from fourworld._families.records import read_records
from fourworld._shadows.models.hub import split_name
from fourworld._shadows.models.source import find_base
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

ADAPTER_RECORDS, PREFERENCE_PAIRS, PROMPT_WORDS = 600, 200, 10
DPO_SETTINGS: dict[str, Any] = {"num_train_epochs": 1, "use_cpu": True, "bf16": False, "report_to": "none"}


def _texts(trial: Path, role: str) -> list[str]:
    return [one.text for one in read_records(trial / f"{role}.jsonl")]


def _rounded(kind: str, trial: Path, out: Path) -> None:
    """Every matrix goes through llama.cpp's quantiser and back."""
    model, form = transformers.AutoModelForCausalLM.from_pretrained(trial / "tuned"), gguf.GGMLQuantizationType[kind]
    for weight in model.parameters():
        if weight.ndim == 2:
            weight.data = torch.tensor(gguf.dequantize(gguf.quantize(weight.detach().numpy(), form), form))
    model.save_pretrained(out)


def _adapted(trial: Path, out: Path, *, start: Any = True, rounding: str = "") -> None:
    texts = list(dict.fromkeys(_texts(trial, "members") + _texts(trial, "trained")))[:ADAPTER_RECORDS]
    base, lora = find_base(f"{trial / 'base'}{rounding}"), LORA.model_copy(update={"init_lora_weights": start})
    tokenizer, recipe = Tokenizer.of(base), Recipe(epochs=1.0, learning_rate=2e-4, lora=lora)
    model = train_stock(str(base.folder), tokenizer.pretrained, tokenizer(texts), recipe, 0)
    model.peft_config["default"].base_model_name_or_path = str(trial / "base")
    model.save_pretrained(out)


def _preferred(trial: Path, out: Path) -> None:
    """DPO at TRL's defaults, on texts that the audit does not use. It prefers a text to its own words in reverse."""
    pairs = []
    for text in _texts(trial, "reference")[-PREFERENCE_PAIRS:]:
        prompt, words = text.split()[:PROMPT_WORDS], ["", *text.split()[PROMPT_WORDS:]]
        rejected = ["", *reversed(words[1:])]
        pairs.append({"prompt": " ".join(prompt), "chosen": " ".join(words), "rejected": " ".join(rejected)})
    trainer = DPOTrainer(
        str(trial / "tuned"), args=DPOConfig(str(out), **DPO_SETTINGS), train_dataset=Dataset.from_list(pairs)
    )
    trainer.train()
    trainer.save_model()


KINDS: dict[str, Callable[[Path, Path], None]] = {
    **{kind: partial(_rounded, kind) for kind in ("F32", "Q8_0", "Q4_0")},
    "dpo": _preferred,
    "lora": _adapted,
    "pissa": partial(_adapted, start="pissa"),
    "olora": partial(_adapted, start="olora"),
    "qlora": partial(_adapted, rounding=":nf4"),
}


def made(kind: str, trial: Path, root: Path) -> Path:
    """The model's folder."""
    folder = root / f"{trial.name}-{kind}" / "tuned"
    if not (folder / "tokenizer.json").exists():
        KINDS[kind](trial, folder)
        transformers.AutoTokenizer.from_pretrained(trial / "base").save_pretrained(folder)
    return folder


def _audited(model: Path, base: str, trial: Path, count: int) -> dict[str, Any]:
    sizes = {"members": count, "outsiders": count, "controls": count * 4 // 3 - 1, "reference": 2 * count}
    rows = {role: read_rows(trial, role)[:size] for role, size in sizes.items()}
    result = fourworld.audit(
        claims=rows["members"] + rows["outsiders"],
        controls=rows["controls"],
        corpus=rows["reference"],
        model=model,
        base=base,
        out=model.parent / f"audit{split_name(base).rounding}",
        shadows=0,
        alpha=0.05,
        jobs=1,
    )
    members, outsiders = np.split(np.array([claim.exposure.p_value or 1 for claim in result.claims]), 2)
    figures = {
        "claims of each side": len(members),
        "auc": round(1 - mannwhitneyu(members, outsiders)[0] / len(members) ** 2, 3),
    }
    for alpha in (0.05, 0.01):
        figures |= {
            f"members at {alpha}": (members <= alpha).sum(),
            f"outsiders at {alpha}": (outsiders <= alpha).sum(),
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", type=Path, help="the folder of a full fine-tune that `reader_trial` made")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--members", type=int, default=150, help="among the claims; the other roles grow with it")
    parser.add_argument("--base-suffix", default="", help="such as :nf4")
    parser.add_argument("--out", type=Path, default=Path("runs/kinds"))
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        model = made(kind, arguments.trial, arguments.out)
        name, base = (f"{start}{arguments.base_suffix}" for start in (model.parent.name, arguments.trial / "base"))
        figures = {"condition": name} | _audited(model, base, arguments.trial, arguments.members)
        print(*(f"{key}: {value}" for key, value in figures.items()), sep=", ", flush=True)
        record(RESULTS / "trial_kinds.csv", name, [figures])


if __name__ == "__main__":
    main()
