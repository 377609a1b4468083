"""`verify` on folders of this release: what it proves, and that the manual names all that it does not."""

import copy
import hashlib
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from safetensors.torch import save_file

import fourworld
from fourworld import InputError
from fourworld._audit.runs.frozen import Exhibit, FileHash
from fourworld._audit.runs.plans import outcomes_sha256, plan_sha256
from fourworld._audit.study.paths import renamed, short_names
from fourworld._audit.study.spec import CausalSpec
from fourworld._audit.verification.inputs import check_inputs
from fourworld._audit.verification.places import children, is_within
from fourworld._families.records import read_records, write_records
from fourworld._shadows.cost import Timing

MANUAL = Path(__file__).parents[2] / "docs" / "verify.md"
RECIPE = "epochs = 2\nbatch_size = 16\ntrain_size = 16\n"
TEXT_RECIPE = RECIPE + "max_tokens = 16\nlong_records = 'cut'\n"
STUDY = """
base = "{base}"
corpus = "corpus.jsonl"
encoding = "utf-16"
targets = 3
population = 2
alphas = [0.2]
scores = ["loss"]
calibrators = ["pooled"]
blocks = {{ calibration = 3, evaluation = 2 }}
arms = [{{ name = "edited", source = "made-up" }}]
recipe = {{ epochs = 1, max_tokens = 16, train_size = 8 }}
"""


