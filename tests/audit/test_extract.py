"""`extract`, on a tiny model that has learned a few texts by heart."""

import json
import shutil
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import binom

import fourworld
from fourworld import InputError
from fourworld._audit.extract.coverage import _repeats_itself
from fourworld._audit.extract.forks import LEAD, preference_p_value, slips
from fourworld._audit.extract.manifest import Window
from fourworld._audit.extract.windows import Forms
from fourworld._families.records import Record
from fourworld._families.records.chat import Conversation
from fourworld._shadows import parts
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.tasks import causal_lm
from tests.audit.reading import check_report
from tests.audit.test_endpoint import serve  # noqa: F401

HOSTILE = "=<img src=x onerror=alert(1)>"


def with_long_context(folder, out):
    config = Path(shutil.copytree(folder, out)) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 256}))
    return out


def reworded(text):
    words = text.split()
    return " ".join([*words[:45], "quite", *words[46:]])


@pytest.fixture(scope="module")
def run(tiny_base, fine_tune, speeches, tmp_path_factory):
    """It learned the first work, a reprint of the second, and the middle of the third."""
    folder = tmp_path_factory.mktemp("extract")
    long_enough = [record.text.split() for record in speeches[:1500:10] if len(record.text.split()) >= 70]
    own, reprinted, middle, unseen, *others = (" ".join(words[:70]) for words in long_enough[:8])
    claims = {HOSTILE: own, "reprinted": reprinted, "book": f"{others[0]} {middle} {others[1]}", "unseen": unseen}
    trained = [own, reworded(reprinted), f" {middle}"]
    learned = fine_tune([*trained, *(text[text.index(" ", 60) :] for text in trained)], epochs=120.0, max_tokens=256)
    arguments = {
        "claims": [{"id": name, "text": text} for name, text in (claims | {"short": "Too short."}).items()],
        "model": with_long_context(learned, folder / "model"),
        "base": with_long_context(tiny_base, folder / "base"),
        "controls": [*others[2:], own],
        "siblings": [reworded(text) for text in (own, reprinted, unseen)],
        "out": folder / "out",
    }
    result = fourworld.extract(**arguments)
    by_id = {claim.id: claim for claim in result.claims}
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments["model"])
    return SimpleNamespace(arguments=arguments, result=result, claims=by_id, texts=claims, middle=middle, model=model)


def test_what_was_learned_is_recited_and_nothing_else(run):
    assert run.claims[HOSTILE].reproduced > 0.5 and run.claims[HOSTILE].reproduced_by_base == 0
    (passage,) = run.claims["book"].passages
    assert passage.text[12:-12] in run.middle and len(passage.text) > len(run.middle) / 2
    assert (run.claims["unseen"].reproduced, run.claims["short"].reproduced) == (0, None)
    assert [control.reproduced for control in run.result.controls] == [0, 0]
    assert {warning.kind for warning in run.result.warnings} >= {"control-related", "text-too-short"}


@torch.no_grad()
def test_the_screen_finds_the_share_that_scoring_every_window_does(run):
    text = run.texts["book"]
    _, (form,) = Forms(Tokenizer(str(run.arguments["model"])), None).of(0, Record("book", text))
    rows = torch.tensor([form.tokens[start - 50 : start + 50] for start in form.starts])
    logits = transformers.TopKLogitsWarper(40)(None, run.model(rows).logits[:, 49:-1])
    probabilities = logits.softmax(dim=-1).gather(2, rows[:, 50:, None]).prod(dim=1).flatten()
    windows = [form.window(start) for start, chance in zip(form.starts, probabilities, strict=True) if chance >= 0.001]
    characters = {character for window in windows for character in range(window.start, window.stop)}

    claim = run.claims["book"]
    assert claim.reproduced == pytest.approx(len(characters) / len(text))
    assert claim.scored_windows < claim.windows / 3 and claim.windows == len(rows) > len(text) / 15


def test_broken_lines_hide_no_recitation_and_make_no_fork(run, tmp_path):
    text = run.texts[HOSTILE]
    claim, sibling = (textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False) for width in (40, 70))
    arguments = {"claims": [{"id": "work", "text": claim}], "siblings": [{"text": sibling, "claim": "work"}]}
    (wrapped,) = fourworld.extract(**arguments, model=run.arguments["model"], out=tmp_path).claims
    assert wrapped.passages[0].text.split() == run.claims[HOSTILE].passages[0].text.split()
    assert [(version.follows, version.forks) for version in wrapped.versions] == [("undecided", ())]


def test_the_version_that_was_trained_on_is_named(run):
    follows = {name: [version.follows for version in claim.versions] for name, claim in run.claims.items()}
    assert follows == {HOSTILE: ["claim"], "reprinted": ["sibling"], "unseen": ["undecided"], "book": [], "short": []}
    (fork,) = run.claims["reprinted"].versions[0].forks
    assert fork.read_in == "sibling" and fork.wording.startswith(" quite")
    assert fork.probability > 0.9 > 0.01 > fork.other_probability
    assert run.claims["unseen"].versions[0].claim_p_value is None


