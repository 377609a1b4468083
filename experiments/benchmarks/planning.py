"""Planning claims that are all near-duplicates of one another, up to the plan's hash, in CPU time."""

import time
from pathlib import Path

from experiments.trial.targets import BASE
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.run import Audit
from fourworld._families.records import Record, write_records
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.executors import Executor

COUNTS = (20, 200)


def _cpu_seconds(folder: Path, paragraph: str, count: int) -> tuple[float, int]:
    """With the number of shadows."""
    write_records(folder / "claims.jsonl", [Record(str(n), f"Edition {n}: {paragraph}") for n in range(count)])
    claims, corpus, recipe = (folder / name for name in ("claims.jsonl", "corpus.jsonl", "recipe.toml"))
    request = AuditRequest(claims=claims, corpus=corpus, recipe=recipe, model=BASE, base=BASE, alpha=0.05, out=folder)
    start = time.process_time()
    audit = Audit(request)
    audit.plan_sha256(Executor.choose(audit.modality.base, "cpu", 1))
    return time.process_time() - start, audit.count.shadows


def run(folder: Path, cifar10: Path) -> None:
    records = state_of_the_union()
    paragraph = next(record.text for record in records if len(record.text.split()) == 45)
    write_records(folder / "corpus.jsonl", records[-2000:])
    (folder / "recipe.toml").write_text("learning_rate = 5e-5\nmax_tokens = 64\ntrain_size = 160\n")
    _cpu_seconds(folder, paragraph, 1)  # the imports
    times = []
    for count in COUNTS:
        seconds, shadows = _cpu_seconds(folder, paragraph, count)
        times.append(seconds)
        print(f"  {count} claims: {seconds:.1f} s, for {shadows:,} shadows", flush=True)
    print(f"  RATIO: ten times the claims take {times[1] / times[0]:.1f} times as long")
