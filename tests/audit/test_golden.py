"""The same inputs must plan the same jobs as the released version did, or users' stored shadows would be lost.

A language model is also asked about named versions, its weights and more controls. The jobs are otherwise equal.
"""

import hashlib
import json

import pytest

import fourworld
from fourworld._families.records import Record, write_records
from fourworld._shadows.design import digest
from fourworld._shadows.executors import Executor
from fourworld._shadows.keys import keyed_settings
from fourworld._shadows.recipe import Recipe

PYTHIA, BERT = "EleutherAI/pythia-14m", "google/bert_uncased_L-2_H-128_A-2"
RECIPE = 'learning_rate = 1e-3\ntrain_size = 96\nprecision = "float32"\n'
GOLDEN = {
    "max_tokens = 32": "76a3376080ab87f7",
    'max_tokens = 32\nlong_records = "split"\npacking = true\noffset = 3\nlora = { rank = 4 }': "a8c8f7d93be6fea2",
    "max_tokens = 24\nepochs = [1, 2]\nearly_stopping.patience = 2\nprivacy.epsilon = 4.0": "22cc0988e8c6f5f4",
    "images": "90a3503b51fe0b55",
    "labelled text": "817d0cf5c9aea0a8",
}


def test_a_changed_default_changes_the_key(monkeypatch, request):
    request.addfinalizer(lambda: (monkeypatch.undo(), Recipe.model_rebuild(force=True)))
    before = keyed_settings(Recipe())
    monkeypatch.setattr(Recipe.model_fields["epochs"], "default", 1.0)
    Recipe.model_rebuild(force=True)
    assert keyed_settings(Recipe()) == before | {"epochs": 1.0} != before


class Planned(Exception):
    pass


@pytest.fixture
def keys_of(monkeypatch, tmp_path):
    """A hash of the keys of an audit's shadows. None of them is trained."""
    run = Executor.run

    def stop_at_shadows(self, jobs, *rest):
        if any(job.shadow for job in jobs):
            keys = [digest(job.model_key, job.query_set.key) for job in jobs]
            raise Planned(hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:16])
        run(self, jobs, *rest)

    def plan(recipe, **arguments):
        (tmp_path / "recipe.toml").write_text(RECIPE + recipe)
        with pytest.raises(Planned) as planned:
            fourworld.audit(
                **arguments, recipe=tmp_path / "recipe.toml", out=tmp_path / "out", shadows=24, alpha=0.05, jobs=1
            )
        return str(planned.value)

    monkeypatch.setattr("fourworld._audit.modalities.text.plan.MAX_VERSIONS", 0)
    monkeypatch.setattr("fourworld._audit.modalities.text.shadow_plan.wanted_controls", lambda alpha: 48)
    monkeypatch.setattr(Executor, "run", stop_at_shadows)
    return plan


@pytest.mark.parametrize("recipe", list(GOLDEN)[:3])
def test_the_keys_of_a_language_models_shadows(recipe, keys_of, corpus_file, speeches, tmp_path):
    claims = [Record(record.id, record.text[:400]) for record in speeches[:60:10]]
    write_records(tmp_path / "claims.jsonl", claims)
    arguments = {"claims": tmp_path / "claims.jsonl", "corpus": corpus_file, "model": PYTHIA, "base": PYTHIA}
    assert keys_of(recipe, **arguments, outputs_only=True) == GOLDEN[recipe]


def test_the_keys_of_an_image_classifiers_shadows(keys_of, tmp_path):
    import numpy as np
    from safetensors.torch import save_file

    # Whole numbers from a hash, which no library's rounding can change. The last four images are darker claims.
    pixels = np.frombuffer(hashlib.shake_128(b"").digest(400 * 48), np.uint8).reshape(-1, 4, 4, 3)
    pixels, labels = pixels.repeat(4, axis=1).repeat(4, axis=2), np.arange(400) % 2
    np.savez(tmp_path / "claims.npz", x=pixels[:6], y=labels[:6])
    np.savez(tmp_path / "corpus.npz", x=np.concatenate([pixels[6:], pixels[:4] // 2]), y=[*labels[6:], *labels[:4]])
    save_file(fourworld.network(name="resnet9", classes=2, width=2).state_dict(), tmp_path / "model.safetensors")
    files = {"claims": "claims.npz", "corpus": "corpus.npz", "model": "model.safetensors"}
    assert (
        keys_of("width = 2", base="resnet9", **{role: tmp_path / name for role, name in files.items()})
        == GOLDEN["images"]
    )


def test_the_keys_of_a_text_classifiers_shadows(keys_of, labelled_file, tmp_path):
    import transformers

    names = dict(enumerate(("peace", "trade", "war")))
    transformers.AutoModelForSequenceClassification.from_pretrained(BERT, id2label=names).save_pretrained(
        tmp_path / "m"
    )
    (tmp_path / "claims.jsonl").write_text("".join(labelled_file.read_text().splitlines(keepends=True)[:6]))
    arguments = {"claims": tmp_path / "claims.jsonl", "corpus": labelled_file, "model": tmp_path / "m", "base": BERT}
    assert keys_of("max_tokens = 24", **arguments) == GOLDEN["labelled text"]
