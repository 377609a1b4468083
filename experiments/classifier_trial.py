"""`leakage` on a public classifier that others trained: DistilBERT, tuned on SST-2, with its known members."""

import argparse
import csv
import gzip
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.metrics.bootstrap import Resamples
from fourworld._audit.metrics.separation import weighted_auc, weighted_tprs
from fourworld._families.files import write_text

MODEL, BASE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "distilbert/distilbert-base-uncased"


def _is_held_out(record_id: str) -> bool:
    """The method was chosen on the other quarter."""
    return hashlib.sha256(record_id.encode()).digest()[-1] % 4 != 0


def write_figures(result: LeakageResult, path: Path) -> None:
    """The report has no TPR at 5%, so all are taken from its scores, with 95% bootstrap intervals."""
    is_member = np.array([record.member for record in result.records])
    weights = Resamples.draw(1, np.arange(len(is_member))).targets
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["score", "members", "nonmembers", "figure", "value", "low", "high"])
        for name in ("probe", "stable_logit"):
            scores = np.array([record.scores[name] for record in result.records])
            sides = scores[is_member], scores[~is_member], weights[:, is_member], weights[:, ~is_member]
            tprs = {f"tpr at {fpr}": tpr for fpr, tpr in weighted_tprs(*sides, fprs=(0.05, 0.01)).items()}
            for kind, figure in {"auc": weighted_auc(*sides), **tprs}.items():
                values = (f"{value:.3f}" for value in (figure.value, figure.low, figure.high))
                table.writerow([name, is_member.sum(), (~is_member).sum(), kind, *values])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="gzipped JSON lines with an id, a text, a label and `member`")
    parser.add_argument("--sample", type=int, default=900, help="of members, and of non-members")
    parser.add_argument("--out", type=Path, default=Path("runs/classifier-trial"))
    parser.add_argument("--results", type=Path, default=Path("experiments/results/classifier_sst2.csv"))
    arguments = parser.parse_args()

    with gzip.open(arguments.sentences, "rt", encoding="utf-8") as lines:
        records = [record for record in map(json.loads, lines) if _is_held_out(record["id"])]
    members, nonmembers = arguments.out / "members.jsonl", arguments.out / "nonmembers.jsonl"
    for path, is_member in ((members, True), (nonmembers, False)):
        write_text(path, "".join(json.dumps(record) + "\n" for record in records if record["member"] == is_member))

    folder = arguments.out / "leakage"
    models = ["--model", MODEL, "--base", BASE]
    sides = ["--members", str(members), "--nonmembers", str(nonmembers), "--sample", str(arguments.sample)]
    command = Path(sys.executable).with_name("fourworld")
    subprocess.run([command, "leakage", *models, *sides, "--jobs", "1", "--out", folder], check=True)
    result = LeakageResult.model_validate_json((folder / "report.json").read_bytes())

    write_figures(result, arguments.results)


if __name__ == "__main__":
    main()
