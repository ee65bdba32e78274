import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from tests.plots.test_plots import assert_legible, texts

pytestmark = pytest.mark.filterwarnings("error")
GRAPH = "[x][z][line|x][curve|x][product|x:z][fan|x][skew][flag|x][count|x]"
FAULTS = {"curve": "mean", "product": "mean", "fan": "spread", "skew": "shape"}


def study(seed, faulty, rows=800):
    rng = np.random.default_rng(seed)
    x, z, *noise = rng.normal(size=(7, rows))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "line": np.round(x + noise[0]),
            "curve": x + faulty * x**2 / 2 + noise[1],
            "product": x + faulty * x * z / 2 + noise[2],
            "fan": x + np.exp(faulty * x / 2.5) * noise[3],
            "skew": np.exp(noise[4]) if faulty else noise[4],
            "flag": np.where(x + rng.logistic(size=rows) > 0, "yes", "no"),
            "count": rng.poisson(np.exp(1 + x / 2)),
        }
    )


def check(table):
    kinds = {"count": "poisson", "line": "continuous"}
    return md.check_fit(md.fit(GRAPH, table, score="mlik", kinds=kinds), table)


def test_each_fault_is_named_and_drawn():
    found = check(study(0, faulty=True))
    assert set(found.poor) == set(FAULTS)
    for node, problem in FAULTS.items():
        assert problem in found.table.at[node, "problem"]
    assert found.table.at["line", "explained"] == pytest.approx(0.48, abs=0.07)
    assert f"badly: {found.poor[0]}" in repr(found)
    figure = md.plots.fit(found)
    assert texts(figure).count("fan") >= 2
    assert_legible(figure)


@pytest.mark.parametrize("rows", [60, 800])
def test_a_right_model_is_seldom_accused(rows):
    assert sum(bool(check(study(seed, False, rows)).poor) for seed in range(6)) <= 1


def test_a_run_is_checked_without_its_experiments_and_blanks():
    table = study(1, faulty=False)[["x", "curve"]].assign(target="none")
    table.loc[:199, ["curve", "target"]] = 9.0, "curve"
    table.loc[790:, "x"] = np.nan
    cache = md.score_cache(table, score="bge", interventions="target", retain=[("x", "curve")])
    found = md.check_fit(md.sample(cache, seed=1), table)
    assert found.table["rows"].to_dict() == {"x": 790, "curve": 590}
    assert found.poor == []


def test_counts_are_cases():
    table = pd.DataFrame({"x": list("aabb"), "y": list("cdcd"), "n": [400, 100, 100, 400]})
    network = md.fit("[x][y|x]", table, counts="n")
    assert md.check_fit(network, table).table["rows"].tolist() == [1000, 1000]
    assert md.check_fit(network, table).poor == []
    assert md.check_fit(network, table.assign(n=[100, 400, 400, 100])).poor == ["y"]


def test_a_label_seen_only_in_dropped_rows_is_no_error():
    table = study(0, faulty=False)[["x", "flag"]]
    table.loc[0] = np.nan, "unsure"
    found = md.check_fit(md.fit("[x][flag|x]", table, missing="drop"), table)
    assert found.table["rows"].tolist() == [799, 799]


def test_few_rows_and_bad_input():
    table = study(0, False, 12)[["x", "z"]]
    network = md.fit("[x][z|x]", table)
    found = md.check_fit(network, table)
    assert "too few rows" in found.verdict
    assert_legible(md.plots.fit(found))
    with pytest.raises(md.InputError, match="'z'"):
        md.check_fit(network, table[["x"]])
    with pytest.raises(md.InputError, match="result of sample"):
        md.check_fit(network.dag, table)
