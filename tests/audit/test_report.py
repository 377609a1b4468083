"""The audit's report in a real browser."""

import csv
import io
import re

import pytest

from fourworld._audit.findings.results import Alternative, Collection, Rival
from fourworld._audit.findings.text import number, p_value, percent
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.findings.wording import Subject, rule
from fourworld._audit.metrics.bootstrap import Estimate, Rate
from fourworld._audit.report.audit_files import audit_files
from fourworld._audit.report.passages import Run, differences, fitted
from fourworld._audit.runs.frozen import Notice
from tests.audit.reading import OUR_WORDS, check_report


def changed(original, **fields):
    return original.model_copy(update=fields)


@pytest.fixture(scope="module")
def page(browser, case):
    page = browser.new_page()
    page.events = []
    page.on("request", lambda request: page.events.append(request.url))
    page.on("dialog", lambda dialog: (page.events.append(dialog.message), dialog.dismiss()))
    page.goto((case.arguments["out"] / "report.html").as_uri())
    yield page
    page.close()


@pytest.fixture(scope="module")
def show(browser, case):
    """Opens the report of the same audit with other claims, or other fields."""
    page = browser.new_page()

    def opened(*claims, **fields):
        page.set_content(audit_files(changed(case.result, claims=claims, **fields))["report.html"].decode())
        return page

    yield opened
    page.close()


@pytest.fixture
def exposed(case):
    return next(claim for claim in case.result.claims if claim.verdict is Verdict.RECORD_OR_RELATIVE)


def test_it_opens_offline_and_users_text_stays_text(page):
    assert len(page.events) == 1 and page.events[0].endswith("report.html")
    assert page.locator("script, img").count() == 0
    assert "<img src=x onerror=alert(1)>" in page.locator(".claim h2").last.inner_text()
    assert page.locator(".claim .passage").last.inner_text().startswith("<script>alert(1)</script>")


def test_it_answers_first_and_prints(browser, case):
    check_report(browser, case.arguments["out"] / "report.html", case.result)


def test_the_first_page_counts_each_finding_with_its_errors_and_misses(page, case):
    claims, pooled = case.result.claims, case.result.pooled
    excluded, favoured = pooled.alternatives["excluded"], pooled.alternatives["favoured"]
    expected = [
        (
            "exposure",
            [claim.exposure.found for claim in claims],
            pooled.rates.exposure["H00"],
            pooled.rates.exposure["H10"],
        ),
        ("excluded", [bool(claim.versions("excluded")) for claim in claims], excluded["H01"], excluded["H10"]),
        ("favoured", [bool(claim.versions("favoured")) for claim in claims], favoured["H10"], favoured["H01"]),
    ]
    for row, has_finding, error, power in expected:
        answer, wrong, missed = page.locator(f"#on-{row} td").all_inner_texts()
        assert (f"for {sum(has_finding)} of the 42 texts" if any(has_finding) else "for any of the 42") in answer
        assert f"{error.k:,} of {error.n:,} tests" in wrong and f"up to {percent(error.high)}" in wrong
        assert f"{power.n - power.k:,} of {power.n:,} tests" in missed and f"up to {percent(1 - power.low)}" in missed
    standing = sum(claim.exposure.found and claim.exposure.holm_p_value <= 0.05 for claim in claims)
    assert f"confirms {standing or 'none'}." in page.inner_text("#on-exposure")
    together = case.result.collection
    assert f"at least {together.at_least} of the {together.works} distinct" in page.inner_text("#on-collection")


def test_it_names_the_model_the_date_and_the_access(show, exposed, case):
    page = show(exposed, versions={"date": "2031-02-03"})
    for said in (page.inner_text("#first-page"), page.inner_text(".claim")):
        assert case.arguments["model"].name in said and "2031-02-03" in said and "weights and its outputs" in said
    page = show(exposed, access="outputs")
    assert "outputs alone" in page.inner_text("#design") and "outputs alone" in page.inner_text(".claim .scope")


def test_an_exhibit_explains_each_term_that_it_uses_and_has_no_coinage(page):
    for words in page.eval_on_selector_all(".claim", f"exhibits => exhibits.map({OUR_WORDS})"):
        assert not re.search(r"shadow|relative|control|verdict|abstain|recipe|reject|α|Holm|H[01]{2}", words)
        for term in ("Near-duplicate", "Trace", "Token", "p-value", "Comparison model", "Stricter test", "Fine-tuning"):
            assert term.lower() not in words.lower() or f"{term}: " in words


def test_no_error_rate_is_offered_for_a_model_that_is_unlike_its_shadows(show, case):
    abstaining = next(claim for claim in case.result.claims if claim.verdict is Verdict.ABSTAIN)
    warnings = (Notice(kind="model-unlike-shadows", message=""),)
    page = show(abstaining, warnings=warnings, pooled=None, assumptions=())
    first_page = page.inner_text("#first-page")
    assert "nothing can be concluded" in first_page and "No error rate can be given" in first_page
    assert "%" not in first_page and "can say nothing" in page.inner_text("#answer")


