"""`mark` leaves alone what a document sets apart. In each, only the prose says "often", and all else "nearly"."""

import csv
import json
from dataclasses import asdict

import pytest
from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.shared import Inches

import fourworld
from fourworld import InputError
from fourworld._families.marks.sites import find_sites

PROSE, KEPT = "They often ask.", "We nearly always wait."
ELEMENTS = [
    f"<blockquote><p>{KEPT}</p><blockquote>Yes.</blockquote>{KEPT}</blockquote>",
    f"<BLOCKQUOTE>We <b>near</b>ly always wait.<!-- a note --> {KEPT}</BLOCKQUOTE>",
    f"<blockquote>{KEPT}<sup><a href=#note>1</a></sup> {KEPT}</blockquote>",
    f"<pre><code>run()\n  # {KEPT}\n</code></pre>",
    *(f"<{tag}>{KEPT}</{tag}>" for tag in ("q", "code", "samp", "nav", "footer")),
]


def wordings(source, tmp_path):
    table = fourworld.mark(texts=source, out=tmp_path / "marks").table
    return [row["wording"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())]


def saved(path, content):
    path.write_text(content, "utf-8")
    return path


@pytest.mark.parametrize("element", [*ELEMENTS, f'<div class="wide pullquote">{KEPT}</div>'])
def test_a_pages_quotations_and_code_get_no_site(element, tmp_path):
    page = saved(tmp_path / "page.html", f"<p>Café. {PROSE}</p>\n{element} {PROSE}")
    assert wordings(page, tmp_path) == ["often", "often"]


@pytest.mark.parametrize(
    "block",
    [
        f"    {KEPT}",
        f"\t{KEPT}",
        f"~~~\n\n{KEPT}\n~~~",
        f"> Yes.\n{KEPT}",
        f"- An item\n\n      {KEPT}\n- > {KEPT}",
        "Run `We\nnearly always wait` now.",
        f"---\ntitle: {KEPT}\n---",
        f"+++\ntitle = {KEPT}\n+++",
        *ELEMENTS,
    ],
)
def test_markdowns_quotations_code_and_front_matter_get_no_site(block, tmp_path):
    text = f"{block}\n\n{PROSE}"
    assert wordings(saved(tmp_path / "post.md", text), tmp_path / "file") == ["often"]
    assert wordings([text.replace("\n", "\r\n")], tmp_path / "row") == ["often"]


def test_a_copy_of_markdown_keeps_all_but_its_sites(tmp_path):
    text = f"---\ntitle: Tea\n---\n{PROSE} See\xa0[this](https://example.org/a).  \n<!-- A note -->"
    copy = fourworld.mark(texts=saved(tmp_path / "post.md", text), copies="A", out=tmp_path / "marks").copies["A"]
    assert (copy / "post.md").read_text("utf-8").replace("frequently", "often") == text


def test_a_word_files_quotations_and_code_get_no_site(tmp_path):
    document = Document()
    document.styles.add_style("House", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Quote"]
    document.styles.add_style("Verbatim Char", WD_STYLE_TYPE.CHARACTER)
    for style in ("Quote", "Intense Quote", "House"):
        document.add_paragraph(KEPT, style)
    document.add_paragraph(KEPT).paragraph_format.left_indent = Inches(0.5)
    document.add_paragraph(f"{PROSE} ").add_run(KEPT, "Verbatim Char")
    document.add_paragraph(f"{PROSE} ").add_run(KEPT).font.name = "Courier New"
    document.add_paragraph(PROSE, "List Bullet")
    (tmp_path / "texts" / "sub").mkdir(parents=True)
    document.save(tmp_path / "texts" / "sub" / "essay.docx")
    assert wordings(tmp_path / "texts", tmp_path) == ["often"] * 3


def test_a_notice_that_several_texts_have_gets_no_site(tmp_path):
    texts = [f"{PROSE}\nCopyright 2020. {KEPT}", f"You often ask. {KEPT} Copyright 2021."]
    assert wordings(texts, tmp_path) == ["often", "often"]


def test_no_table_and_no_earlier_marks_make_a_new_copy_change_a_quotation(tmp_path):
    page = saved(tmp_path / "page.html", f"<p>{PROSE}</p><blockquote>{KEPT}</blockquote>")
    own = saved(tmp_path / "own.csv", "id,wording,alternative\npage.html,nearly,almost\n")
    with pytest.raises(InputError, match=r"line 2: .*quotation"):
        fourworld.mark(texts=page, sites=own, copies="A", out=tmp_path / "own")

    text, earlier = f"{PROSE}\n\n    {KEPT}", tmp_path / "earlier"
    sites = [asdict(site) for site in find_sites(text, bytearray(len(text)))]
    earlier.mkdir()
    saved(earlier / "secret.key", "0" * 64)
    stored = {"format": 1, "kind": "marks", "copies": ["A"], "texts": [{"id": "1", "text": text, "sites": sites}]}
    saved(earlier / "marks.json", json.dumps(stored))
    assert fourworld.mark(texts=[text], copies="A", out=earlier).sites == 2
    with pytest.raises(InputError, match=r"'nearly' .* lies in a quotation"):
        fourworld.mark(texts=[text], copies="B", out=earlier)
    assert json.loads((earlier / "marks.json").read_text())["copies"] == ["A"]
