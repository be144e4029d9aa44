import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.csv_output import write_table
from firmware_bridge.files.table import read_table

CLEAN = "study,depth (mm),fy (MPa)\nref 1,168.8,1302.5\nref 2,200,\n#3,90.25,355\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffColumn tests,,\n,,\n,Geometry,\n" + CLEAN.replace("\n", "\r\n") + ",,\nTotal,459.05,1657.5\n",
        CLEAN.replace(",", ";").replace("1302.", "1x302.").replace(".", ",").replace("x", "."),
        CLEAN.replace("1302.5", '"1,302.5"').replace("200,", "200,-"),
        CLEAN.replace(" (mm)", "").replace(" (MPa)", "\n,mm,MPa").upper(),
        CLEAN.replace("ref ", "ref\xa0"),
        CLEAN.replace(",", "\t").replace("ref 2", "# a note\nref 2"),
    ],
)
def test_a_table_as_people_save_it(save, text):
    table = read_table(save(text))
    assert [study.lower() for study in table.text("Study")] == ["ref 1", "ref 2", "#3"]
    assert_array_equal(table.numbers("depth", "mm"), [168.8, 200, 90.25])
    assert_array_equal(table.numbers("fy"), [1302.5, np.nan, 355])
    assert [table.plain_text(at)[0] for at in (1, 2)] == ["168.8", "1302.5"]
    assert [table.is_numeric(at) for at in range(3)] == [False, True, True]


def test_units_are_converted(save):
    table = read_table(save(CLEAN))
    assert table.numbers("depth", "m")[1] == 0.2
    with pytest.raises(SpanwatchError, match="must be in kN, not mm"):
        table.numbers("depth", "kN")


def test_names_that_differ_by_a_prime_or_case_are_distinct(save):
    table = read_table(save("A_s,A_s',d,D\n1,2,3,4\n"))
    assert [table.find(name) for name in ("a s", "A_s'", "d", "D", "b")] == [0, 1, 2, 3, None]
    assert [table.find(name) for name in ("A_s\u2032", "A_s\u2019", "D\u2032")] == [1, 1, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("200", "about 200"), 'line 3, column "depth .mm.": "about 200" is not a number'),
        ("study;depth\na;1.250\nb;900\n", 'line 2.*"1.250" could be'),
        ('study,depth\na,"1,250"\nb,900\n', 'line 2.*"1,250" could be'),
        (CLEAN.replace("ref 2", "Lee, 1999") + "a,1,2\n" * 5 + "Wu, 2001,3,4\n", "line 10: it has 4 cells"),
        (CLEAN.replace("depth", "dept"), 'Did you mean "dept'),
        (CLEAN.splitlines()[0], "no rows"),
        ("1.5,2\n3,4\n", "no row of column names"),
        (CLEAN.replace("ref 1", '"ref 1') + "a,1,2\n" * 5, "line 2: a quote is opened"),
    ],
)
def test_refusals(save, text, message):
    with pytest.raises(SpanwatchError, match=message):
        read_table(save(text)).numbers("depth")


def test_a_published_workbook(public_data):
    path = public_data / "tables/cfst-as-published.xlsx"
    table = read_table(path, sheet="R_CFST_NM")
    assert (len(table), table.lines[0], table.units[table.index("N Test")]) == (1003, 6, "kN")
    with pytest.raises(SpanwatchError, match='Did you mean "R_CFST_NM"'):
        read_table(path, sheet="R CFST NM")


def test_written_text_stays_text_and_numbers_stay_numbers():
    out = io.StringIO()
    write_table(out, ["=a", "b"], [["=1+1", -1.5], ["-2", np.nan], ["@x,y", None], ["-", np.float32(0.5)]])
    assert out.getvalue() == "'=a,b\n'=1+1,-1.5\n-2,\n\"'@x,y\",\n-,0.5\n"
    write_table(out := io.StringIO(), ["a", "b"], [["lab 1-5", " =1"], ["x", "y"]])
    assert out.getvalue() == "a,b\nlab 1-5,' =1\nx,y\n"
