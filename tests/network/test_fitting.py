import numpy as np
import pandas as pd
import pytest

import mcmcdag as md

SURVEY = "[A][S][E|A:S][O|E][R|E][T|O:R]"
MURDER = "[B][C][BW|B][CW|C][M|B:C:BW:CW]"
SMALL = pd.DataFrame({"P": list("aabb"), "Q": list("xxyy"), "Y": list("uvuu"), "spare": np.nan})
GRAPH = md.DAG([("P", "Y"), ("Q", "Y")])


def test_travel_survey(shared):
    found = md.fit(SURVEY, shared / "data/survey.txt").query("A")
    assert found.to_dict() == pytest.approx({"adult": 0.472, "old": 0.208, "young": 0.320})
    network = md.fit(SURVEY, shared / "data/survey_train.txt")
    assert network.cpd("E").probability("high", {"S": "F", "A": "adult"}) == pytest.approx(
        0.6627907
    )
    assert network.query("T", {"O": "emp", "R": "big"})["car"] == pytest.approx(0.5664557)
    test = md.read_table(shared / "data/survey_test.txt")
    assert (network.predict(test, "T") == test["T"]).sum() == 45


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[4, 4]] * 4 + [[2, 2, 2]], [0.45116, 0.27975, 0.26909]),
        ([[1, 2], [2, 1], [2, 1], [1, 2], [2, 1, 2]], [0.53553, 0.16676, 0.29771]),
    ],
)
def test_murder(shared, counts, expected):
    pseudo_counts = dict(zip(["B", "C", "BW", "CW", "M"], counts, strict=True))
    network = md.fit(MURDER, shared / "data/murder.csv", pseudo_counts=pseudo_counts)
    assert network.free_parameters == 38
    assert network.query("M", {"C": 0}).to_numpy() == pytest.approx(expected, abs=1e-5)


def test_unseen_combinations_are_uniform_and_marked():
    network = md.fit(GRAPH, SMALL, missing="error")
    assert network.dag == GRAPH
    assert network.cpd("Y").values.tolist() == [[[0.5, 0.5], [0.5, 0.5]], [[0.5, 0.5], [1, 0]]]
    assert network.cpd("Y").unseen.tolist() == [[False, True], [True, False]]
    assert "never showed: 2" in repr(network)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ess": 8}, 3 / 4),
        ({"pseudo_counts": 2}, 4 / 6),
        ({"pseudo_counts": {"Y": [1, 3]}, "ess": 8}, 3 / 6),
        ({"pseudo_counts": {"Y": {"v": 3, "u": 1}}}, 3 / 6),
        ({"pseudo_counts": {"P": [1, 3]}, "ess": 8}, 3 / 4),
    ],
)
def test_priors(options, expected):
    cpd = md.fit(GRAPH, SMALL, **options).cpd("Y")
    assert cpd.probability("u", {"P": "b", "Q": "y"}) == pytest.approx(expected)


def test_ties_go_to_the_first_state():
    assert md.fit(GRAPH, SMALL).predict(SMALL, "Y").tolist() == list("uuuu")


def test_declared_levels_constant_columns_and_lone_nodes_are_kept():
    data = SMALL.assign(Y=pd.Categorical(SMALL["Y"], list("wvu")), Q="x")
    network = md.fit("[P][Q][Y]", data)
    assert network.query("Y").to_dict() == pytest.approx({"w": 0, "v": 0.25, "u": 0.75})
    assert network.simulate(50, seed=0)["Y"].value_counts()["w"] == 0
    assert network.query("Q").to_dict() == {"x": 1}


def test_blanks_and_interventions():
    data = SMALL.assign(P=["a", None, "b", "b"], set=["none", "", "Y", "P"])
    assert "3 rows (1 incomplete" in repr(md.fit("[P][Y|P]", data, missing="drop"))
    assert "fitted to 4 rows" in repr(md.fit("[P][Y|P]", data))
    network = md.fit("[P][Y|P]", data, missing="level")
    assert network.predict(data, "Y").tolist() == list("uvuu")
    network = md.fit("[P][Y]", data.assign(P=SMALL["P"]), interventions="set")
    assert [network.query("Y")["u"], network.query("P")["a"]] == pytest.approx([2 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("[P][y|P]", {}, "Did you mean 'Y'"),
        (GRAPH.cpdag(), {}, "equivalence class"),
        (GRAPH, {"ess": -1}, "ess"),
        (GRAPH, {"pseudo_counts": {"Y": [1, 2, 3]}}, "pseudo_counts of 'Y'"),
        (GRAPH, {"pseudo_counts": {"Y": {"u": 1}}}, "one count for each"),
        (GRAPH, {"pseudo_counts": {"Y": [1, -2]}}, "at least 0"),
        (GRAPH, {"pseudo_counts": {"Z": [1, 2]}}, "Unknown node 'Z'"),
        ("[Y][x]", {"pseudo_counts": 1}, "for tables"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises(md.InputError, match=message):
        md.fit(graph, SMALL.assign(x=[0.1, 0.5, 0.7, 1.1]), **options)


def test_a_huge_table_is_refused():
    data = pd.DataFrame(np.random.default_rng(0).integers(5, size=(99, 30)))
    with pytest.raises(md.InputError, match="Fitting '0' needs tables of over 10\\^20"):
        md.fit(md.DAG([(parent, 0) for parent in range(1, 30)]), data)


def test_one_node_can_be_fitted():
    network = md.fit(md.DAG([], nodes=["a"]), pd.DataFrame({"a": list("xxxy"), "b": list("uvuv")}))
    assert network.query("a").to_dict() == {"x": 0.75, "y": 0.25}
