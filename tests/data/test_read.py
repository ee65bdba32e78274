import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcdag import InputError, read_table
from mcmcdag.data.prepare import prepare_dataset

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "dose": RNG.normal(size=60).round(3),
        "région": RNG.choice(["Nord", "Île de Ré", "None"], 60),
        "visits": RNG.integers(0, 4, 60),
        "ill": RNG.random(60) < 0.5,
        "cost": RNG.uniform(10, 9000, 60).round(2),
    }
)
TEXT_ONLY = pd.DataFrame({name: RNG.choice(["yes", "no"], 40) for name in ("smoke", "lung", "tub")})


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_line(text, at, line):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]]) + "\n"


def notes(frame):
    return " ".join(prepare_dataset(frame).audit.notes)


SAVINGS = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "bars": lambda t: csv(t, sep="|"),
    "blanks": lambda t: csv(t, sep=" "),
    "blanks and decimal commas": lambda t: csv(t, sep=" ", decimal=","),
    "all quoted": lambda t: csv(t, quoting=1),
    "space after separator": lambda t: csv(t, quoting=1).replace(",", ", "),
    "spaces around cells": lambda t: csv(t).replace(",", " , "),
    "bom": lambda t: csv(t).encode("utf-8-sig"),
    "cp1252": lambda t: csv(t).encode("cp1252"),
    "utf-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "utf-16 without bom": lambda t: csv(t).encode("utf-16-le"),
    "crlf": lambda t: csv(t, lineterminator="\r\n"),
    "cr": lambda t: csv(t, lineterminator="\r"),
    "double spaced": lambda t: csv(t).replace("\n", "\r\r\n"),
    "no last line end": lambda t: csv(t).rstrip(),
    "empty rows": lambda t: "\n" + with_line(with_line(csv(t), 9, ",,"), 2, "  ") + ",,\n\n",
    "title": lambda t: "Survey of cats, 2024\n\n" + csv(t),
    "padded title": lambda t: "Survey" + ";" * (t.shape[1] - 1) + "\n" + csv(t, sep=";"),
    "title of as many words": lambda t: (
        " ".join(["Table", "of", "all", "our", "cats"][: t.shape[1]]) + "\n\n" + csv(t, sep=" ")
    ),
    "caption as wide as the table": lambda t: (
        "Table 1. Cats" + ", dogs" * (t.shape[1] - 1) + "\n" + csv(t)
    ),
    "title as wide as an indexed header": lambda t: (
        "Cats" + ", dogs" * (t.shape[1] - 1) + "\n" + csv(t, index=True)
    ),
    "export details": lambda t: "Exported:,2024-01-31\nBy:,lab 4\n" + csv(t),
    "group names": lambda t: "Baseline" + "," * (t.shape[1] - 1) + "Outcome\n" + csv(t),
    "sep line": lambda t: "sep=;\n" + csv(t, sep=";"),
    "trailing separator": lambda t: csv(t).replace("\n", ",\n"),
    "trailing separator below the header": lambda t: (
        csv(t).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "footer": lambda t: csv(t) + "\nSource: our clinic\n",
    "pandas index": lambda t: csv(t, index=True),
    "R row names": lambda t: csv(t, sep=" ", index=True, index_label=False, quoting=2),
}


@pytest.mark.parametrize("table", [CLEAN, TEXT_ONLY], ids=["mixed", "text"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_clean_table(read, saving, table):
    pd.testing.assert_frame_equal(read(SAVINGS[saving](table)), table)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from(["x", "y z", "p,q", "r;s", 'u"v', "年"]), st.integers(-999, 999)),
        min_size=2,
        max_size=12,
    ),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from([".", ","]),
    st.sampled_from(["", "Title\n", "A long title, for once\n\n"]),
    st.booleans(),
)
def test_small_tables_survive_any_saving(tmp_path_factory, rows, sep, decimal, title, index):
    table = pd.DataFrame([(a, b, b + 0.25) for a, b in rows], columns=["word", "count", "size"])
    path = tmp_path_factory.getbasetemp() / "small.txt"
    path.write_bytes((title + csv(table, sep=sep, decimal=decimal, index=index)).encode())
    pd.testing.assert_frame_equal(read_table(path), table)


def test_what_the_reader_did_reaches_the_audit(read):
    text = "Cats\n" + csv(
        CLEAN.mask(CLEAN == "Nord"), sep=";", decimal=",", index=True, na_rep="N/A"
    )
    told = notes(read(text).drop(columns="cost"))
    assert all(fact in told for fact in ("'Cats'", "decimal comma", "index", "missing: 'N/A'."))
    assert notes(read(csv())) == ""


