import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag import InputError
from mcmcdag.data.audit import Audit
from mcmcdag.data.prepare import prepare_dataset

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=(4, ROWS))
DAYS = pd.Series(pd.date_range("2024-01-01", periods=20).repeat(6))


def cycle(*values):
    return [values[at % len(values)] for at in range(ROWS)]


def with_audit(data, **options):
    dataset = prepare_dataset(data, **options)
    return dataset, dataset.audit


def beside(values, **others):
    return pd.DataFrame({"x": values, "group": cycle(*"aabbbab"), "size": NOISE[0], **others})


def settled(values, **options):
    table, audit = with_audit(beside(values), **options)
    return table.kinds[0].name, table.levels[0], audit.columns.loc["x", "notes"]


def labels(table):
    return [
        [levels[code] for code in column] if levels else column.tolist()
        for levels, column in zip(table.levels, table.columns, strict=True)
    ]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (cycle("None", "Mild"), ("Mild", "None")),
        (cycle(2.5, 0.5), (0.5, 2.5)),
        (cycle(*range(10)), tuple(range(10))),
        (cycle(3.0, 2.0, np.nan), (2, 3)),
        (cycle(True, False), (False, True)),
        (cycle(True, False, None), (False, True)),
        (cycle(1, "1", 1.0, 2), (1, 2)),
        (cycle("10", "2", "NA"), ("2", "10")),
        (cycle("2", "4", "more"), ("2", "4", "more")),
        (cycle("AA", "Aa", "aa"), ("AA", "Aa", "aa")),
        (pd.array(cycle(2, 1, None), dtype="Int64"), (1, 2)),
        (pd.array(cycle(0.5, 1.5, None), dtype="Float64"), (0.5, 1.5)),
        (pd.array(cycle(True, False, None), dtype="boolean"), (False, True)),
        (pd.array(cycle("v", "u", None), dtype="string"), ("u", "v")),
        (pd.Categorical(cycle("low", "high"), ["low", "mid", "high"]), ("low", "mid", "high")),
        (pd.Categorical(cycle("NA", "EU")), ("EU", "NA")),
        (pd.Categorical(cycle(*range(12))), tuple(range(12))),
        (pd.cut(cycle(5, 15), [0, 10, 20]), ("(0, 10]", "(10, 20]")),
        (pd.to_datetime(cycle("2024-06-01", "2023-06-01")), ("2023-06-01", "2024-06-01")),
    ],
    ids=lambda value: repr(value) if isinstance(value, tuple) else "",
)
def test_levels_keep_their_labels(values, levels):
    kind, found, _ = settled(values)
    ordered = getattr(values, "ordered", False)
    assert (kind, repr(found)) == ("ordinal" if ordered else "categorical", repr(levels))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_spellings_merge_into_the_commonest(dtype):
    table, audit = with_audit(
        beside(pd.Series(cycle(" Yes", "yes", "YES", "yes", "no"), dtype=dtype))
    )
    assert labels(table)[0] == cycle("yes", "yes", "yes", "yes", "no")
    assert "' Yes', 'YES' into 'yes'" in audit.columns.loc["x", "notes"]


def test_numbers_taken_as_categories_are_noted():
    assert "two values" in settled(cycle(0, 1))[2]
    assert "at most ten" in settled(cycle(1, 2, 3))[2]
    assert settled(cycle(1, 2, 3), kinds={"x": "categorical"})[2] == ""


@pytest.mark.parametrize(
    "values",
    [
        cycle(*range(11)),
        cycle(0.5, 1, 2),
        NOISE[1].astype(str),
        np.sort(np.random.default_rng(1).choice(10**6, ROWS, replace=False)),
    ],
    ids=["eleven whole", "three fractions", "as text", "sorted and all different"],
)
def test_other_numbers_are_continuous(values):
    table = prepare_dataset(beside(values))
    assert table.kinds[0].name == "continuous"
    np.testing.assert_array_equal(table.columns[0], np.asarray(values, dtype=float))


def test_only_overdispersed_counts_are_noted():
    rng, kinds = np.random.default_rng(0), {"x": "poisson"}
    assert settled(rng.poisson(3, ROWS), kinds=kinds) == ("poisson", (), "")
    assert "negbinomial" in settled(rng.negative_binomial(1, 0.2, ROWS), kinds=kinds)[2]