def test_the_list_shows_the_p_value_behind_each_finding(page, case):
    for place, claim in enumerate(case.result.claims, start=1):
        if claim.verdict is Verdict.RECORD_OR_RELATIVE:
            cells = page.locator(f"#row-{place} td").all_inner_texts()
            found = f"found {p_value(claim.exposure.p_value)} ({p_value(claim.exposure.holm_p_value)})"
            assert cells[0] == found + " listed" * (claim.exposure.q_value <= 0.05)
            assert claim.p_value is None or cells[-1] == "not shown"


def test_an_attribution_leads_the_list_with_its_own_p_value(show, exposed, case):
    def with_ratios(low):
        ratio, pooled = Estimate(value=10, low=low, high=50), case.result.pooled
        return changed(pooled, propositions=tuple(changed(one, lr_plus=ratio) for one in pooled.propositions))

    attributed = changed(exposed, verdict=Verdict.ATTRIBUTE, p_value=0.012, holm_p_value=0.024)
    page = show(exposed, attributed, pooled=with_ratios(2))
    assert page.locator(".claims .exact").first.inner_text() == "supported 0.012 (0.024)"
    said, power = page.inner_text("#on-attribute"), case.result.pooled.rates.attribute["H10"]
    worst = max((one.attribute for one in case.result.pooled.propositions), key=lambda rate: (rate.value, rate.high))
    assert "supports this for 1 of the 2 texts" in said and f"{worst.k:,} of {worst.n:,} tests" in said
    assert f"{power.n - power.k:,} of {power.n:,} tests" in said
    assert page.inner_text("h1") == "Was the model trained on these exact texts?"
    assert page.inner_text("#answer strong") == "The evidence supports this for 1 of the 2 texts."
    assert "weak support" in page.inner_text("#answer") and percent(1 - power.value) in page.inner_text("#sure")
    page = show(exposed, exposed, pooled=with_ratios(2))
    assert page.inner_text("#answer strong") == "This is not shown for any of the 2 texts."
    page = show(exposed, pooled=with_ratios(1.9))
    assert "could not be tested" in page.inner_text("#on-attribute") and "%" not in page.inner_text("#on-attribute")
    assert page.inner_text("h1") == "Was the model trained on some version of this text?"


def test_traces_that_chance_could_give_are_not_the_answer(show, exposed, case):
    by_chance = changed(exposed, exposure=changed(exposed.exposure, holm_p_value=0.9), alternatives=(), relatives=())
    others = [claim for claim in case.result.claims if claim.verdict is Verdict.NO_EVIDENCE][:1] * 19
    page = show(by_chance, *others, pooled=None, collection=Collection(p_value=0.4, at_least=0, works=20))
    assert page.inner_text("#answer strong") == "This is not shown for the 20 texts taken together."
    assert "Chance alone could account for that many" in page.inner_text("#answer")


def test_an_exhibit_has_its_error_rates_and_says_what_fails_among_many_claims(show, exposed, case):
    def adjusted(p):
        version = Alternative(id="reprint", finding="excluded", p_value=0.01, holm_p_value=p)
        return changed(exposed, exposure=changed(exposed.exposure, holm_p_value=p), alternatives=(version,))

    page, pooled = show(adjusted(0.04), adjusted(0.06)), case.result.pooled
    assert ["fails the stricter" in lead for lead in page.locator(".claim .lead").all_inner_texts()] == [False, True]
    for row, rate in (("exposure", pooled.rates.exposure["H00"]), ("excluded", pooled.alternatives["excluded"]["H01"])):
        passing, failing = page.locator(f".claim .{row}").all_inner_texts()
        assert "passes the stricter" in passing and "fails the stricter" in failing
        assert f"{rate.k:,} of {rate.n:,} tests" in failing
    assert [page.locator(f"#row-{number} strong").count() for number in (1, 2)] == [2, 0]


def test_it_says_how_much_of_a_cut_claim_was_tested(show, exposed):
    page = show(changed(exposed, tokens=80, tested_tokens=32), warnings=(Notice(kind="claim-cut", message=""),))
    assert all("40%" in page.inner_text(part) for part in ("#opening .cautions", "#row-1", "#claim-1 > h3"))


