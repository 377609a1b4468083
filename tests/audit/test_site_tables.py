"""A table of sites as spreadsheets save it and people type it."""

from unicodedata import normalize

import pytest

from fourworld._audit.marks.table import read_table
from fourworld._families.errors import InputError
from fourworld._families.marks.sites import Site

TEXT = "x" * 1029 + " l’été commence."


def sites(tmp_path, row):
    (tmp_path / "sites.csv").write_text(f"id;start;wording;alternative\n{row}\n", "utf-8")
    (marked,) = read_table(tmp_path / "sites.csv", {"é": TEXT}, {"é": bytearray(len(TEXT))})
    return marked.sites


@pytest.mark.parametrize(
    "start", ["1030", "1030.0", "1030,00", "1,030", "1.030", "1\xa0030", "1.03E+03", "１０３０", ""]
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_site_is_found_however_its_row_is_spelled(tmp_path, start, form):
    row = normalize(form, f"é;{start};l'été;la fête")
    assert sites(tmp_path, row) == (Site(1030, "l’été", "la fête"),)


@pytest.mark.parametrize(("start", "said"), [("#DIV/0!", "no whole number"), ("1.04E+03", "1040', but 'ence.'")])
def test_a_start_that_is_wrong_is_named(tmp_path, start, said):
    with pytest.raises(InputError, match=f"line 2: .*{said}"):
        sites(tmp_path, f"é;{start};l’été;la fête")
