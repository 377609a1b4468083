"""A model whose truth is known, made from real speeches, and audited without that truth."""

import shlex
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from fourworld._audit.api.reported import audit
from fourworld._audit.design.sizes import check_shadows
from fourworld._audit.findings.results import AuditResult
from fourworld._audit.findings.text import csv_text
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.files import write_text
from fourworld._families.miner import mine
from fourworld._families.records import Record, write_records
from fourworld._families.search import apart, separate_groups, unrelated
from fourworld._families.shingles import Tokens, novel_tokens
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.design import Shadow, World, generator
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

BASE = "EleutherAI/pythia-14m"
RECIPE = Recipe(epochs=2.0, learning_rate=3e-4, batch_size=8, max_tokens=48, train_size=128)
CLAIMS, ALPHA = 24, 0.05
CORPUS_RECORDS = 2000
MIN_NOVEL_TOKENS = 6  # closer reprints lie within any test's resolution, and would show nothing
# Without shadows the training set can be of a real size, and is seen once, at the Trainer's default rate.
LARGE_RECIPE = Recipe(epochs=1.0, learning_rate=5e-5, batch_size=8, max_tokens=48, train_size=2000)
WORKS, CONTROLS, REFERENCE_RECORDS = 40, 400, 1000


@dataclass(frozen=True)
class Demo:
    result: AuditResult
    truth: dict[str, World]
    command: str  # repeats the audit


@dataclass(frozen=True)
class _Ground:
    """The secret, and what the auditor is handed."""

    recipe: Recipe
    trained: list[Tokens]
    claims: dict[Tokens, World]
    files: dict[str, list[Tokens]]  # by option


def _paragraphs(tokenizer: Tokenizer) -> dict[Tokens, Record]:
    """Cut to what the model reads."""
    speeches = state_of_the_union()
    cut = [tokens[: RECIPE.max_tokens] for tokens in tokenizer([record.text for record in speeches])]
    texts = [tokenizer.decode(tokens) for tokens in cut]
    return {
        tokens: Record(record.id, text)
        for record, text, tokens in zip(speeches, texts, tokenizer(texts), strict=True)
        if len(tokens) == RECIPE.max_tokens
    }


def _with_reprints(records: dict[Tokens, Record], tokenizer: Tokenizer) -> _Ground:
    """Claims that have a natural reprint, in all four worlds."""
    tokens_of = {record.id: tokens for tokens, record in records.items()}
    families = mine(list(records.values()), tokenize=tokenizer)
    pairs = [(tokens_of[family.id], tokens_of[family.siblings[0].id]) for family in families if family.siblings]
    pairs = [(claim, reprint) for claim, reprint in pairs if novel_tokens(claim, [reprint]).sum() >= MIN_NOVEL_TOKENS]
    pairs = [pairs[index] for index in separate_groups(pairs)][:CLAIMS]
    everything = list(records)
    places = unrelated([text for pair in pairs for text in pair], everything)
    rest = [everything[index] for index in generator(0, "demo").permutation(places)]

    claims = {claim: World(index % len(World)) for index, (claim, _) in enumerate(pairs)}
    trained = [claim for claim, _ in pairs if claims[claim].has_record]
    trained += [reprint for claim, reprint in pairs if claims[claim].has_relatives]
    trained += rest[CORPUS_RECORDS:][: RECIPE.train_size - len(trained)]  # text that the auditor never sees
    return _Ground(RECIPE, trained, claims, {"corpus": [*(reprint for _, reprint in pairs), *rest[:CORPUS_RECORDS]]})


def _body_of_work(records: dict[Tokens, Record]) -> _Ground:
    """Claims and controls that are drawn alike. Half of the claims are trained on."""
    everything = list(records)
    shuffled = [everything[index] for index in generator(0, "demo").permutation(len(everything))]
    texts = iter(apart(shuffled, WORKS + CONTROLS + REFERENCE_RECORDS + LARGE_RECIPE.train_size))
    claims = dict(zip(islice(texts, WORKS), cycle([World.H00, World.H10])))
    files = {"controls": list(islice(texts, CONTROLS)), "corpus": list(islice(texts, REFERENCE_RECORDS))}
    trained = [claim for claim, world in claims.items() if world.has_record]
    return _Ground(LARGE_RECIPE, [*trained, *texts][: LARGE_RECIPE.train_size], claims, files)


def _fine_tune(ground: _Ground, tokenizer: Tokenizer, folder: Path, device: str) -> None:
    from fourworld._shadows.tasks import causal_lm

    base = find_model(BASE)
    executor = Executor.choose(base, device, 1)
    model = causal_lm.start(base, ground.recipe, 0, executor.device)
    causal_lm.train(model, Shadow(tuple(ground.trained), 0), executor.settle(ground.recipe))
    model.save_pretrained(folder)
    tokenizer.pretrained.save_pretrained(folder)


def demo(
    *,
    out: str | Path,
    shadows: int,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Demo:
    """Its inputs are made under `out` only where they are missing, so that the user's changes to them stay."""
    check_shadows(shadows)
    RunFolder(Path(out)).check_writable("audit")
    folder, tokenizer = Path(out) / ("inputs" if shadows else "inputs-without-shadows"), Tokenizer(BASE)
    records = _paragraphs(tokenizer)
    ground = _with_reprints(records, tokenizer) if shadows else _body_of_work(records)
    truth = {records[claim].id: world for claim, world in ground.claims.items()}

    options: dict[str, Any] = {"model": folder / "model", "base": BASE}
    options |= {role: folder / f"{role}.jsonl" for role in ground.files}
    with RunFolder(Path(out)).locked():
        for role, texts in {"claims": list(ground.claims), **ground.files}.items():
            if not (path := folder / f"{role}.jsonl").exists():
                write_records(path, [records[text] for text in texts])
        answers = csv_text([{"id": name, "world": world.name} for name, world in truth.items()])
        for name, text in {"recipe.toml": ground.recipe.toml(), "truth.csv": answers}.items():
            if not (folder / name).exists():
                write_text(folder / name, text)
        if not (folder / "model" / "tokenizer.json").exists():
            _fine_tune(ground, tokenizer, folder / "model", device)

    if shadows:
        options["recipe"] = folder / "recipe.toml"
    options |= {"shadows": shadows, "alpha": ALPHA, "out": out}
    result = audit(claims=folder / "claims.jsonl", **options, device=device, jobs=jobs, progress=progress)
    flags = [part for name, value in options.items() for part in (f"--{name}", str(value))]
    return Demo(result, truth, shlex.join(["fourworld", "audit", str(folder / "claims.jsonl"), *flags]))