def test_a_likely_code_for_missing_is_noted():
    assert "-999" in settled([-999, *np.abs(NOISE[1, 1:])])[2]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.arange(ROWS), "running number"),
        (np.random.default_rng(0).permutation(150)[:ROWS] + 1000.0, "running number"),
        ([str(at) for at in range(ROWS)], "running number"),
        ([f"P{at // 2 if at < 20 else at}" for at in range(ROWS)], "nearly unique"),
        ([f"PC {at}" if at % 4 == 0 else str(7 * at) for at in range(ROWS)], "nearly unique"),
        (cycle("cat", "Cat"), "constant"),
        (cycle(1.5), "constant"),
        (cycle("x", None, None), "missing='level'"),
        (cycle(None), "empty"),
        (DAYS, "dates"),
        (DAYS.dt.date, "dates"),
        (DAYS.astype("category"), "dates"),
        *[
            (DAYS.dt.strftime(form), "dates")
            for form in ("%Y-%m-%d", "%d/%m/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_left_out(values, reason):
    table, audit = with_audit(beside(values))
    assert (table.names, table.rows) == (("group", "size"), ROWS)
    assert reason in audit.left_out["x"]
    assert f"x: {audit.left_out['x'][:20]}" in str(audit)


def test_identifiers_and_saved_indexes_are_left_out():
    ids = np.random.default_rng(1).choice(10**6, ROWS, replace=False)
    frame = beside(NOISE[1], patient_id=ids, lipid=ids * 2, **{"Unnamed: 0": cycle(*range(60))})
    assert list(prepare_dataset(frame).audit.left_out) == ["patient_id", "Unnamed: 0"]


def test_small_tables_lose_nothing():
    frame = pd.DataFrame({"Y": list("uvwu"), "n": [1, 2, 3, 4], "t": list("abcd")})
    assert labels(prepare_dataset(frame)) == frame.to_numpy().T.tolist()


def test_named_columns_are_kept_or_refused():
    assert settled(cycle("cat"), keep=["x"])[:2] == ("categorical", ("cat",))
    assert settled(np.arange(ROWS), keep=["x"])[0] == "continuous"
    assert len(settled(DAYS, kinds={"x": "categorical"})[1]) == 20
    with pytest.raises(InputError, match=r"'x'.*dates.*kinds"):
        settled(DAYS, keep=["x"])
    with pytest.raises(InputError, match=r"'x'.*constant"):
        settled(cycle(1.5), kinds={"x": "continuous"})


def with_cell(values, cell):
    return [*values[:6], cell, *values[7:]]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (with_cell(NOISE[1], "lost"), {}, "'x' holds 'lost' in data row 7"),
        (with_cell(cycle(0, 1), "l"), {}, "'x' holds 'l' in data row 7"),
        (cycle("0", "1", "1", "-"), {}, r"'-' in data row 4.*na_values"),
        ([f"{v:.2f}" if v > 0 else "<0.01" for v in NOISE[1]], {}, "'<0.01'"),
        (with_cell([f"{at},5" for at in range(ROWS)], "lost"), {}, "'lost'"),
        (with_cell(NOISE[1], -np.inf), {}, "'x' holds -inf in data row 7, an infinite"),
        (with_cell(cycle(1, 2), -1), {"kinds": {"x": "poisson"}}, "-1.0 in data row 7"),
        (with_cell(cycle(1, 2), 0.5), {"kinds": {"x": "negbinomial"}}, "0.5 in data row 7"),
        (cycle("u", "v"), {"kinds": {"x": "continuous"}}, "'u' in data row 1"),
        (cycle([1], [2]), {}, "'x' holds lists"),
        (NOISE[1] * 1j, {}, "complex"),
        (NOISE[1], {"kinds": {"sise": "continuous"}}, "Did you mean 'size'"),
        (NOISE[1], {"kinds": {"x": "poison"}}, "Did you mean 'poisson'"),
        (NOISE[1], {"kinds": ["x"]}, "maps columns"),
        (NOISE[1], {"columns": ["x", "Group"]}, "Did you mean 'group'"),
        (NOISE[1], {"columns": "x"}, "only one column"),
        (NOISE[1], {"columns": ["x", "size"], "keep": ["group"]}, "not among the chosen"),
        (NOISE[1], {"missing": "mean"}, "'impute', 'drop', 'level', 'error'"),
        (with_cell(NOISE[1], np.nan), {"missing": "error"}, r"data row 7.*'x' \(1\)"),
        (
            cycle("u", "v", None, None, None),
            {"missing": "drop"},
            r"72 of 120.*'x' \(72\).*missing='level'",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_the_cause(values, options, cause):
    with pytest.raises(InputError, match=cause):
        prepare_dataset(beside(values), **options)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pd.DataFrame([[1, 2], [2, 1]], columns=[0, "0"]), "named '0'"),
        (pd.DataFrame({"a": [], "b": []}), "no rows"),
        (pd.DataFrame({"a": [1, 2]}), "only one column"),
        (pd.DataFrame({"a": [1, 2], "b": [1, 1]}), "'b', constant"),
        (pd.DataFrame({("a", "b"): [1, 2], ("a", "c"): [2, 1]}), "several rows of column names"),
        (NOISE[0], "one column a variable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_tables(data, cause):
    with pytest.raises(InputError, match=cause):
        prepare_dataset(data)


def test_blanks_drop_whole_rows_and_the_frame_is_untouched():
    frame = beside(cycle("u", "v", None, "u"), dose=with_cell(NOISE[1], np.nan))
    frame.loc[0, "size"], frame.loc[6, "group"] = np.nan, "rare"
    before = frame.copy()
    table, audit = with_audit(frame, missing="drop")
    assert labels(table) == frame.dropna().to_numpy().T.tolist()
    assert table.levels[1] == ("a", "b")
    assert audit.columns["blanks"].tolist() == [30, 0, 1, 1]
    assert "89 of 120 rows used (31 dropped" in str(audit)
    pd.testing.assert_frame_equal(frame, before)


def test_the_table_shares_no_memory_with_the_frame():
    frame = beside(NOISE[1])
    assert not np.shares_memory(prepare_dataset(frame).columns[0], frame["x"].to_numpy())


def test_a_column_made_constant_by_dropping_is_left_out():
    frame = beside(cycle("f", "f", "m"), pregnant=cycle("yes", "no", None))
    assert (
        "constant in the complete rows"
        in prepare_dataset(frame, missing="drop").audit.left_out["x"]
    )


def test_blanks_as_a_level():
    frame = beside(cycle("x", None, ""), dose=with_cell(NOISE[1], np.nan))
    table, audit = with_audit(frame, missing="level")
    assert labels(table)[0] == np.delete(cycle("x", "(blank)", "(blank)"), 6).tolist()
    assert "blank number" in audit.notes[0]


def test_collinear_columns_are_noted():
    frame = beside(NOISE[1], cm=100 * NOISE[1], both=NOISE[0] - NOISE[1] + 3)
    notes = prepare_dataset(frame.assign(near=NOISE[1] + NOISE[2] / 100)).audit.columns["notes"]
    assert "collinear with x:" in notes["cm"]
    assert "collinear with x, size:" in notes["both"]
    assert not notes.drop(["cm", "both"]).any()


def test_interventions():
    frame = beside(NOISE[1], other=NOISE[2], set=cycle("size", None, "none", " X", "other", "size"))
    frame.loc[0, "x"] = np.nan
    table, audit = with_audit(frame, columns=["size", "x"], interventions="set", missing="drop")
    assert table.names == ("size", "x")
    assert table.intervened.tolist() == cycle(0, -1, -1, 1, -1, 0)[1:]
    assert "size (39), x (20)" in audit.notes[0]
    assert "interventions='set'" in str(
        prepare_dataset(beside(NOISE[1], set=cycle("size", "none"))).audit
    )
    with pytest.raises(InputError, match=r"row 2 .*'sise'.*Did you mean 'size'"):
        prepare_dataset(frame.assign(set=cycle("x", "sise")), interventions="set")


CELLS = st.sampled_from(["a", "A", " a", "b", "B", "cd", "", None])


@given(st.lists(st.tuples(CELLS, st.integers(0, 12)), min_size=4, max_size=30), st.randoms())
def test_row_order_never_matters(rows, random):
    frame = pd.DataFrame([*rows, ("e", 1), ("f", 2)], columns=["text", "number"])
    order = random.sample(range(len(frame)), len(frame))
    options = {"missing": "level", "keep": ["number"]}
    table, audit = with_audit(frame, **options)
    shuffled, again = with_audit(frame.iloc[order], **options)
    assert again == audit
    assert [[column[at] for at in order] for column in labels(table)] == labels(shuffled)


def test_the_audit_survives_json():
    frame = beside(pd.cut(NOISE[1], 3), flag=cycle(True, False, None), id=range(ROWS))
    audit = prepare_dataset(frame).audit
    assert Audit.from_dict(json.loads(json.dumps(audit.to_dict()))) == audit
    assert list(audit.columns) == ["kind", "levels", "blanks", "notes"]


def test_the_audit_of_500_columns_stays_short():
    frame = pd.DataFrame({at: cycle(f"u{at}", f"U{at}", "v") for at in range(500)})
    lines = str(prepare_dataset(frame).audit).splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 100


def test_every_outside_table_comes_through(shared):
    for path in sorted((shared / "data").iterdir()):
        if path.name != "titanic.csv":
            sep = {".csv": ",", ".tsv": "\t", ".txt": " "}[path.suffix]
            expected = pd.read_csv(path, sep=sep, keep_default_na=False)
            table = prepare_dataset(path)
            assert dict(zip(table.names, labels(table), strict=True)) == expected.to_dict("list")


def test_titanic(shared):
    table, audit = with_audit(shared / "data" / "titanic.csv")
    assert list(audit.left_out) == ["PassengerId", "Name", "Ticket", "Cabin"]
    assert (audit.rows_read, table.rows) == (891, 891)


def test_sachs(shared):
    table = prepare_dataset(shared / "data" / "sachs_interventional.csv", interventions="target")
    assert len(table.names) == 11
    assert np.count_nonzero(table.intervened == table.names.index("PKC")) == 1200


def test_group_codes_taken_as_numbers_are_noted():
    kind, _, notes = settled(cycle(*range(1, 16)))
    assert kind == "continuous"
    assert "group codes" in notes
    named = prepare_dataset(beside(NOISE[1], site=cycle(*range(101, 400, 17)))).audit
    assert "group codes" in named.columns.loc["site", "notes"]
    assert settled(np.random.default_rng(0).poisson(6, ROWS))[2] == ""
    assert settled(cycle(*range(1, 16)), kinds=pd.Series({"x": "continuous"}))[2] == ""
