import csv
import hashlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file
from safetensors.torch import save_file

import fourworld
from experiments.stock_images import train_stock_images
from fourworld._audit.calibrators.learned import Learner, folds, out_of_fold
from fourworld._audit.leakage import workflow
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.sides import Sides
from fourworld._audit.metrics.bootstrap import Resamples
from fourworld._audit.scores.catalogue import LEARNED
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._families.records import Record, write_records
from fourworld._shadows import parts
from fourworld._shadows.design import Shadow
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import ImageRecipe, Recipe
from fourworld._shadows.store import Store
from fourworld._shadows.tasks import causal_lm, diffusion_lm, text_classifier
from tests.audit.test_endpoint import serve  # noqa: F401

HOSTILE = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def leaky(speeches, fine_tune, tiny_base, tmp_path_factory):
    """A random split, but ten of the non-members are reprints of members."""
    folder = tmp_path_factory.mktemp("leakage")
    drawn = [speeches[n] for n in np.random.default_rng(0).choice(len(speeches), 150, replace=False)]
    members = [Record(HOSTILE, drawn[0].text), *drawn[1:80]]
    reprints = [Record(f"reprint {n}", members[n].text.replace(" ", " so ", 1)) for n in range(10)]
    write_records(folder / "members.jsonl", members)
    write_records(folder / "others.csv", [*drawn[80:], *reprints, Record("short", "a")])
    (folder / "recipe.toml").write_text("max_tokens = 32")
    arguments = {"model": fine_tune([record.text for record in members], epochs=8.0), "base": tiny_base, "jobs": 1}
    arguments |= {"members": folder / "members.jsonl", "nonmembers": folder / "others.csv"}
    arguments |= {"recipe": folder / "recipe.toml", "out": folder / "out"}
    return SimpleNamespace(arguments=arguments, members=members, result=fourworld.leakage(**arguments))


def options(arguments):
    return [part for name, value in arguments.items() if value for part in (f"--{name}", value)]


def test_every_single_pass_score_is_given_for_every_record(leaky):
    with (leaky.arguments["out"] / "scores.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:3] == ["id", "member", "loss"] and {"min_k_plus_plus", "ez_mia", "wbc_pro"} < set(rows[0])
    assert [row["member"] for row in rows] == ["1"] * 80 + ["0"] * 80 and rows[0]["id"] == f"'{HOSTILE}"
    losses = np.array([float(row["loss"]) for row in rows])
    found = next(attack.all_records for attack in leaky.result.attacks if attack.score == "loss")
    assert 0.8 < found.auc.value == pytest.approx((losses[:80, None] > losses[80:]).mean())
    assert found.tpr["0.1"].value == (losses[:80] > np.sort(losses[80:])[-9]).mean() and found.tpr["0.01"] is None
    assert "scores.csv" in fourworld.verify(folder=leaky.arguments["out"]).files


def auc_of(result, score):
    return next(attack.all_records.auc for attack in result.attacks if attack.score == score)


def test_the_probe_finds_members_and_not_records_that_are_only_called_so(leaky, speeches, tmp_path):
    assert auc_of(leaky.result, "probe").low > 0.7
    trained = {record.text for record in leaky.members}
    unseen = [record for record in speeches[1::60] if record.text not in trained][:200]
    files = {"members": tmp_path / "in.jsonl", "nonmembers": tmp_path / "out.jsonl"}
    for start, file in enumerate(files.values()):
        write_records(file, unseen[start::2])
    arguments = leaky.arguments | files | {"out": tmp_path / "out"}
    chance = auc_of(workflow.leakage(LeakageRequest(**arguments, scores=["probe"])), "probe")
    assert chance.low < 0.5 < chance.high
    assert "probe" not in workflow.leakage(LeakageRequest(**arguments, outputs_only=True)).records[0].scores


def test_a_base_of_another_build_gives_no_probe(leaky, tiny_base, tmp_path):
    import transformers

    config = transformers.AutoConfig.from_pretrained(tiny_base, intermediate_size=32)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "other")
    transformers.AutoTokenizer.from_pretrained(tiny_base).save_pretrained(tmp_path / "other")
    arguments = leaky.arguments | {"base": tmp_path / "other", "out": tmp_path / "out"}
    result = workflow.leakage(LeakageRequest(**arguments, scores=["loss", "probe"]))
    assert [attack.score for attack in result.attacks] == ["loss"]
    assert "weights-not-read" in {warning.kind for warning in result.warnings}
    with pytest.raises(fourworld.InputError, match="not built as its base"):
        fourworld.leakage(**arguments, scores=["probe"])


