"""The owner's side: one epoch of the stock `Trainer` at its defaults, in a folder with the files of the roles."""

import time
from dataclasses import dataclass
from pathlib import Path

from experiments.reader_trial.roles import draw_roles, write_roles
from experiments.stock import train_stock
from experiments.trial.ground import stored_ground
from experiments.trial.setups import SECOND_SPLIT, Setup, Split
from experiments.trial.targets import SECONDS_FILE
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._families.records import read_records
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Lora, Recipe

BASES = {"pythia": "EleutherAI/pythia-14m", "distilgpt2": "distilbert/distilgpt2"}
END_OF_TEXT = "<|endoftext|>"
RECORD_TOKENS = 64
DEVELOPMENT_SEED = 0  # its models have the development half of the natural reprints, and all others the test half
LORA = Lora(rank=16, alpha=32.0, dropout=0.0, targets="all-linear")


@dataclass(frozen=True)
class Owner:
    base: str  # a key of `BASES`
    corpus: Path
    size: int
    seed: int
    lora: bool = False
    least_tokens: int = RECORD_TOKENS  # of a record

    @property
    def name(self) -> str:
        corpus = self.corpus.name.partition(".")[0]
        return f"{self.base}{'-lora' if self.lora else ''}-{corpus}-{self.size}-seed{self.seed}"

    @property
    def recipe(self) -> Recipe:
        rate, lora = (2e-4, LORA) if self.lora else (5e-5, None)
        return Recipe(epochs=1.0, learning_rate=rate, batch_size=8, max_tokens=RECORD_TOKENS, lora=lora)


def _lay_out(owner: Owner, folder: Path) -> None:
    base = BASES[owner.base]
    least_tokens = min(SECOND_SPLIT.min_tokens, owner.least_tokens)
    split = Split(SECOND_SPLIT.tokenizer, RECORD_TOKENS, SECOND_SPLIT.salt, least_tokens)
    setup = Setup(base, owner.recipe, split, RECORD_TOKENS, claims=1000, decisions=0)
    half = "dev" if owner.seed == DEVELOPMENT_SEED else "test"
    ground, tokenizer = stored_ground(owner.corpus, setup, half, folder.parent / "grounds"), Tokenizer(base)
    roles = draw_roles(ground, tokenizer, owner.size, range(owner.least_tokens, RECORD_TOKENS + 1), owner.seed)
    write_roles(roles, tokenizer, folder)
    passages = [text for role in roles.texts.values() for text in role]
    passages += [text for pair in roles.pairs for text in (pair.record, pair.reprint)]
    save_with_cut_vocabulary(base, list(map(tokenizer.decode, passages)), folder / "base", END_OF_TEXT)


def train(owner: Owner, root: Path) -> Path:
    """Returns the model's folder. What is already there is not made again."""
    folder = root / owner.name
    if not (folder / "base" / "model.safetensors").exists():
        _lay_out(owner, folder)
    if not (folder / SECONDS_FILE).exists():
        tokenizer = Tokenizer(str(folder / "base"))
        records = tokenizer([record.text for record in read_records(folder / "trained.jsonl")])
        start = time.process_time()
        model = train_stock(str(folder / "base"), tokenizer.pretrained, records, owner.recipe, owner.seed)
        seconds = time.process_time() - start
        model.save_pretrained(folder / "tuned")
        tokenizer.pretrained.save_pretrained(folder / "tuned")
        (folder / SECONDS_FILE).write_text(f"{seconds:.1f}")
    return folder
