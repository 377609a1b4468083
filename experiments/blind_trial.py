"""Audit models that a stock trainer trained on secret worlds. Resumes where it stopped."""

import argparse
import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import joblib

import fourworld
from experiments.trial.files import write_files
from experiments.trial.ground import HALVES, Ground, stored_ground
from experiments.trial.rows import Rows
from experiments.trial.setups import ALPHA, FIRST_GROUND, SETUPS, Setup
from experiments.trial.tally import Outcomes, is_unlike_shadows, outcomes, show, tally, tally_models
from experiments.trial.targets import TargetModel, design_model, train_model
from fourworld._audit.claims.analysis import analyse
from fourworld._audit.evidence.verbatim.covered import covered_shares
from fourworld._audit.findings.text import csv_text
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.files import read_text, write_text
from fourworld._shadows.design import BLOCK_SHADOWS
from fourworld._shadows.models.tokenizer import Tokenizer

RESULTS = Path(__file__).parent / "results"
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
    "twice": (["twice"], "hidden"),
    "changed": (["changed"], "hidden"),
    "twice-faster-known": (["twice, rate×1.25"], "known"),
}


@dataclass(frozen=True)
class Trial:
    setup: Setup
    ground: Ground
    rows: Rows
    models: Path  # the store of target models
    folder: Path  # what the auditor is handed, the audits, and the store of shadows
    shadows: int | None
    jobs: int | None

    def targets(self, kinds: Sequence[str]) -> list[TargetModel]:
        blocks = math.ceil(self.setup.decisions / len(self.ground.families))
        if kinds == WRONG_RECIPES:
            blocks = math.ceil(blocks / len(kinds))
        (end_of_text,) = self.rows.tokenizer.end_of_text
        numbers = range(BLOCK_SHADOWS * blocks)
        return [design_model(self.ground, self.setup, kind, n, end_of_text) for kind in kinds for n in numbers]

    def train(self, targets: Sequence[TargetModel]) -> None:
        work = (joblib.delayed(train_model)(target, self.setup, self.rows, self.models) for target in targets)
        joblib.Parallel(n_jobs=self.jobs or -1)(work)

    def write_recipe(self) -> None:
        """On a chat ground the auditor has only what the files of a model that kept to the recipe state."""
        path = self.folder / "recipe.toml"
        if self.setup.chat:
            faithful = self.targets(["natural"])[0]
            self.train([faithful])
            path.unlink(missing_ok=True)
            fourworld.recipe(checkpoint=faithful.folder(self.models), out=path)
        else:
            write_text(path, self.setup.recipe.toml())

    def _folder_of(self, target: TargetModel, corpus: str) -> Path:
        return self.folder / corpus / target.folder(self.models).name

    def audit_one(self, target: TargetModel, corpus: str, jobs: int | None) -> fourworld.AuditResult:
        return fourworld.audit(
            claims=self.folder / "claims.jsonl",
            model=target.folder(self.models),
            base=self.setup.base,
            corpus=self.folder / f"{corpus}.jsonl",
            recipe=self.folder / "recipe.toml",
            shadows=self.shadows,
            alpha=self.setup.alpha,
            outputs_only=self.setup.outputs_only,
            out=self._folder_of(target, corpus),
            store=self.folder / "store",
            keep_weights_gb=self.setup.keep_weights_gb,
            jobs=jobs,
        )

    def _decide(self, target: TargetModel, corpus: str, jobs: int | None) -> tuple[Outcomes, bool]:
        result, folder = self.audit_one(target, corpus, jobs), RunFolder(self._folder_of(target, corpus))
        variants = {"from outputs": analyse(folder, ALPHA, outputs_only=True)} if result.access == "weights" else {}
        if result.alpha != ALPHA:
            variants[f"at {ALPHA:.0%}"] = analyse(folder, ALPHA)
        families = self.ground.families
        shares = covered_shares([family.record for family in families], target.records)
        covered = {family.id: share for family, share in zip(families, shares, strict=True)}
        return outcomes(result, variants, covered), is_unlike_shadows(result)

    def audit(self, condition: str, targets: Sequence[TargetModel], corpus: str) -> list[dict[str, Any]]:
        """The condition's rows of results."""
        # The first audit trains the shadows on every core, and the others find them in the store.
        audits = [self._decide(targets[0], corpus, self.jobs)]
        others = (joblib.delayed(self._decide)(target, corpus, 1) for target in targets[1:])
        audits += joblib.Parallel(n_jobs=self.jobs or -1)(others)
        decisions, unlike = zip(*audits, strict=True)
        by_world = tally(condition, [target.worlds for target in targets], decisions)
        return [*by_world, tally_models(condition, "model unlike its shadows", unlike)]


def record(path: Path, condition: str, rows: list[dict[str, Any]]) -> None:
    """Replaces one condition's rows, so that conditions can be run one at a time."""
    earlier = csv.DictReader(read_text(path).splitlines()) if path.exists() else []
    kept = [row for row in earlier if row["condition"] != condition]
    write_text(path, csv_text(sorted(kept + rows, key=itemgetter("condition"))))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ground", choices=SETUPS, default=FIRST_GROUND)
    parser.add_argument("--corpus", type=Path, help="by default, the State of the Union messages")
    parser.add_argument("--half", choices=HALVES, default="test", help="tune only on dev")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, help="by default, all that the ground has")
    parser.add_argument("--shadows", type=int, help="by default, as many as the audit asks for")
    parser.add_argument("--jobs", type=int, help="by default, one for each core")
    parser.add_argument("--train-only", action="store_true", help="train the target models, and audit none")
    parser.add_argument("--out", type=Path, default=Path("runs/trial"), help="keeps the targets, shadows and audits")
    parser.add_argument("--results", type=Path, default=RESULTS, help="where the test half's figures go")
    arguments = parser.parse_args()

    available = [name for name in CONDITIONS if name != "f" or not SETUPS[arguments.ground].chat]
    arguments.conditions = arguments.conditions or available
    if not set(arguments.conditions) <= set(available):
        parser.error(f"Condition f packs plain text, and the {arguments.ground} ground has conversations.")
    return arguments


def main() -> None:
    arguments = _arguments()
    setup, out = SETUPS[arguments.ground], arguments.out
    name = arguments.corpus.name.partition(".")[0] if arguments.corpus else "sotu"
    if arguments.ground != FIRST_GROUND:
        name += f"_{arguments.ground}"
    folder = out / f"{name}-{arguments.half}"
    results = arguments.results / f"trial_{name}.csv" if arguments.half == "test" else folder / "rates.csv"

    ground = stored_ground(arguments.corpus, setup, arguments.half, out / "grounds")
    rows = Rows(ground, Tokenizer(setup.base), chat=setup.chat)
    write_files(ground, rows, folder)
    trial = Trial(setup, ground, rows, out / "models", folder, arguments.shadows, arguments.jobs)
    if not arguments.train_only:
        trial.write_recipe()
    for condition in arguments.conditions:
        kinds, corpus = CONDITIONS[condition]
        targets = trial.targets(kinds)
        trial.train(targets)
        if not arguments.train_only:
            figures = trial.audit(condition, targets, corpus)
            show(figures)
            record(results, condition, figures)
    print(f"The target models are in {trial.models}" if arguments.train_only else f"With intervals: {results}")


if __name__ == "__main__":
    main()