def test_a_study_takes_the_probe_as_a_score(tiny_base, corpus_file, tmp_path):
    settings = f"""
        base = "{tiny_base}"
        corpus = "{corpus_file}"
        targets = 12
        population = 4
        scores = ["probe"]
        calibrators = ["pooled"]
        blocks = {{ calibration = 3, evaluation = 2 }}
        recipe = {{ epochs = 2, learning_rate = 1e-3, max_tokens = 32, train_size = 24, lora = {{ rank = 8 }} }}
    """
    (spec := tmp_path / "study.toml").write_text(settings)
    [finding] = fourworld.study(spec=spec, out=tmp_path / "out", jobs=1, keep_weights_gb=0).findings
    assert finding.score == "probe" and finding.figures["auc_standard"].low > 0.7
    assert fourworld.report(folder=tmp_path / "out", scores=["wbc", "probe"]).findings[0].score == "wbc"
    spec.write_text(settings.replace("lora = { rank = 8 }", "from_scratch = true"))
    with pytest.raises(fourworld.InputError, match="from_scratch"):
        fourworld.study(spec=spec, out=tmp_path / "other")


def test_relatives_of_members_are_reported_and_a_random_split_raises_no_other_alarm(leaky):
    result = leaky.result
    assert {warning.kind for warning in result.warnings} == {"related-nonmembers", "records-cut", "records-too-short"}
    related = {record.id: record.member_relatives for record in result.records if record.member_relatives}
    assert related == {f"reprint {n}": (leaky.members[n].id,) for n in range(10)}
    assert result.attacks[0].without_relatives.auc.value > result.attacks[0].all_records.auc.value


def test_records_of_another_kind_raise_the_distribution_warning(leaky, speeches, tmp_path):
    write_records(tmp_path / "early.jsonl", speeches[:80])
    changes = {"nonmembers": tmp_path / "early.jsonl", "base": None, "out": tmp_path, "scores": ["lowercase"]}
    result = workflow.leakage(LeakageRequest(**leaky.arguments | changes))
    assert "distribution-shift" in {warning.kind for warning in result.warnings}


def test_fail_above_sets_the_exit_status(leaky, cli, tmp_path):
    arguments = options(leaky.arguments | {"out": tmp_path})
    failed, passed = (cli("leakage", *arguments, "--score", "zlib", "--fail-above", limit) for limit in (0.6, 1))
    assert (
        (failed[0], passed[0]) == (1, 0)
        and "fails the limit of 0.6" in failed[1]
        and "needs 100 non-members" in passed[1]
    )
    for bad in (["--fail-above", 60], ["--score", "elbo"], ["--corpus", leaky.arguments["members"]]):
        status, _, err = cli("leakage", *arguments, *bad)
        assert status == 2 and bad[0] in err


def scores_of(result, names):
    return np.array([[record.scores[name] for name in names] for record in result.records])


def test_a_run_in_parts_resumes_and_gives_the_same_scores(leaky, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "CPU_PART_TOKENS", 1000)
    names = ["loss", "min_k_plus_plus", "wbc", "probe"]
    arguments, told = leaky.arguments | {"out": tmp_path}, []

    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fourworld.leakage(**arguments, progress=interrupt)
    status, out, _ = cli("leakage", *options(arguments), "--dry-run")
    assert status == 0 and "Parts: 12, of which 4 are stored" in out and "80 members" in out and "Time on" in out
    assert not (tmp_path / "manifest.json").exists()
    result = workflow.leakage(LeakageRequest(**arguments, progress=lambda *counts: told.append(counts)))
    assert told == [(done, 12) for done in range(4, 13)] and len(list(tmp_path.rglob("*.safetensors"))) == 1
    assert scores_of(result, names) == pytest.approx(scores_of(leaky.result, names), rel=1e-2, abs=1e-2)


