"""Studies of tables and of the user's own functions, and their scores one by one."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import fourworld
from fourworld import InputError
from fourworld._audit.api import reported
from fourworld._audit.study import workflow
from fourworld._audit.study.request import StudyRequest
from fourworld._shadows.tasks import causal_lm, table_classifier

INPUTS, LABELS = make_classification(400, 12, flip_y=0.5, random_state=0)
FRAME = pd.DataFrame(INPUTS).add_prefix("x").assign(label=np.where(LABELS, "ill", "well"), id=np.arange(400) + 1000)
SMALL = {
    "targets": 24,
    "population": 8,
    "alphas": [0.05],
    "scores": ["loss"],
    "calibrators": ["pooled"],
    "blocks": {"calibration": 3, "evaluation": 2},
    "recipe": {"train_size": 60},
}
FOREST = SMALL | {
    "task": "table_classifier",
    "base": "RandomForestClassifier",
    "controls": 8,
    "scores": ["stable_logit", "loss"],
    "recipe": {"train_size": 60, "parameters": {"n_estimators": 10}},
    "arms": [{"name": "<b>", "source": "edited"}, {"name": "random"}],
    "blocks": {"calibration": 3, "evaluation": 4},
}


def study(spec, out, **functions):
    """Without the report, whose figures take most of a small study's time."""
    return workflow.study(StudyRequest(spec=spec, out=out, jobs=1, **functions))


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    FRAME.to_csv(folder / "rows.csv", index=False)
    return folder, reported.study(spec=FOREST | {"corpus": folder / "rows.csv"}, out=folder / "out", jobs=1)


def test_edited_rows_are_mistaken_for_members_and_unrelated_rows_are_not(forest):
    folder, result = forest
    edited, unrelated = result.findings
    assert "false attribution" in edited.finding and unrelated.finding == "neither"
    assert unrelated.figures["auc_standard"].value > 0.8 and unrelated.figures["rate_h01"].value < 0.15
    assert not result.warnings and "report.html" in fourworld.verify(folder=folder / "out").files


def test_objects_repeat_the_study_of_a_file_and_a_name(forest, tmp_path, monkeypatch):
    folder, of_file = forest
    monkeypatch.setattr(table_classifier, "train", None)
    spec = FOREST | {"corpus": FRAME, "base": RandomForestClassifier().fit(INPUTS[:4], [0, 1, 0, 1])}
    del spec["task"]
    of_objects = study(spec, tmp_path, store=folder / "out" / "store")
    assert of_objects.metrics == of_file.metrics and of_objects.findings == of_file.findings
    with pytest.raises(TypeError, match="not callable"):  # another estimator finds no shadow in the store
        study(spec | {"base": RandomForestClassifier(max_depth=2)}, tmp_path, store=folder / "out" / "store")


def test_the_scores_give_the_reports_figures(forest, tmp_path):
    folder, result = forest
    frame = fourworld.scores(folder=folder / "out", own_scores={"top": lambda said: said.logits.max(axis=-1)})
    assert len(frame) == result.shadows * 32 and frame["top"].ge(frame["loss"] - 1e-2).all()
    assert frame.groupby(["arm", "block", "id"])["world"].nunique().eq(4).all()
    assert set(frame["id"]) < set(FRAME["id"].astype(str))
    rows = frame.query("arm == '<b>' and role == 'evaluation' and kind == 'target' and world in ['H00', 'H01']")
    reported_auc = next(metric.value for metric in result.metrics if metric.metric == "auc_family")
    assert roc_auc_score(rows["world"] == "H01", rows["stable_logit"]) == pytest.approx(reported_auc)

    for _ in range(2):  # its own output may be replaced
        fourworld.scores(folder=folder / "out", out=tmp_path / "scores.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores.parquet"), frame.drop(columns="top"))
    FRAME.to_parquet(tmp_path / "mine.parquet")
    with pytest.raises(InputError, match="not an earlier output"):
        fourworld.scores(folder=folder / "out", out=tmp_path / "mine.parquet")


