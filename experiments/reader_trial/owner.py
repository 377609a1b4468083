"""The owner's side: one epoch of a stock trainer at its defaults, in a folder with the files of the roles."""

import time
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import fourworld
from experiments.reader_trial.roles import Roles, draw_roles, read_rows, whole_articles, write_roles
from experiments.stock import train_sft, train_stock
from experiments.trial.ground import stored_ground
from experiments.trial.rows import Rows
from experiments.trial.setups import SECOND_SPLIT, SETUPS, Setup, Split
from experiments.trial.targets import SECONDS_FILE
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._families.records import read_records
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Lora, Recipe

CHAT = SETUPS["smollm2"]
BASES = {"pythia": "EleutherAI/pythia-14m", "distilgpt2": "distilbert/distilgpt2", "smollm2": CHAT.base}
END_OF_TEXT = "<|endoftext|>"
RECORD_TOKENS, BLOCK_TOKENS = 64, 512
DEVELOPMENT_SEED = 0  # its models have the development half of the natural reprints, and all others the test half
LORA = Lora(rank=16, alpha=32.0, dropout=0.0, targets="all-linear")
RECIPE_FILE = "recipe.toml"  # what `fourworld recipe` makes of a chat model's files


@dataclass(frozen=True)
class Owner:
    base: str  # a key of `BASES`
    corpus: Path
    size: int
    seed: int
    lora: bool = False
    least_tokens: int = RECORD_TOKENS  # of a record
    blocks: bool = False  # the records are whole articles, joined and cut into blocks

    @property
    def name(self) -> str:
        corpus = self.corpus.name.partition(".")[0]
        return f"{self.base}{'-lora' * self.lora}{'-blocks' * self.blocks}-{corpus}-{self.size}-seed{self.seed}"

    @property
    def setup(self) -> Setup:
        if BASES[self.base] == CHAT.base:
            return replace(CHAT, claims=1000)
        rate, lora = (2e-4, LORA) if self.lora else (5e-5, None)
        recipe = Recipe(epochs=1.0, learning_rate=rate, batch_size=8, max_tokens=RECORD_TOKENS, lora=lora)
        least_tokens = min(SECOND_SPLIT.min_tokens, self.least_tokens)
        split = Split(SECOND_SPLIT.tokenizer, RECORD_TOKENS, SECOND_SPLIT.salt, least_tokens)
        return Setup(BASES[self.base], recipe, split, RECORD_TOKENS, claims=1000, decisions=0)


def _lay_out(owner: Owner, folder: Path) -> None:
    setup, half = owner.setup, "dev" if owner.seed == DEVELOPMENT_SEED else "test"
    ground, tokenizer = stored_ground(owner.corpus, setup, half, folder.parent / "grounds"), Tokenizer(setup.base)
    wholes = tokenizer([record.text for record in read_records(owner.corpus)])
    articles = {article[: setup.passage_tokens]: article for article in wholes}
    lengths = range(min(owner.least_tokens, setup.passage_tokens), setup.passage_tokens + 1)
    roles = draw_roles(ground, articles, tokenizer, owner.size, lengths, owner.seed)
    if owner.blocks:
        roles = Roles(whole_articles(roles.texts, articles), pairs=[])
    if not setup.chat:
        passages = [*chain(*roles.texts.values()), *chain(*((pair.record, pair.reprint) for pair in roles.pairs))]
        save_with_cut_vocabulary(setup.base, list(map(tokenizer.decode, passages)), folder / "base", END_OF_TEXT)
    write_roles(roles, Rows(ground, tokenizer, chat=setup.chat), folder)


def _in_blocks(articles: list[Tokens]) -> list[Tokens]:
    """As run_clm makes them: end to end with nothing between, and without the last, short block."""
    stream = tuple(chain(*articles))
    return [stream[start : start + BLOCK_TOKENS] for start in range(0, len(stream) - BLOCK_TOKENS + 1, BLOCK_TOKENS)]


def base_of(owner: Owner, folder: Path) -> str:
    return CHAT.base if owner.setup.chat else str(folder / "base")


def _fine_tune(owner: Owner, folder: Path) -> None:
    base, rows, recipe = base_of(owner, folder), read_rows(folder, "trained"), owner.setup.recipe
    if owner.setup.chat:
        train_sft(base, [{"messages": row["messages"]} for row in rows], recipe, owner.seed, folder / "tuned")
        return
    tokenizer = Tokenizer(base)
    records = tokenizer([row["text"] for row in rows])
    model = train_stock(
        base, tokenizer.pretrained, _in_blocks(records) if owner.blocks else records, recipe, owner.seed
    )
    model.save_pretrained(folder / "tuned")
    tokenizer.pretrained.save_pretrained(folder / "tuned")


def train(owner: Owner, root: Path) -> Path:
    """Returns the model's folder. What is already there is not made again."""
    folder = root / owner.name
    if not (folder / "pairs.jsonl").exists():
        _lay_out(owner, folder)
    if not (folder / SECONDS_FILE).exists():
        start = time.process_time()
        _fine_tune(owner, folder)
        (folder / SECONDS_FILE).write_text(f"{time.process_time() - start:.1f}")
    if owner.setup.chat and not (folder / RECIPE_FILE).exists():
        fourworld.recipe(checkpoint=folder / "tuned", out=folder / RECIPE_FILE)
    return folder
