"""`search` for 1,000 claims against `mine`, from file to file on one core, in CPU time. Each claim has a copy.

Then a crowd, in which every record is a relative of every claim.
"""

import random
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import fourworld
from experiments.benchmarks.mining import DOCUMENTS, EVERY, peak_bytes, write_documents
from experiments.benchmarks.timing import fresh
from fourworld._families.coverage.rules import Kind

CLAIMS = 1000
CROWD_CLAIMS, CROWD_RECORDS, CROWD_WORDS, CHANGED_WORDS = 50, 2000, 200, 3


def _timed(side: Callable[[], object]) -> tuple[float, int]:
    start = time.process_time()
    side()
    return time.process_time() - start, peak_bytes()


def _measure(name: str, side: Callable[[], object]) -> float:
    seconds, peak = fresh(_timed, side)
    print(f"  {name}: {seconds:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    return seconds


def _near_copies(count: int, rng: random.Random) -> list[str]:
    texts = []
    for _ in range(count):
        words = [f"w{place}" for place in range(CROWD_WORDS)]
        for place in rng.sample(range(CROWD_WORDS), CHANGED_WORDS):
            words[place] = f"x{rng.randrange(10**6)}"
        texts.append(" ".join(words))
    return texts


def _run_crowd(out: Path) -> None:
    rng = random.Random(0)
    claims, corpus = _near_copies(CROWD_CLAIMS, rng), _near_copies(CROWD_RECORDS, rng)
    search = partial(fourworld.search, claims=claims, corpus=corpus, out=out, jobs=1)
    _measure(f"search, {CROWD_CLAIMS} near-copies in {CROWD_RECORDS:,}", search)
    result = fourworld.SearchResult.model_validate_json((out / "report.json").read_bytes())
    counted = sum(claim.counts[Kind.RELATIVE] for claim in result.claims)
    listed = sum(len(claim.matches) for claim in result.claims)
    megabytes = sum(file.stat().st_size for file in out.iterdir()) / 1e6
    print(f"  {counted:,} relatives counted and {listed:,} listed, in a folder of {megabytes:.0f} MB", flush=True)


def run(folder: Path, cifar10: Path) -> None:
    corpus, claims, out = folder / "corpus.jsonl", folder / "claims.jsonl", folder / "search"
    times = []
    for documents in (DOCUMENTS, 10 * DOCUMENTS):
        write_documents(corpus, documents)
        with corpus.open(encoding="utf-8") as file:
            claims.write_text("".join(islice(file, 0, CLAIMS * EVERY, EVERY)), encoding="utf-8")
        mining = _measure(f"mine, {documents:,}", partial(fourworld.mine, corpus=corpus, out=folder / "families.jsonl"))
        search = partial(fourworld.search, claims=claims, corpus=corpus, out=out, jobs=1)
        times.append(_measure(f"search, {documents:,}", search))
        result = fourworld.SearchResult.model_validate_json((out / "report.json").read_bytes())
        copies = sum(claim.kind == "copy" for claim in result.claims)
        print(f"  RATIO {mining / times[-1]:.2f}; {copies:,} of {CLAIMS:,} copies found", flush=True)
    print(f"  RATIO: ten times the documents take {times[1] / times[0]:.1f} times as long")
    _run_crowd(folder / "crowd")
