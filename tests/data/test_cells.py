"""Marks and codes for missing, units, guessed encodings, and files without names."""

import io

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset

ROWS = 60
NOISE = np.random.default_rng(0).normal(size=ROWS).round(3)
AMOUNTS = np.random.default_rng(1).uniform(5, 3000, ROWS).round(2)


def cycle(*values):
    return [values[at % len(values)] for at in range(ROWS)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, saved_in="utf-8", **options):
        (tmp_path / "table.csv").write_text(text, encoding=saved_in)
        return md.read_table(tmp_path / "table.csv", **options)

    return write_and_read


@pytest.fixture(params=["file", "frame"])
def prepared(request, read):
    """Prepare a column x, from a file or from what pandas makes of that file."""

    def prepare(cells, **options):
        text = pd.DataFrame({"x": cells, "noise": NOISE}).to_csv(index=False)
        frame = pd.read_csv(io.StringIO(text), keep_default_na=False)
        table = read(text) if request.param == "file" else frame
        return prepare_dataset(table, missing="drop", **options)

    return prepare


@pytest.mark.parametrize("mark", ["?", "NULL", "null", "*", ".", "..", ".b", r"\N", "#DIV/0!"])
def test_marks_among_numbers_are_missing_and_listed(prepared, mark):
    data = prepared([*AMOUNTS[:-2], mark, mark])
    np.testing.assert_array_equal(data.columns[0], AMOUNTS[:-2])
    assert repr(mark) in str(data.audit)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (("no", "yes", "?"), ("no", "yes")),
        (("no", "yes", "NULL"), ("no", "yes")),
        (("no", "yes", "."), ("no", "yes")),
        (("NULL", "PRESENT"), ("NULL", "PRESENT")),
        (("het", "null", "wild"), ("het", "null", "wild")),
        (("*", "**", "ns"), ("*", "**", "ns")),
        (("+", "-", "?"), ("+", "-")),
    ],
)
def test_marks_among_words(prepared, cells, levels):
    assert prepared(cycle(*cells)).levels[0] == levels


@pytest.mark.parametrize("cell", ["-", "ND", "<0.5"])
def test_what_may_be_a_small_number_is_never_taken_as_missing(prepared, cell):
    with pytest.raises(md.InputError, match=f"'{cell}' in data row 60"):
        prepared([*AMOUNTS[:-1], cell])


def test_a_full_stop_for_missing_is_no_decimal_mark(read):
    table = read("a;b\n1,5;.\n.;3\n2,25;4\n")
    np.testing.assert_array_equal(table, [[1.5, np.nan], [np.nan, 3], [2.25, 4]])


@pytest.mark.parametrize("codes", [(-99,), (99,), (-9, -8), (98, 99), (-999, 77)])
@pytest.mark.parametrize("scale", [range(1, 6), range(2), range(11)])
def test_a_code_is_never_a_rating(prepared, scale, codes):
    cells = cycle(*scale, *scale, *codes)
    data = prepared(cells)
    assert data.rows == np.isin(cells, scale).sum()
    assert all(str(code) in " ".join(data.audit.variables[0].notes) for code in codes)


@pytest.mark.parametrize(
    "values", [(0, 5, 20, 99), (1, 2, 3, 50), range(-9, 10), (97, 98, 99), (-9, -3, 0, 3, 9)]
)
def test_values_that_only_resemble_a_code_stay(prepared, values):
    assert prepared(cycle(*values)).rows == ROWS


@pytest.mark.parametrize("code", ["(99)", "99-"])
def test_a_code_written_as_in_accounts_is_no_rating_either(prepared, code):
    with pytest.raises(md.InputError, match="data row 5"):
        prepared(cycle(1, 2, 3, 4, code))


def test_the_user_can_keep_a_mark_or_a_code(read):
    text = pd.DataFrame({"x": cycle(1, 2, 99), "y": cycle("a", "b", "?")}).to_csv(index=False)
    assert prepare_dataset(read(text, na_values=[])).levels == ((1, 2, 99), ("?", "a", "b"))


@pytest.mark.parametrize(
    "form", ["{}%", "{} kg", "{}kg", "${:,.2f}", "{:,.2f} €", "{} mg/dL", "{} °C", "EUR {}"]
)
def test_one_unit_throughout_gives_numbers(prepared, form):
    data = prepared([*(form.format(amount) for amount in AMOUNTS[:-1]), "?"])
    np.testing.assert_array_equal(data.columns[0], AMOUNTS[:-1])
    assert "unit" in str(data.audit)