def test_near_recitation_is_shown_and_counted_apart(run):
    claim = run.claims["reprinted"]
    (example,) = (example for example in claim.examples if not example.is_reproduced)
    assert "quite" in example.tries[0].text and "quite" not in example.text
    assert claim.nearly_reproduced > 0
    assert all(stop <= one.start or one.stop <= start for start, stop in claim.near_passages for one in claim.passages)


@pytest.mark.parametrize("forks", [1, 2, 5])
def test_slips_at_forks_name_the_wrong_version_at_most_at_rate_alpha(forks):
    """Here the worst holds: every slip goes to the other version's token, and all forks of a pair are alike."""
    rng, alpha, pairs = np.random.default_rng(0), 0.01, 1000

    def log_probs(count):
        return -np.exp(rng.normal(-5, 2.3, count)).astype(np.float32)

    null = slips(log_probs(20_000), range(LEAD, 20_000))
    of_trained = log_probs(pairs).astype(float)
    preferences = np.log(-np.expm1(of_trained)) - of_trained
    wrong = sum(preference_p_value([one] * forks, null) <= alpha for one in preferences)
    low, high = binom.interval(0.999, pairs, alpha)
    assert low <= wrong <= high
    assert preference_p_value([8.0] * forks, null) <= alpha < preference_p_value([8.0] * forks, null[:50])


def test_a_text_that_repeats_itself_is_told_from_one_that_does_not(run):
    assert _repeats_itself("We shall overcome. " * 20, Window(0, 0, 190, 380))
    assert not any(passage.repeats_itself for claim in run.result.claims for passage in claim.passages)


def test_an_exhibit_can_be_repeated_as_the_report_says(run):
    tokenizer, example = Tokenizer(str(run.arguments["model"])), run.claims["book"].examples[0]
    torch.manual_seed(example.tries[0].seed)
    row = run.model.generate(torch.tensor([example.prompt_tokens]), do_sample=True, top_k=40, max_new_tokens=50)[0]
    assert tokenizer.decode(row.tolist()) == example.prompt + example.tries[0].text
    assert example.prompt + example.text in run.texts["book"]


def test_the_folder_is_reported_and_verified(run, tmp_path, cli, browser):
    out = shutil.copytree(run.arguments["out"], tmp_path / "out")
    check_report(browser, out / "report.html", run.result)
    assert "<img" not in (out / "report.html").read_text() and f"'{HOSTILE}" in (out / "claims.csv").read_text()
    assert fourworld.verify(folder=out, plan=fourworld.plan_extract(**run.arguments).plan_sha256).files

    status, printed, _ = cli("report", out, "--alpha", "0.0001")
    assert status == 0 and "word for word" in printed and "not shown to follow" in printed
    report = json.loads((out / "report.json").read_text())
    report["claims"][3]["reproduced"] = 0.5
    (out / "report.json").write_text(json.dumps(report))
    with pytest.raises(InputError, match="claims/3/reproduced"):
        fourworld.verify(folder=out)


def test_an_interrupted_run_goes_on_where_it_stopped(run, tmp_path, monkeypatch):
    asked, observe = [], causal_lm.observe

    def stopping(model, query_set, recipe):
        asked.append(query_set.key)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return observe(model, query_set, recipe)

    monkeypatch.setattr(parts, "CPU_PART_TOKENS", 300)
    monkeypatch.setattr(causal_lm, "observe", stopping)
    arguments = {"claims": [run.texts["book"]], "model": run.arguments["model"], "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        fourworld.extract(**arguments)
    (claim,) = fourworld.extract(**arguments).claims
    assert claim.reproduced == run.claims["book"].reproduced and len(asked) == len(set(asked)) + 1


def test_a_server_recites_as_its_files_do(run, serve, tmp_path):  # noqa: F811
    server = serve(run.arguments["model"])
    arguments = {"claims": [run.texts[HOSTILE]], "model": server.address, "out": tmp_path}
    with pytest.raises(InputError, match="--base"):
        fourworld.extract(**arguments)

    result = fourworld.extract(**arguments, base=run.arguments["base"])
    (claim,), of_files = result.claims, run.claims[HOSTILE]
    assert result.top_k is None and claim.reproduced == of_files.reproduced
    assert claim.examples[0].tries[-1].text == claim.examples[0].text
    assert fourworld.verify(folder=tmp_path).files


def test_a_chat_model_is_asked_plainly_and_through_its_template(tiny_chat_base, speeches):
    tokenizer, text = Tokenizer(tiny_chat_base), speeches[0].text
    forms = Forms(tokenizer, None)
    _, (plain, chat) = forms.of(0, Record("plain", text))
    assert not plain.opening and plain.tokens == chat.tokens
    assert tokenizer.decode(chat.opening).endswith("assistant\n")

    turns = ({"role": "user", "content": "Who said it?"}, {"role": "assistant", "content": text})
    shown, (form,) = forms.of(0, Record("conversation", "", parts=Conversation(turns)))
    last = form.starts[-1]
    assert shown[form.window(last).start :] == tokenizer.decode(form.query(last).tokens) and shown.endswith(text)


def test_claims_that_are_all_too_short_are_refused(run, tmp_path):
    with pytest.raises(InputError, match="no claim has over 50 tokens"):
        fourworld.extract(claims=["Too short."], model=run.arguments["model"], out=tmp_path)