def without_timing(plan, **arguments):
    """A dry run, without the seconds that its probe takes."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("fourworld._audit.claims.preview", "fourworld._audit.study.preview"):
            patch.setattr(f"{module}.measure", lambda *_: Timing(1.0))
        return plan(**arguments)


@pytest.fixture(scope="module")
def texts(corpus_file, fine_tune, tiny_base, tmp_path_factory):
    """Record files in UTF-16. The corpus has a row without a text."""
    folder, records = tmp_path_factory.mktemp("texts"), read_records(corpus_file)
    parts = {
        "claims": records[:3],
        "controls": records[40:54],
        "corpus": records[:3] + records[60:260] + records[-40:-37],
    }
    parts |= {"members": records[:12], "nonmembers": records[12:24]}
    for name, part in parts.items():
        write_records(path := folder / f"{name}.jsonl", part)
        extra = '{"id": "blank", "text": null}\n' if name == "corpus" else ""
        path.write_text(path.read_text("utf-8") + extra, "utf-16")
    (folder / "recipe.toml").write_text(TEXT_RECIPE + "learning_rate = 0.01")
    (folder / "study.toml").write_text(STUDY.format(base=tiny_base))
    model = fine_tune([record.text for record in parts["members"]], epochs=2.0)
    return SimpleNamespace(folder=folder, model=model, **{name: folder / f"{name}.jsonl" for name in parts})


@pytest.fixture(scope="module")
def text_audit(texts, tiny_base):
    arguments = {"claims": texts.claims, "controls": texts.controls, "corpus": texts.corpus, "encoding": "utf-16"}
    arguments |= {"model": texts.model, "base": tiny_base, "recipe": texts.folder / "recipe.toml"}
    arguments |= {"alpha": 0.2, "shadows": 16, "pair_arm": False, "jobs": 1, "keep_weights_gb": 0}
    arguments["out"] = texts.folder / "audit"
    preview = without_timing(fourworld.plan_audit, **arguments)
    result = fourworld.audit(**arguments)
    return SimpleNamespace(out=arguments["out"], arguments=arguments, preview=preview, result=result)


@pytest.fixture(scope="module")
def image_audit(pixels, tmp_path_factory):
    import PIL.Image

    from experiments.stock_images import train_stock_images
    from fourworld._families.images import Image
    from fourworld._families.labelled import Labelled
    from fourworld._shadows.recipe import ImageRecipe, read_recipes

    folder, (images, labels) = tmp_path_factory.mktemp("images"), pixels
    for number in range(2):
        (folder / "claims" / str(labels[number])).mkdir(parents=True)
        PIL.Image.fromarray(images[number]).save(folder / "claims" / str(labels[number]) / "claim.png")
    np.savez(folder / "controls.npz", x=images[2:14], y=labels[2:14])
    np.savez(folder / "corpus.npz", x=images[14:120], y=labels[14:120])
    (folder / "recipe.toml").write_text(RECIPE + "width = 4\nlearning_rate = 0.02")
    [recipe] = read_recipes(folder / "recipe.toml", ImageRecipe)
    trained = [Labelled(Image.of(images[number]), int(labels[number])) for number in range(200, 216)]
    model = train_stock_images("resnet9", 3, trained, recipe.model_copy(update={"precision": "float32"}), 0)
    save_file(model.state_dict(), folder / "model.safetensors")
    names = ("claims", "controls.npz", "corpus.npz", "recipe.toml", "model.safetensors")
    arguments = {Path(name).stem: folder / name for name in names}
    arguments |= {"base": "resnet9", "alpha": 0.2, "shadows": 16, "jobs": 1, "keep_weights_gb": 0}
    preview = without_timing(fourworld.plan_audit, **arguments, out=folder / "out")
    result = fourworld.audit(**arguments, out=folder / "out")
    return SimpleNamespace(out=folder / "out", arguments=arguments, preview=preview, result=result)


@pytest.fixture(scope="module")
def study(texts):
    spec, out = texts.folder / "study.toml", texts.folder / "study"
    preview = without_timing(fourworld.plan_study, spec=spec, jobs=1)
    own_scores = {"first": lambda answer: answer.log_probs[0]}
    result = fourworld.study(spec=spec, out=out, own_scores=own_scores, jobs=1, keep_weights_gb=0)
    return SimpleNamespace(out=out, preview=preview, result=result)


@pytest.fixture(scope="module")
def leakage(texts, tiny_base):
    arguments = {"members": texts.members, "nonmembers": texts.nonmembers, "encoding": "utf-16", "jobs": 1}
    arguments |= {"model": texts.model, "base": tiny_base, "recipe": texts.folder / "recipe.toml"}
    out = texts.folder / "leakage"
    return SimpleNamespace(out=out, result=fourworld.leakage(**arguments, scores=["loss", "ratio"], out=out))


@pytest.fixture(scope="module")
def search(texts):
    out = texts.folder / "search"
    fourworld.search(claims=texts.claims, corpus=texts.corpus, encoding="utf-16", jobs=1, out=out)
    return SimpleNamespace(out=out)


@pytest.fixture(scope="module")
def trace(texts, tiny_base):
    marks, out = texts.folder / "marks", texts.folder / "trace"
    fourworld.mark(texts=texts.members, encoding="utf-16", copies=["A"], out=marks)
    fourworld.trace(marks=marks, model=texts.model, base=tiny_base, out=out)
    return SimpleNamespace(out=out)


def copied(run, tmp_path):
    return shutil.copytree(run.out, tmp_path / "copy")


def read(path):
    return json.loads(path.read_bytes())


def write_forged(folder, manifest):
    """As a forger would who knows how the manifest's hashes are made."""
    with suppress(KeyError, TypeError, AttributeError):
        manifest = manifest | {"plan_sha256": plan_sha256(manifest)}
    manifest = manifest | {"outcomes_sha256": outcomes_sha256(manifest)}
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("kind", ["text_audit", "image_audit", "study"])
def test_the_run_has_the_plan_that_its_dry_run_printed(kind, request):
    run = request.getfixturevalue(kind)
    verification = fourworld.verify(folder=run.out, plan=run.preview.plan_sha256)
    assert re.fullmatch("[0-9a-f]{64}", run.preview.plan_sha256) and not verification.inputs
    with pytest.raises(InputError, match="not of the plan that was lodged"):
        fourworld.verify(folder=run.out, plan="0" * 64)