def test_money_as_accounts_write_it(prepared):
    data = prepared(["($1,200)", "-$5", "0", "$2,000", *(f"${at * 7}" for at in range(56))])
    assert data.columns[0][:4].tolist() == [-1200, -5, 0, 2000]


def test_units_with_a_decimal_comma(read):
    cells = [f"{amount} kg".replace(".", ",") for amount in AMOUNTS]
    table = read(pd.DataFrame({"x": cells, "y": 1}).to_csv(sep=";", index=False))
    np.testing.assert_array_equal(table["x"], AMOUNTS)


@pytest.mark.parametrize(("usual", "odd"), [("kg", "150 lb"), ("mg", "3 Mg"), ("%", "0.5")])
def test_mixed_units_name_the_odd_cell(prepared, usual, odd):
    with pytest.raises(md.InputError, match=f"'{odd}' in data row 60"):
        prepared([*(f"{amount} {usual}" for amount in AMOUNTS[:-1]), odd])


def test_a_few_doses_keep_their_labels_unless_declared(prepared):
    doses = cycle("5 mg", "10 mg", "20 mg")
    assert set(prepared(doses).levels[0]) == set(doses)
    assert prepared(doses, kinds={"x": "continuous"}).columns[0][:3].tolist() == [5, 10, 20]


def test_new_rows_are_read_as_the_training_rows_were():
    table = pd.DataFrame({"mass": AMOUNTS, "pain": cycle(1, 2, 3), "y": NOISE + AMOUNTS / 500})
    network = md.fit(md.DAG([("mass", "y"), ("pain", "y")]), table)
    typed = pd.DataFrame({"mass": ["70 kg", "?", "80 kg"], "pain": [1, -99, "?"]})
    clean = pd.DataFrame({"mass": [70, None, 80], "pain": [1, None, None]})
    np.testing.assert_array_equal(network.predict(typed, "y"), network.predict(clean, "y"))


def test_codes_by_column_add_to_the_usual_words(read):
    text = "insulin,kids,note\n0,0,NA\n0.0,1,lost\nNA,0,x\nlost,2,y\n85,0,y\n"
    table = read(text, na_values={"insulin": [0, "lost"]})
    assert table.count().tolist() == [1, 5, 4]
    assert table["insulin"].dtype == float
    assert read(text, na_values={None: ["lost"], "kids": 0}).count().tolist() == [4, 2, 4]
    with pytest.raises(md.InputError, match="Did you mean 'insulin'"):
        read(text, na_values={"Insulin": [0]})


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [("shift_jis", "アチオナ"), ("gbk", ["男", "女", "中", "衅"]), ("cp1251", ["да", "нет", "Я"])],
)
def test_a_guessed_encoding_merges_no_levels_and_is_named(read, encoding, levels):
    text = pd.DataFrame({"x": cycle(*levels), "y": cycle("No", "no", "yes")}).to_csv(index=False)
    guessed = prepare_dataset(read(text, encoding))
    assert [len(each) for each in guessed.levels] == [len(levels), 2]
    assert "guessed to be Windows-1252" in guessed.audit.notes[-1]
    told = prepare_dataset(read(text, encoding, encoding=encoding))
    assert (set(told.levels[0]), told.audit.notes) == (set(levels), ())


@pytest.mark.parametrize("title", ["", "Cats of 2024\n\n"])
@pytest.mark.parametrize("sep", [",", ";", "\t", " "])
def test_a_file_without_names_keeps_its_first_row(read, sep, title):
    table = pd.DataFrame({"0": cycle("y", "n"), "1": NOISE, "2": cycle(1, 2, 3), "3": "n"})
    text = title + table.to_csv(index=False, header=False, sep=sep)
    pd.testing.assert_frame_equal(read(text, header=False), table)
    with pytest.raises(md.InputError, match="header=False"):
        read(text)


def test_a_sparse_first_row_without_names_is_data(read):
    assert read("7,,\n1,2,3\n8,5,6\n", header=False, na_values={2: [6]}).count().tolist() == [
        3,
        2,
        1,
    ]
