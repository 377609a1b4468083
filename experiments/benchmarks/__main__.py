"""Print every ratio of docs/results.md. Run it on an idle machine."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

import joblib
import torch

from fourworld._audit.runs.folder import versions

PARTS = (
    "shadows",
    "lora",
    "reader",
    "images",
    "leakage",
    "mining",
    "search",
    "extract",
    "image_mining",
    "analysis",
    "planning",
    "dry_run",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cifar10", type=Path, default="data/cifar10.npz", help="without it, images are left out")
    arguments = parser.parse_args()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {joblib.cpu_count()} cores, {gpu}, {versions()}")
    for part in arguments.only:
        module = import_module(f"{__package__}.{part}")
        print(f"\n{module.__doc__}".rstrip(), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            module.run(Path(folder), arguments.cifar10)
