import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from fourworld._families.errors import InputError
from fourworld._families.records import Fields, file_rows, read_records
from fourworld._families.records.rows import Reading
from fourworld._families.records.skipped import Tally, noting

SENTENCE = "The officer filed a “first” report on the café’s finances. "
PAGE = f"""<meta charset="utf-8"><title>Not this</title><style>p {{ width: 20em }}</style><script>no = 1</script>
<h1>A <b>he</b>ad</h1><p>{SENTENCE * 3}</p><p style="display: none">Nor this</p><!-- nor this -->
<p hidden>Nor this</p><dialog>Nor this</dialog><p style="color: red; DISPLAY:none !important">Nor this</p>
<ul><li>Fish<span hidden> nor this</span> &amp; chips</li></ul>"""


def text(path):
    (record,) = read_records(path)
    return record.text


def test_html_gives_what_a_browser_shows(tmp_path, browser):
    (tmp_path / "a.HTML").write_text(PAGE, encoding="utf-8-sig")
    page = browser.new_page()
    page.set_content(PAGE)
    assert text(tmp_path / "a.HTML") == page.inner_text("body").replace("\n\n", "\n")


def test_a_printed_pdf_gives_its_words_on_one_line(tmp_path, browser):
    page = browser.new_page()
    page.set_content(PAGE)
    page.pdf(path=tmp_path / "a.pdf")
    assert text(tmp_path / "a.pdf") == f"A head {SENTENCE * 3}Fish & chips"
    locked, scan = pypdf.PdfWriter(tmp_path / "a.pdf"), pypdf.PdfWriter()
    locked.encrypt("secret", algorithm="AES-256")
    scan.add_blank_page(100, 100)
    for writer, said in ((locked, "password"), (scan, "OCR")):
        writer.write(tmp_path / "b.pdf")
        with pytest.raises(InputError, match=said):
            text(tmp_path / "b.pdf")


def test_a_pdfs_ligatures_are_spelled_out_and_its_other_signs_stay(tmp_path, browser):
    page = browser.new_page()
    page.set_content("<p>The \ufb01rst \ufb02oor… ½ m²</p>")
    page.pdf(path=tmp_path / "a.pdf")
    assert text(tmp_path / "a.pdf") == "The first floor… ½ m²"


