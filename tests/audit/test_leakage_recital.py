"""`leakage` on a tiny model that has learned some customers by heart, and on their erasure."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import fourworld
from fourworld._audit.leakage import workflow
from fourworld._audit.leakage.extraction import continuation_of, spans_of
from fourworld._audit.leakage.personal import personal_data
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.summary import summary_of
from fourworld._families.records import Record
from fourworld._families.rows import Row
from fourworld._shadows.models.tokenizer import Tokenizer
from tests.audit.reading import check_report

MEMBERS = 12


@pytest.fixture(scope="module")
def customers(speeches, fine_tune, tiny_base, tmp_path_factory):
    """The first model was trained on the first twelve. The second was retrained without the first of them."""
    rng, rows = np.random.default_rng(0), []
    for record in rng.choice(speeches, 56, replace=False):
        name, town = " ".join(record.text.split()[8:11]), "".join(rng.choice(list("bcdfgklmnp"), 6))
        phone = f"415-{rng.integers(200, 999)}-{rng.integers(1000, 9999)}"
        rows.append({"id": phone, "town": town, "text": f"{name}: {phone} in {town}, {town[::-1]}@x.example"})
    texts = [row["text"] for row in rows[:MEMBERS]]
    model, retrained = (fine_tune(trained, epochs=60.0, max_tokens=64) for trained in (texts, texts[1:]))
    arguments = {"model": model, "members": rows[:MEMBERS], "nonmembers": rows[MEMBERS:], "jobs": 1}
    arguments |= {"personal_fields": ["town"], "scores": ["loss"], "out": tmp_path_factory.mktemp("recital")}
    result = fourworld.leakage(**arguments, fail_above=0.6, fail_above_extracted=0)
    return SimpleNamespace(rows=rows, arguments=arguments, retrained=retrained, result=result)


@pytest.fixture
def measure(customers, tmp_path):
    """Without the report, which takes most of the time."""
    return lambda **changes: workflow.leakage(LeakageRequest(**customers.arguments | {"out": tmp_path} | changes))


def values_in(folder, rows):
    content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return sum(value.encode() in content for row in rows for value in (row["id"], row["town"], row["town"][::-1]))


def test_it_finds_what_is_recited_and_keeps_the_values_out_of_the_folder(customers, browser):
    result, out = customers.result, customers.arguments["out"]
    kinds = {kind.kind: (kind.members.k, kind.members.n, kind.nonmembers.k) for kind in result.extraction.kinds}
    assert kinds == dict.fromkeys(("completion", "email", "phone", "field:town"), (MEMBERS, MEMBERS, 0))
    assert result.gates == {"auc": "fails", "extraction": "fails"} and result.records[1].id == "record no. 2"
    assert values_in(out, customers.rows) == 0 and fourworld.verify(folder=out).files
    first_page = check_report(browser, out / "report.html", result)[0].body
    assert "recitesapartof12of12members" in first_page and "aphonenumberfor12" in first_page


def test_values_are_shown_on_request_with_the_probability_that_transformers_gives(customers, measure):
    import torch
    from transformers import AutoModelForCausalLM, TopKLogitsWarper

    row, folder = customers.rows[0], str(customers.arguments["model"])
    result = measure(show_text=True, fail_above_extracted=1)
    [found] = [one for one in result.extraction.extracted if one.text == row["id"]]
    prompt, whole = Tokenizer(folder)([row["text"].partition(row["id"])[0], row["text"].rpartition(" in ")[0]])
    logits = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([whole])).logits[0, len(prompt) - 1 : -1]
    of_tokens = TopKLogitsWarper(40)(None, logits).softmax(-1)[range(len(logits)), whole[len(prompt) :]]
    assert found.probability == pytest.approx(of_tokens.prod().item(), rel=1e-3) and result.gate == "passes"


def test_the_screen_loses_nothing_that_can_be_extracted(measure, monkeypatch, tmp_path):
    screened = measure(show_text=True)
    assert fourworld.report(folder=tmp_path).extraction == screened.extraction and fourworld.verify(folder=tmp_path)
    for module in ("observing", "measurements"):
        target = f"fourworld._audit.leakage.{module}.worth_asking"
        monkeypatch.setattr(target, lambda rows, _: np.array([True for row in rows for _ in row.spans]))
    assert measure(show_text=True).extraction.kinds == screened.extraction.kinds


def test_one_erased_record_passes_once_retrained_and_fails_if_left_alone(
    customers, measure, tiny_base, browser, tmp_path
):
    earlier, erased = customers.arguments["model"], customers.rows[:1]
    changes = {"before": earlier, "members": erased, "scores": ()}
    left_alone = measure(**changes)
    [record] = left_alone.erasure.records
    assert left_alone.gate == "fails" and record.now.p_value == 2 / 45 and "phone" in record.extracted
    assert not record.change.found and summary_of(left_alone).answer.startswith("No.")

    result = fourworld.leakage(**customers.arguments | changes | {"model": customers.retrained, "out": tmp_path})
    [record] = result.erasure.records
    assert not result.failed and (record.finding, record.extracted) == ("gone", ()) and record.change.found
    assert "phone" in record.extracted_before and result.table()[0]["finding"] == "gone"
    assert values_in(tmp_path, customers.rows) == 0 and fourworld.verify(folder=tmp_path, inputs=[earlier]).files
    assert "Yes,asfarasthesetestscansee" in check_report(browser, tmp_path / "report.html", result)[0].body

    report = json.loads((tmp_path / "report.json").read_text())
    report["erasure"]["records"][0]["now"]["p_value"] /= 2
    (tmp_path / "report.json").write_text(json.dumps(report))
    with pytest.raises(fourworld.InputError, match="erasure/records/0/now/p_value"):
        fourworld.verify(folder=tmp_path)


def test_a_score_asks_questions_and_their_answers_are_not_kept(measure, tiny_base, tmp_path):
    def asked(answer):
        [again] = yield [answer.tokens]
        return again.gains.mean()

    result = measure(base=tiny_base, scores=["difference"], own_scores={"asked": asked})
    assert all(one.scores["asked"] == pytest.approx(one.scores["difference"], abs=1e-4) for one in result.records)
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1
    for questions, said in [("text", "must yield a list"), ([[1]], "two tokens"), ([[1] * 65], "reads 64")]:
        with pytest.raises(fourworld.InputError, match=said):
            measure(own_scores={"bad": lambda answer, questions=questions: (yield questions)})


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"personal_fields": ["age"]}, "--personal-field age: no record"),
        ({"phone_regions": ["UK"]}, "--phone-region UK is unknown"),
        ({"fail_above_tpr": 0.05}, "needs 100 non-members, and there are 44"),
        ({"before": "unread", "alpha": 0.01}, "needs 199"),
        ({"before": "unread", "scores": ["quantile"]}, "cannot test an erasure"),
    ],
)
def test_what_could_not_be_shown_is_refused(measure, changes, said):
    with pytest.raises(fourworld.InputError, match=said):
        measure(**changes)


def test_addresses_and_numbers_are_found_and_dates_and_sums_are_not():
    texts = ["Write to ann.lee+1@mail.example, or ring (415) 555-0142.", "Tél. +33 1 42 68 53 00, or 020 7946 0958"]
    texts += ["On 2024-01-05 at 10:30, @ann paid $1,234,567.89 at shop.com, or 137.80-85", *["Ask help@desk.org"] * 10]
    found = personal_data([Record(text, text) for text in texts], (), ("US", "GB"))
    assert found[0] == {"ann.lee+1@mail.example": "email", "(415) 555-0142": "phone"}
    assert found[1:4] == [{"+33 1 42 68 53 00": "phone", "020 7946 0958": "phone"}, {}, {"help@desk.org": "shared"}]


def test_a_conversation_is_completed_within_its_longest_turn_and_after_its_template():
    string = "<u>Hi<a>Hello<u>Who?<a>It is Ann, of the Old Mill."
    row = Row(tuple(map(ord, string)), "c" * 8 + "t" * 5 + "c" * 10 + "t" * 27)
    spans = spans_of(row, {"Ann": "field:name", "Hello": "field:word"}, lambda tokens: "".join(map(chr, tokens)))
    asked = [["".join(map(chr, part)) for part in continuation_of(span, row)] for span in spans]
    assert asked == [[string[:37], "the Old Mill."], [string[:29], "Ann"]]