def test_an_exhibit_shows_its_verdict_with_its_evidence(page, case):
    verdicts = [claim.verdict for claim in case.result.claims if claim.evidence]
    assert page.locator(".detail .verdict").all_inner_texts() == verdicts
    page.click("#row-3 a")
    exhibit, claim = page.locator(":target"), case.result.claims[2]
    assert all(sentence in exhibit.inner_text() for sentence in (claim.sentence, *claim.reasons, "no legal"))
    assert exhibit.locator(".passage").first.inner_text() == claim.text
    assert "quite so" in exhibit.locator(".compared td + td .differs").first.inner_text()
    figure = exhibit.locator("svg").first
    nothing, _, record, _ = (dots.bounding_box() for dots in figure.locator(".dots").all())
    assert nothing["x"] < record["x"] and nothing["x"] + nothing["width"] < figure.locator(".model").bounding_box()["x"]
    exhibit.get_by_text("the detail of Exhibit 3").click()
    power = claim.evidence.rates.exposure["H10"]
    assert f"{power.k} of {power.n}" in page.inner_text(":target .rates")


def test_it_shows_a_finding_for_the_defence_as_plainly_as_one_for_the_claimant(page, case):
    for finding in ("excluded", "favoured"):
        page.locator(f"#group-{finding} a").first.click()
        assert finding in page.locator(":target .answers strong").all_inner_texts()
        assert "supports this" in page.inner_text(f"#on-{finding}")
    assert all(said in page.inner_text("#answer") for said in ("points to a known", "against a known"))
    assert "Wrongly" in page.inner_text("#version-rates")


def test_a_claims_own_bound_and_marks_are_shown(page, case):
    bounded = {place: claim for place, claim in enumerate(case.result.claims, start=1) if claim.verbatim_at_least}
    place, claim = max(bounded.items(), key=lambda item: item[1].verbatim_at_least)
    assert f"for {len(bounded)} of the 42 texts" in page.inner_text("#on-verbatim")
    assert page.inner_text(f"#row-{place} .verbatim") == f"at least {claim.verbatim_at_least:.0%}"
    marked = "".join(page.locator(f"#claim-{place} .passage .supported").all_inner_texts())
    assert marked and marked == "".join(token.text for token in claim.evidence.tokens if token.supported)
    marks = [token.supported for token in claim.evidence.tokens]
    assert 0 <= sum(marks) - round(claim.verbatim_at_least * len(marks), 6) < 1


def test_the_verbatim_bound_is_rounded_down_and_its_passages_are_marked(show, exposed, case):
    tokens = tuple(changed(token, supported=4 <= place < 20) for place, token in enumerate(exposed.evidence.tokens))
    claim = changed(exposed, verbatim_at_least=0.579, evidence=changed(exposed.evidence, tokens=tokens))
    too_high = Rate(value=0.02, low=0.01, high=0.04, k=6, n=300)
    pooled = changed(case.result.pooled, verbatim_too_high=too_high, verbatim_median=0.72)
    page = show(claim, changed(claim, verbatim_at_least=None), changed(claim, verbatim_at_least=0.0), pooled=pooled)
    assert page.locator(".claim .passage .supported").all_inner_texts() == ["".join(t.text for t in tokens[4:20])]
    assert "and not each passage" in page.inner_text("#claim-1")
    bounded, *unbounded = page.locator(".claim .verbatim").all_inner_texts()
    assert "At least 57%" in bounded and all("No share can be stated" in text for text in unbounded)
    first_page = page.inner_text("#on-verbatim")
    assert all(said in first_page for said in ("At least 57%", "1 of the 3 texts", "6 of 300", "at least 72%"))
    table = audit_files(changed(case.result, claims=(claim,)))["claims.csv"].decode()
    assert next(csv.DictReader(io.StringIO(table)))["verbatim_at_least"] == "0.579"


def test_an_audit_without_verbatim_bounds_says_so(show, exposed, case):
    pooled = changed(case.result.pooled, verbatim_too_high=None, verbatim_median=None)
    said = show(changed(exposed, verbatim_at_least=None), pooled=pooled).inner_text("#on-verbatim")
    assert "No share can be stated" in said and said.count("Not measured") == 2 and "%" not in said


def test_a_favoured_version_that_is_not_the_only_source_is_said_to_stand_beside_the_claim(show, exposed):
    version = Alternative(id="reprint", finding="favoured", p_value=0.01, holm_p_value=0.01)
    evidence = [changed(exposed.evidence, p_values=exposed.evidence.p_values | {"known": p}) for p in (0.7, 0.01)]
    page = show(*(changed(exposed, alternatives=(version,), evidence=one) for one in evidence))
    assert ["Both it and" in row for row in page.locator(".claim .favoured").all_inner_texts()] == [False, True]
    assert page.locator("#group-both #row-2").count() == 1


