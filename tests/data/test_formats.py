"""One table gives the same result, whichever format or library it comes in."""

import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.data.frames import as_typed
from mcmcdag.data.prepare import prepare_dataset

RNG = np.random.default_rng(0)
DOSE = RNG.normal(5, 1, 120).round(2)
TABLE = pd.DataFrame(
    {
        "dose": DOSE,
        "weight": np.where(
            np.arange(120) % 40 == 7, np.nan, (DOSE + RNG.normal(size=120)).round(1)
        ),
        "arm": RNG.choice(["placebo", "pill", "crème"], 120),
        "visits": RNG.integers(0, 4, 120),
    }
)
CSV = TABLE.to_csv(index=False).encode()
SINGLE = TABLE.astype({"dose": "float32", "weight": "float32"})
ARMS = {1: "crème", 2: "pill", 3: "placebo", 4: "never used"}
CODED = TABLE.assign(arm=TABLE["arm"].map({label: code for code, label in ARMS.items()}))


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def arrow():
    return pytest.importorskip("pyarrow")


def polars_frame(table=TABLE):
    columns = {name: table[name].tolist() for name in table}
    return pytest.importorskip("polars").DataFrame(columns).fill_nan(None)


def labelled_spss(path):
    pyreadstat.write_sav(
        CODED.fillna(-9),
        path,
        compress=True,
        variable_value_labels={"arm": ARMS, "weight": {-9: "not weighed"}},
        missing_ranges={"weight": [-9]},
    )


FILES = {
    "gzip": lambda path: path.write_bytes(gzip.compress(CSV)),
    "bzip2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "zip": lambda path: path.write_bytes(zipped({"a/t.csv": CSV, "__MACOSX/._t.csv": b"x"})),
    "xlsx": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
    "stata": lambda path: TABLE.to_stata(path, write_index=False),
    "stata, single precision": lambda path: SINGLE.to_stata(path, write_index=False, version=118),
    "stata, labelled": lambda path: CODED.to_stata(
        path, write_index=False, value_labels={"arm": ARMS}, version=117
    ),
    "stata, gzipped": lambda path: TABLE.to_stata(path, write_index=False, compression="gzip"),
    "spss": lambda path: pyreadstat.write_sav(TABLE, path),
    "spss, labelled": labelled_spss,
    "sas": lambda path: pyreadstat.write_xport(TABLE, path),
    "parquet": lambda path: arrow() and TABLE.to_parquet(path),
    "parquet, single precision": lambda path: arrow() and SINGLE.to_parquet(path),
    "feather": lambda path: arrow() and TABLE.to_feather(path),
}
FRAMES = {
    "polars": polars_frame,
    "lazy polars": lambda: polars_frame().lazy(),
    "arrow": lambda: arrow().Table.from_pandas(TABLE),
    "arrow batch": lambda: arrow().RecordBatch.from_pandas(TABLE),
    "pandas on arrow": lambda: arrow() and SINGLE.convert_dtypes(dtype_backend="pyarrow"),
    "nullable pandas": SINGLE.convert_dtypes,
    "dict": lambda: TABLE.to_dict("list"),
    "records": lambda: TABLE.to_dict("records"),
    "structured array": lambda: TABLE.to_records(index=False),
}


@pytest.fixture(params=[*FILES, *FRAMES])
def source(request, tmp_path):
    if request.param in FRAMES:
        return FRAMES[request.param]()
    FILES[request.param](path := tmp_path / "table.xlsx")
    return path


def assert_same_data(found, expected):
    assert (found.names, found.kinds, found.levels) == (
        expected.names,
        expected.kinds,
        expected.levels,
    )
    np.testing.assert_array_equal(found.columns, expected.columns)


def test_every_source_gives_the_same_data(source):
    assert_same_data(prepare_dataset(source), prepare_dataset(TABLE))


def test_every_source_gives_the_same_scores_fit_and_predictions(source):
    np.testing.assert_array_equal(md.score_cache(source).scores, md.score_cache(TABLE).scores)
    dag = md.DAG([("arm", "visits")])
    found, expected = md.fit(dag, source), md.fit(dag, TABLE)
    np.testing.assert_array_equal(
        found.predict(source, "visits"), expected.predict(TABLE, "visits")
    )
    assert md.pc(source, columns=["dose", "weight"]).undirected == (("dose", "weight"),)


def test_columns_have_their_own_missing_codes_in_every_source(source):
    table = md.read_table(source, na_values={"visits": [0], "arm": ["pill"]})
    assert table["visits"].isna().tolist() == (TABLE["visits"] == 0).tolist()
    assert table["arm"].isna().tolist() == (TABLE["arm"] == "pill").tolist()
    assert "visits ('0'), arm ('pill')" in prepare_dataset(table, missing="level").audit.notes[-2]


def test_an_array_has_numbered_columns():
    numbers = TABLE[["dose", "visits"]]
    expected = prepare_dataset(numbers.set_axis([0, 1], axis=1))
    assert_same_data(prepare_dataset(numbers.to_numpy()), expected)
    masked = np.ma.masked_equal(numbers.to_numpy(), 3)
    assert md.read_table(masked)["1"].isna().sum() == (TABLE["visits"] == 3).sum()


