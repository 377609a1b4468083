"""Where a text can be worded in two ways, and the coins that choose."""

import numpy as np
import pytest
from scipy.stats import binom

from fourworld._families.marks.coins import Copy, commitments, unsealed_commitments
from fourworld._families.marks.english import ENGLISH
from fourworld._families.marks.protected import fixed_parts
from fourworld._families.marks.sites import MarkedText, Site, find_sites, reworded


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("However, sales rose 5 pct despite the strike.", "Nevertheless, sales climbed 5 pct in spite of the strike."),
        ("They spoke about 1987, and sold at about $5.", "They spoke about 1987, and sold at around $5."),
        ("It had an impact on trade, and a huge loss.", "It had an effect on trade, and a huge loss."),
        ("It was not nearly enough.", None),
        ("The sun rose over the rose garden.", None),
        ("She wrote Strangers among Us in Newcastle upon Tyne.", None),
        ("Shares of U.S.-based Despite Ltd are at example.org/until/toward now.", None),
        ("Prices fell in response to lower rates.", None),
    ],
)
def test_a_wording_is_offered_only_where_it_means_the_same(text, expected):
    assert reworded(text, find_sites(text)) == (expected or text)


@pytest.mark.parametrize("marks", ['""', "“”", "‘’", "''", "«»", "``", ("<q>", "</q>"), ("&quot;", "&quot;")])
def test_a_quotation_is_never_touched(marks):
    quoted = f"{marks[0]}We often act despite the cost{marks[1]}"
    text = f"They often wrote {quoted} and often left."
    assert reworded(text, find_sites(text)) == f"They frequently wrote {quoted} and frequently left."


def test_a_quotation_that_is_not_closed_runs_to_the_end_of_its_paragraph():
    text = 'He wrote: "We often act.\nThey often wait.\n\nOthers often leave.'
    assert [site.start for site in find_sites(text)] == [text.rindex("often")]


def test_no_rule_changes_a_number_or_a_negation_or_hides_a_character():
    for rule in ENGLISH:
        assert fixed_parts(rule.wording) == fixed_parts(rule.alternative)
        assert rule.wording != rule.alternative and rule.alternative.isprintable()
        assert rule.wording[0].isupper() == rule.alternative[0].isupper()


def test_the_sites_of_real_prose_are_in_their_places_and_apart(speeches):
    count = 0
    for record in speeches[::100]:
        position = 0
        for site in find_sites(record.text):
            assert site.start >= position and record.text[site.start : site.end] == site.wording
            position, count = site.end + 1, count + 1
    assert count > 100


def test_coins_are_fair_and_differ_by_key_copy_and_text():
    sites = (Site(0, "a", "b"),) * 10_000
    cases = [(b"k", "A", "1"), (b"other", "A", "1"), (b"k", "B", "1"), (b"k", "A", "2")]
    first, *others = [Copy.of(name, key).coins(MarkedText(text, "", sites)) for key, name, text in cases]
    low, high = binom.interval(0.9999, len(sites), 0.5)
    assert all(low <= np.sum(tosses) <= high for tosses in (first, *(first == other for other in others)))


def test_the_coins_and_the_commitment_of_published_marks_never_change():
    text = MarkedText("1", "a " * 16, tuple(Site(2 * place, "a", "b") for place in range(16)))
    copy = Copy.of("A", bytes(32))
    assert copy.worded(text).replace(" ", "") == "baabaaaabbbabbbb"
    assert unsealed_commitments([text], [copy]) == ["d431fe22f425b17dd44104204364e5acb946e1d59aa768cf01431b6e594daa4c"]
    assert commitments([text], [copy.seal]) == ["3bbfdb0caf4f9debefd8879f589100d27e9c8a291be0a1652afb4329a76a3511"]
