import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from tests.network.models import BINARY, friends, student

PARENTS = {"P": ["a", "b"], "Q": [2, 3]}
ROWS = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]]


def test_a_table_may_come_flat_nested_or_by_label():
    flat = md.CPD("Y", BINARY, ROWS, PARENTS)
    labelled = {("b", 3): ROWS[3], ("a", 2): ROWS[0], ("b", 2): ROWS[2], ("a", 3): ROWS[1]}
    shuffled = flat.to_frame().swaplevel().iloc[::-1, ::-1]
    for table in (np.reshape(ROWS, (2, 2, 2)), labelled, shuffled):
        assert np.array_equal(md.CPD("Y", BINARY, table, PARENTS).values, flat.values)
    assert flat.probability(1, {"Q": 3, "P": "a"}) == 0.8
    assert md.CPD("Y", ["u", "v"], {"v": 0.25, "u": 0.75}).probability("v") == 0.25


def test_rounded_rows_are_rescaled():
    assert md.CPD("Y", list("uvw"), [0.3333] * 3).values == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BINARY, [*ROWS[:3], [0.4, 0.4]], PARENTS), "given P = 'b', Q = 3 sum to 0.8"),
        ((BINARY, np.transpose(ROWS), PARENTS), "shape"),
        ((BINARY, [1.5, -0.5]), "at least 0"),
        ((BINARY, [np.nan, 1]), "finite"),
        ((BINARY, ["x", "y"]), "numbers"),
        ((["u", "u"], [0.5, 0.5]), "twice"),
        ((["u", None], [0.5, 0.5]), "None"),
        ((2, [0.5, 0.5]), "list of labels"),
        ((BINARY, ROWS, ["P", "Q"]), "with its states"),
        ((BINARY, ROWS[:2], {"Y": BINARY}), "own parent"),
        ((BINARY, {"a": ROWS[0]}, {"P": ["a", "b"]}), "lacks an entry for 'b'"),
        ((BINARY, {"a": ROWS[0], "c": ROWS[0]}, {"P": ["a"]}), "unknown 'c'"),
    ],
)
def test_bad_tables_are_named(arguments, message):
    with pytest.raises(md.InputError, match=message):
        md.CPD("Y", *arguments)


def test_bad_networks_are_named():
    root, child = md.CPD("A", BINARY, ROWS[0]), md.CPD("B", BINARY, ROWS[:2], {"A": BINARY})
    for cpds, message in [
        ([child], "no CPD"),
        ([root, root], "twice"),
        ([md.CPD("A", [1, 0], ROWS[0]), child], "same states"),
        ([md.CPD("A", BINARY, ROWS[:2], {"B": BINARY}), child], "cycle"),
        ([("A", "B")], "one CPD for each"),
    ]:
        with pytest.raises(md.InputError, match=message):
            md.BayesianNetwork(cpds)


def test_factor_arithmetic():
    ab, bc = friends().factors[:2]
    product = bc * ab
    assert product.variables == ("B", "C", "A")
    assert product.values == pytest.approx(np.einsum("ab,bc->bca", ab.values, bc.values))
    assert ab.sum_out("A").values == pytest.approx([31, 15])
    assert ab.given({"B": 1}).normalized().values == pytest.approx([1 / 3, 2 / 3])
    assert ab.sum_out(["A", "B"]).to_frame().iloc[0, 0] == pytest.approx(46)


def test_tables_print_with_their_labels_as_text():
    cpd = md.CPD("<b>", ["<5", "年龄"], ROWS[:2], {"<i>": ["(0, 10]", "<u>"]}, unseen=[False, True])
    assert all(word in repr(cpd) for word in ("P(<b> | <i>)", "年龄", "(0, 10]", "0.9", "unseen"))
    network = md.BayesianNetwork([cpd, md.CPD("<i>", ["(0, 10]", "<u>"], ROWS[0])])
    for shown in (cpd, cpd.to_factor(), network):
        page = shown._repr_html_()
        assert "<table" in page and not any(tag in page for tag in ("<b>", "<i>", "<u>"))
    assert "[G|D:I]" in repr(student())


def test_results_do_not_share_memory_with_the_network():
    network = student()
    network.query("G").index.name = "other"
    frame = network.cpd("D").to_frame()
    frame.iloc[0, 0] = 0
    assert network.query("G").index.name == "G"
    pd.testing.assert_series_equal(network.query("D"), student().query("D"))


def test_labels_place_every_row_and_entry():
    rows = {"lo": {"n": 0.7, "y": 0.3}, "hi": {"y": 0.9, "n": 0.1}}
    upside_down = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], ["hi", "lo"], ["y", "n"])
    for table in (
        rows,
        {(label,): pd.Series(row) for label, row in rows.items()},
        upside_down,
        upside_down.rename_axis(columns="Y").T,
        pd.DataFrame([[0.7, 0.3], [0.1, 0.9]]),
    ):
        cpd = md.CPD("Y", ["n", "y"], table, {"P": ["lo", "hi"]})
        assert cpd.values.tolist() == [[0.7, 0.3], [0.1, 0.9]]
    for table, message in [
        (upside_down.rename({"hi": "high"}), "unknown 'high'"),
        (upside_down.rename(columns={"y": "yes"}), "unknown 'yes'"),
        (upside_down.iloc[[0, 1, 1]], "twice"),
    ]:
        with pytest.raises(md.InputError, match=message):
            md.CPD("Y", ["n", "y"], table, {"P": ["lo", "hi"]})
    root = md.CPD("Y", ["n", "y"], [0.7, 0.3])
    assert md.CPD("Y", ["y", "n"], root.to_frame()).values.tolist() == [0.3, 0.7]


def test_labels_place_the_values_of_a_factor():
    factor = md.Factor(PARENTS, [[1, 2], [3, 4]])
    column = factor.to_frame().swaplevel().iloc[::-1]
    two_way = pd.DataFrame([[4, 3], [2, 1]], ["b", "a"], [3, 2])
    for values in (
        column,
        column["value"],
        two_way,
        two_way.rename_axis(index="P", columns="Q").T,
        two_way.stack().to_dict(),
        pd.DataFrame(factor.values),
    ):
        assert np.array_equal(md.Factor(PARENTS, values).values, factor.values)
    assert md.Factor({"A": [0, 1]}, pd.Series({1: 5, 0: 1})).values.tolist() == [1, 5]