def test_row_names_are_the_index(read):
    table = read('"a" "b"\n"ann" "x" 1\n"bob" "y" 2\n')
    assert table.to_dict() == {"a": {"ann": "x", "bob": "y"}, "b": {"ann": 1, "bob": 2}}


@pytest.mark.parametrize("word", ["", "NA", "NaN", "N/A", "#N/A", " NA ", "n/a"])
def test_missing_words(read, word):
    table = read(f"a,b,c\nNone,1.5,1\n{word},{word},1\nNa,2,1\nnull,{word},1\n")
    assert table["a"].dropna().tolist() == ["None", "Na", "null"]
    np.testing.assert_array_equal(table["b"], [1.5, np.nan, 2, np.nan])


def test_na_values_replace_the_usual_words(read):
    table = read("a,b\nNA,-999\nEU,2\nNA,1\n?,-999.0\nEU,1\nNA,2\n", na_values=["?", -999])
    prepared = prepare_dataset(table)
    audit = prepared.audit
    assert prepared.levels == (("EU", "NA"), (1, 2))
    assert audit.notes[0] == "Taken as missing: '?', '-999'."


def test_names_are_opaque(read):
    names = ["a+b", "IL-6", "M. Work", "年龄", "0", "$x$", "=1+1", "<b>", "NA", "a  b"]
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 10)), columns=names)
    assert prepare_dataset(read(csv(table))).names == tuple(names)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"], [2001, 2005, 2020]])
def test_names_may_look_like_values(read, names):
    values = ["a", "b", "c"] if "a" in names else [0, 1, 2]
    table = pd.DataFrame(np.random.default_rng(1).choice(values, (30, 3)), columns=names)
    pd.testing.assert_frame_equal(read("Title\n" + csv(table)), table.rename(columns=str))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('a,b\n"1,234",1.5\n987,2\n', {}, [1234, 987]),
        ("a;b\n1.234;1,5\n987;2\n", {}, [1234, 987]),
        ("a;b\n1.234,5;1\n987;2\n", {}, [1234.5, 987]),
        ("a;b\n1\u202f234,5;1\n987;2\n", {}, [1234.5, 987]),
        ("a;b\n1,234;1\n2,987;2\n", {}, [1.234, 2.987]),
        ("a,b\n1.234,1\n987,2\n", {}, [1.234, 987]),
        ("a,b\n−1.5,1\n１２,2\n", {}, [-1.5, 12]),
        ("a,b\n－１．５,1\n１２,2\n", {}, [-1.5, 12]),
        ('a,b\n"1,234",1\n987,2\n', {"decimal": "."}, [1234, 987]),
        ('a,b\n"1,234",1\n987,2\n', {"decimal": ","}, [1.234, 987]),
    ],
)
def test_number_formats(read, text, options, expected):
    assert read(text, **options)["a"].tolist() == expected


