"""Recitation in the four worlds, and how often `extract` names a version that was not trained on.

pythia-14m is trained on repeated records. Half of the reprints are natural. The others misspell a few words, which is
the hard case for the test: a model that has learned a misspelling badly will mend it, and so recite the other version.
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import fourworld
from experiments.trial.ground import passages
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._families.miner import mine_tokens
from fourworld._families.records import read_records
from fourworld._families.search import apart, contains, separate_groups, unrelated
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import Shadow, World, digest, generator
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import causal_lm

BASE, TOKENS, CONTROLS = "EleutherAI/pythia-14m", 110, 100
REPEATS = ((12, 24, 48), (4, 6, 9))  # for even seeds, and for odd ones
RECIPE = Recipe(epochs=1.0, learning_rate=2e-3, batch_size=8, warmup_steps=30, max_tokens=128, precision="float32")


def fine_tune(base: Path, rows: Sequence[Tokens], out: Path, seed: int) -> None:
    model = causal_lm.start(find_model(str(base)), RECIPE, seed, "cpu")
    causal_lm.train(model, Shadow(tuple(rows), seed), RECIPE)
    model.save_pretrained(out)
    Tokenizer(str(base)).pretrained.save_pretrained(out)


def misspelt(text: str, rng: np.random.Generator) -> str:
    """In one to three words, two letters change places."""
    words = text.split(" ")
    long_words = [place for place, word in enumerate(words) if len(word) > 4 and word[2] != word[3]]
    for place in rng.choice(long_words, min(len(long_words), int(rng.integers(1, 4))), replace=False):
        word = words[place]
        words[place] = word[:2] + word[3] + word[2] + word[4:]
    return " ".join(words)


def cast(corpus: Path, count: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """So many pairs of each kind, each with its world and its repeats; and the controls."""
    tokenizer, rng = Tokenizer(BASE), generator(seed, "pairs")
    starts = passages([record.text for record in read_records(corpus)], tokenizer, TOKENS)
    texts = sorted({start for start in starts if len(start) >= 0.7 * TOKENS}, key=lambda text: digest(seed, text))
    mined = [(texts[int(one.id)], texts[int(one.siblings[0].id)]) for one in mine_tokens(texts) if one.siblings]
    differing = [pair for pair in mined if not (contains(*pair) or contains(*pair[::-1]))]
    natural = [differing[place] for place in separate_groups(differing)][:count]
    rest = [texts[place] for place in unrelated([text for pair in mined for text in pair], texts)]
    others = list(map(tokenizer.decode, apart(rest, count + CONTROLS)))
    reprints: dict[str, list[tuple[str, ...]]] = {
        "natural": [tuple(map(tokenizer.decode, pair)) for pair in natural],
        "misspelt": [(text, misspelt(text, rng)) for text in others[:count]],
    }
    cells = list(product(REPEATS[seed % len(REPEATS)], World))
    rows = [
        (kind, *pair, *cells[number % len(cells)])
        for kind, pairs in reprints.items()
        for number, pair in enumerate(pairs)
    ]
    return pd.DataFrame(rows, columns=["reprint", "claim", "sibling", "repeats", "world"]), others[count:]


def trial(corpus: Path, out: Path, count: int, seed: int) -> pd.DataFrame:
    pairs, controls = cast(corpus, count, seed)
    has_claim = pairs.world.isin([World.H10, World.H11])
    has_sibling = pairs.world.isin([World.H01, World.H11])
    base, tuned = out / "base", out / "tuned"
    if not tuned.exists():
        save_with_cut_vocabulary(BASE, [*pairs.claim, *pairs.sibling, *controls], base)
        trained = [*pairs.claim.repeat(pairs.repeats * has_claim), *pairs.sibling.repeat(pairs.repeats * has_sibling)]
        fine_tune(base, Tokenizer(str(base))(trained), tuned, seed)
    result = fourworld.extract(
        claims=[{"id": f"work-{number}", "text": text} for number, text in enumerate(pairs.claim)],
        siblings=[{"id": f"reprint-{number}", "text": text} for number, text in enumerate(pairs.sibling)],
        controls=controls,
        model=tuned,
        base=base,
        out=out / "run",
    )
    print(f"Controls recited: {sum(one.is_recited for one in result.controls)} of {len(result.controls)}")
    follows = pd.Series([claim.versions[0].follows if claim.versions else "undecided" for claim in result.claims])
    names_claim, names_sibling = follows.isin(["claim", "both"]), follows.isin(["sibling", "both"])
    outcomes = pairs[["reprint", "repeats"]].assign(
        world=[World(world).name for world in pairs.world],
        pairs=1,
        claim_recited=[claim.is_recited for claim in result.claims],
        claim_recited_by_base=[bool(claim.reproduced_by_base) for claim in result.claims],
        tested=[any(version.forks for version in claim.versions) for claim in result.claims],
        names_claim=names_claim,
        names_sibling=names_sibling,
        wrong=(names_claim & ~has_claim) | (names_sibling & ~has_sibling),
    )
    return outcomes.groupby(["world", "reprint", "repeats"], as_index=False).sum().assign(seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="Reuters-21578")
    parser.add_argument("--out", type=Path, default="runs/extract-trial")
    parser.add_argument("--pairs", type=int, default=120, help="of each kind")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    table = pd.concat(trial(given.corpus, given.out / str(seed), given.pairs, seed) for seed in given.seeds)
    table.to_csv(given.out / "extract_trial.csv", index=False)
    print(table.drop(columns=["reprint", "seed"]).groupby(["world", "repeats"]).sum().to_string())