def test_the_reasons_never_offer_a_version_that_is_excluded(case):
    exposed = [claim for claim in case.result.claims if claim.verdict is Verdict.RECORD_OR_RELATIVE]
    excluded = next(claim for claim in exposed if claim.versions("excluded"))
    subject = Subject("text", "fine-tuning", None, "")
    for unknown, said in ((0.3, "one unknown near-duplicate"), (0.01, "a second test")):
        evidence = changed(excluded.evidence, p_values={"H00": 0.01, "known": 0.2, "made-up": unknown})
        _, reason = rule(subject, (), (), excluded.alternatives, evidence, 0.05, [], may_attribute=True).reasons
        assert said in reason and "the known near-duplicates" not in reason
        _, reason = rule(subject, (), (), (), evidence, 0.05, [], may_attribute=True).reasons
        assert "the known near-duplicates (p-value 0.2)" in reason


@pytest.mark.parametrize(
    ("claim", "relative", "differing", "edges"),
    [
        (
            "It cost $42,886,545.80 in all.",
            "It cost $57,886,545.048 in all.",
            [" $42,886,545.80", " $57,886,545.048"],
            [],
        ),
        ("Net rose in the year to March.", "Net fell in the ye", [" rose", " fell"], [" year to March.", " ye"]),
        ("It is war. Regarding that", "It is war. The acts", [" Regarding that", " The acts"], []),
        ("Then it is war.", "Now it is war.", ["Then", "Now"], []),
    ],
)
def test_a_comparison_marks_whole_words_and_takes_only_a_cut_for_no_difference(claim, relative, differing, edges):
    sides = differences(claim, relative)
    assert ["".join(run.text for run in side) for side in sides] == [claim, relative]
    for style, expected in (("differs", differing), ("edge", edges)):
        assert [run.text for side in sides for run in side if run.style == style] == expected


def test_underlining_is_said_to_be_about_pairs_of_tokens(show, exposed):
    page = show(exposed)
    assert page.locator(".detail .passage .novel").count() and "makes a pair" in page.inner_text(".detail")


def test_a_measure_outside_the_shadows_range_is_said_to_be_so_beside_its_tolerance(show, exposed, case):
    recipe = case.result.recipes[0]
    inside, beyond, far = (changed(one, low=1, high=2, model=1.5, outside=False) for one in recipe.measures)
    measures = inside, changed(beyond, model=2.1), changed(far, model=9, outside=True)
    rows = show(exposed, recipes=(changed(recipe, measures=measures),)).locator(".fit tbody tr").all_inner_texts()
    assert "inside the range" in rows[0] and "outside the range, but" in rows[1] and "far enough out" in rows[2]
    assert all(re.search(r"below, \d+% above", row) for row in rows)


def test_it_holds_what_an_experts_report_must(page):
    for part in ("propositions", "examined", "method", "fit", "rates", "null", "strength", "scope", "repeat", "expert"):
        assert page.locator(f".sheet #{part}").is_visible()
    assert page.locator("#assumptions + p + ol li").count() and page.locator(".terms dt").count()
    assert page.locator(".blank td").all_inner_texts() == [""] * 5


def test_a_rival_wording_is_shown_in_its_place(show, case):
    claim = case.result.claims[0]
    rival = Rival(position=3, wording=" <b>Tuesday", probability=0.5, claimed_probability=0.01)
    page = show(changed(claim, evidence=changed(claim.evidence, rivals=(rival,))))
    before = "".join(token.text for token in claim.evidence.tokens[:3])
    assert f"“{before}” the model prefers “ <b>Tuesday” (50%)" in page.locator(".rival").inner_text()


def test_differences_lose_no_character():
    texts = ["Net  rose 4.5 pct\n", "Net fell 4.5 pct, 東京"]
    assert ["".join(run.text for run in side) for side in differences(*texts)] == texts


def test_a_text_is_fitted_by_its_printed_lines():
    assert fitted([Run("", "a\nb"), Run("supported", "\nc")], 2) == ([Run("", "a\nb"), Run("supported", "")], False)
    assert fitted([Run("", "a" * 150)], 2)[1] and not fitted([Run("", "東" * 150)], 2)[1]


def test_rounding_never_flatters():
    assert (p_value(0.0501), percent(0.0004), percent(0.997)) == ("0.051", "0.04%", "99.7%")
    assert (number(0.998), number(1.0)) == ("0.998", "1.00")


def test_a_ratio_that_cannot_be_measured_is_said_so(case):
    result = case.result
    claim, proposition = result.claims[0], result.pooled.propositions[0]
    claim = claim.model_copy(update={"evidence": claim.evidence.model_copy(update={"lr_plus": None})})
    proposition = proposition.model_copy(update={"lr_plus": None, "exposure_lr_plus": None})
    pooled = result.pooled.model_copy(update={"propositions": (proposition,)})
    page = audit_files(result.model_copy(update={"claims": (claim,), "pooled": pooled}))["report.html"].decode()
    assert page.count("<td>not measurable</td>") == 2 and "shadows alone: not measurable." in page
