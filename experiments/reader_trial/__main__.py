"""Fine-tune one model as its owner would, and audit it with no shadows. Resumes where it stopped."""

import argparse
from pathlib import Path

from experiments.blind_trial import RESULTS, record
from experiments.reader_trial.audits import CONDITIONS
from experiments.reader_trial.lineage import LINEAGE_CONDITIONS, LineageAuditor
from experiments.reader_trial.owner import BASES, DEVELOPMENT_SEED, RECORD_TOKENS, Owner, train
from experiments.reader_trial.roles import MEMBERS


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--base", choices=BASES, default="pythia")
    parser.add_argument("--size", type=int, default=5000, help="of the training set")
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--blocks", action="store_true", help="train on whole articles, in blocks of 512 tokens")
    parser.add_argument("--least-tokens", type=int, default=RECORD_TOKENS, help="of a record")
    parser.add_argument("--seed", type=int, default=1, help=f"tune only on {DEVELOPMENT_SEED}")
    parser.add_argument("--members", type=int, default=MEMBERS, help="trained claims")
    parser.add_argument("--outsiders", type=int, default=400, help="untrained claims")
    parser.add_argument("--controls", type=int, default=399)
    parser.add_argument("--corpus-records", type=int, help="that the auditor has; by default, all that are left")
    parser.add_argument("--conditions", nargs="*", choices=CONDITIONS + LINEAGE_CONDITIONS, default=CONDITIONS)
    parser.add_argument("--out", type=Path, default=Path("runs/reader"), help="keeps the models and audits")
    parser.add_argument("--results", type=Path, default=RESULTS, help="where the figures of a test seed go")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    training = arguments.size, arguments.seed, arguments.lora, arguments.least_tokens, arguments.blocks
    owner = Owner(arguments.base, arguments.corpus, *training)
    folder = train(owner, arguments.out)
    counts = arguments.members, arguments.outsiders, arguments.controls, arguments.corpus_records
    auditor = LineageAuditor(folder, owner, *counts)
    results = (arguments.out if owner.seed == DEVELOPMENT_SEED else arguments.results) / "trial_reader.csv"
    for condition in arguments.conditions:
        name = f"{owner.name} {condition}"
        figures = [{"condition": name} | figure for figure in auditor.figures(condition)]
        for figure in figures:
            print("({condition}) {decision}, {of}, α = {alpha}: {k}/{n} = {value}".format(**figure), flush=True)
        record(results, name, figures)


if __name__ == "__main__":
    main()
