"""A folder's copy is that folder again, and marks grow with it."""

import csv
import gzip
import io
import json
import shutil
import zipfile
from dataclasses import asdict

import pytest
from docx import Document
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import fourworld
from fourworld import InputError
from fourworld._audit.marks.folder import MarksFolder
from fourworld._families.files import write_text
from fourworld._families.marks.coins import Copy
from fourworld._families.marks.documents import read_document, rewritten
from fourworld._families.marks.sites import MarkedText, find_sites

# The prose says "often", and all else "nearly".
OF_BOTH = [
    "They often ask",
    "often",
    "<b>often</b> so",
    "café &amp; tea often &lt; 3",
    "\ufdd00-5\ufdd1 often so",
    "<code>we nearly wait</code>",
    '<a href="/x" title="a > we nearly wait">we nearly wait</a>',
    '<img alt="we nearly wait">',
    "“we nearly wait”",
    "<!-- we nearly wait -->",
    "{{ we nearly wait }}",
    "{% highlight c %} we nearly wait {% endhighlight %}",
]
INLINE = {
    ".html": [*OF_BOTH, "<span hidden>we nearly wait</span>", "<script>if (a<b) we nearly wait</script>"],
    ".md": [*OF_BOTH, "*often* so", "`we nearly wait`", '[we nearly wait](/x "often so")', "![often so](x) often so"],
}
BLOCKS = {
    ".html": [
        *("<p>{}</p>", "<P>{}", "<ul><li>{}<li>{}</ul>", "<table><td>{}<td>{}</table>", "<div>\n  {}\n  {}\n</div>"),
        *("<h2>We nearly wait</h2>", "<div id=footer><p>We nearly wait</div>", "<address>We nearly wait</address>"),
    ],
    ".md": [
        *("So {}", "So {}  \n  so {}", "- So {}\n  so {}\n- so {}", "a | b\n-|-\nso {} | so {}"),
        *("# We nearly wait", "> We nearly wait", "```\nwe nearly wait\n```", "[we nearly wait]: /x 'often so'"),
    ],
}


@st.composite
def sources(draw):
    suffix, blocks = draw(st.sampled_from(sorted(BLOCKS))), []
    for block in draw(st.lists(st.sampled_from(BLOCKS[suffix]), min_size=1, max_size=5)):
        lines = st.lists(st.sampled_from(INLINE[suffix]), min_size=1, max_size=3).map(" ".join)
        blocks.append(block.format(*(draw(lines) for _ in range(block.count("{}")))))
    opening = draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from(["", "---\ntitle: we nearly wait\n---\n"]))
    return suffix, (opening + "\n\n".join(blocks)).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@settings(max_examples=100, deadline=None)
@given(sources())
def test_only_prose_changes_and_undoing_the_sites_gives_back_every_byte(tmp_path_factory, drawn):
    suffix, source = drawn
    path = tmp_path_factory.getbasetemp() / f"property{suffix}"
    path.write_bytes(source.encode())
    document = read_document(path)
    sites = find_sites(document.prose.text, document.prose.verbatim)
    copy = rewritten(document, sites).decode()
    assert copy.replace("frequently", "often") == source and copy.count("frequently") == len(sites)
    assert copy.count("They frequently ask") == source.count("They often ask")
    shown = MarkdownIt().enable("table").render(copy) if suffix == ".md" else copy
    assert 'title="frequently' not in shown and 'alt="frequently' not in shown


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def post(name, sentences=range(40)):
    return " ".join(f"They often ask {name}{number}." for number in sentences)


def unmarked(content):
    return content.replace(b"frequently", b"often")


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    (folder / "posts").mkdir(parents=True)
    (folder / "index.html").write_bytes(f'<meta charset="cp1252">\r\n<p>Café. {post("a")}'.encode("cp1252"))
    (folder / "posts" / "b.md").write_text(post("b"))
    return folder


@pytest.fixture
def mark(site, tmp_path):
    return lambda **options: fourworld.mark(**{"texts": site, "out": tmp_path / "marks", "copies": "A,B"} | options)