def test_what_first_shows_late_in_a_long_file(read):
    rows = "1;x\n2;y\n" * 150_000
    table = read(f"a;b\n{rows}2,5;é\n".encode("cp1252"))
    assert table.iloc[-1].tolist() == [2.5, "é"]
    assert table["a"].sum() == 450_002.5
    with pytest.raises(InputError, match="'ask' in data row 300001"):
        prepare_dataset(read(f"a;b\n{rows}ask;x\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (" \n\n", "no table"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ("a,a \n1,2\n", "named 'a'"),
        (csv(header=False), "Row 1 .* looks like data"),
        (csv(CLEAN[["dose", "cost"]], header=False), "header_row=1"),
        (with_line(csv(), 7, "1.5,Nord,2"), "Line 8 has 3 cells"),
        (with_line(csv(TEXT_ONLY), 7, "yes,no"), "Line 8 has 2 cells"),
        (with_line(csv(), 7, "1,5,Nord,2,True,3.5"), "Line 8 has 6 cells"),
        (csv() * 10 + "1,5,Nord,2,True,3.5\n", "Line 611 has 6 cells"),
        (with_line(csv(), 7, "Second wave"), "Line 8 has 1 cell,"),
        ("a b c\n1  2 3\n4 5\n6 7 8\n", "Line 3 has 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 cells"),
        ('a,b,c\n1,"x,3\n4,y,6\n', "quotation mark .* line 2"),
        ('a,b,c\n1,"x,3\n4,y,6\n7,z",9\n1,y,2\n', "quotation mark .* line 2"),
        ('a,b\n"1,234",1\n987,2\n', "'1,234' in column 'a'.*decimal="),
        ("a;b\n1.234;1\n987;2\n", "'1.234' in column 'a'.*decimal="),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_faulty_files_name_the_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read(content)


def test_options_settle_a_file(read):
    assert list(read("Title\n1.5,2.5\n1.7,2.1\n1.1,2.2\n", header_row=2)) == ["1.5", "2.5"]
    assert read("a:b\n1:2\n", sep=":").to_dict("list") == {"a": [1], "b": [2]}
    assert list(read("年龄,b\n1,2\n".encode("gbk"), encoding="gbk")) == ["年龄", "b"]


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";;"},
        {"decimal": ";"},
        {"header_row": 0},
        {"header_row": 99},
        {"sheet": "data"},
        {"encoding": "klingon"},
        {"na_values": {"c": "?"}},
        {"header": 0},
        {"header": False, "header_row": 1},
    ],
    ids=str,
)
def test_bad_options(read, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}|line 99"):
        read("a,b\n1,2\n", **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_a_workbook_gives_the_clean_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"term": ["dose"], "unit": ["mg"]}).to_excel(book, sheet_name="Key")
        as_typed = CLEAN.assign(cost=[f"{cost:,.2f}" for cost in CLEAN["cost"]])
        as_typed.to_excel(book, sheet_name="Cats", startrow=2, startcol=1, index=False)
        book.sheets["Cats"]["A1"] = "Survey of cats"
    table = read_table(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(table, CLEAN)
    assert "sheet 'Cats'" in notes(table)


def test_rival_sheets_need_a_choice(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        CLEAN.to_excel(book, sheet_name="2023")
        TEXT_ONLY.replace("no", "NA").to_excel(book, sheet_name="2024")
    with pytest.raises(InputError, match=r"'2023', '2024'.*sheet="):
        read_table(path)
    with pytest.raises(InputError, match="Did you mean '2024'"):
        read_table(path, sheet="20244")
    for sheet in ("2024", 1, 2024):
        pd.testing.assert_frame_equal(
            read_table(path, sheet=sheet), TEXT_ONLY.mask(TEXT_ONLY == "no")
        )


@pytest.mark.parametrize(
    ("table", "at", "line", "cell"),
    [
        (CLEAN, 1, "mg,,per year,,EUR", "'mg' in data row 1"),
        (TEXT_ONLY, 1, "ever,diagnosed,tested", "'ever' in data row 1"),
        (TEXT_ONLY, 20, "smoke,lung,tub", "'smoke' in data row 20"),
        (CLEAN, 61, "Total,,90,,1234.5", "'Total' in data row 61"),
        (CLEAN, 61, f",Mean,{CLEAN.visits.mean():.2f},,{CLEAN.cost.mean():.1f}", "'Mean'"),
        (CLEAN, 61, f",Nord,{CLEAN.visits.sum()},True,{CLEAN.cost.sum()}", "data row 61"),
    ],
    ids=["units", "descriptions", "second header", "total", "mean", "bare sums"],
)
def test_rows_that_are_no_observations(read, table, at, line, cell):
    with pytest.raises(InputError, match=cell):
        prepare_dataset(read(with_line(csv(table), at, line)))


def test_a_column_added_after_reading_follows_the_same_rules(read):
    text, added = CLEAN.to_csv(index=False), ["a", "b", "NA"] * 20
    assert prepare_dataset(read(text).assign(x=added), missing="drop").audit.rows_used == 40
    assert prepare_dataset(read(text, na_values=[]).assign(x=added)).audit.rows_used == 60


def test_a_sheet_by_numpy_position(tmp_path):
    CLEAN.to_excel(tmp_path / "book.xlsx", index=False)
    assert read_table(tmp_path / "book.xlsx", sheet=np.int64(0)).shape == CLEAN.shape


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_a_wide_table_is_read_as_its_narrow_parts_are(tmp_path, sep, decimal):
    rng = np.random.default_rng(0)
    cells = {
        "words": lambda: rng.choice(["AA", "AB ", "NA", "?", ""], 30),
        "truths": lambda: rng.choice(["True", "False", "NA"], 30),
        "whole": lambda: rng.integers(5, size=30).astype(float),
        "gappy": lambda: np.where(rng.random(30) < 0.2, np.nan, rng.normal(size=30).round(4)),
        "codes": lambda: rng.integers(3, size=30),
    }
    frame = pd.DataFrame({f"{kind}{at}": own() for at in range(70) for kind, own in cells.items()})

    def read(part):
        part.to_csv(tmp_path / "t.csv", sep=sep, decimal=decimal, index=False)
        return read_table(tmp_path / "t.csv")

    wide = read(frame)
    narrow = pd.concat([read(frame.iloc[:, at : at + 50]) for at in range(0, 350, 50)], axis=1)
    pd.testing.assert_frame_equal(wide, narrow)
    assert wide["whole3"].dtype == "int64" and set(wide["words3"].dropna()) == {"AA", "AB"}
    assert wide.attrs["mcmcdag"][0] == "Taken as missing: 'NA', '?'."
