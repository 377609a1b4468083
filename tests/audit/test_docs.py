"""What the manual shows must work."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import typer

import fourworld
from fourworld._audit.cli.commands import app
from fourworld._audit.study.file import read_study
from fourworld._families.records import read_records, write_records
from fourworld._shadows.executors import Executor
from fourworld._shadows.recipe import Recipe, read_recipes

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
STUDY = """
base = "base"
corpus = "corpus.jsonl"
targets = 4
scores = ["loss"]
calibrators = ["pooled"]
blocks = { calibration = 3, evaluation = 2 }
recipe = { epochs = 1, max_tokens = 16, train_size = 8 }
"""


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)]


def test_the_examples_run(case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Executor, "choose", lambda *_: Executor("cpu", 1))
    for name, given in {"tuned": "model", "base": "base", "case": "out"}.items():
        shutil.copytree(case.arguments[given], name)
    for given in ("claims", "corpus", "recipe"):
        shutil.copy(case.arguments[given], ".")
    records = read_records(Path("corpus.jsonl"))
    write_records(Path("members.jsonl"), [record for record in records[:40] if case.truth[record.id].has_record])
    write_records(Path("nonmembers.jsonl"), records[40:60])
    Path("study.toml").write_text(STUDY)
    for block in blocks("python"):
        exec(block, {})
    out = capsys.readouterr().out
    assert case.result.claims[0].sentence in out and "no pass" in out
    assert "best" in Path("runs/mine/metrics.csv").read_text()
    for block in blocks("toml"):
        Path("example.toml").write_text(block)
        assert read_study(Path("example.toml")) if "base =" in block else read_recipes(Path("example.toml"), Recipe)


def test_the_command_line_takes_every_command_that_is_shown():
    commands = typer.main.get_command(app).commands
    lines = [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines()]
    shown = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fourworld ")]
    for name, *arguments in shown:
        commands[name].make_context(name, arguments)  # refuses an unknown option, a missing one and a wrong type
    assert {"audit", "extract", "leakage", "mark", "search", "study", "trace", "verify"} <= {name for name, *_ in shown}


def test_the_public_api_is_listed_typed_and_keyword_only():
    for name in fourworld.__all__:
        assert f"`{name}`" in PAGES[ROOT / "docs" / "reference.md"]
        if inspect.isfunction(function := getattr(fourworld, name)):
            parameters = inspect.signature(function).parameters.values()
            assert all(one.kind is one.KEYWORD_ONLY and one.annotation is not one.empty for one in parameters)


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
            assert not heading or heading in anchors


def test_a_users_own_audit_shadows_and_families_do_not_clash(tmp_path):
    for name in ("shadows", "families"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong one was imported')")
    (tmp_path / "audit.py").write_text("import fourworld\nprint(fourworld.audit.__name__, fourworld.Verdict.ABSTAIN)")
    ran = subprocess.run([sys.executable, "audit.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["audit", "abstain"]
