import json
from dataclasses import replace

import pytest

import fourworld
from fourworld._audit import tasks
from fourworld._audit.runs.runner import Runner
from fourworld._audit.study.file import read_study
from fourworld._audit.study.material import MATERIALS
from fourworld._audit.study.origin import Origin

IMAGES = """
task = "image_classifier"
base = "resnet9"
corpus = "{corpus}"
targets = 16
candidates = 32
controls = 16
population = 32
alphas = [0.05]
scores = ["stable_logit"]
transfers = [["clean", "copies"]]
arms = [{{ name = "clean", evaluate = false }}, {{ name = "copies", count = 4 }}]
blocks = {{ discovery = 1, calibration = 3, evaluation = 2 }}
[recipe]
width = 4
epochs = 8
optimizer = "adamw"
learning_rate = 2e-2
batch_size = 32
train_size = 96
crop = 0
flip = false
precision = "float32"
"""
TEXTS = """
base = "{base}"
corpus = "{corpus}"
targets = 8
population = 8
scores = ["loss"]
calibrators = ["pooled"]
arms = [{{ name = "private", recipe = {{ privacy = {{ epsilon = 8 }}, early_stopping = {{}} }} }}]
blocks = {{ calibration = 3, evaluation = 2 }}
recipe = {{ epochs = 1, learning_rate = 1e-2, batch_size = 8, max_tokens = 32, train_size = 24 }}
sweep = {{ task = ["causal_lm", "text_classifier"] }}
"""


def top_logit(prediction):
    return prediction.logits.max(axis=-1)


@pytest.fixture(scope="module")
def ran(image_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(IMAGES.format(corpus=image_file))
    return folder, fourworld.study(spec=folder / "study.toml", out=folder, own_scores={"top": top_logit}, jobs=1)


def test_copies_replace_the_signal_of_targets_and_not_of_bystanders(ran):
    (finding,) = ran[1].findings
    assert finding.figures["advantage_standard"].low > 0.3 and finding.figures["advantage_change"].high < -0.1
    assert finding.strata["controls"]["advantage_exact"].low > 0.3
    rows = {
        (row["arm"], row["calibrator"], row["mode"], row["metric"]): row["value"]
        for row in ran[1].table()
        if row["score"] != "top"
    }
    flagged = [
        rows[arm, "lira_offline_global", "family-conditional", "rate_h01"] for arm in ("copies", "clean → copies")
    ]
    assert flagged[0] < 0.2 < flagged[1] and rows["copies", "meta_classifier", "clean-reference", "auc_family"] > 0.6
    assert {"lira_full_covariance", "augmentation_difference", "family_queries"} <= {key[1] for key in rows}
    assert fourworld.verify(folder=ran[0]).unchecked == ("top",)


def test_discovery_has_shadows_of_its_own(ran):
    (point,) = json.loads((ran[0] / "manifest.json").read_text())["points"]
    measured = {key for arm in point["arms"] for block in arm["blocks"] for key in block["observations"]}
    assert measured.isdisjoint(point["discovery"][0]["observations"]) and len(point["vulnerable"]) == 8
    assert ran[1].shadows == fourworld.plan_study(spec=ran[0] / "study.toml", jobs=1).shadows == 4 + 12 + 20


def test_the_report_shows_utility_beside_leakage(ran, browser):
    page = browser.new_page()
    page.goto((ran[0] / "report.html").as_uri())
    cells = page.locator("#utility tbody tr").first.locator("td").all_inner_texts()
    assert cells[1].startswith(f"{ran[1].findings[0].figures['accuracy'].value:.0%}")
    assert page.locator("#utility tbody tr").count() == 3


def test_each_arm_adds_what_it_names(image_file, tmp_path):
    names = ["faithful", "low-fidelity", "density", "random", "conflict"]
    arms = ", ".join(f'{{ name = "{name}", count = 2 }}' for name in names)
    (tmp_path / "s.toml").write_text(IMAGES.format(corpus=image_file).replace("arms = [", f"arms = [{arms}, "))
    ((_, spec),) = read_study(tmp_path / "s.toml")
    material = MATERIALS[spec.task](spec, Origin(tmp_path / "s.toml"), Runner(None, None, None))
    held = {one.content for one in material.candidates + material.controls + material.population + material.background}
    same_label, closeness = {}, {}
    for arm in spec.arms[:5]:
        pairs = [(t, one) for t, own in zip(material.candidates, material.relatives(arm), strict=True) for one in own]
        assert len({one.content for _, one in pairs} - held) == 64
        same_label[arm.name] = sum(target.label == one.label for target, one in pairs)
        closeness[arm.name] = sum(material.similarity(*pair) for pair in pairs) / 64
    assert [same_label[name] for name in names if name != "random"] == [64, 64, 64, 0] and same_label["random"] < 40
    assert closeness["faithful"] == closeness["conflict"] > closeness["low-fidelity"] + 0.1
    assert closeness["density"] > closeness["random"]


def test_a_sweep_changes_only_the_objective(tiny_base, labelled_file, tmp_path):
    (tmp_path / "s.toml").write_text(TEXTS.format(base=tiny_base, corpus=labelled_file))
    result = fourworld.study(spec=tmp_path / "s.toml", out=tmp_path, jobs=1)
    model, classifier = json.loads((tmp_path / "manifest.json").read_text())["points"]
    assert [subject["text"] for subject in model["subjects"]] == [subject["text"] for subject in classifier["subjects"]]
    assert model["arms"][0]["similarities"] == classifier["arms"][0]["similarities"]
    assert all(7.9 < finding.figures["epsilon"].value <= 8 for finding in result.findings)
    assert [finding.figures["held_out_loss"].value > 3 for finding in result.findings] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"image_classifier"', '"images"', "image_classifier"),
        ("width = 4", "width = 4\nclasses = 2", "image 2: the label '2' is out of range"),
        ('"stable_logit"', '"min_k"', "unknown to this task"),
        ("count = 4", "recipe = { privacy = { epsilon = 1 } }", "arm 'copies': Batch norm"),
        ("count = 4", "recipe = { train_size = 64 }", "all arms share"),
        ("count = 4", "count = 40", "do not fit"),
    ],
)
def test_a_bad_study_is_refused_before_training(image_file, cli, tmp_path, old, new, said):
    (tmp_path / "bad.toml").write_text(IMAGES.format(corpus=image_file).replace(old, new))
    status, _, err = cli("study", tmp_path / "bad.toml", "--out", tmp_path)
    assert status == 2 and said in err and not (tmp_path / "store").exists()


def test_a_task_without_a_study_is_refused(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(tasks, "TASKS", [*tasks.TASKS, replace(tasks.TASKS[0], name="speech")])
    (tmp_path / "s.toml").write_text('task = "speech"')
    status, _, err = cli("study", tmp_path / "s.toml", "--out", tmp_path)
    assert status == 2 and "s.toml: the task 'speech' can be audited, but not studied" in err


def test_a_text_classifiers_shadows_give_the_probe(tiny_base, labelled_file, tmp_path):
    recipe = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 8, "max_tokens": 16, "train_size": 32}
    spec = {"task": "text_classifier", "base": tiny_base, "corpus": str(labelled_file), "recipe": recipe}
    spec |= {"targets": 16, "population": 8, "blocks": {"calibration": 3, "evaluation": 2}}
    spec |= {"scores": ["probe"], "calibrators": ["pooled"], "arms": [{"name": "edited", "source": "made-up"}]}
    rows = fourworld.study(spec=spec, out=tmp_path, jobs=1).table()
    assert min(row["low"] for row in rows if row["metric"] == "auc_standard") > 0.8
