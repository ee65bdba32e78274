import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from mcmcdag import InputError, read_table

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "farm": np.repeat(["Ash", "Elm", "Oak"], 10),
        "feed": RNG.choice(["hay", "oats"], 30),
        "gain": RNG.normal(size=30).round(2),
    }
)


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for row in [list(TABLE), *TABLE.to_numpy().tolist()]:
        book.active.append(row)
    return book


@pytest.fixture
def read(book, tmp_path):
    def save_and_read(**options):
        book.save(tmp_path / "book.xlsx")
        return read_table(tmp_path / "book.xlsx", **options)

    return save_and_read


def test_a_stray_cell_does_not_make_the_codebook_the_table(book, read):
    key = book.create_sheet("Key", 0)
    for row in [("name", "meaning"), ("farm", "where"), ("gain", "kg")]:
        key.append(row)
    key["Z900"], key["Y800"] = " ", "x"
    pd.testing.assert_frame_equal(read(), TABLE)


def test_a_stray_space_or_a_format_far_away_changes_nothing(book, read):
    book.active["BZ3000"] = " "
    book.active["XFD1048576"].font = Font(bold=True)
    pd.testing.assert_frame_equal(read(), TABLE)


@pytest.mark.parametrize("cells", [["XFD5000"], ["XFD2", "A1048576"]])
def test_a_stray_cell_that_would_fill_the_memory_is_named(book, read, cells):
    for cell in cells:
        book.active[cell] = " "
    with pytest.raises(InputError, match=f"'Data'.* {' and '.join(cells)},"):
        read()


def test_the_declared_size_of_a_sheet_is_not_trusted(book, tmp_path):
    book.active["XFD9000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, re.sub(rb'dimension ref="[^"]*', b'dimension ref="A1', old.read(name))
            )
    with pytest.raises(InputError, match="XFD9000"):
        read_table(tmp_path / "b")


def test_a_stray_cell_in_another_sheet_spares_the_one_asked_for(book, read):
    book.create_sheet("Notes")["XFD9000"] = "x"
    pd.testing.assert_frame_equal(read(sheet="Data"), TABLE)


@pytest.mark.parametrize(("down", "across"), [(0, 0), (3, 2)])
def test_a_merged_cell_fills_its_range(book, read, down, across):
    book.active.move_range("A1:C31", down, across)
    for top in (2 + down, 12 + down, 22 + down):
        book.active.merge_cells(None, top, 1 + across, top + 9, 1 + across)
    table = read()
    pd.testing.assert_frame_equal(table, TABLE)
    assert table.attrs["mcmcdag"] == ["Merged cells fill their ranges in farm."]


def test_merged_titles_headers_and_remarks_are_no_data(book, read):
    sheet = book.active
    sheet.insert_rows(1, 2)
    sheet["A1"], sheet["A34"] = "Feeding trial", "Source: our own records"
    sheet["A2"], sheet["B2"] = "farm", "Spring"
    for cells in ("A1:C1", "A2:A3", "B2:C2", "A34:C34"):
        sheet.merge_cells(cells)
    pd.testing.assert_frame_equal(read(), TABLE)


def test_merges_that_only_widen_a_column_add_none(book, read):
    for row in range(1, 32):
        book.active.merge_cells(f"C{row}:D{row}")
    pd.testing.assert_frame_equal(read(), TABLE)


def test_chart_sheets_are_skipped(book, read):
    chart = BarChart()
    chart.add_data(Reference(book.active, 3, 2, 3, 31))
    book.create_chartsheet("Plot", 0).add_chart(chart)
    pd.testing.assert_frame_equal(read(), TABLE)
    with pytest.raises(InputError, match="'Plot' is a chart"):
        read(sheet=0)


def test_a_protected_workbook_says_so(tmp_path):
    container = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(1016)
    (tmp_path / "book.xlsx").write_bytes(container + "EncryptedPackage".encode("utf-16-le"))
    with pytest.raises(InputError, match="protected by a password"):
        read_table(tmp_path / "book.xlsx")


def test_a_sheet_without_names(book, read):
    book.active.delete_rows(1)
    book.active.move_range("A1:C30", 2, 1)
    book.active["A1"] = "Feeding trial"
    pd.testing.assert_frame_equal(read(header=False), TABLE.set_axis(["0", "1", "2"], axis=1))


def test_workbooks_from_other_programs(shared):
    with pytest.raises(InputError, match="protected"):
        read_table(shared / "failing/password.xlsx")
    assert len(read_table(shared / "failing/chart_sheet.xlsb", header=False).dropna()) == 3