def test_a_notebook_shows_the_findings_and_keeps_names_as_text(forest):
    page = forest[1]._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "false attribution" in page


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "pipeline"])
def test_other_estimators_learn_from_a_column_of_categories(kind, tmp_path):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    encoder = make_column_transformer((OneHotEncoder(), ["ward"]))
    base = {
        "xgboost": XGBClassifier(n_estimators=3, enable_categorical=True),
        "lightgbm": LGBMClassifier(n_estimators=9, min_child_samples=2, verbose=-1),
        "pipeline": make_pipeline(encoder, LogisticRegression()),
    }[kind]
    corpus = FRAME.assign(ward=pd.Categorical(np.where(LABELS, "a", "b")), label=LABELS)
    result = study(SMALL | {"base": base, "corpus": corpus, "arms": [{"name": "jittered"}]}, tmp_path)
    assert result.findings[0].figures["accuracy"].value == 1
    assert "no-power" in [warning.kind for warning in result.warnings]  # that column leaves nothing to memorise


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base": "RandomForest"}, "Give one such as RandomForestClassifier"),
        ({"base": RandomForestClassifier}, "cannot be cloned"),
        ({"base": LinearSVC(), "recipe": {}}, "has no predict_proba"),
        ({"recipe": {"n_estimators": 5}}, "write parameters = { n_estimators"),
        ({"recipe": {"parameters": {"depth": 5}}}, "Did you mean 'max_depth'"),
        ({"recipe": {"parameters": {"max_depth": None}}}, "on the estimator itself"),
        ({"corpus": FRAME.assign(ward="a")}, "which a Pipeline can encode: ward"),
        ({"corpus": FRAME[:50]}, "It has 50 unrelated rows"),
    ],
)
def test_bad_input_is_named_with_its_remedy(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        study(FOREST | {"corpus": FRAME} | changes, tmp_path)


def remember(data):
    return np.array(data.inputs).reshape(len(data.labels), -1), data.labels, data.classes


def recall(model, inputs):
    """Sure of exactly the records that it has seen."""
    seen, labels, classes = model
    is_same = (np.array(inputs).reshape(len(inputs), 1, -1) == seen).all(axis=-1)
    return 5.0 * (is_same @ np.eye(classes)[labels] > 0)


@pytest.mark.parametrize("task", ["table_classifier", "image_classifier"])
def test_own_functions_get_each_record_in_its_world(task, image_file, tmp_path):
    corpus = (INPUTS, LABELS) if task == "table_classifier" else image_file
    spec = SMALL | {"task": task, "corpus": corpus, "arms": [{"name": "random", "count": 1}], "calibrators": []}
    functions = {"train": remember, "observe": recall}
    result = study(spec, tmp_path, **functions)
    frame = fourworld.scores(folder=tmp_path)
    assert ((frame["loss"] > -0.1) == frame["world"].isin(["H10", "H11"])).all()
    assert {"lira_online", "rmia_online", "family_queries"} < {metric.calibrator for metric in result.metrics}
    assert result.warnings[0].kind == "own-training" and result.exhibits[-1].name == "<the function remember>"
    assert fourworld.plan_study(spec=spec, **functions).plan_sha256 in (tmp_path / "manifest.json").read_text()


def test_own_functions_of_a_language_model_give_the_built_in_scores(tiny_base, corpus_file, tmp_path, monkeypatch):
    """Neither side trains, so both must score the base alike."""

    def train(data):
        assert len(data.inputs) == data.recipe["train_size"] and data.labels[0] == [-100, *data.inputs[0][1:]]
        return transformers.AutoModelForCausalLM.from_pretrained(tiny_base).eval()

    def observe(model, texts):
        return (model(torch.tensor([text])).logits[0] for text in texts)

    spec = SMALL | {"base": tiny_base, "corpus": corpus_file, "targets": 2, "population": 1}
    spec |= {"scores": ["loss", "min_k_plus_plus", "ratio"], "recipe": {"train_size": 8, "max_tokens": 16}}
    spec |= {"arms": [{"name": "edits", "source": "made-up"}]}
    study(spec, tmp_path / "own", train=train, observe=observe)
    monkeypatch.setattr(causal_lm, "train", lambda *_: None)
    study(spec, tmp_path / "built-in", keep_weights_gb=0)
    own, built_in = (fourworld.scores(folder=tmp_path / name).drop(columns="shadow") for name in ("own", "built-in"))
    pd.testing.assert_frame_equal(own, built_in, atol=1e-4)


def test_functions_without_a_name_reach_other_workers_and_resume(tmp_path):
    spec = SMALL | {"corpus": (INPUTS, LABELS), "sweep": {"recipe.parameters.shift": [0, 1]}}
    functions = {
        "train": lambda data: data.recipe["parameters"]["shift"],
        "observe": lambda shift, rows: rows[:, :2] * shift,
    }
    workflow.study(StudyRequest(spec=spec, out=tmp_path, jobs=2, **functions))
    spreads = fourworld.scores(folder=tmp_path).groupby("recipe.parameters.shift")["loss"].std()
    assert spreads[0] == pytest.approx(0) and spreads[1] > 0.1
    counts = []
    study(spec, tmp_path, progress=lambda *count: counts.append(count), **functions)
    assert counts == [(40, 40)]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"observe": None}, "`observe` is of type NoneType"),
        ({"train": lambda data: None}, "Return the trained model"),
        ({"observe": lambda model, rows: None}, "returned a NoneType"),
        ({"observe": lambda model, rows: rows[:, 0]}, r"with the shape \(56, 2\)"),
        ({"observe": lambda model, rows: {"logits": rows}}, "gave a dict"),
        ({"observe": lambda model, rows: rows[:, :2] * np.nan}, "not finite"),
    ],
)
def test_a_wrong_function_is_named_with_its_remedy(functions, message, tmp_path):
    with pytest.raises(InputError, match=message):
        study(SMALL | {"corpus": (INPUTS, LABELS)}, tmp_path, **{"train": remember, "observe": recall} | functions)


def test_no_epsilon_is_stated_for_own_functions(image_file, tmp_path):
    recipe = {"norm": "group", "privacy": {"epsilon": 8}}
    spec = SMALL | {"task": "image_classifier", "corpus": image_file, "recipe": recipe}
    with pytest.raises(InputError, match="settings of the built-in trainers"):
        study(spec, tmp_path, train=remember, observe=recall)


def test_the_scores_of_an_audit_of_texts(case):
    frame = fourworld.scores(folder=case.arguments["out"])
    assert frame["shadow"].nunique() == case.result.shadows
    by_world = frame.groupby("world")["loss"].mean()
    assert by_world["H00"] < by_world["H01"] < by_world["H11"] and by_world["H00"] < by_world["H10"]
    audited = frame[frame["role"] == "audited"].set_index("id")["loss"][list(case.truth)]
    assert roc_auc_score([world.has_record for world in case.truth.values()], audited) > 0.6


def test_a_study_of_tables_does_not_wait_for_transformers_to_be_imported(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    spec = SMALL | {"task": "table_classifier", "base": "DecisionTreeClassifier", "corpus": str(tmp_path / "table.csv")}
    script = f"import sys, fourworld; fourworld.study(spec={spec}, out=sys.argv[1], jobs=1); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], capture_output=True, text=True, check=True)
    assert "sklearn" in ran.stdout.split() and "transformers" not in ran.stdout.split()
