import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fourworld
from fourworld._audit.study.file import read_study
from fourworld._audit.study.preview import crowded_arms
from fourworld._audit.study.request import StudyRequest
from fourworld._audit.study.workflow import study
from tests.audit.reading import check_report

STUDY = """
base = "{base}"
corpus = "{corpus}"
targets = 16
controls = 8
population = 8
alphas = [0.05]
bands = [0.5, 0.8, 1.0]
scores = ["loss", "min_k_plus_plus"]
transfers = [["made-up", "natural"]]
arms = [{{ name = "natural" }}, {{ name = "made-up", source = "made-up", evaluate = false }}]
blocks = {{ calibration = 3, evaluation = 2 }}
recipe = {{ epochs = 4, learning_rate = 1e-2, batch_size = 16, max_tokens = 32, train_size = 48 }}
"""


def first_token(answer):
    return float(answer.log_probs[0])


def loss_by_asking(answer):
    """In two rounds, of which the second depends on the model and the record."""
    opening, as_text = yield [answer.tokens[:8], answer.text]
    assert opening.base_log_probs == pytest.approx(answer.base_log_probs[:7], abs=1e-3)
    assert as_text.tokens == answer.tokens
    if not opening.is_top[0]:
        [likeliest] = yield [[answer.tokens[0], opening.rival_tokens[0]]]
        assert likeliest.is_top[0]
    return as_text.log_probs.mean()


@pytest.fixture(scope="module")
def ran(tiny_base, corpus_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY.format(base=tiny_base, corpus=corpus_file))
    result = fourworld.study(spec=folder / "study.toml", out=folder / "out", own_scores={"first": first_token}, jobs=1)
    return folder, result


def test_it_names_false_attribution_and_writes_the_tidy_table(ran):
    folder, result = ran
    (finding,) = result.findings
    assert "false attribution" in finding.finding and finding.figures["rate_h00"].value < 0.25
    assert result.shadows == fourworld.plan_study(spec=folder / "study.toml", jobs=1).shadows == 32
    with (folder / "out" / "metrics.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["arm", "score", "calibrator", "mode", "alpha", "metric", "value", "low", "high"]
    assert {row["score"] for row in rows} == {"loss", "min_k_plus_plus", "first"}
    assert {"natural", "natural: controls", "made-up → natural"} <= {row["arm"] for row in rows}
    assert {"rate_h11", "auc_exact", "advantage", "lr_plus", "rexact"} <= {row["metric"] for row in rows}
    assert all(float(row["low"]) <= float(row["value"]) <= float(row["high"]) for row in rows)
    assert fourworld.verify(folder=folder / "out").unchecked == ("first",)


def test_a_score_asks_each_shadow_its_own_questions(ran, trained, tmp_path):
    folder, own_scores = shutil.copytree(ran[0] / "out", tmp_path / "out"), {"asked": loss_by_asking}
    study(StudyRequest(spec=ran[0] / "study.toml", out=folder, own_scores=own_scores, jobs=1))
    frame = fourworld.scores(folder=folder, own_scores={"length": lambda answer: len(answer.tokens)})
    assert frame["asked"].to_numpy() == pytest.approx(frame["loss"].to_numpy(), abs=1e-3)
    assert not trained and (frame["length"] == 32).all()
    with pytest.raises(fourworld.InputError, match="a finished folder holds no model"):
        fourworld.scores(folder=folder, own_scores=own_scores)


def test_its_report_shows_every_figure(ran, browser):
    check_report(browser, ran[0] / "out" / "report.html", ran[1])
    page = browser.new_page()
    page.goto((ran[0] / "out" / "report.html").as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert page.inner_text("#answer").startswith("Yes.") and "too few tests" in page.inner_text("details")
    assert (ran[0] / "out" / "figures" / "arm-1-roc.pdf").read_bytes().startswith(b"%PDF")


def test_a_sweep_shares_the_shadows_that_are_stored(ran, cli, trained, tmp_path):
    (tmp_path / "sweep.toml").write_text((ran[0] / "study.toml").read_text() + '[sweep]\n"recipe.epochs" = [0.5, 4]')
    status, out, _ = cli(
        "study", tmp_path / "sweep.toml", "--out", tmp_path, "--store", ran[0] / "out/store", "--jobs", 1
    )
    assert status == 0 and "recipe.epochs = 0.5" in out and 0 < len(trained) <= 32
    assert (tmp_path / "metrics.csv").read_text().splitlines()[0].endswith(",recipe.epochs")
    assert (tmp_path / "figures" / "sweep-1-rate_h01.svg").exists()

    script = (
        "import atexit, sys; from fourworld._audit.cli import main;"
        "atexit.register(lambda: print('torch' in sys.modules)); main()"
    )
    changes = ["--score", "wbc", "--calibrator", "pooled", "--alpha", "0.1"]
    again = subprocess.run([sys.executable, "-c", script, "report", tmp_path, *changes], capture_output=True, text=True)
    assert again.returncode == 0 and again.stdout.endswith("False\n"), again.stderr
    assert "natural,wbc,pooled,clean-reference,0.1," in (tmp_path / "metrics.csv").read_text()
    assert cli("verify", tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("targets = 16", "target = 16", "Did you mean 'targets'"),
        ("targets = 16", "targets = 900", "900"),
        ('"loss"', '"los"', "unknown"),
        ("train_size = 48", "train_size = 8", "train_size"),
    ],
)
def test_a_bad_study_file_is_refused_before_training(ran, cli, trained, tmp_path, old, new, said):
    (tmp_path / "bad.toml").write_text((ran[0] / "study.toml").read_text().replace(old, new))
    status, _, err = cli("study", tmp_path / "bad.toml", "--out", tmp_path)
    assert (status, trained) == (2, []) and "bad.toml" in err and said in err


def test_a_dry_run_refuses_a_corpus_that_is_too_small_and_plans_without_one(ran, cli, corpus_file, tmp_path):
    path, settings = tmp_path / "study.toml", (ran[0] / "study.toml").read_text()
    path.write_text(settings.replace("targets = 16", "targets = 900"))
    status, _, err = cli("study", path, "--dry-run", "--jobs", 1)
    assert status == 2 and "study.toml" in err and "900" in err

    path.write_text(settings.replace(str(corpus_file), "later.jsonl"))
    status, out, _ = cli("study", path, "--dry-run", "--jobs", 1)
    assert status == 0 and "Shadows: 32" in out and "later.jsonl: does not exist yet" in out


def test_a_dry_run_says_that_the_families_do_not_fit(ran, cli, tmp_path):
    (tmp_path / "small.toml").write_text((ran[0] / "study.toml").read_text().replace("size = 48", "size = 8"))
    status, out, _ = cli("study", tmp_path / "small.toml", "--dry-run", "--jobs", 1)
    assert status == 0 and "Shadows: 32" in out and "do not fit in train_size = 8" in out


def test_the_shipped_study_files_are_valid():
    paths = list((Path(__file__).parents[2] / "experiments").rglob("*.toml"))
    assert len(paths) >= 8 and all(map(read_study, paths))
    assert not any(crowded_arms(spec) for path in paths for _, spec in read_study(path))