def test_a_copy_has_every_file_and_only_documents_are_marked(site, mark):
    others = {"logo.png": b"\x89PNG\0", ".htaccess": b"x", "data.csv": b"a,b", "LICENSE.txt": post("l").encode()}
    for name, content in (others | {"empty.md": b"", "c.txt": post("c").encode() + b"\r\n"}).items():
        (site / name).write_bytes(content)
    (site / "d.md.gz").write_bytes(gzip.compress(post("d").encode()))
    (site / ".git").mkdir()
    (site / ".git" / "HEAD").write_text("the unmarked history")
    result = mark()
    original, copy = files(site), files(result.copies["A"])
    assert copy.keys() == original.keys() - {".git/HEAD"} and result.sites == 160
    original["d.md.gz"], copy["d.md.gz"] = gzip.decompress(original["d.md.gz"]), gzip.decompress(copy["d.md.gz"])
    assert {name for name in copy if copy[name] != original[name]} == {"index.html", "posts/b.md", "c.txt", "d.md.gz"}
    assert all(unmarked(copy[name]) == original[name] for name in copy)
    assert any(one.kind == "passed-unmarked" and "data.csv" in one.message for one in result.warnings)


def test_a_word_file_keeps_its_runs_and_all_its_other_parts(mark, tmp_path):
    document = Document()
    document.add_heading("We nearly wait")
    paragraph = document.add_paragraph(post("a") + " ")
    paragraph.add_run(post("b")).bold = True
    paragraph.add_run(" We near")
    paragraph.add_run("ly wait.").italic = True
    document.save(tmp_path / "essay.docx")
    result = mark(texts=tmp_path / "essay.docx")
    original, copy = (zipfile.ZipFile(folder / "essay.docx") for folder in (tmp_path, result.copies["A"]))
    assert result.sites == 80 and copy.namelist() == original.namelist()
    assert all(unmarked(copy.read(name)) == original.read(name) for name in copy.namelist())
    runs = Document(result.copies["A"] / "essay.docx").paragraphs[1].runs
    assert runs[1].bold and "frequently" in runs[1].text


def test_new_and_edited_texts_make_a_batch_and_what_was_published_stays(site, mark, tmp_path):
    first = mark()
    published = files(first.copies["A"])
    (site / "posts" / "b.md").write_text(f"{post('new', range(30))} {post('b', range(1, 40))}")
    (site / "posts" / "c.md").write_text(f"{post('c')} They often ask a7.")
    shutil.copy(site / "index.html", site / "moved.html")

    proposed = mark(copies=())
    assert proposed.table.name == "sites-2.csv" and not proposed.copies and files(first.copies["A"]) == published
    second = mark(copies="C")
    copy = files(second.copies["A"])
    assert (second.batches, second.sites) == (2, first.sites + 70) and list(second.copies) == ["A", "B", "C"]
    assert copy["index.html"] == copy["moved.html"] == published["index.html"]
    assert copy["posts/b.md"].endswith(published["posts/b.md"].partition(b"b0. ")[2])
    assert b"frequently ask new" in copy["posts/b.md"] and copy["posts/c.md"].endswith(b"often ask a7.")
    assert (tmp_path / "marks" / "commitment.txt").read_text().split() == [first.commitment, second.commitment]
    assert mark() == second

    (site / "posts" / "b.md").write_text(post("b"))
    (site / "moved.html").unlink()
    third = mark()
    assert third.sites == second.sites and files(third.copies["A"])["posts/b.md"] == published["posts/b.md"]
    assert any(one.kind == "left-in-copies" and "moved.html" in one.message for one in third.warnings)


def test_a_post_that_comes_during_the_review_is_never_left_unmarked(site, mark):
    mark(copies=())
    (site / "c.md").write_text(post("c"))
    table = mark(copies=()).table
    table.write_bytes(table.read_bytes().replace(b"frequently", b"regularly"))
    (site / "d.md").write_text(post("d"))
    with pytest.raises(InputError, match=r"before the text 'd\.md' came"):
        mark()
    (site / "d.md").unlink()
    assert b"regularly" in files(mark().copies["A"])["c.md"]


