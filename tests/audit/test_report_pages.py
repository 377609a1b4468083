"""Each kind of report on paper and on a phone, in a real browser. The reports are made anew from stored folders."""

import shutil
from pathlib import Path

import pytest

import fourworld
from fourworld._audit.findings.results import Alternative, AlternativeFinding, KnownRelative, Token
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.metrics.bootstrap import Estimate
from fourworld._audit.report.audit_files import audit_files
from fourworld._audit.report.first_page import CAUTIONS
from fourworld._audit.report.study_files import study_files
from fourworld._audit.runs.frozen import Notice
from tests.audit.reading import PHONE, check_report

STORED = Path(__file__).with_name("stored")
KINDS = ["audit", "image-audit", "study"]


def changed(original, **fields):
    return original.model_copy(update=fields)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folders = {kind: shutil.copytree(STORED / kind, tmp_path_factory.mktemp("stored") / kind) for kind in KINDS}
    return {kind: (fourworld.report(folder=folder), folder / "report.html") for kind, folder in folders.items()}


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(viewport=PHONE)
    yield tab
    tab.close()


@pytest.mark.parametrize("kind", KINDS)
def test_each_exhibit_leads_back(kind, reported, tab):
    tab.goto(reported[kind][1].as_uri())
    exhibit = tab.locator(".claim, .arm").last
    exhibit.locator(".back").click()
    tab.click(":target a")
    assert tab.locator(":target").get_attribute("id") == exhibit.get_attribute("id")


@pytest.mark.parametrize("kind", KINDS)
def test_it_fits_a_phone_and_breaks_no_id(kind, reported, tab):
    tab.goto(reported[kind][1].as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    names = [claim.id for claim in getattr(reported[kind][0], "claims", ())]
    lines = tab.evaluate(
        """names => {
            const nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [];
            while (nodes.nextNode()) for (const name of names) {
                const start = nodes.currentNode.data.indexOf(name), range = new Range();
                if (start < 0 || nodes.currentNode.parentElement.tagName == "STYLE") continue;
                range.setStart(nodes.currentNode, start);
                range.setEnd(nodes.currentNode, start + name.length);
                lines.push(range.getClientRects().length);
            }
            return lines;
        }""",
        names,
    )
    assert len(lines) >= 2 * len(names) and set(lines) <= {1}


def test_marks_differ_without_colour(reported, tab):
    tab.goto(reported["audit"][1].as_uri())
    styles = ["", "supported", "differs", "edge", "down"]
    shapes = tab.evaluate(
        """styles => styles.map(name => {
            const span = document.body.appendChild(Object.assign(document.createElement("span"), {className: name}));
            const style = getComputedStyle(span);
            return [style.fontWeight, style.fontStyle, style.textDecorationLine, style.textDecorationStyle,
                style.borderBottomStyle].join();
        })""",
        styles,
    )
    assert len(set(shapes)) == len(styles)


@pytest.mark.parametrize("word", ["WORD{} ", "line {}\n"])
def test_the_fullest_first_page_and_exhibit_keep_to_their_pages(word, reported, tab, browser):
    result = reported["audit"][0]
    claim, words = result.claims[0], [word.format(number) for number in range(300)]
    edited = "".join(f"other {text}" if number % 4 == 1 else text for number, text in enumerate(words))
    relatives = [KnownRelative(id=f"reprint-{n}", source="mined", similarity=0.5, text=edited) for n in range(3)] * 4
    findings = list(AlternativeFinding) * 3
    versions = [
        Alternative(id=relative.id, finding=finding, p_value=0.01, holm_p_value=0.1)
        for relative, finding in zip(relatives[:8], findings, strict=False)
    ]
    tokens = tuple(Token(text=text, evidence=0, novel=False, supported=True) for text in words)
    claim = changed(
        claim,
        text="".join(words),
        relatives=relatives,
        alternatives=[*versions, Alternative(id="untested")],
        verbatim_at_least=0.5,
        p_value=0.01,
        holm_p_value=0.5,
        evidence=changed(claim.evidence, tokens=tokens),
    )
    others = [changed(claim, verdict=verdict, verbatim_at_least=0.9, relatives=()) for verdict in Verdict]
    rate = result.pooled.rates.exposure["H10"]
    rates = {finding: {"H01": rate, "H10": rate} for finding in ("excluded", "favoured")}
    rivals = [changed(one, lr_plus=Estimate(value=9, low=3, high=40)) for one in result.pooled.propositions]
    pooled = changed(
        result.pooled, propositions=rivals, alternatives=rates, verbatim_too_high=rate, verbatim_median=0.7
    )
    warnings = [Notice(kind=kind, message=kind) for kind in [*list(CAUTIONS)[3:], "claim-cut", "tokens-untested"]]
    fullest = changed(result, claims=(claim, *others), pooled=pooled, warnings=warnings)
    tab.set_content(audit_files(fullest.model_validate(fullest.model_dump(warnings=False)))["report.html"].decode())
    assert "continued in the appendix" in tab.inner_text("#claim-1")
    assert tab.locator("#detail-1 .passage .supported").inner_text() == claim.text
    check_report(browser, tab.content(), fullest, exhibits=1)


def test_a_thousand_claims_are_listed_in_a_few_groups_that_open(reported, tab):
    result = reported["audit"][0]
    bare, verdicts = (
        changed(result.claims[0], evidence=None, relatives=(), alternatives=(), p_value=0.01, holm_p_value=1),
        list(Verdict),
    )
    claims = [changed(bare, id=f"work-{number}", verdict=verdicts[number % 4]) for number in range(1000)]
    tab.set_content(audit_files(changed(result, claims=tuple(claims)))["report.html"].decode(), timeout=0)
    assert "for 500 of the 1,000 texts" in tab.inner_text("#on-exposure")
    assert tab.locator("#list").bounding_box()["height"] < 3 * PHONE["height"]
    assert [title.endswith(": 250 claims") for title in tab.locator("#list summary").all_inner_texts()] == [True] * 4
    tab.click("#group-attributed summary")
    tab.click("#row-997 a")
    assert tab.inner_text(":target h2") == "Exhibit 997: work-996"
    tab.click("#claim-998 .back")
    assert tab.is_visible("#row-998")  # its group has opened


def test_a_study_of_many_arms_keeps_to_one_first_page(reported, browser, monkeypatch):
    result = reported["study"][0]
    finding = changed(result.findings[0], finding="false attribution and erasure")
    findings = tuple(changed(finding, arm=f"arm {number}") for number in range(7))
    arms = [changed(result.spec.arms[0], name=one.arm) for one in findings]
    plots = [f"arm-{n}-{name}.svg" for n in range(8) for name in ("distributions", "roc", "interaction", "prevalence")]
    monkeypatch.setattr("fourworld._audit.report.study_files.figures", lambda _: dict.fromkeys(plots, b""))
    page = study_files(changed(result, findings=findings, spec=changed(result.spec, arms=arms)))["report.html"].decode()
    assert "Yes,in7ofthe7settings" in check_report(browser, page, result)[0].body and page.count('id="row-arm-') == 7