def openings_in(leaky, folder):
    """How many members' first words stand in any file."""
    content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return sum(" ".join(record.text.split()[:4]).encode() in content for record in leaky.members)


def shapes_in(folder):
    return {values.shape for path in folder.rglob("*.safetensors") for values in load_file(path).values()}


def test_by_default_the_folder_holds_no_text_and_no_value_of_any_token(leaky):
    assert openings_in(leaky, leaky.arguments["out"]) == 0 and shapes_in(leaky.arguments["out"]) == {(160,)}


def test_text_is_kept_on_request_and_a_later_run_removes_it(leaky, tmp_path, monkeypatch):
    arguments = leaky.arguments | {"out": tmp_path, "scores": ["loss", "zlib"]}
    shown = fourworld.leakage(**arguments, show_text=True)
    assert shown.most_exposed[0].text[:12] in (tmp_path / "report.html").read_text() and shown.most_exposed[0].text
    assert openings_in(leaky, tmp_path) > 70 and fourworld.verify(folder=tmp_path).files
    with monkeypatch.context() as patch:
        patch.setattr(causal_lm, "observe", None)  # the kept answers serve other scores too
        assert workflow.leakage(LeakageRequest(**arguments | {"scores": ["min_k"]}, show_text=True)).records
    [answers, *_] = tmp_path.rglob("*.safetensors")
    of_another_run = load_file(answers)

    members = [record.text for record in leaky.members]
    hidden = fourworld.leakage(**arguments | {"members": [{"id": text[:60], "text": text} for text in members]})
    assert openings_in(leaky, tmp_path) == 0 and shapes_in(tmp_path) == {(160,)} and hidden.attacks == shown.attacks
    assert hidden.records[0].id == "sha256:" + hashlib.sha256(members[0][:60].strip().encode()).hexdigest()[:16]
    assert hidden.records[-1].id == "reprint 9" and fourworld.verify(folder=tmp_path).files

    Store(tmp_path / "store").put_observation("0" * 64, of_another_run)
    with pytest.raises(fourworld.InputError, match="answers from another run"):
        workflow.leakage(LeakageRequest(**arguments))


def test_a_diffusion_lms_parts_join_to_its_whole_observation(tiny_base, monkeypatch):
    monkeypatch.setattr(parts, "CPU_PART_TOKENS", 200)
    queries = tuple(tuple(range(5, 5 + length)) for length in (20, 4, 12, 6))
    job = Job(find_model(tiny_base, "diffusion_lm"), QuerySet(queries, readings=("elbo", "sama")))
    divided = parts.parts_of(job, "cpu")
    whole, *answers = (run_stack(Stack([one]), "cpu")[0][0] for one in (job, *(part.job for part in divided)))
    joined = parts.joined(divided, answers)
    assert len(divided) == 3 and joined.keys() == whole.keys()
    assert all(np.array_equal(joined[name], whole[name]) for name in whole)


def test_records_past_the_limit_are_refused_before_the_model_is_opened_or_are_sampled(leaky, tmp_path, monkeypatch):
    monkeypatch.setattr("fourworld._audit.leakage.given.MAX_RECORDS", 100)
    arguments = leaky.arguments | {"out": tmp_path / "out", "scores": ["loss"]}
    with pytest.raises(fourworld.InputError, match=r"others\.csv: takes .* past the limit of 100"):
        fourworld.leakage(**arguments | {"model": tmp_path})
    assert len(workflow.leakage(LeakageRequest(**arguments, sample=30)).records) <= 60


def test_loaded_models_and_lists_give_the_figures_of_their_files(leaky, tmp_path):
    from transformers import AutoModelForCausalLM

    loaded = {role: AutoModelForCausalLM.from_pretrained(leaky.arguments[role]) for role in ("model", "base")}
    loaded["members"] = [{"id": record.id, "text": record.text} for record in leaky.members]
    result = fourworld.leakage(**leaky.arguments | loaded | {"out": tmp_path})
    assert (result.attacks, result.records) == (leaky.result.attacks, leaky.result.records)
    assert result.exhibits[0].name == "<GPTNeoXForCausalLM in memory>"
    assert fourworld.verify(folder=tmp_path, inputs=[leaky.arguments["model"]]).inputs[0] == "model"