def test_a_folder_that_format_1_marked_keeps_its_rows_and_its_wordings(site, mark, tmp_path):
    marks, text = tmp_path / "marks", f"# Title\n\n{post('b')}"  # format 1 took Markdown as it is written
    (site / "posts" / "b.md").write_text(text)
    marked, copy = MarkedText("posts/b.md", text, tuple(find_sites(text))), Copy.of("A", bytes(32))
    write_text(marks / "secret.key", "0" * 64)
    write_text(marks / "marks.json", json.dumps({"format": 1, "copies": ["A"], "texts": [asdict(marked)]}))
    write_text(marks / "copies" / "A.jsonl", row := json.dumps({"id": marked.id, "text": copy.worded(marked)}) + "\n")
    result = mark()
    assert result.sites == 80 and (result.copies["A"] / marked.id).read_text() == copy.worded(marked)
    assert (marks / "copies" / "A.jsonl").read_text("utf-8").startswith(row) and mark() == result


def test_each_batch_has_its_own_coins_and_no_key_is_another_ones_secret(mark, tmp_path):
    for name in "abc":
        result = mark(texts=[{"id": "1", "text": post(name)}], copies="A,2")
    folder = MarksFolder(tmp_path / "marks")
    marks = folder.marks()
    coins = {tuple(row) for channel in folder.channels(marks) for row in channel.coins(marks.batches).reshape(3, 40)}
    assert result.sites == 120 and len(coins) == 6


def test_a_sentence_that_becomes_a_quotation_has_its_own_words_again(site, mark):
    mark()
    (site / "posts" / "b.md").write_text(f"> {post('b')}")
    assert files(mark().copies["A"])["posts/b.md"] == (site / "posts" / "b.md").read_bytes()


def test_a_marked_copy_is_not_taken_for_the_texts_and_no_key_is_copied(site, mark, tmp_path):
    copy = mark().copies["A"]
    before = files(tmp_path / "marks")
    with pytest.raises(InputError, match="is in a marked copy"):
        mark(texts=copy)
    with pytest.raises(InputError, match="seems to come from a marked copy"):
        mark(texts=shutil.copytree(copy, tmp_path / "live"))
    with pytest.raises(InputError, match="every copy would hold it"):
        mark(out=site / ".marks")
    (site / "link").symlink_to(tmp_path / "marks" / "secret.key")
    with pytest.raises(InputError, match="may be a secret key"):
        mark()
    assert files(tmp_path / "marks") == before


def test_a_page_that_was_swapped_or_edited_in_a_copy_is_not_replaced(site, mark, tmp_path):
    copies = mark().copies
    shutil.copy(copies["B"] / "index.html", copies["A"] / "index.html")
    (site / "new.md").write_text(post("new"))
    with pytest.raises(InputError, match=r"A/index\.html: is not the copy"):
        mark()
    assert len(MarksFolder(tmp_path / "marks").marks().batches) == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [("posts/b.md,ask b39,ask *b39", "markup"), ("index.html,ask a39,問 a39", "encoding")],
)
def test_an_alternative_must_fit_its_file(mark, tmp_path, row, cause):
    (tmp_path / "own.csv").write_text(f"id,wording,alternative\n{row}\n", "utf-8")
    with pytest.raises(InputError, match=cause):
        mark(sites=tmp_path / "own.csv")


def test_an_authors_table_may_grow_but_not_into_what_was_published(site, mark, tmp_path):
    own = tmp_path / "own.csv"
    own.write_text("id,wording,alternative\nposts/b.md,ask b39,beg b39\n")
    mark(sites=own)
    (site / "posts" / "b.md").write_text(f"We wait. {post('b')}")
    own.write_text(own.read_text() + "posts/b.md,wait,stay\n")
    assert mark(sites=own).sites == 2
    own.write_text(own.read_text() + "posts/b.md,ask b38,beg b38\n")
    with pytest.raises(InputError, match=r"line 4: .*never changes"):
        mark(sites=own)


def test_the_editors_page_shows_each_site_and_says_whether_there_are_enough(site, mark, browser):
    (site / "<img src=x>.txt").write_text("So <img src=x onerror=alert(1)> we often wait.")
    result = mark(copies=())
    rows = list(csv.DictReader(io.StringIO(result.table.read_text("utf-8-sig"))))
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(result.page.as_uri())
    assert page.locator(".sites td:first-child").all_inner_texts() == [row["start"] for row in rows]
    assert (
        "onerror=alert(1)> we often [frequently] wait." in page.inner_text(".sites") and not page.locator("img").count()
    )
    assert "too few" in page.inner_text(".lead") and page.locator("#next").bounding_box()["y"] < 620
    page.close()
    (site / "long.md").write_text(post("long", range(2000)))
    assert "There is enough" in mark().page.read_text()
