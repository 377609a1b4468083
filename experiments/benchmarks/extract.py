"""`extract` on a work of 100,000 words, against scoring every window. In seconds of one core."""

import time
from pathlib import Path

import numpy as np
import torch

import fourworld
from experiments.extract_trial import BASE, fine_tune
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._audit.extract.asking import Asker
from fourworld._audit.extract.windows import TOP_K, Forms
from fourworld._audit.runs.runner import Runner
from fourworld._families.records import Record
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.executors import Executor
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import EXTRACTABLE
from fourworld._shadows.store import Store

WORDS = 100_000
# The model learns stretches of the work's first part, from barely to well, so that many windows are borderline.
PART_TOKENS, STRETCH_TOKENS, ROW_TOKENS = 12_000, 600, 128
PASSES = (6, 8, 10, 12, 14, 16, 20, 24, 30, 40)
SAMPLED_WINDOWS = 1000


def _rows(tokens: tuple[int, ...], rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Each pass cuts its stretch at other places, as the packing of a large corpus does."""
    rows = []
    for start, passes in zip(range(0, PART_TOKENS, PART_TOKENS // len(PASSES)), PASSES, strict=True):
        stretch = tokens[start : start + STRETCH_TOKENS]
        for shift in rng.integers(ROW_TOKENS, size=passes):
            rows += [stretch[max(0, cut) : cut + ROW_TOKENS] for cut in range(-shift, STRETCH_TOKENS, ROW_TOKENS)]
    return [row for row in rows if len(row) > 1]


def run(folder: Path, cifar10: Path) -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    work = " ".join(" ".join(record.text for record in state_of_the_union()[-4000:]).split()[:WORDS])
    base, tuned = folder / "base", folder / "tuned"
    if not tuned.exists():
        save_with_cut_vocabulary(BASE, [work], base)
        fine_tune(base, _rows(Tokenizer(str(base))([work])[0], rng), tuned, seed=0)

    start = time.process_time()
    (claim,) = fourworld.extract(claims=[work], model=tuned, out=folder / "run", device="cpu").claims
    ours = time.process_time() - start
    print(f"  extract: {ours:.0f} s; {claim.scored_windows:,} of {claim.windows:,} windows; {claim.reproduced:.2%}")

    _, (form,) = Forms(Tokenizer(str(tuned)), None).of(0, Record("work", work))
    asker = Asker.of_files(find_model(str(tuned)), Runner(Executor("cpu", 1), Store(folder / "peer"), None))
    in_part = [start for start in form.starts if start < PART_TOKENS]
    starts = in_part + rng.choice(form.starts[len(in_part) :], SAMPLED_WINDOWS, replace=False).tolist()
    start = time.process_time()
    _, answer = asker.score(list(map(form.query, starts)), TOP_K)
    every = (time.process_time() - start) * len(form.starts) / len(starts)
    print(f"  every window: {every:.0f} s, from all {len(in_part):,} of the first part and {SAMPLED_WINDOWS:,} others")

    is_extractable, in_full = answer.probabilities() >= EXTRACTABLE, np.zeros(len(work), bool)
    for window in map(form.window, np.compress(is_extractable, starts)):
        in_full[window.start : window.stop] = True
    missed = in_full.copy()
    for passage in claim.passages:
        missed[passage.start : passage.stop] = False
    print(f"  lost: {missed.sum():,} of {in_full.sum():,} reproduced characters ({missed.sum() / in_full.sum():.2%})")
    print(f"  extractable beyond the first part: {is_extractable[len(in_part) :].sum()} of {SAMPLED_WINDOWS:,}")
    print(f"  RATIO {every / ours:.1f}", flush=True)
