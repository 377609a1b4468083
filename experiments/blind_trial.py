"""Audit models that the stock `Trainer` trained on secret worlds. Resumes where it stopped."""

import argparse
import csv
import math
from pathlib import Path
from typing import Any

import joblib

import fourworld
from audit.report.text import csv_text
from experiments.trial.files import write_files
from experiments.trial.ground import lay_ground
from experiments.trial.tally import Outcomes, outcomes, show, tally
from experiments.trial.targets import BASE, RECIPE, design_model, train_model
from families.files import read_text, write_text
from shadows.design import BLOCK_SHADOWS
from shadows.models.tokenizer import Tokenizer

ALPHA, CLAIMS, DECISIONS = 0.05, 76, 150
WRONG_RECIPES = ["epochs×2", "epochs÷2", "rate×2", "rate÷2"]
# The kinds of target model, and what the auditor's corpus holds of each family.
CONDITIONS = {
    "a": (["natural"], "known"),
    "b": (["natural"], "hidden"),
    "c": (["natural"], "other"),
    "d": (["repeated", "several"], "hidden"),
    "e": (WRONG_RECIPES, "hidden"),
    "f": (["packed"], "hidden"),
    "pair": (["pair"], "hidden"),
    "faster": (["rate×1.25"], "hidden"),
    "slower": (["rate÷1.25"], "hidden"),
}


def _audit(model: Path, corpus: str, folder: Path, jobs: int | None) -> Outcomes:
    result = fourworld.audit(
        claims=folder / "claims.jsonl",
        model=model,
        base=BASE,
        corpus=folder / f"{corpus}.jsonl",
        recipe=folder / "recipe.toml",
        alpha=ALPHA,
        out=folder / corpus / model.name,
        store=folder / "store",
        keep_weights_gb=0,
        jobs=jobs,
    )
    return outcomes(result)


def _record(path: Path, condition: str, rows: list[dict[str, Any]]) -> None:
    """Replaces one condition's rows, so that conditions can be run one at a time."""
    earlier = csv.DictReader(read_text(path).splitlines()) if path.exists() else []
    kept = [row for row in earlier if row["condition"] != condition]
    write_text(path, csv_text(sorted(kept + rows, key=lambda row: list(CONDITIONS).index(row["condition"]))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="by default, the State of the Union messages")
    parser.add_argument("--half", choices=("dev", "test"), default="test", help="tune only on dev")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--out", type=Path, default=Path("runs/trial"))
    arguments = parser.parse_args()

    tokenizer, models = Tokenizer(BASE), arguments.out / "models"
    name = arguments.corpus.name.partition(".")[0] if arguments.corpus else "sotu"
    folder = arguments.out / f"{name}-{arguments.half}"
    ground = lay_ground(arguments.corpus, tokenizer, RECIPE.max_tokens, arguments.half, CLAIMS)
    write_files(ground, tokenizer, folder)
    blocks = math.ceil(DECISIONS / len(ground.families))
    parallel = joblib.Parallel(n_jobs=-1)
    for condition in arguments.conditions:
        kinds, corpus = CONDITIONS[condition]
        count = BLOCK_SHADOWS * (math.ceil(blocks / len(kinds)) if kinds == WRONG_RECIPES else blocks)
        targets = [design_model(ground, kind, n, *tokenizer.end_of_text) for kind in kinds for n in range(count)]
        parallel(joblib.delayed(train_model)(target, models) for target in targets)
        # The first audit trains the shadows on every core, and the others find them in the store.
        found = [_audit(targets[0].folder(models), corpus, folder, None)]
        found += parallel(joblib.delayed(_audit)(target.folder(models), corpus, folder, 1) for target in targets[1:])
        own = tally(condition, [target.worlds for target in targets], found)
        show(own)
        _record(folder / "rates.csv", condition, own)
    print(f"With intervals: {folder / 'rates.csv'}")


if __name__ == "__main__":
    main()