def test_the_users_frame_is_not_changed():
    table = SINGLE.copy()
    md.read_table(table, na_values={"visits": [0]})
    pd.testing.assert_frame_equal(table, SINGLE)
    assert not table.attrs


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.zeros(5), "shape"),
        ({"a": [1, 2], "b": [1]}, "one value a row"),
        ([[1, 2], [3, 4]], "not a list"),
        (TABLE["dose"], "not a Series"),
    ],
    ids=["vector", "uneven", "list", "series"],
)
def test_what_is_no_table(data, cause):
    with pytest.raises(md.InputError, match=cause):
        md.score_cache(data)


@pytest.mark.parametrize("route", ["spss", "parquet", "arrow", "polars"])
def test_ordered_categories_survive(tmp_path, route):
    order = ["low", "middle", "high"]
    pain = pd.Categorical.from_codes(np.arange(120) % 3, order, ordered=True)
    source = tmp_path / "table"
    if route == "spss":
        pyreadstat.write_sav(
            pd.DataFrame({"pain": pain.codes + 1.0}),
            source,
            variable_value_labels={"pain": dict(enumerate(order, 1))},
            variable_measure={"pain": "ordinal"},
        )
    elif route == "polars":
        pl = pytest.importorskip("polars")
        source = pl.DataFrame({"pain": pl.Series(list(pain), dtype=pl.Enum(order))})
    elif route == "arrow":
        source = arrow().Table.from_pandas(pd.DataFrame({"pain": pain}))
    else:
        arrow()
        pd.DataFrame({"pain": pain}).to_parquet(source)
    found = md.read_table(source)["pain"]
    assert (found.cat.ordered, list(found.cat.categories)) == (True, order)
    assert found.tolist() == list(pain)


def test_ordered_numbers_survive_parquet(tmp_path):
    arrow()
    table = pd.DataFrame({"stage": pd.Categorical([3, 1, 2], ordered=True)})
    table.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(md.read_table(tmp_path / "t.parquet"), table)


def from_spss(tmp_path, codes, labels, measure="nominal", **options):
    pyreadstat.write_sav(
        pd.DataFrame({"x": codes}),
        tmp_path / "t.sav",
        variable_value_labels={"x": labels},
        variable_measure={"x": measure},
        **options,
    )
    table = md.read_table(tmp_path / "t.sav")
    return table["x"], " ".join(table.attrs.get("mcmcdag", ()))


AGES = list(range(18, 80))


@pytest.mark.parametrize(
    ("codes", "labels", "expected"),
    [
        ([*AGES, 99], {99: "Refused"}, [*AGES, None]),
        ([*AGES, 999, -8], {999: "keine Angabe", -8: "weiß nicht"}, [*AGES, None, None]),
        ([*AGES, 99], {99: "99 or older"}, [*AGES, 99]),
        ([0, *AGES], {0: "none"}, [0, *AGES]),
        ([1, 2, 3, 4, 5], {1: "never", 3: "at times", 5: "always"}, [1, 2, 3, 4, 5]),
        ([1, 2, 3, 4, 9], {1: "never", 4: "always", 9: "don't know"}, [1, 2, 3, 4, None]),
        ([1, 2, 3, 7], {1: "bus", 2: "car", 3: "foot"}, ["bus", "car", "foot", 7]),
        ([1, 2, 9], {1: "yes", 2: "no", 9: "refused"}, ["yes", "no", "refused"]),
        ([1, 2, 3], {1: "bus", 2: "other", 3: "Other"}, ["bus", "other (2)", "Other (3)"]),
        ([1, 2, 1], {1: "0", 2: "1"}, [0, 1, 0]),
        (["f", "m", "x", ""], {"f": "female", "m": "male"}, ["female", "male", "x", None]),
    ],
)
def test_value_labels(tmp_path, codes, labels, expected):
    column, _ = from_spss(tmp_path, codes, labels)
    assert [None if pd.isna(cell) else cell for cell in column] == expected


def test_no_answer_is_never_the_top_of_a_scale(tmp_path):
    labels = {1: "low", 2: "high", 8: "Don't know"}
    column, notes = from_spss(tmp_path, [1, 2, 8], labels, "ordinal")
    assert list(column.cat.categories) == ["low", "high"]
    assert "x 8" in notes


def test_declared_missing_ranges_are_blank_and_listed(tmp_path):
    ranges = {"x": [{"lo": 90, "hi": 95}, 7]}
    column, notes = from_spss(tmp_path, [1, 2, 7, 92], {1: "a", 2: "b"}, missing_ranges=ranges)
    assert column.isna().tolist() == [False, False, True, True]
    assert "x (90 to 95, 7)" in notes