def test_a_module_that_returns_only_logits(leaky, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    class Bare(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.finish = AutoModelForCausalLM.from_pretrained(leaky.arguments["model"]), lambda z: z

        def forward(self, ids):
            return self.finish(self.inner(ids).logits)

    model, names = Bare(), ["loss", "min_k_plus_plus", "difference"]
    arguments = leaky.arguments | {"model": model, "out": tmp_path, "scores": names, "jobs": None}
    result = workflow.leakage(LeakageRequest(**arguments, own_scores={"gain": lambda answer: answer.gains.mean()}))
    expected = scores_of(leaky.result, [*names, "difference"])
    assert scores_of(result, [*names, "gain"]) == pytest.approx(expected, abs=1e-3)
    model.finish = lambda z: (z / 2, None)  # the same weights, so only its answers show that it is another model
    assert (scores_of(workflow.leakage(LeakageRequest(**arguments)), ["loss"]) != scores_of(result, ["loss"])).all()
    for finish, changes, said in [
        (lambda z: z, {"scores": ["probe"]}, "a module of your own"),
        (lambda z: z, {"base": None, "scores": ()}, "Give that as `tokenizer`"),
        (lambda z: z[:, -1:], {}, "gave logits of shape"),
        (lambda z: z.flip(1), {}, "not a causal LM"),
        (lambda z: {"loss": z.mean()}, {}, "returned no logits"),
    ]:
        model.finish = finish
        with pytest.raises(fourworld.InputError, match=said):
            fourworld.leakage(**arguments | changes)


def test_a_model_behind_a_server_gets_the_scores_of_its_outputs(leaky, serve, tmp_path):  # noqa: F811
    server, names = serve(leaky.arguments["model"]), ["loss", "difference"]
    arguments = leaky.arguments | {"model": server.address, "out": tmp_path}
    assert any("160 requests" in note for note in fourworld.plan_leakage(**arguments).notes) and not server.prompts
    result = workflow.leakage(LeakageRequest(**arguments))
    assert scores_of(result, names) == pytest.approx(scores_of(leaky.result, names), abs=1e-3)
    assert leaky.result.records[0].scores.keys() - result.records[0].scores.keys() == {"probe", "min_k_plus_plus"}
    assert shapes_in(tmp_path) == {(160,)} and "model-served" in {warning.kind for warning in result.warnings}


def test_the_report_opens_and_users_text_stays_text(leaky, browser):
    page = browser.new_page()
    page.goto((leaky.arguments["out"] / "report.html").as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    page.locator("summary").click()
    assert HOSTILE in page.inner_text("details") and "one false alarm is an FPR of 1.2%" in page.inner_text("main")
    assert page.locator("#without_relatives tbody tr").count() == 12 and page.locator("#exposed tr").count() == 21


def test_an_image_classifier(pixels, tmp_path):
    recipe = ImageRecipe(width=4, epochs=15.0, learning_rate=2e-2, batch_size=32, crop=0, flip=False)
    records = list(map(Labelled, map(Image.of, pixels[0][:64]), pixels[1].tolist()))
    save_file(train_stock_images("resnet9", 3, records, recipe, 0).state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "recipe.toml").write_text("width = 4")
    files = {"model": tmp_path / "model.safetensors", "recipe": tmp_path / "recipe.toml"}
    for name, span in (("members", slice(64)), ("nonmembers", slice(64, 128))):
        files[name] = tmp_path / f"{name}.npz"
        np.savez(files[name], x=pixels[0][span], y=pixels[1][span])
    result = workflow.leakage(LeakageRequest(**files, base="resnet9", out=tmp_path, jobs=1))
    assert len(result.attacks) == 7 and result.attacks[0].all_records.auc.low > 0.6 and not result.warnings
    by_labels = workflow.leakage(LeakageRequest(**files, base="resnet9", out=tmp_path, jobs=1, scores=["label_only"]))
    assert auc_of(by_labels, "label_only").low > 0.5


def test_a_text_classifier_is_read_by_length_and_is_not_its_own_base(tiny_base, labelled_file, tmp_path, monkeypatch):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    AutoModelForSequenceClassification.from_pretrained(tiny_base, num_labels=3).save_pretrained(tmp_path / "model")
    AutoTokenizer.from_pretrained(tiny_base).save_pretrained(tmp_path / "model")
    lines = labelled_file.read_text().splitlines(keepends=True)
    files = {"members": tmp_path / "members.jsonl", "nonmembers": tmp_path / "nonmembers.jsonl"}
    for start, file in enumerate(files.values()):
        file.write_text("".join(lines[start:60:2]))
    lengths, logits = [], text_classifier._logits

    def noting(model, batch):
        lengths.extend(len(record.content) for record in batch)
        return logits(model, batch)

    monkeypatch.setattr(text_classifier, "_logits", noting)
    settings = {"recipe": {"max_tokens": 64}, "scores": ["loss", "label_only"], "out": tmp_path, "jobs": 1}
    result = workflow.leakage(LeakageRequest(**files, model=tmp_path / "model", **settings))
    assert lengths == sorted(lengths) and len(set(lengths)) > 1 and len(result.classes) == 3
    assert [exhibit.role for exhibit in result.exhibits] == ["audited model", "members", "nonmembers", "recipe"]


def test_a_diffusion_lm_with_shadow_transfer(tiny_base, speeches, corpus_file, tmp_path):
    recipe = Recipe(epochs=60.0, learning_rate=2e-2, batch_size=16, max_tokens=12, train_size=16)
    tokenizer, records = Tokenizer(tiny_base), speeches[3::400][:32]
    model = diffusion_lm.start(find_model(tiny_base, "diffusion_lm"), recipe, 0, "cpu")
    diffusion_lm.train(
        model, Shadow(tuple(tokens[:12] for tokens in tokenizer([r.text for r in records[::2]])), 0), recipe
    )
    model.model.save_pretrained(tmp_path / "model")
    write_records(tmp_path / "members.jsonl", records[::2])
    write_records(tmp_path / "nonmembers.jsonl", records[1::2])
    (tmp_path / "recipe.toml").write_text(recipe.toml())
    files = {
        name.partition(".")[0]: tmp_path / name
        for name in ("model", "members.jsonl", "nonmembers.jsonl", "recipe.toml")
    }
    result = fourworld.leakage(**files, base=tiny_base, corpus=corpus_file, out=tmp_path, jobs=1)
    areas = {attack.score: attack.all_records.auc.value for attack in result.attacks}
    assert min(areas[name] for name in ("elbo", "sama", "xgboost", "transfer C, ELBO and entropy")) > 0.8
    assert result.memorisation["members"].low > result.memorisation["nonmembers"].high and result.shadows == 3
    roles = ["model", "base model", "members", "nonmembers", "shadows' corpus", "recipe"]
    assert [exhibit.role for exhibit in result.exhibits] == roles
    assert sum(group.importance for group in result.features) == pytest.approx(1) and len(result.features) == 13
    untrained = fourworld.leakage(
        **files | {"model": tiny_base}, base=tiny_base, task=result.task, scores=["elbo"], out=tmp_path, jobs=1
    )
    assert untrained.warnings[0].kind == "little-memorisation"
    assert json.loads((tmp_path / "report.json").read_text())["shadows"] == 0


@pytest.mark.parametrize("kind", LEARNED)
def test_a_learned_attack_finds_a_planted_signal_and_none_in_shuffled_labels(kind):
    """Records come in pairs of copies, which folds that split a family would give away."""
    rng, clusters = np.random.default_rng(0), np.arange(160) // 2
    features, members = rng.normal(size=(80, 6))[clusters], clusters % 2 == 0
    features[:, 0] += 3 * members

    def area(labels):
        sides = Sides(labels, ~labels, Resamples.draw(1, clusters).targets)
        return sides.auc(out_of_fold(Learner(kind), features, labels, clusters)[0], folded=True)

    assert area(members).low > 0.75
    shuffled = [area(rng.permutation(members[::2])[clusters]) for _ in range(6)]
    assert sum(auc.low <= 0.5 <= auc.high for auc in shuffled) >= 5
    assert all(members[held].sum() == 16 and (held[::2] == held[1::2]).all() for held in folds(members, clusters))
