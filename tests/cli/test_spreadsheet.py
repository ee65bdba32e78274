import csv
import io
import re

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag.cli.spreadsheet import spreadsheet_text


def test_formulas_become_text_and_all_else_stays_plain():
    plain = ["IL-6", "a+b", "年龄", 'say "x", then', "-1", "M. Work"]
    risky = ["=1+1", "+ve", "-x", "@sum", " =a", "\t=a"]
    table = pd.DataFrame({"name": plain + risky, "value": -1 / 3})
    raw = spreadsheet_text(table).encode()
    assert raw.startswith(b"\xef\xbb\xbf")
    back = pd.read_csv(io.BytesIO(raw))
    assert list(back["name"][:6]) == plain
    assert all(name.startswith("'") for name in back["name"][6:])
    assert (back["value"] + 1 / 3).abs().max() < 1e-15


def test_plain_letters_need_no_byte_order_mark():
    assert spreadsheet_text(pd.DataFrame({"a": ["b"]})) == "a\r\nb\r\n"


@given(st.lists(st.text("a=+-@,;\t\n\"' ", min_size=1), min_size=2, max_size=2))
def test_no_cell_opens_with_a_formula_under_any_usual_separator(names):
    text = spreadsheet_text(pd.DataFrame([names], columns=["parent", "child"]))
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            assert not any(re.match(r"\s*[=+\-@]", cell) for cell in row)


def test_headings_are_guarded_too():
    assert spreadsheet_text(pd.DataFrame({"=1+1": [1], "a": [2]})) == "'=1+1,a\r\n1,2\r\n"