def test_so_it_has_with_two_parties_a_search_and_files_that_have_moved(text_audit, cli, tmp_path):
    (tmp_path / "part.toml").write_text(TEXT_RECIPE.replace("epochs = 2", ""))
    arguments = text_audit.arguments | {"recipe": tmp_path / "part.toml", "shadows": 4, "out": tmp_path / "out"}
    model, answers = arguments.pop("model"), tmp_path / "answers.safetensors"
    plan = without_timing(fourworld.plan_audit, **arguments).plan_sha256
    for _ in range(2):  # the second time onto its own output
        fourworld.observe(queries=tmp_path / "out" / "queries.json", model=model, out=answers)
    arguments["claims"] = shutil.copy(arguments["claims"], tmp_path / "moved.jsonl")
    result = fourworld.audit(**arguments, observations=answers)
    assert {"recipe-searched", "observations-supplied"} <= {warning.kind for warning in result.warnings}
    status, out, _ = cli("verify", tmp_path / "out", "--plan", plan)
    assert status == 0 and "the plan is the one that was lodged" in out and "Not checked: the audited model" in out
    assert plan != text_audit.preview.plan_sha256

    manifest = read(tmp_path / "out" / "manifest.json")
    write_forged(tmp_path / "out", manifest | {"warnings": []})
    assert "who observed the model" in cli("report", tmp_path / "out")[2]


@pytest.mark.parametrize("kind", ["text_audit", "study"])
def test_what_a_reader_skipped_is_in_the_dry_run_and_the_report(kind, request):
    run = request.getfixturevalue(kind)
    [message] = [warning.message for warning in run.result.warnings if warning.kind == "input-skipped"]
    assert "corpus.jsonl" in message and any(note.endswith(message[3:]) for note in run.preview.notes)


def test_the_report_gives_each_files_own_hash(texts, tiny_base, text_audit, image_audit, study, leakage):
    recipe, weights = texts.folder / "recipe.toml", texts.model / "model.safetensors"
    images = [image_audit.arguments[name] for name in ("model", "corpus", "recipe")]
    for run, files in [
        (text_audit, [texts.claims, texts.corpus, texts.controls, recipe, *texts.model.iterdir()]),
        (image_audit, [*images, *image_audit.arguments["claims"].rglob("*.png")]),
        (study, [texts.corpus, texts.folder / "study.toml", *Path(tiny_base).iterdir()]),
        (leakage, [texts.members, texts.nonmembers, recipe, weights]),
    ]:
        page = (run.out / "report.html").read_text("utf-8")
        assert all(hashlib.sha256(file.read_bytes()).hexdigest() in page for file in files)


def test_inputs_are_opened_only_where_the_user_points(text_audit, texts, cli, monkeypatch, tmp_path):
    folder, claims = text_audit.out, Path(shutil.copy(texts.claims, tmp_path / "claims.jsonl"))
    monkeypatch.chdir(tmp_path)
    assert fourworld.verify(folder=folder, find_inputs=True).inputs == ("claims",)
    given = fourworld.verify(folder=folder, inputs=[texts.model])
    assert given.inputs == ("audited model",) and "claims" in given.unchecked_inputs

    claims.write_bytes(claims.read_bytes()[:-2] + b"  ")
    assert "claims.jsonl: is not what the run read" in cli("verify", folder, "--find-inputs")[2]
    assert "is none of this run's inputs" in cli("verify", folder, "--input", claims)[2]
    claims.unlink()
    claims.symlink_to(texts.claims)
    assert "Not checked: the claims" in cli("verify", folder, "--find-inputs")[1]