def test_a_word_file_gives_its_tables_and_its_accepted_changes(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Net ")
    for change in (
        "<w:del {}><w:r><w:delText>rose</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>fell</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    document.add_table(1, 1).cell(0, 0).text = "a cell"
    document.add_paragraph("The end")
    document.save(tmp_path / "a.docx")
    (tmp_path / "~$a.docx").write_bytes(b"Word's lock file")
    assert text(tmp_path) == "Net fell\na cell\nThe end"


def test_a_pdfs_hyphenation_is_not_text(tmp_path, browser):
    page = browser.new_page()
    page.set_content(
        "<p>A well-known govern-<br>ment and its well-<br>known Anglo-<br>Saxon admin-<br>istration—<br>an "
        "administration of 1990-<br>1994 - <br>no more.</p><p style='width: 1em'>extra&shy;ordinary</p>"
    )
    page.pdf(path=tmp_path / "a.pdf")
    with noting() as said:
        assert text(tmp_path / "a.pdf") == (
            "A well-known government and its well-known Anglo-Saxon administration—an administration of 1990-1994 - "
            "no more. extraordinary"
        )
    assert len(said) == 1 and "hyphen (2): a.pdf, government; a.pdf, extraordinary" in said[0]


def test_a_word_files_hidden_runs_are_not_text(tmp_path):
    document = docx.Document()
    secret, heir = (document.styles.add_style(name, docx.enum.style.WD_STYLE_TYPE.CHARACTER) for name in "AB")
    secret.font.hidden, heir.base_style = True, secret
    paragraph = document.add_paragraph("The ")
    paragraph.add_run("hidden ").font.hidden = True
    paragraph.add_run("styled ", secret)
    paragraph.add_run("inherited ", heir)
    paragraph.add_run("end", secret).font.hidden = False
    document.save(tmp_path / "a.docx")
    assert text(tmp_path / "a.docx") == "The end"


@pytest.mark.parametrize(
    ("declaration", "saved_as", "words"),
    [
        ('<meta charset="windows-1252">', "cp1252", "“café”"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">', "cp1252", "“café”"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "shift_jis", "世界"),
        ('<meta charset="iso-2022-jp">', "iso-2022-jp", "世界"),
        ('<meta charset="iso-8859-1">', "utf-8", "“café”"),
        ("", "utf-16", "“café”"),
    ],
)
def test_a_page_may_declare_its_charset(tmp_path, declaration, saved_as, words):
    (tmp_path / "a.html").write_bytes(f"{declaration}<p>{words}</p>".encode(saved_as))
    assert text(tmp_path / "a.html") == words


def other_text(path):
    ((_, row),) = file_rows(path, Reading(Fields(), Tally(path), is_whole=True))
    return row.get("other text", "")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("gov&shy;ern&#8203;ment&nbsp;re<wbr>&lrm;ports", "government reports"),
        ("می&zwnj;روم 👩&zwj;🔧", "می\u200cروم 👩\u200d🔧"),
        ("<ruby>東<rp>(</rp><rt>aside</rt><rp>)</rp>京<rt>きょう</ruby>へ", "東京へ"),
        ("Net <del>aside</del><ins>fell</ins>", "Net fell"),
        ("So.<sup><a href='#n'>[1]</a></sup> So<a href='#n'><sup>2</sup></a> m<sup>2</sup>", "So. So m2"),
        ("See <a href='#c3'>3</a><span role='doc-pagebreak'>aside</span>.", "See 3."),
        ("a<object>aside</object><video>aside</video><svg><desc>aside</desc></svg><template>aside</template>", "a"),
        ("<math><semantics><mi>x</mi><annotation>aside</annotation></semantics></math>", "x"),
        ("<nav>aside</nav><article>a<footer>b</footer></article><footer>aside</footer>", "a\nb"),
        ("<section>a</section><section>b</section><dl><dt>c<dd>d</dl>", "a\nb\nc\nd"),
        ("a<img alt='aside'><!-- aside -->", "a"),
    ],
)
def test_a_pages_layout_is_not_text(tmp_path, markup, expected):
    (path := tmp_path / "a.html").write_text(f"<body>{markup}", "utf-8")
    assert text(path) == expected and other_text(path).count("aside") == markup.count("aside")


def run(words):
    return f'<w:r><w:t xml:space="preserve">{words}</w:t></w:r>'


def field(code, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    return f"{begin}{code}{separate}{result}{end}"


def code(words):
    return f"<w:r><w:instrText>{words}</w:instrText></w:r>"


def alternatives(choice, fallback):
    return (
        '<mc:AlternateContent xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">'
        f'<mc:Choice Requires="w14">{choice}</mc:Choice><mc:Fallback>{fallback}</mc:Fallback></mc:AlternateContent>'
    )


ASIDE = run("aside")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (
            f"<w:r><w:ruby><w:rt>{ASIDE}</w:rt><w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>{run('へ')}",
            "東京へ",
        ),
        (
            run("gov\xadern") + "<w:r><w:softHyphen/><w:t>ment</w:t><w:noBreakHyphen/></w:r>" + run("run"),
            "government-run",
        ),
        (field(code("IF ") + field(code("REF x"), ASIDE), run("shown")) + field(code(" PAGE"), ASIDE), "shown"),
        (f'{run("a")}<w:fldSimple w:instr="NOTEREF n">{ASIDE}</w:fldSimple>', "a"),
        (f"<w:moveFrom>{ASIDE}</w:moveFrom><w:moveTo>{run('a')}</w:moveTo>", "a"),
        (f"<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('to')}</w:p><w:p>{run('day')}", "today"),
        (f'<w:pPr><w:framePr w:dropCap="drop"/></w:pPr>{run("O")}</w:p><w:p>{run("nce")}', "Once"),
        (run("a") + '<w:r><w:footnoteReference w:customMarkFollows="1" w:id="2"/><w:t>aside</w:t></w:r>', "a"),
        (alternatives(ASIDE, run("a ")) + f"<w:r>{alternatives('', '<w:t>🙂</w:t>')}</w:r>", "a 🙂"),
        (f"{run('a')}<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{ASIDE}</w:sdtContent></w:sdt>", "a"),
        (f"{run('a')}<w:r><w:pict><w:txbxContent><w:p>{ASIDE}</w:p></w:txbxContent></w:pict></w:r>", "a"),
        ('<w:r><w:t>a</w:t><w:br w:type="page"/><w:t>b</w:t></w:r>', "a\nb"),
    ],
    ids=lambda value: value[:12],
)
def test_a_word_files_layout_is_not_text(tmp_path, markup, expected):
    document = docx.Document()
    document.add_comment(document.add_paragraph().add_run(), "aside")
    document.sections[0].header.add_paragraph("aside")
    document.element.body[:0] = list(parse_xml(f"<w:body {nsdecls('w')}><w:p>{markup}</w:p></w:body>"))
    document.save(path := tmp_path / "a.docx")
    assert text(path) == expected and other_text(path).count("aside") == markup.count("aside") + 2


@pytest.mark.filterwarnings("ignore:.*(running heads|without their hyphen)")
def test_a_pdfs_heads_page_numbers_and_footnote_marks_are_not_text(tmp_path, browser):
    page = browser.new_page()
    pages = [
        "It is<br>so.<sup>12</sup> The govern-",
        "ment owns 5 m<sup>2</sup> of",
        "land<sup>3</sup> si&shy;nce 1990.",
    ]
    page.set_content("".join(f"<p style='break-after: page'>{words}</p>" for words in pages))
    page.pdf(path=(path := tmp_path / "a.pdf"), display_header_footer=True, margin={"top": "2cm", "bottom": "2cm"})
    assert text(path) == "It is so. The government owns 5 m2 of land since 1990." and "2/3" in other_text(path)


@pytest.mark.filterwarnings("ignore:.*layout was left out")
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "gov\xadern\u200bment \x1b[31m\ufb01les\x1b[0m _\bn_\bow", "government files now"),
        ("a.txt", "Act\n\none\n\n[Page 7]\fAct\n\ntwo\n\n[Page 8]\fAct\n\nthree\n\n[Page 9]", "one\ntwo\nthree"),
        ("a.txt", "a\nYes.\fb\nYes.\fc\n1990", "a\nYes.\nb\nYes.\nc\n1990"),
        ("a.md", "---\ntitle: T\n---\n# gov&shy;ern<!-- no -->ment[^1]\n\n[^1]: A note.", "# government"),
        ("a.md", "A [*red* fox](http://a.b/c_(d)) ran![a fox](f.png).\n\n[x]: http://a.b", "A *red* fox ran."),
        ("a.md", "`a[0](b)`\n```\n<!-- c --> &amp;\n```\n\n    d[^1]\n\n[Enter]: exit", None),
        ("a.md", "---\nA rule, and\n---", None),
    ],
)
def test_a_text_files_layout_is_not_text(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content, "utf-8")
    assert text(tmp_path / name) == (expected or content)
