"""What holds for the report of every workflow, on a screen, on a phone and on paper."""

import io
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from pypdf import PdfReader

SCREEN, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
JARGON = re.compile(r"--\w|α|H[01][01]|LR\+|shadow|p-value|Holm|token|AUC|[FT]PR", re.IGNORECASE)
OPTION = re.compile(r"(?<!\w)--[a-z]|\b[a-z]+_[a-z]+\b")
EMPTY_FIGURE = re.compile(r"(?<![\d.,])([\d.]+%?) to \1(?![\d.,]?\d)|another 0\b|than the 0%|\b0 of 0\b|\[0, 9\d\]")
# The words of a part of the page, without those of the user.
OUR_WORDS = """part => {
    const copy = part.cloneNode(true);
    copy.querySelectorAll("style, .id, .name, .passage, .sides, .hash").forEach(users => users.remove());
    return copy.textContent.replace(/\\s+/g, " ");
}"""


class Page(NamedTuple):
    """Its text, without white space."""

    head: str
    body: str
    foot: str

    @property
    def number(self):
        return re.search(r"Page(\w+-\d+)\(", self.foot)[1]


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


def printed(tab):
    """US Letter is shorter than A4."""
    pages = []
    for page in PdfReader(io.BytesIO(tab.pdf(format="Letter"))).pages:
        head, *body, foot = filter(None, map(squeezed, page.extract_text(extraction_mode="layout").splitlines()))
        pages.append(Page(head, "".join(body), foot))
    return pages


def _check_first_screen(tab):
    assert tab.inner_text("h1").endswith("?")
    for part in ("#answer", "#sure p", "#next li"):
        assert tab.locator(part).first.inner_text().strip(), part
    box = tab.locator("#opening").bounding_box()
    assert box["y"] + box["height"] <= SCREEN["height"]
    assert not JARGON.findall(tab.eval_on_selector("#first-page", OUR_WORDS))


def _check_words_and_links(tab):
    assert not EMPTY_FIGURE.search(tab.eval_on_selector("main", OUR_WORDS))
    for words in tab.eval_on_selector_all(".claim", f"exhibits => exhibits.map({OUR_WORDS})"):
        assert not OPTION.findall(words) and "no legal conclusion" in words
    assert set(tab.evaluate("[...document.links].map(link => document.querySelectorAll(link.hash).length)")) == {1}


def _check_print(tab, sha256, exhibits):
    # Reading a PDF is slow, so the other parts are cut to their headings.
    later_exhibits = f":nth-child(n + {exhibits + 1} of .claim)"
    tab.add_style_tag(content=f"{later_exhibits}, .sheet:not(.claim) > :not(h2, .back) {{ display: none; }}")
    pages, date = printed(tab), squeezed(tab.inner_text("#opening .byline").rpartition("·")[2])
    for number, page in enumerate(pages, start=1):
        assert page.foot == f"{date}·Hash{sha256}Page{page.number}({number}of{len(pages)})"
        assert "Backtothe" not in page.body
    by_number = {page.number: page for page in pages}
    assert "A-2" not in by_number or by_number["A-2"].body.startswith("Contents"), "the first page is too long"
    for row in tab.locator("#contents tr").all():
        title, number = row.locator("strong").first.inner_text(), row.locator(".page").inner_text().split()[1]
        assert by_number[number].head.startswith(squeezed(title)[:30])
    for exhibit in tab.locator(".claim:visible").all():
        number = exhibit.get_attribute("id").removeprefix("claim-")
        first = by_number[f"{number}-1"]
        assert first.body.startswith(f"Exhibit{number}:") and f"{number}-3" not in by_number
        assert date in first.body and sha256 in first.body  # for browsers that print no foot
    return pages


def check_report(browser, report, result, *, exhibits=2):
    """`report` is the file or its text. Only so many exhibits are printed. Gives the printed pages."""
    tab = browser.new_page(viewport=SCREEN)
    try:
        tab.set_content(report.read_text(encoding="utf-8") if isinstance(report, Path) else report)
        _check_first_screen(tab)
        _check_words_and_links(tab)
        tab.set_viewport_size(PHONE)
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        tab.set_viewport_size(SCREEN)
        return _check_print(tab, result.manifest_sha256, exhibits)
    finally:
        tab.close()
