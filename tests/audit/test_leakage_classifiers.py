"""`leakage` on classifiers that have no files: (X, y) pairs, and tables of probabilities."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fourworld
from fourworld import InputError
from fourworld._audit.leakage import given, workflow
from fourworld._audit.leakage.doubts import REVERSED
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.summary import summary_of
from fourworld._audit.report.leakage_files import leakage_files
from tests.audit.reading import check_report

HOSTILE = "<img src=x onerror=alert(1)>"
NAMES = np.array(["cat", "dog", HOSTILE])


def aucs(result):
    return {attack.score: attack.all_records.auc for attack in result.attacks}


def kinds(result):
    return {warning.kind for warning in result.warnings}


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """It was fitted on the first 200 of 600 noisy rows."""
    X, numbers = make_classification(600, 8, n_informative=5, n_classes=3, flip_y=0.3, random_state=0)
    y, out = NAMES[numbers], tmp_path_factory.mktemp("forest")
    model = RandomForestClassifier(20, random_state=0).fit(X[:200], y[:200])
    arguments = {"model": model, "members": (X[:200], y[:200]), "nonmembers": (X[200:400], y[200:400])}
    own_scores = {"top": lambda prediction: prediction.logits.max(axis=-1)}
    result = fourworld.leakage(**arguments, out=out, own_scores=own_scores, random_membership=True, fail_above=0.6)
    return SimpleNamespace(X=X, y=y, model=model, arguments=arguments, out=out, result=result)


@pytest.fixture
def measure(tmp_path):
    """Without the report, which takes most of the time."""
    return lambda **arguments: workflow.leakage(
        LeakageRequest(**{"scores": ["loss"], "out": tmp_path / "out"} | arguments)
    )


def test_a_forest_leaks_and_its_figures_are_those_of_scikit_learn(forest):
    result, (X, y) = forest.result, (forest.X[:400], forest.y[:400])
    members = np.arange(400) < 200
    confidence = forest.model.predict_proba(X)[np.arange(400), forest.model.classes_.searchsorted(y)]
    assert aucs(result)["loss"].value == pytest.approx(roc_auc_score(members, confidence), abs=0.01)  # ties may part
    assert result.accuracy.gap.value == pytest.approx(
        forest.model.score(X[:200], y[:200]) - forest.model.score(X[200:], y[200:])
    )
    dogs = next(one for one in result.classes if one.name == "dog")
    strongest = np.array([record.scores[result.attacks[0].score] for record in result.records])
    assert dogs.auc.value == pytest.approx(roc_auc_score(members[y == "dog"], strongest[y == "dog"]))
    assert aucs(result)["label_only"].value > aucs(result)["correctness"].value > 0.6 < aucs(result)["quantile"].low
    assert result.failed and summary_of(result).finding == "leaks" and result.epsilon.at_least > 1
    assert not result.warnings and result.epsilon.score != "quantile"


def test_rows_that_it_never_saw_show_no_leak(forest, measure):
    unseen = {"members": (forest.X[400:], forest.y[400:]), "scores": (), "random_membership": True}
    result = measure(**forest.arguments | unseen)
    assert summary_of(result).finding == "not-shown" and result.epsilon.at_least == 0


def test_an_erasure_from_a_classifier(forest, measure):
    erased = forest.arguments | {"members": (forest.X[:60], forest.y[:60]), "before": forest.model, "scores": ()}
    retrained = RandomForestClassifier(20, random_state=0).fit(forest.X[60:200], forest.y[60:200])
    assert [measure(**erased | {"model": model}).gate for model in (retrained, forest.model)] == ["passes", "fails"]


def test_the_folder_verifies_and_keeps_own_scores_and_risks(forest):
    assert fourworld.verify(folder=forest.out).unchecked == ("top",)
    assert fourworld.report(folder=forest.out) == forest.result
    table = pd.read_csv(forest.out / "scores.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(table, pd.DataFrame(forest.result.table()))
    flagged = (table.risk >= 0.9).groupby(table.member).mean()
    assert flagged[0] <= 0.1 and flagged[1] > 0.2 and "top" in table


def test_the_folder_holds_no_answer_from_which_a_row_could_be_solved(forest):
    [stored] = forest.out.rglob("*.safetensors")
    assert {values.shape for values in load_file(stored).values()} == {(400,)}


def test_it_shows_itself_in_a_notebook_and_users_text_stays_text(forest, browser):
    page = browser.new_page()
    worst = forest.result.classes[0].model_copy(update={"name": HOSTILE})
    result = forest.result.model_copy(update={"classes": (worst,), "strength": forest.result.baseline})
    page.set_content(result._repr_html_())
    assert page.locator("tbody tr").count() == len(result.attacks) == 9
    assert HOSTILE in page.inner_text("p") and not page.locator("img").count()


def test_the_report_answers_first_and_prints(forest, browser):
    first_page, *_ = pages = check_report(browser, forest.out / "report.html", forest.result)
    assert "".join(HOSTILE.split()) in first_page.body and "accuracygap" in first_page.body
    assert all("Model:<RandomForest" in page.head for page in pages)


def test_frames_texts_sparse_matrices_and_modules(forest, speeches, measure):
    import torch

    frame = pd.DataFrame(forest.X[:200]).add_prefix("x").assign(colour=["red", "blue", None, "red"] * 50)
    frame = frame.assign(x0=frame.x0.where(frame.x0 < 2)).set_axis([f"patient {n}" for n in range(200)])
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    trees, texts = RandomForestClassifier(10, random_state=0), [record.text for record in speeches[::50][:200]]
    order = np.random.default_rng(0).permutation(200)
    for model, X, scores in [
        (make_pipeline(encoder, trees), frame, ["label_only", "quantile"]),
        (make_pipeline(CountVectorizer(), MultinomialNB()), np.array(texts)[order], ["label_only"]),
        (trees, csr_array(forest.X[:200]), ["quantile"]),
    ]:
        sides = {"members": (X[:100], forest.y[:100]), "nonmembers": (X[100:], forest.y[100:200])}
        result = measure(model=model.fit(*sides["members"]), **sides, scores=scores)
        assert min(auc.low for auc in aucs(result).values()) > 0.55
        assert result.records[100].id == ("patient 100" if X is frame else "0")

    module, y = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(8, 3)), torch.arange(100) % 3
    X = torch.tensor(forest.X[:100])
    result = measure(model=module, members=(X[:50], y[:50]), nonmembers=(X[50:], y[50:]))
    assert module.training
    expected = module.eval()(X.float()).log_softmax(dim=1)[torch.arange(100), y]
    assert [record.scores["loss"] for record in result.records] == pytest.approx(expected.tolist(), abs=1e-5)


def test_copies_and_rows_of_another_kind_are_named_and_withhold_epsilon(forest, measure):
    X = np.vstack([forest.X[:5], forest.X[205:400] + 1])
    result = measure(**forest.arguments | {"nonmembers": (X, forest.y[200:400])}, random_membership=True)
    assert kinds(result) == {"distribution-shift", "related-nonmembers", "epsilon-withheld"} and not result.epsilon
    assert [record.member_relatives for record in result.records[200:206]] == [*[(str(n),) for n in range(5)], ()]


def test_a_set_past_the_limit_is_refused_or_sampled(forest, measure, monkeypatch):
    monkeypatch.setattr(given, "MAX_RECORDS", 300)
    with pytest.raises(InputError, match=r"limit of 300 records.*--sample"):
        measure(**forest.arguments)
    first, again, other = (measure(**forest.arguments, sample=50, seed=seed) for seed in (0, 0, 1))
    assert len(first.records) == 100 and first.records == again.records != other.records
    wide = {role: (np.tile(X, 5), y) for role, (X, y) in list(forest.arguments.items())[1:]}
    model = RandomForestClassifier(2).fit(*wide["members"])
    assert len(measure(model=model, **wide, sample=10, scores=()).records) == 20  # fewer rows than columns
    assert kinds(first) == {"records-sampled"} and first.exhibits[1].records == 200
    whole = {(record.member, record.id): record.scores["loss"] for record in forest.result.records}
    assert all(record.scores["loss"] == whole[record.member, record.id] for record in first.records)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (lambda X, y: {"members": X}, r"give it as a pair \(X, y\)"),
        (lambda X, y: {"members": (X, y[1:])}, "one label a row"),
        (lambda X, y: {"members": (X[:, 1:], y)}, "other columns"),
        (lambda X, y: {"members": (X, ["bird"] * len(X))}, "row 0: the label 'bird'"),
        (lambda X, y: {"members": "A long text. " * 100}, "cannot be a path"),
        (lambda X, y: {"members": (3, y)}, "its X is a int"),
        (lambda X, y: {"model": RandomForestClassifier()}, "not fitted"),
        (lambda X, y: {"model": SimpleNamespace(predict_proba=lambda X: X)}, "sum to 1"),
        (lambda X, y: {"model": object()}, "is of type object"),
        (lambda X, y: {"model": "forest.joblib", "task": "table_classifier"}, "opens no pickled"),
        (lambda X, y: {"base": "gpt2"}, "`base` has no use"),
        (lambda X, y: {"sample": 3}, "--sample"),
        (lambda X, y: {"own_scores": {"risk": len}}, "no free name"),
        (lambda X, y: {"own_scores": {"mine": lambda prediction: 1}}, "one finite number"),
    ],
)
def test_bad_input_names_its_cause(forest, measure, changes, said):
    with pytest.raises(InputError, match=said):
        measure(**forest.arguments | changes(forest.X[:200], forest.y[:200]))


def predictions(forest, rows):
    table = pd.DataFrame(forest.model.predict_proba(forest.X[rows]), columns=forest.model.classes_).add_prefix("p_")
    return table.assign(label=forest.y[rows])


def test_tables_of_probabilities_give_the_models_figures_however_they_were_saved(forest, cli, measure, tmp_path):
    inside, outside = predictions(forest, slice(200)), predictions(forest, slice(200, 400))
    inside.to_csv(tmp_path / "in.csv")
    spreadsheet = outside.iloc[:, ::-1].rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "out.csv").write_text(f"Test set\n\n{spreadsheet};;;\n", "utf-8-sig")
    files = ["--members", tmp_path / "in.csv", "--nonmembers", tmp_path / "out.csv", "--out", tmp_path / "run"]
    status, out, _ = cli("leakage", *files, "--fail-above", 0.6)
    assert status == 1 and "fails the limit of 0.6" in out and "accuracy gap" in out and "label_only" not in out
    assert set(fourworld.verify(folder=tmp_path / "run", inputs=files[1:4:2]).inputs) == {"members", "nonmembers"}
    expected = [record.scores["loss"] for record in forest.result.records]
    assert pd.read_csv(tmp_path / "run" / "scores.csv").loss.tolist() == pytest.approx(expected)
    assert [record.scores["loss"] for record in measure(members=inside, nonmembers=outside).records] == expected


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("text\nA record.", "no 'label' column.*give --model"),
        ("text,label\nA record.,a", "line 2: has no probabilities.*give --model"),
        ("label,p_a,p_b\na,0.5,0.6", "line 2: the probabilities sum to 1.1"),
        ("label,p_a,p_b\na,0.5,", "line 2: 'p_b' is ''"),
        ("label,p_a,p_b\na,3.1,-2", "line 2: 'p_a' is '3.1'"),
        ("label,p_a,p_b\nc,0.5,0.5", "line 2: the label 'c' has no column"),
        ("label,p_a\nb,0.5\nc,0.5", "only for 'a'"),
        ("id,label,p_a\n7,b,0.5\n7,a,0.5", "line 3: duplicate id"),
        ("label,p_a\n", "is empty"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(measure, tmp_path, table, said):
    (path := tmp_path / "table.csv").write_text(table)
    with pytest.raises(InputError, match=said):
        measure(members=path, nonmembers=path)


def test_the_fullest_first_page_is_one_printed_page(forest, browser):
    def estimate(value):
        return forest.result.baseline.model_copy(update={"value": value, "low": value - 0.04, "high": value + 0.04})

    best, name = forest.result.attacks[0], "a class with a name of some length " * 9
    parts = {"all_records": estimate(0.57), "without_relatives": estimate(0.59)}
    best = best.model_copy(
        update={part: best.all_records.model_copy(update={"strength": auc}) for part, auc in parts.items()}
    )
    classes = (forest.result.classes[0].model_copy(update={"name": name, "strength": estimate(0.7)}),) * 9
    model = forest.result.exhibits[0].model_copy(update={"name": "/a/long/path" * 12})
    exhibits = model, model.model_copy(update={"role": "base model"})
    changes = {"attacks": (best,), "baseline": estimate(0.6), "classes": classes, "exhibits": exhibits}
    result = forest.result.model_copy(
        update=changes | {"warnings": (REVERSED,), "strength": estimate(0.59), "gates": {"auc": "no-clear-pass"}}
    )
    page = leakage_files(result)["report.html"].decode()
    assert page.count('class="caveat"') == 5
    check_report(browser, page, result)