def test_a_manifest_cannot_name_a_file_outside_a_given_input(tmp_path):
    (tmp_path / "model").mkdir()
    (outside := tmp_path / "outside.txt").write_text("text")
    for name in ("../outside.txt", str(outside)):
        file = FileHash(name=name, size=4, sha256=hashlib.sha256(b"text").hexdigest())
        with pytest.raises(InputError, match="none of this run's inputs"):
            check_inputs([Exhibit(role="model", name="m", sha256="", files=(file,))], [tmp_path / "model"], find=False)


@pytest.mark.parametrize("shard", ["2.jsonl", ".more/2.jsonl"])
def test_a_searched_set_that_has_gained_a_shard_fails(shard, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("set/.more").mkdir(parents=True)
    Path("set/1.jsonl").write_text(row := json.dumps({"text": "Four score and seven years ago our fathers came."}))
    fourworld.search(claims="set/1.jsonl", corpus="set", out="out", jobs=1)
    assert cli("verify", "out", "--input", "set")[0] == 0
    Path("set", shard).write_text(row)
    for options in (["--input", "set"], ["--find-inputs"]):
        status, _, err = cli("verify", "out", *options)
        assert status == 2 and f"it has gained {shard}" in err


@pytest.mark.parametrize("kind", ["text_audit", "image_audit", "study", "leakage", "search", "trace"])
def test_no_file_of_a_folder_holds_an_absolute_path(kind, request, tmp_path_factory):
    """Every input of these runs was given by its absolute path."""
    inputs_folder = str(tmp_path_factory.getbasetemp()).encode()
    files = [path for path in request.getfixturevalue(kind).out.rglob("*") if path.is_file()]
    assert files and [path.name for path in files if inputs_folder in path.read_bytes()] == []


def test_swept_paths_with_one_last_part_are_still_told_apart():
    specs = [CausalSpec.model_construct(base=f"/home/me/{run}/final", corpus="/data/set.jsonl") for run in "ab"]
    names = short_names(specs)
    assert [(renamed(spec, names).base, renamed(spec, names).corpus) for spec in specs] == [
        ("a/final", "set.jsonl"),
        ("b/final", "set.jsonl"),
    ]


@pytest.mark.parametrize("kind", ["text_audit", "study", "leakage"])
def test_a_warning_cannot_be_deleted_from_a_manifest(kind, request, cli, tmp_path):
    path = copied(request.getfixturevalue(kind), tmp_path) / "manifest.json"
    assert read(path)["warnings"]
    path.write_text(json.dumps(read(path) | {"warnings": []}))
    for command in ("report", "verify"):
        status, _, err = cli(command, path.parent)
        assert status == 2 and "manifest.json: is damaged" in err


def test_a_study_that_was_reported_otherwise_is_not_the_plan_that_was_lodged(study, tmp_path):
    fourworld.report(folder=(folder := copied(study, tmp_path)), alphas=[0.3])
    with pytest.raises(InputError, match="not of the plan that was lodged"):
        fourworld.verify(folder=folder, plan=study.preview.plan_sha256)


def test_the_figures_of_a_studys_own_scores_are_recomputed(study, tmp_path):
    path = copied(study, tmp_path) / "report.json"
    report = read(path)
    next(metric for metric in report["metrics"] if metric["score"] == "first" and "k" in metric)["k"] += 1
    path.write_text(json.dumps(report, separators=(",", ":"), ensure_ascii=False))
    with pytest.raises(InputError, match="does not follow from the stored observations"):
        fourworld.verify(folder=path.parent)


def test_a_folder_of_inputs_must_hold_the_same_files(image_audit, tmp_path):
    claims = shutil.copytree(image_audit.arguments["claims"], tmp_path / "claims")
    assert fourworld.verify(folder=image_audit.out, inputs=[claims]).inputs == ("claims",)
    shutil.copy(claims / "0" / "claim.png", claims / "0" / "another.png")
    with pytest.raises(InputError, match="it has gained 0/another"):
        fourworld.verify(folder=image_audit.out, inputs=[claims])


@pytest.mark.parametrize(
    ("name", "pattern", "forged", "said"),
    [
        ("report.html", "Every finding", "Proof", "report.html"),
        ("claims.csv", "\r\n.", "\r\nx", "claims.csv"),
        ("report.json", '"sentence":"', '"sentence":"Guilty. ', "claims/0/sentence"),
        ("report.json", r'"edition":"\d+"', '"edition":"1"', "before its own run"),
        ("report.json", r',"edition":"\d+"', "", "before its own run"),
        ("report.json", r'"edition":"\d+"', '"edition":"999"', "Upgrade"),
        ("manifest.json", '"format":3', '"format":1', "claims format 1"),
        ("manifest.json", '"format":3', '"format":2', "claims format 2"),
        ("manifest.json", '"alpha":0.2', '"alpha":0.3', "the plan has been changed"),
        ("queries.json", r'"queries":\[\[', '"queries":[[7,', "queries.json"),
        ("queries.json", r'"size":', '"size":1', "queries.json"),
    ],
)
def test_an_altered_file_fails(text_audit, cli, tmp_path, name, pattern, forged, said):
    path = copied(text_audit, tmp_path) / name
    path.write_bytes(re.sub(pattern.encode(), forged.encode(), path.read_bytes(), count=1))
    status, _, err = cli("verify", path.parent)
    assert status == 2 and said in err


def test_another_matplotlib_excuses_the_figures_and_nothing_else(leakage, monkeypatch, tmp_path):
    folder = copied(leakage, tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: file.write(b"drawn otherwise"))
    with pytest.raises(InputError, match=r"report\.html"):
        fourworld.verify(folder=folder)
    monkeypatch.setattr("fourworld._audit.runs.editions.version", lambda package: "99")
    verification = fourworld.verify(folder=folder)
    assert verification.unchecked_files == ("figures/roc.svg", "figures/roc.pdf")
    (folder / "report.html").write_bytes((folder / "report.html").read_bytes().replace(b"strongest", b"weakest"))
    with pytest.raises(InputError, match=r"report\.html"):
        fourworld.verify(folder=folder)


def test_report_keeps_a_studys_own_scores(study, tmp_path):
    folder = copied(study, tmp_path)

    def own_rows():
        return [line for line in (folder / "metrics.csv").read_text("utf-8").splitlines() if ",first," in line]

    before = own_rows()
    fourworld.report(folder=folder, scores=["min_k"])
    assert before and own_rows() == before and fourworld.verify(folder=folder).unchecked == ("first",)


def fields(value, place=(), pattern=()):
    """Every place in a manifest, with its pattern: the items of a list or of a table share one."""
    if not isinstance(value, dict | list):
        return
    is_table = isinstance(value, list) or place in (("observations",), ("spellings",))
    for key, child in children(value).items():
        here = (*place, key), (*pattern, "*" if is_table else key)
        yield here
        yield from fields(child, *here)


def another(value, rng):
    """A value that is likely to be well formed."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + int(rng.choice([-1, 1]))
    if isinstance(value, float):
        return value / 2 or 0.5
    if isinstance(value, str):
        return value[:-1] + ("1" if value.endswith("0") else "0")
    if isinstance(value, list):
        return [*value, value[0] if value else 0]
    return 1 if value is None else value | {"unknown": 1}


def edits(manifest, rng):
    """Each field in turn is changed, removed, and given another type."""
    places = {}
    for place, pattern in fields(manifest):
        places.setdefault(pattern, []).append(place)
    for alike in places.values():
        place = alike[rng.integers(len(alike))]
        for how in ("changed", "removed", "mistyped"):
            holder = edited = copy.deepcopy(manifest)
            for key in place[:-1]:
                holder = children(holder)[key]
            key = int(place[-1]) if isinstance(holder, list) else place[-1]
            if how == "removed":
                if holder.pop(key) in (None, "", [], {}) and isinstance(holder, dict):
                    continue  # it may be the default, and then nothing has changed
            else:
                holder[key] = another(holder[key], rng) if how == "changed" else [[{"a": None}]]
            yield place, how, edited


def unprovable(kind):
    """The manual's two lists."""
    kind = {"text_audit": "audit of a language model", "image_audit": "audit of a classifier"}.get(kind, kind)
    rows = re.findall(f"^\\| (?:all|{kind}) \\|(.*)\\|(.*)\\|$", MANUAL.read_text("utf-8"), re.MULTILINE)
    return [[pattern for row in rows for pattern in re.findall("`(.*?)`", row[column])] for column in (0, 1)]


def refusal(command, **arguments):
    try:
        command(**arguments)
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", ["text_audit", "image_audit", "study", "leakage"])
def test_every_edit_of_a_manifest_is_refused_or_the_manual_names_its_field(kind, request, tmp_path):
    """The forger runs `report` before handing the folder over. Any error but InputError fails the test too."""
    folder, rng = copied(request.getfixturevalue(kind), tmp_path), np.random.default_rng(0)
    manifest = read(folder / "manifest.json")
    by_the_plan, by_nothing = unprovable(kind)
    if manifest["exhibits"][0]["role"] == "audited model":
        by_nothing.append("exhibits/0")
    unnamed, named = [], []
    for place, how, edited in edits(manifest, rng):
        if place in (("plan_sha256",), ("outcomes_sha256",)):
            (folder / "manifest.json").write_text(json.dumps(edited))
        else:
            write_forged(folder, edited)
        if is_within(place, by_nothing):
            named.append(edited)
            continue
        if is_within(place, by_the_plan):
            named.append(edited)
            said = refusal(fourworld.verify, folder=folder, plan=manifest["plan_sha256"])
            is_refused = said and ("plan that was lodged" in said or "is damaged" in said or "Upgrade" in said)
        else:
            refusal(fourworld.report, folder=folder)
            is_refused = refusal(fourworld.verify, folder=folder)
        if not is_refused:
            unnamed.append(f"{'/'.join(place)} {how}")
    assert not unnamed, "; ".join(unnamed)
    for index in rng.choice(len(named), 6, replace=False):  # a whole report for each would take minutes
        write_forged(folder, named[index])
        refusal(fourworld.report, folder=folder)


def test_claims_that_stand_in_rows_verify_against_their_plan(text_audit, tmp_path):
    arguments = text_audit.arguments | {"shadows": 4, "encoding": "utf-8", "out": tmp_path / "out"}
    for role in ("claims", "controls", "corpus"):
        records = map(json.loads, arguments[role].read_text("utf-16").splitlines())
        rows = [{"id": row["id"], "prompt": "Say:", "completion": f" {row['text']}"} for row in records if row["text"]]
        arguments[role] = tmp_path / f"{role}.jsonl"
        arguments[role].write_text("\n".join(map(json.dumps, rows)))
    arguments["recipe"] = tmp_path / "recipe.toml"
    arguments["recipe"].write_text(TEXT_RECIPE.replace("max_tokens = 16", "max_tokens = 24") + "learning_rate = 0.01")
    plan = without_timing(fourworld.plan_audit, **arguments).plan_sha256
    fourworld.audit(**arguments)
    assert read(tmp_path / "out" / "manifest.json")["contexts"]
    assert fourworld.verify(folder=tmp_path / "out", plan=plan).plan_sha256 == plan


def test_a_study_with_discovery_verifies(texts, tiny_base, tmp_path):
    settings = STUDY.format(base=tiny_base).replace("{ calibration", "{ discovery = 1, calibration")
    (spec := texts.folder / "discovery.toml").write_text(f"candidates = 5\n{settings}")
    assert fourworld.study(spec=spec, out=tmp_path, jobs=1, keep_weights_gb=0).shadows == 24
    assert "metrics.csv" in fourworld.verify(folder=tmp_path).files
