"""The same study must plan the same jobs as the released version did, or users' stored shadows would be lost."""

import hashlib
import json

import numpy as np
import pytest

import fourworld
from fourworld._shadows.design import digest
from fourworld._shadows.executors import Executor

COMMON = """
corpus = "{corpus}"
targets = 4
controls = 2
population = 4
blocks = {{ calibration = 3, evaluation = 2 }}
"""
TEXTS = """
base = "EleutherAI/pythia-14m"
arms = [{ name = "edits", source = "made-up", count = 2 }, { name = "conflict", source = "conflict" }]
recipe = { max_tokens = 32, train_size = 48, precision = "float32" }
"""
IMAGES = """
task = "image_classifier"
base = "resnet9"
arms = [{ name = "copies", count = 2 }, { name = "density", count = 2 }, { name = "random", count = 2 }]
recipe = { width = 2, train_size = 48, precision = "float32" }
"""


class Planned(Exception):
    pass


@pytest.fixture
def keys_of(monkeypatch, tmp_path):
    """A hash of the keys of a study's jobs. None of them is run."""

    def stop(self, jobs, *rest):
        keys = [digest(job.model_key, job.query_set.key) for job in jobs]
        raise Planned(hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:16])

    def plan(settings, corpus):
        (tmp_path / "study.toml").write_text(COMMON.format(corpus=corpus) + settings)
        with pytest.raises(Planned) as planned:
            fourworld.study(spec=tmp_path / "study.toml", out=tmp_path / "out", jobs=1)
        return str(planned.value)

    monkeypatch.setattr(Executor, "run", stop)
    return plan


@pytest.mark.parametrize(
    ("task", "golden"), [("causal_lm", "9ecb339ac3e5b71b"), ("text_classifier", "b443449da4f05b10")]
)
def test_the_keys_of_a_study_of_texts(task, golden, keys_of, labelled_file):
    assert keys_of(f'task = "{task}"' + TEXTS, labelled_file) == golden


def test_the_keys_of_a_study_of_images(keys_of, tmp_path):
    # Whole numbers from a hash, which no library's rounding can change.
    pixels = np.frombuffer(hashlib.shake_128(b"").digest(200 * 48), np.uint8).reshape(-1, 4, 4, 3)
    np.savez(tmp_path / "corpus.npz", x=pixels.repeat(4, axis=1).repeat(4, axis=2), y=np.arange(200) % 2)
    assert keys_of(IMAGES, "corpus.npz") == "55a74fa2b56de3eb"
