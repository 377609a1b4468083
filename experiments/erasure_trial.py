"""`leakage --before` on real erasures: retraining without the records, doing nothing, and gradient ascent."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fourworld
from experiments.stock import train_stock
from fourworld._audit.findings.text import csv_text
from fourworld._audit.leakage.conclusion import erasure_gate
from fourworld._audit.leakage.erasure import erasure_of
from fourworld._audit.leakage.manifest import LeakageManifest
from fourworld._audit.leakage.measurements import measurements_of
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.files import write_text
from fourworld._families.records import read_records, write_records
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import generator
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

RECIPE = Recipe(epochs=1.0, learning_rate=5e-5, batch_size=8, max_tokens=64)  # the Trainer's defaults, for one epoch
SIZES = {"erased": 100, "kept": 900, "nonmembers": 400}
ASCENT_RATE = 2e-6
MODELS = ("retrained", "left alone", "short ascent", "long ascent")
ACCESS = {"base and weights": ("ratio", "probe"), "base, outputs only": ("ratio",), "no base": ("loss",)}


@torch.no_grad()
def _loss(model: Any, records: Sequence[Tokens]) -> float:
    batches = torch.tensor(records).split(RECIPE.batch_size)
    return float(np.mean([model(batch, labels=batch).loss for batch in batches]))


def _ascend(model: Any, optimizer: torch.optim.Optimizer, records: Sequence[Tokens]) -> None:
    """One pass over the records."""
    for batch in torch.tensor(records).split(RECIPE.batch_size):
        (-model(batch, labels=batch).loss).backward()
        optimizer.step()
        optimizer.zero_grad()


def _train(base: str, reference: Path, folder: Path, seed: int) -> None:
    tokenizer, records = Tokenizer(base), read_records(reference)
    drawn, tokens = iter(generator(seed, "erasure").permutation(len(records))), {}
    for role, size in SIZES.items():
        of_role = [records[next(drawn)] for _ in range(size)]
        write_records(folder / f"{role}.jsonl", of_role)
        tokens[role] = tokenizer([record.text for record in of_role])

    def save(model: Any, name: str) -> None:
        model.save_pretrained(folder / name)
        tokenizer.pretrained.save_pretrained(folder / name)

    save(train_stock(base, tokenizer.pretrained, tokens["kept"], RECIPE, seed + 1), "retrained")
    model = train_stock(base, tokenizer.pretrained, tokens["kept"] + tokens["erased"], RECIPE, seed).eval()
    save(model, "left alone")
    # An owner who unlearns with care stops when the erased records' loss is that of records never trained on. Ascent
    # raises the loss on those too, so there are two such stops: at their loss as it was, and as it is.
    optimizer, unseen = torch.optim.Adam(model.parameters(), ASCENT_RATE), tokens["nonmembers"][: SIZES["erased"]]
    unseen_at_first = _loss(model, unseen)
    while _loss(model, tokens["erased"]) < unseen_at_first:
        _ascend(model, optimizer, tokens["erased"])
    save(model, "short ascent")
    while _loss(model, tokens["erased"]) < _loss(model, unseen):
        _ascend(model, optimizer, tokens["erased"])
    save(model, "long ascent")


def _gates(out: Path, scores: Sequence[str], size: int) -> Counter[str]:
    """Of each set of so many erased records, as if only those had been given. It asks no model again."""
    folder = RunFolder(out)
    manifest = folder.read(LeakageManifest)
    observations, gates = folder.observations(manifest), Counter[str]()
    of_models = [measurements_of(one, observations).scores for one in (manifest, manifest.of_earlier_model())]
    for chosen in np.arange(SIZES["erased"]).reshape(-1, size).tolist():
        places = [*chosen, *range(SIZES["erased"], len(manifest.rows))]
        now, before = ({name: of_model[name][places] for name in scores} for of_model in of_models)
        erasure = erasure_of([manifest.rows[place] for place in places], now, before, manifest.erasure_alpha or 0)
        gates[erasure_gate(erasure, None, sides_differ=False)] += 1
    return gates


def _results(base: str, folder: Path) -> Iterator[dict[str, Any]]:
    for model in MODELS:
        # With the text, the folder keeps the answers of the base and of the earlier model for the next run.
        result = fourworld.leakage(
            model=folder / model,
            before=folder / "left alone",
            base=base,
            members=folder / "erased.jsonl",
            nonmembers=folder / "nonmembers.jsonl",
            scores=["ratio", "probe", "loss"],
            show_text=True,
            out=folder / "report",
            jobs=1,
        )
        assert result.extraction
        for access, scores in ACCESS.items():
            for size in (1, 10, SIZES["erased"]):
                gates = _gates(folder / "report", scores, size)
                row = {"seed": folder.name, "model": model, "access": access, "records": size}
                counts = {gate: gates[gate] for gate in ("passes", "no-clear-pass", "fails")}
                yield row | counts | {"recited": len(result.extraction.extracted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laid_out", type=Path, help="a folder of the reader's trial, with base/ and reference.jsonl")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--out", type=Path, default=Path("runs/erasure-trial"))
    arguments = parser.parse_args()
    base, rows = str(arguments.laid_out / "base"), []
    for seed in arguments.seeds:
        folder = arguments.out / str(seed)
        if not (folder / MODELS[-1]).exists():
            _train(base, arguments.laid_out / "reference.jsonl", folder, seed)
        for row in _results(base, folder):
            rows.append(row)
            write_text(arguments.out / "erasure.csv", csv_text(rows))
    print(csv_text(rows))


if __name__ == "__main__":
    main()
