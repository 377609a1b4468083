"""One audit of a tiny model whose truth is known. Tests that change it work on a copy."""

import os
import shutil
from types import SimpleNamespace

import pytest
from filelock import FileLock

import fourworld
from fourworld._families.records import Record, read_records, write_records
from fourworld._shadows.design import Shadow, World
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe

pytest.register_assert_rewrite("tests.audit.reading")

RECIPE = Recipe(
    epochs=4.0, learning_rate=1e-2, batch_size=16, max_tokens=32, train_size=96, long_records="cut", precision="float32"
)
HOSTILE = "=<img src=x onerror=alert(1)>[red]\x1b[2J"


@pytest.fixture(scope="session")
def fine_tune(tiny_base, tmp_path_factory):
    from fourworld._shadows.tasks import causal_lm

    def run(texts, **changes):
        recipe, tokenizer = RECIPE.model_copy(update=changes), Tokenizer(tiny_base)
        model = causal_lm.start(find_model(tiny_base), recipe, 1, "cpu")
        causal_lm.train(model, Shadow(tuple(tokens[: recipe.max_tokens] for tokens in tokenizer(texts)), 1), recipe)
        folder = tmp_path_factory.mktemp("model")
        model.save_pretrained(folder)
        tokenizer.pretrained.save_pretrained(folder)
        return folder

    return run


@pytest.fixture(scope="session")
def case(tiny_base, corpus_file, speeches, fine_tune, tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    corpus = read_records(corpus_file)
    reprints = {record.id.removeprefix("reprint of "): record.text for record in corpus[-40:]}
    claims = corpus[:40]
    truth = {claim.id: World(index % 4) for index, claim in enumerate(claims)}
    texts = [claim.text for claim in claims if truth[claim.id].has_record]
    texts += [reprints[claim.id] for claim in claims if truth[claim.id].has_relatives]
    texts += [record.text for record in speeches[5::10][::13][: RECIPE.train_size - len(texts)]]
    odd = [Record("short", "a"), Record(HOSTILE, f"<script>alert(1)</script> {speeches[7].text}")]
    write_records(folder / "claims.jsonl", [Record(claim.id, claim.text) for claim in claims] + odd)
    (folder / "recipe.toml").write_text(RECIPE.toml())
    arguments = {"claims": folder / "claims.jsonl", "model": fine_tune(texts), "base": tiny_base, "corpus": corpus_file}
    arguments |= {"recipe": folder / "recipe.toml", "alpha": 0.05, "shadows": 32, "jobs": 1, "out": folder / "out"}
    # The processes of a parallel run have one parent folder, and only the first to come trains the shadows.
    shared = tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with FileLock(shared / "store.lock"):
        if is_trained := (shared / "store").exists():
            shutil.copytree(shared / "store", folder / "out" / "store")
        result = fourworld.audit(**arguments)
        if not is_trained:
            shutil.copytree(folder / "out" / "store", shared / "store")
    return SimpleNamespace(arguments=arguments, truth=truth, texts=texts, result=result, hostile=HOSTILE, recipe=RECIPE)


@pytest.fixture
def again(case, tmp_path):
    """The arguments of the same audit, on a copy of its folder."""
    return case.arguments | {"out": shutil.copytree(case.arguments["out"], tmp_path / "out")}


@pytest.fixture
def trained(monkeypatch):
    """The seed of each shadow that this process trains."""
    from fourworld._shadows.tasks import causal_lm

    seeds, train = [], causal_lm.train
    monkeypatch.setattr(causal_lm, "train", lambda *given: (seeds.append(given[1].seed), train(*given))[1])
    return seeds


@pytest.fixture
def flags():
    def of(arguments):
        options = {name.replace("_", "-"): value for name, value in arguments.items() if name != "claims" and value}
        return [arguments["claims"], *(part for name, value in options.items() for part in (f"--{name}", value))]

    return of