def test_stata_has_no_order_and_many_kinds_of_missing(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"x": [2, 1, "a", "z", np.nan], "y": [1.5, "a", 2.5, 3.5, 4.5]}),
        tmp_path / "t.dta",
        variable_value_labels={"x": {1: "red", 2: "blue", "a": "refused"}},
        missing_user_values={"x": ["a", "z"], "y": ["a"]},
    )
    table = md.read_table(tmp_path / "t.dta")
    assert table["x"].dtype == pd.CategoricalDtype(["red", "blue"], ordered=False)
    assert table["x"].cat.codes.tolist() == [1, 0, -1, -1, -1]
    np.testing.assert_array_equal(table["y"], [1.5, np.nan, 2.5, 3.5, 4.5])


def test_a_portable_spss_file(tmp_path):
    table = pd.DataFrame({"X": [1.5, 2.25], "Y": ["a", "b"]})
    pyreadstat.write_por(table, tmp_path / "t.por")
    assert md.read_table(tmp_path / "t.por").to_dict() == table.to_dict()


def test_sas_takes_labels_from_the_catalog_beside_it(tmp_path, monkeypatch):
    # Only SAS can write these two files, so the library's answers are stood in for.
    pyreadstat.write_xport(pd.DataFrame({"sex": [2, 1, 2]}), tmp_path / "t.xpt")
    frame, about = pyreadstat.read_xport(tmp_path / "t.xpt")
    about.variable_to_label, about.value_labels = {"sex": "SEX"}, {"SEX": {1: "f", 2: "m"}}
    for reader in ("read_sas7bdat", "read_sas7bcat"):
        monkeypatch.setattr(pyreadstat, reader, lambda *_, **__: (frame.copy(), about))
    (path := tmp_path / "t.sas7bdat").write_bytes(bytes(12) + bytes.fromhex("c2ea8160"))
    assert md.read_table(path)["sex"].tolist() == [2, 1, 2]
    (tmp_path / "formats.sas7bcat").touch()
    assert md.read_table(path)["sex"].tolist() == ["m", "f", "m"]


def test_nhefs(shared):
    columns = ["sex", "age", "education", "qsmk", "wt82_71"]
    table = md.read_table(shared / "studies/nhefs.dta")
    assert table.shape == (1629, 67)
    assert table["sex"].value_counts().to_dict() == {1: 830, 0: 799}
    assert prepare_dataset(table, columns=columns, missing="drop").rows == 1566


@given(st.lists(st.integers(-999_999, 999_999), min_size=1), st.integers(0, 9))
def test_single_precision_gives_back_what_was_typed(digits, decimals):
    typed = np.array([float(f"{each}e-{decimals}") for each in digits])
    np.testing.assert_array_equal(as_typed(typed.astype(np.float32)), typed)


def test_computed_single_precision_is_widened_exactly():
    singles = np.random.default_rng(1).normal(size=200).astype(np.float32)
    np.testing.assert_array_equal(as_typed(singles), singles)


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_refused(tmp_path, name):
    FILES[name](path := tmp_path / "table.xlsx")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 + 1])
    with pytest.raises(md.InputError, match="save it again"):
        md.read_table(path)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, "compressed.MAX_BYTES") for name in ("gzip", "bzip2", "xz", "zip")),
        ("xlsx", "sheet_size.MAX_UNPACKED_BYTES"),
        ("spss, labelled", "typed_files.MAX_CELLS"),
        ("parquet", "typed_files.MAX_CELLS"),
    ],
)
def test_size_limits(tmp_path, monkeypatch, name, limit):
    FILES[name](path := tmp_path / "table.xlsx")
    monkeypatch.setattr(f"mcmcdag.data.{limit}", 400)
    with pytest.raises(md.InputError, match="limit of 400"):
        md.read_table(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"a": [1, 2]}), "pickle"),
        (gzip.compress(pickle.dumps({"a": [1, 2]})), "pickle"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "2 files .'a.csv', 'b.csv'"),
    ],
    ids=["pickle", "gzipped pickle", "two files"],
)
def test_files_that_are_refused(tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(md.InputError, match=cause):
        md.read_table(tmp_path / "table.csv")


def test_layout_options_are_never_ignored(tmp_path):
    TABLE.to_stata(tmp_path / "t.dta")
    for source in (tmp_path / "t.dta", TABLE):
        with pytest.raises(md.InputError, match="Leave out sep, header"):
            md.read_table(source, sep=";", header=False)


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
import mcmcdag as md
assert not {"narwhals", "pyreadstat", "python_calamine", "chardet"} & set(sys.modules)
import polars
assert md.read_table(polars.DataFrame({"a": ["x", None], "b": [1, None]})).count().sum() == 2
md.read_table(sys.argv[1])
"""


def test_without_pyarrow_only_parquet_is_lost_and_the_error_installs_it(tmp_path):
    pytest.importorskip("polars")
    (tmp_path / "t.parquet").write_bytes(b"PAR1\x15\x00")
    command = [sys.executable, "-c", WITHOUT_PYARROW, tmp_path / "t.parquet"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert 'pip install "mcmcdag[parquet]"' in result.stderr.splitlines()[-1]
