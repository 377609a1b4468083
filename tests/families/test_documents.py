import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from families.errors import InputError
from families.records import read_records

SENTENCE = "The officer filed a “first” report on the café’s finances. "
PAGE = f"""<meta charset="utf-8"><title>Not this</title><style>p {{ width: 20em }}</style><script>no = 1</script>
<h1>A <b>he</b>ad</h1><p>{SENTENCE * 3}</p><p style="display: none">Nor this</p><!-- nor this -->
<ul><li>Fish &amp; chips</li></ul>"""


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
