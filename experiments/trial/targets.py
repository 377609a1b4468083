"""The target models, and the secret world of each claim in each."""

from dataclasses import dataclass
from pathlib import Path

from experiments.trial.ground import Ground
from families.shingles import Tokens
from shadows.design import BLOCK_SHADOWS, World, digest, generator
from shadows.models.tokenizer import Tokenizer
from shadows.recipe import Recipe

BASE = "EleutherAI/pythia-14m"
RECIPE = Recipe(epochs=2.0, learning_rate=3e-4, batch_size=8, max_tokens=64, train_size=160)

# What each kind of model changes in the stated recipe. A model of any kind but the first four holds one sibling.
KINDS: dict[str, dict[str, float]] = {
    "repeated": {},
    "several": {},
    "pair": {},
    "packed": {},
    "natural": {},
    "epochs×2": {"epochs": 2 * RECIPE.epochs},
    "epochs÷2": {"epochs": RECIPE.epochs / 2},
    "rate×2": {"learning_rate": 2 * RECIPE.learning_rate},
    "rate÷2": {"learning_rate": RECIPE.learning_rate / 2},
    "rate×1.25": {"learning_rate": 1.25 * RECIPE.learning_rate},
    "rate÷1.25": {"learning_rate": RECIPE.learning_rate / 1.25},
}
CROWDED = ("repeated", "several")  # four siblings of every claim would not fit, so each model takes half of the claims


@dataclass(frozen=True)
class TargetModel:
    kind: str
    worlds: dict[str, World]  # by claim
    records: tuple[Tokens, ...]
    seed: int

    def folder(self, root: Path) -> Path:
        return root / digest(self.kind, self.records, self.seed)[:16]


def design_model(ground: Ground, kind: str, number: int, end_of_text: int) -> TargetModel:
    """In four models of one kind in a row, each claim has each world once."""
    block, position = divmod(number, BLOCK_SHADOWS)
    worlds, records = {}, []
    for family in ground.families[block % 2 :: 2] if kind in CROWDED else ground.families:
        secret = generator(1, "secret", kind, block, family.record).permutation(BLOCK_SHADOWS)
        world = worlds[family.id] = World(secret[position])
        extra = {"repeated": (family.sibling,) * 3, "several": family.others, "pair": family.others[:1]}.get(kind, ())
        records += [family.record] * world.has_record + [family.sibling, *extra] * world.has_relatives
    rng = generator(1, "background", kind, number, ground.families[0].record)
    records += [ground.owner[i] for i in rng.choice(len(ground.owner), RECIPE.train_size - len(records), replace=False)]
    if kind == "packed":
        stream = [token for index in rng.permutation(len(records)) for token in (*records[index], end_of_text)]
        size = RECIPE.max_tokens
        records = [tuple(stream[start : start + size]) for start in range(0, len(stream) - size + 1, size)]
    return TargetModel(kind, worlds, tuple(records), int(rng.integers(2**31)))


def train_model(target: TargetModel, root: Path) -> None:
    from experiments.stock import train_stock

    folder = target.folder(root)
    if not folder.exists():
        tokenizer = Tokenizer(BASE).pretrained
        model = train_stock(BASE, tokenizer, target.records, RECIPE.model_copy(update=KINDS[target.kind]), target.seed)
        partial = folder.with_suffix(".partial")
        model.save_pretrained(partial)
        tokenizer.save_pretrained(partial)
        partial.rename(folder)
