"""Finding and checking the columns of groups, counts and weights, and copied rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.errors import InputError

ROWS = 480


def prepared(table, groups="auto", counts="auto", weights=None, **options):
    return prepare_dataset(table, cases=CaseOptions(groups, counts, weights, True), **options)


def measurements(rows=ROWS, columns=3, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, columns))
    return pd.DataFrame(values).add_prefix("x")


def cycling(labels):
    return np.resize(np.array(labels), ROWS)


def frequencies(name="Freq"):
    cells = itertools.product(["clay", "sand"], ["dry", "damp", "wet"], ["yes", "no"])
    table = pd.DataFrame(cells, columns=["soil", "water", "grew"])
    return table.assign(**{name: [2, 18, 10, 11, 17, 3, 4, 16, 9, 12, 19, 0]})


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("subject_id", range(1, 41)),
        ("SubjectID", [f"S{i}" for i in range(40)]),
        ("patientid", range(100, 340)),
        ("ID", range(60)),
        ("id_cow", range(8)),
        ("farm", range(1, 7)),
        ("Farm", list("ABCDEFGH")),
        ("batch", range(5801, 5830)),
        ("Herd no.", range(12)),
        ("study site", [f"site {i}" for i in range(6)]),
        ("school", range(1000, 1040)),
        ("store_id", range(40)),
    ],
)
def test_a_column_that_plainly_names_groups_is_used_as_such(name, labels):
    data = prepared(measurements().assign(**{name: cycling(labels)}))
    assert data.names == ("x0", "x1", "x2")
    assert len(set(data.groups)) == data.audit.cases.group_count == len(labels)
    assert f"grouped by {name!r}" in str(data.audit)


@pytest.mark.parametrize(
    ("name", "labels", "doubted"),
    [
        ("age", range(20, 60), False),
        ("year", range(1980, 2020), False),
        ("yearID", range(1980, 2020), False),
        ("visit_id", range(1, 13), False),
        ("farm_rating", range(1, 8), False),
        ("herd size", range(50, 90), False),
        ("patient_age", range(20, 60), False),
        ("batch", np.linspace(0.1, 3, 20), False),
        ("school", range(18), True),
        ("litter", range(4, 16), True),
        ("clinic", range(1, 6), True),
        ("days in hospital", range(40), True),
        ("education_id", range(6), True),
        ("site", ["lung", "liver", "skin", "bone", "colon"], True),
        ("herd", ["<10", "10-49", "50-99", "100-499", "500+"], True),
        ("farm", list("ABC"), True),
    ],
)
def test_other_columns_stay_variables(name, labels, doubted):
    data = prepared(measurements().assign(**{name: cycling(labels)}))
    assert data.groups is None
    assert name in data.names
    assert any(f"groups={name!r}" in note for note in data.audit.notes) == doubted


def test_of_nested_groups_the_finest_is_taken():
    table = measurements().assign(farm=np.arange(ROWS) // 60, animal_id=np.arange(ROWS) // 4)
    data = prepared(table)
    assert data.audit.cases.groups == "animal_id"
    assert "groups='farm' instead" in " ".join(data.audit.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"kinds": {"farm": "categorical"}},
        {"tiers": [["farm"], ["x0"]]},
        {"retain": [("farm", "x0")]},
        {"groups": None},
        {"score": "mlik"},
    ],
)
def test_a_column_that_is_named_as_a_variable_stays_one(options):
    table = measurements().assign(farm=cycling(range(6)))
    assert "farm" in md.score_cache(table, max_parents=1, **options).nodes


def test_a_graph_keeps_its_nodes():
    assert set(md.fit("[water][Freq|water]", frequencies()).nodes) == {"water", "Freq"}


def test_labels_are_read_as_people_type_them():
    labels = cycling(["Oak", "oak ", "1.1", "1.10", "elm", None])
    data = prepared(measurements().assign(place=labels), groups="place")
    assert np.bincount(data.groups).tolist() == [160, 80, 80, 80] + [1] * 80


def test_a_trait_that_is_typed_once_fills_its_group():
    herd = np.arange(ROWS) // 12
    full = measurements().assign(herd=herd, altitude=herd % 17 / 3, organic=cycling([*"nny"])[herd])
    table = full.copy()
    table.loc[table.index % 12 > 0, ["altitude", "organic"]] = None
    data = prepared(table, missing="drop")
    assert data.known_traits == {"altitude", "organic"}
    assert all(map(np.array_equal, data.columns, prepared(full).columns))
    table.loc[1, "x0"] = table.loc[12, "altitude"] = None
    assert prepared(table, missing="drop").rows == ROWS - 13


@pytest.mark.parametrize("labels", [[7], range(ROWS)])
def test_one_group_or_single_rows_are_no_grouping(labels):
    data = prepared(measurements().assign(herd=cycling(labels)), groups="herd")
    assert data.groups is None
    assert "taken as independent" in " ".join(data.audit.notes)


@pytest.mark.parametrize("name", ["Freq", "count", "n", "Frequency"])
def test_a_plain_frequency_is_found(name):
    table = frequencies(name).assign(**{"Unnamed: 0": range(1, 13)})
    data = prepared(table)
    assert data.names == ("soil", "water", "grew")
    assert data.rows == 11
    assert data.audit.rows_used == data.audit.rows_read == data.weights.sum() == 121
    assert "121 cases" in str(data.audit)


def test_a_sparse_table_of_frequencies_is_found():
    cases = pd.DataFrame(np.random.default_rng(0).random((400, 12)) < 0.2).add_prefix("q")
    assert prepared(cases.value_counts().reset_index()).audit.rows_used == 400


def test_other_counts_stay_variables():
    random = np.random.default_rng(0)
    replicated = pd.concat([frequencies("count")] * 3).assign(count=random.poisson(5, 36))
    measured = measurements().assign(Frequency=random.poisson(5, ROWS))
    wide = pd.DataFrame(random.integers(3, size=(100, 20))).assign(n=random.poisson(5, 100))
    for table in (replicated, measured, wide, frequencies("deaths"), frequencies("cases")):
        assert prepared(table).weights is None
    assert "counts='cases'" in " ".join(prepared(frequencies("cases")).audit.notes)
    assert "Freq" in prepared(frequencies(), counts=None).names


@pytest.mark.parametrize("scale", [1, 1000])
def test_kinds_blanks_and_cases_are_those_of_the_expanded_table(scale):
    counts = scale * np.array([0, *range(3, 18)])
    table = pd.DataFrame(
        {
            "dose": range(16),
            "town": [f"town {chr(97 + i)}" for i in range(16)],
            "ill": ["unsure", None, *["yes", "no"] * 7],
        }
    )
    short = prepared(table.assign(k=counts), counts="k", missing="drop")
    long = prepared(table.loc[table.index.repeat(counts)], counts=None, missing="drop")
    assert short.names == ("dose", "town", "ill")
    assert (short.kinds, short.levels) == (long.kinds, long.levels)
    assert short.audit.columns["blanks"].equals(long.audit.columns["blanks"])
    assert short.audit.rows_read == long.audit.rows_read
    assert short.audit.rows_used == long.audit.rows_used


def test_an_error_gives_the_row_of_the_table_of_counts():
    table = frequencies().assign(dose=[1.5] * 6 + [np.inf] + [2.5] * 5)
    table.loc[2, "Freq"] = 0
    with pytest.raises(InputError, match="data row 7"):
        prepared(table, counts="Freq")


def test_survey_weights_sum_to_the_effective_sample_size():
    weights = cycling([0.0, 1, 1, 4])
    for unit in (1e-200, 1, 1e200):
        data = prepared(measurements().assign(w=unit * weights), weights="w")
        assert data.rows == 360
        assert data.weights.sum() == pytest.approx(weights.sum() ** 2 / (weights @ weights))
        assert data.weights[2] == pytest.approx(4 * data.weights[0])
    assert prepared(measurements().assign(w=3.0), weights="w").weights is None


@pytest.mark.parametrize(
    ("cell", "options", "words"),
    [
        (-1, {"counts": "k"}, "holds -1 in data row 3"),
        (None, {"weights": "k"}, "is blank in data row 3"),
        (1.5, {"counts": "k"}, "use weights='k'"),
        ("many", {"counts": "k"}, "needs finite numbers"),
        (1e13, {"counts": "k"}, "limit"),
        (1, {"counts": "K"}, "'k'"),
        (1, {"weights": np.ones(12)}, "name of one column"),
        (1, {"groups": ["soil", "water"]}, "name of one column"),
        (1, {"counts": "k", "weights": "k"}, "only one"),
        (1, {"counts": "k", "retain": [("k", "soil")]}, "counts the cases"),
        (1, {"groups": "soil", "score": "bdeu"}, "Only the default score"),
    ],
)
def test_bad_options_name_their_cause(cell, options, words):
    table = frequencies("k").astype({"k": object})
    table.loc[2, "k"] = cell
    with pytest.raises(InputError, match=words):
        md.score_cache(table, **options)


@pytest.mark.parametrize(("columns", "decimals"), [(2, 6), (6, 6), (4, 1)])
def test_copies_count_once(columns, decimals):
    rows = measurements(40, columns).round(decimals).assign(sex=["f", "m"] * 20)
    table = pd.concat([rows] * 15)
    data = prepared(table)
    assert (data.rows, data.audit.cases.copies, data.audit.rows_dropped) == (40, 560, 0)
    assert "560 dropped as copies" in str(data.audit)
    assert prepared(table, counts=None).rows == prepare_dataset(table).rows == 600


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([30, 100, 1000, 5000]),
    columns=st.integers(2, 5),
    noise=st.sampled_from([0.02, 0.1, 0.4, 2]),
    steps=st.sampled_from([1, 3, 10]),
    extra=st.sampled_from(["none", "total", "square", "zeros", "category"]),
)
def test_rounded_measurements_that_agree_by_chance_are_kept(
    seed, rows, columns, noise, steps, extra
):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, 1)) + noise * random.normal(size=(rows, columns))
    table = pd.DataFrame((values * steps).round() / 10).add_prefix("x")
    if extra == "total":
        table["total"] = table["x0"] - table["x1"]
    elif extra == "square":
        table["square"] = table["x0"] ** 2
    elif extra == "zeros":
        table = table.abs().mul(random.random(rows) < 0.5, axis=0)
    elif extra == "category":
        table["sex"] = random.choice(["f", "m"], rows)
    kinds = dict.fromkeys(table.select_dtypes("number").loc[:, lambda t: t.std() > 0], "continuous")
    # One coincidence can be as unlikely as a copy, and costs one row.
    assert prepared(table, kinds=kinds).audit.cases.copies <= 1


def test_animals_that_share_their_herds_measurements_are_no_copies():
    herd = np.arange(ROWS) // 12
    table = measurements(40).iloc[herd].assign(ill=np.arange(ROWS) % 100 == 0)
    assert prepared(table).rows == prepared(table.assign(herd=herd)).rows == ROWS


def test_a_pile_of_zeros_outlasts_the_copies_around_it():
    amounts = measurements(60).abs()
    table = pd.concat([amounts, amounts[:30], 0 * amounts])
    assert prepared(table).rows == 120
