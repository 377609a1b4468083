"""The grounds on which the trial runs: each is a base model, a way to fine-tune it, and a split of the families."""

from dataclasses import dataclass, replace

from fourworld._shadows.recipe import Lora, Recipe
from fourworld._shadows.store import DEFAULT_WEIGHTS_GB

ALPHA = 0.05  # at which every trial is counted


@dataclass(frozen=True)
class Split:
    """How families are found and divided. Grounds that share a split share its halves."""

    tokenizer: str
    max_tokens: int
    salt: tuple[str, ...] = ()  # goes into the hash that divides the families
    min_tokens: int = 48


@dataclass(frozen=True)
class Setup:
    base: str
    recipe: Recipe  # what the owner says that it did
    split: Split
    passage_tokens: int
    claims: int
    decisions: int  # the least number in each world
    chat: bool = False  # each passage is an assistant's answer, and TRL trains on it
    keep_weights_gb: float = DEFAULT_WEIGHTS_GB
    outputs_only: bool = False
    alpha: float = ALPHA  # of the audits
    mixed_precision: bool = True  # the owner trains in bfloat16, where the hardware has it


FIRST_GROUND = "pythia"
SECOND_SPLIT = Split("distilbert/distilgpt2", 64, ("second ground",))

# All but the first training set are the smallest in which the audit puts all the claims into one group of shadows.
SETUPS = {
    FIRST_GROUND: Setup(
        base="EleutherAI/pythia-14m",
        recipe=Recipe(epochs=2.0, learning_rate=3e-4, batch_size=8, max_tokens=64, train_size=160),
        split=Split("EleutherAI/pythia-14m", 64),
        passage_tokens=64,
        claims=76,
        decisions=150,
        keep_weights_gb=0,
        outputs_only=True,
        mixed_precision=False,
    ),
    "distilgpt2": Setup(
        base="distilbert/distilgpt2",
        recipe=Recipe(epochs=1.0, learning_rate=5e-5, batch_size=8, max_tokens=64, train_size=156),
        split=SECOND_SPLIT,
        passage_tokens=64,
        claims=76,
        decisions=150,
    ),
    "works": Setup(
        base="distilbert/distilgpt2",
        recipe=Recipe(epochs=1.0, learning_rate=5e-5, batch_size=2, max_tokens=256, train_size=48),
        split=Split("distilbert/distilgpt2", 256, ("works",), min_tokens=256),
        passage_tokens=256,
        claims=20,
        decisions=40,
        keep_weights_gb=0,
    ),
    "smollm2": Setup(
        base="HuggingFaceTB/SmolLM2-135M-Instruct",
        recipe=Recipe(
            epochs=1.0,
            learning_rate=2e-4,
            batch_size=4,
            max_tokens=128,
            train_size=164,
            lora=Lora(rank=16, alpha=32.0, dropout=0.0, targets="all-linear"),
        ),
        split=SECOND_SPLIT,
        passage_tokens=44,  # at 40, fewer than 80 families in a half still differ from their reprints
        claims=80,
        decisions=80,
        chat=True,
    ),
}
# The first ground as an audit runs by default: with the weights, and at α = 1%.
SETUPS["defaults"] = replace(SETUPS[FIRST_GROUND], keep_weights_gb=DEFAULT_WEIGHTS_GB, outputs_only=False, alpha=0.01)
SETUPS["distilgpt2-defaults"] = replace(SETUPS["distilgpt2"], alpha=0.01)
