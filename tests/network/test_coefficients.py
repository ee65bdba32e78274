from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmcdag as md
from mcmcdag.network.batch import batch
from mcmcdag.network.batch_responses import _poisson_quantile
from tests.network.models import CLINIC, COUNTS, clinic
from tests.posterior.made import from_picks


def averaged(text, data, **options):
    return md.fit(from_picks([md.DAG.from_string(text)], [[0]]), data, **options)


def by_edge(average, **options):
    return average.coefficients(**options).set_index(["parent", "child"])


def every_form(rows=600):
    rng = np.random.default_rng(0)
    data = clinic(rows)
    dose, grades = rng.uniform(-2, 2, rows), ["low", "mid", "high"]
    grade = np.searchsorted([-0.7, 0.7], -dose + rng.normal(size=rows))
    return data.assign(
        dose=dose,
        bowl=dose**2 + rng.normal(0, 0.5, rows),
        marker=np.exp(0.5 * dose + rng.normal(0, 0.6, rows)),
        grade=pd.Categorical.from_codes(grade, grades, ordered=True),
        cost=2.0 * grade + rng.normal(size=rows),
    )


FORMS = CLINIC.to_string() + "[dose][bowl|dose][marker|dose][grade|dose][cost|grade]"
KINDS = COUNTS | {"grade": "ordinal"}


def test_a_line_has_the_slope_and_interval_of_its_regression():
    data = clinic()[["age", "pressure"]]
    dags = [md.DAG([("age", "pressure")]), md.DAG(nodes=["age", "pressure"])]
    average = md.fit(from_picks(dags, [[0, 0, 0, 1]]), data)
    (row,) = average.coefficients(interval=0.8).itertuples()
    line = stats.linregress(data["age"], data["pressure"])
    assert (row.parent, row.child, row.probability, row.sign) == ("age", "pressure", 0.75, 1)
    assert row.measure == "mean of pressure per unit of age"
    expected = line.slope + line.stderr * np.array([0, -1.282, 1.282])
    assert [row.size, row.lower, row.upper] == pytest.approx(expected, abs=0.25 * line.stderr)


def test_every_form_is_measured_in_the_units_of_the_data():
    data = every_form()
    table = by_edge(averaged(FORMS, data, kinds=KINDS, score="auto", draws=200))
    numbers = data.assign(grade=data["grade"].cat.codes)
    signs = {("dose", "marker"): 1, ("dose", "grade"): -1, ("grade", "cost"): 1}
    signs |= {("ill", "visits"): 1, ("pressure", "ill"): 1, ("visits", "days"): 1}
    for (parent, child), sign in signs.items():
        row, line = (
            table.loc[parent, child],
            stats.linregress(*numbers[[parent, child]].to_numpy(float).T),
        )
        assert row["sign"] == sign
        assert row["size"] == pytest.approx(line.slope, rel=0.15)
    assert table.loc["dose", "grade"]["measure"] == "mean level of grade per unit of dose"
    bowl, site = table.loc["dose", "bowl"], table.loc["site", "pressure"]
    assert bowl["sign"] == site["sign"] == 0 and "rises and falls" in bowl["measure"]
    assert site["measure"].endswith("-> b") and site["lower"] < 5.5 < site["upper"] + 0.5


def test_the_other_parents_of_a_table_are_averaged_over():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 20_000)) < [[0.5], [0.2]]
    data = pd.DataFrame({"a": a, "b": b, "c": rng.random(20_000) < 0.6 - 0.5 * (a & b)})
    table = by_edge(averaged("[a][b][c|a:b]", data, draws=100))
    assert table["size"].to_numpy() == pytest.approx([-0.1, -0.25], abs=0.02)
    assert table["measure"].iloc[0] == "P(c = True) for a: False -> True"


def test_a_graph_without_edges_has_an_empty_table():
    table = averaged("[age][site]", clinic(), draws=5).coefficients()
    assert table.empty and "size" in table


@pytest.mark.parametrize("group_sd", [0, 0.7])
def test_a_batch_agrees_with_its_draws_one_at_a_time(group_sd):
    average = averaged(FORMS, every_form(), kinds=KINDS, score="auto", draws=3)
    rng = np.random.default_rng(0)
    values = average._draw_rows(5, {}, rng)
    for cpd, parameters in zip(average.cpds, average.parameters, strict=True):
        cpd = replace(cpd, group_sd=group_sd) if hasattr(cpd, "group_sd") else cpd
        own, *parents = (values[node][None, None] for node in (cpd.node, *cpd.parents))
        together, singles = batch(cpd, parameters), [cpd.with_parameters(p) for p in parameters]
        densities = [each.log_density(values) for each in singles]
        assert together.log_density(own, parents)[:, 0] == pytest.approx(np.array(densities))
        drawn = together.draw(parents, rng.random((3, 5000, 1)), rng)
        drawn = drawn == len(cpd.states) - 1 if cpd.states else drawn
        gaps = drawn.mean(axis=1) - together.expected(parents)[-1][:, 0]
        assert (abs(gaps) < 0.001 + 5 * drawn.std(axis=1) / np.sqrt(5000)).all()


def test_poisson_quantiles():
    rates, uniform = np.array([[0], [0.3], [7], [39], [45], [3000]]), np.linspace(0.001, 0.999, 999)
    gaps = _poisson_quantile(rates, uniform) - stats.poisson.ppf(uniform, rates)
    assert not gaps[:4].any() and abs(gaps).max() <= 1 and abs(gaps).mean() < 0.01


def test_a_child_with_one_state_has_edges_of_size_zero():
    data = clinic()[["age", "pressure"]].assign(ill="no")
    table = by_edge(averaged("[age][pressure|age][ill|age:pressure]", data, score="auto"))
    assert table.xs("ill", level="child")["size"].tolist() == pytest.approx([0, 0])


@pytest.mark.parametrize("kind", ["poisson", "negbinomial"])
@pytest.mark.parametrize(
    ("levels", "rows", "grouped"),
    [("abc", 600, False), ("cab", 60, False), ("acb", 600, True), ("cab", 600, True)],
)
def test_a_level_that_never_occurs_does_not_swamp_a_count(kind, levels, rows, grouped):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=rows), rng.choice(["a", "b"], rows)
    count = rng.poisson(np.exp(1 + (site == "b") + 0.3 * x))
    data = pd.DataFrame({"x": x, "site": site, "count": count, "herd": np.arange(rows) // 10})
    options = {"score": "auto", "kinds": {"count": kind}, "groups": "herd" if grouped else None}
    declared, plain = (
        averaged("[x][site][count|x:site]", table, **options)
        for table in (data.assign(site=pd.Categorical(site, list(levels))), data)
    )
    assert declared.query("site")["c"] < 3 / rows
    assert declared.query("count")["mean"] == pytest.approx(count.mean(), rel=0.05)
    found, expected = (by_edge(each).loc["x", "count"] for each in (declared, plain))
    for column in ("size", "lower", "upper"):
        assert found[column] == pytest.approx(expected[column], rel=0.1)
    unknown = declared.query("count", {"site": "c", "x": 0}, interval=0.9)
    assert unknown["upper"] > 5 * unknown["lower"]
