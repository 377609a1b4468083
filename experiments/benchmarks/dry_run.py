"""The time that `--dry-run` gives, against the real run's."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import fourworld
from experiments.benchmarks.timing import fresh, seconds
from experiments.trial.targets import BASE
from fourworld._families.files import write_text
from fourworld._families.records import write_records
from fourworld._families.speeches import state_of_the_union

RECIPE = "epochs = 2\nlearning_rate = 3e-4\nmax_tokens = 48\ntrain_size = 96\n"
LARGER_BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER_RECIPE = "learning_rate = 2e-4\nmax_tokens = 128\ntrain_size = 1000\naccumulation = 4\nlora = { rank = 16 }\n"
STUDY = """
task = "image_classifier"
base = "resnet9"
corpus = '{}'
targets = 32
scores = ["stable_logit"]
blocks = {{ calibration = 3, evaluation = 3 }}
recipe = {{ width = 8, epochs = 10, batch_size = 32, train_size = 640 }}
"""


def _compare(kind: str, planned: dict[str, Any], real: dict[str, Any]) -> None:
    start = time.perf_counter()
    estimate = fresh(lambda: getattr(fourworld, f"plan_{kind}")(**planned).seconds)
    planning, took = time.perf_counter() - start, fresh(lambda: seconds(getattr(fourworld, kind), **planned, **real))
    print(
        f"  {kind}: said {estimate:.0f} s, in {planning:.0f} s; took {took:.0f} s. RATIO {estimate / took:.2f}",
        flush=True,
    )


def _time_on_a_larger_model(files: dict[str, Path], out: Path) -> None:
    """From the command line, so that the imports count."""
    options = {"model": LARGER_BASE, "base": LARGER_BASE, "corpus": files["corpus"], "recipe": files["recipe"]}
    flags = [str(part) for name, value in (options | {"out": out}).items() for part in (f"--{name}", value)]
    command = [str(Path(sys.executable).with_name("fourworld")), "audit", str(files["claims"]), *flags, "--dry-run"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            print(f"  {time.perf_counter() - start:5.1f} s  {line[:100].rstrip()}", flush=True)


def run(folder: Path, cifar10: Path) -> None:
    records = state_of_the_union()
    write_records(folder / "claims.jsonl", records[100:2000:100])
    write_records(folder / "corpus.jsonl", records[-2000:])
    write_text(folder / "recipe.toml", RECIPE)
    files = {name.partition(".")[0]: folder / name for name in ("claims.jsonl", "corpus.jsonl", "recipe.toml")}
    options = {"model": BASE, "base": BASE, "shadows": 16, "outputs_only": True, "out": folder / "audit"}
    _compare("audit", files | options, {})
    write_text(folder / "recipe.toml", LARGER_RECIPE)
    _time_on_a_larger_model(files, folder / "larger")
    if cifar10.exists():
        write_text(folder / "study.toml", STUDY.format(cifar10.resolve()))
        _compare("study", {"spec": folder / "study.toml"}, {"out": folder / "study"})
