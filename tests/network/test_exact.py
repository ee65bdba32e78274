import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.datasets import ASIA, asia
from mcmcdag.network.inference import contraction
from tests.network.models import BINARY, brute, friends, random_markov, random_network, student

seeds = st.integers(0, 2**32)


def test_student():
    network = student()
    assert network.query("G").to_dict() == pytest.approx({1: 0.3620, 2: 0.2884, 3: 0.3496})
    assert network.dag.d_separated("G", "S", ["D", "I"])
    assert network.dag.active_trails("D") == ("G", "L")


def test_four_friends():
    network = friends()
    assert network.partition_function() == 7_201_840
    assert list(map(repr, network.independencies())) == ["(A _|_ C | B, D)", "(B _|_ D | A, C)"]
    assert len(network.local_independencies()) == 4
    assert network.separated("A", "C", ["B", "D"]) and not network.separated("A", "C", "B")
    assert network.map_query() == {"A": 0, "B": 1, "C": 1, "D": 0}
    with pytest.raises(md.InputError, match="no do"):
        network.query("A", do={"B": 0})


@pytest.mark.parametrize("build", [random_network, random_markov])
@given(seed=seeds)
def test_every_method_agrees_with_the_joint(build, seed):
    rng = np.random.default_rng(seed)
    model = build(rng)
    nodes = rng.permutation(model.nodes).tolist()
    for _ in range(4):
        first, second, third = np.cumsum(rng.integers([1, 0, 0], [3, 4, 2]))
        targets = nodes[:first]
        evidence, do = (
            {node: rng.choice(model.states[node]) for node in part}
            for part in (nodes[first:second], nodes[second:third] * (build is random_network))
        )
        joint = brute(model, targets, evidence, do)
        if not joint.any():
            for ask in (model.query, model.map_query, lambda _, *given: model.marginals(*given)):
                with pytest.raises(md.InputError, match="probability zero"):
                    ask(targets, evidence, do)
            continue
        for order in ((), rng.permutation(nodes), nodes[-2:]):
            found = model.query(targets, evidence, do, order=order)
            assert found.to_numpy() == pytest.approx(joint.ravel() / joint.sum())
        marginals = model.marginals(evidence, do)
        assert set(marginals) == set(nodes) - {*evidence, *do}
        for node, found in marginals.items():
            assert found.to_numpy() == pytest.approx(
                brute(model, [node], evidence, do) / joint.sum()
            )
        for wanted in (targets, None):
            best = model.map_query(wanted, evidence, do)
            highest = brute(model, wanted or list(marginals), evidence, do).max()
            assert brute(model, [], evidence | best, do) == pytest.approx(highest)


@given(seed=seeds)
def test_separation_is_independence(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, zeros=0, fewest_states=2)
    x, y, *rest = rng.permutation(network.nodes).tolist()
    given = rest[: rng.integers(4)]
    joint = brute(network, [x, y, *given])
    independent = np.allclose(
        joint * joint.sum((0, 1)), joint.sum(1)[:, None] * joint.sum(0), 1e-11, 0
    )
    assert independent == network.dag.d_separated(x, y, given)
    assert independent or not network.to_markov().separated(x, y, given)


@given(seed=seeds)
def test_conversions_keep_the_distribution(seed):
    rng = np.random.default_rng(seed)
    for markov in (random_markov(rng), random_network(rng).to_markov()):
        joint = brute(markov, markov.nodes)
        assert markov.partition_function() == pytest.approx(joint.sum())
        assert brute(markov.to_bayesian(), markov.nodes) == pytest.approx(joint / joint.sum())
        for node, others, separator in markov.independencies():
            assert markov.separated(node, others, separator)


@pytest.mark.parametrize("cheap", [contraction.CHEAP, 0])
@pytest.mark.parametrize("build", [random_network, random_markov])
@pytest.mark.parametrize("seed", range(6))
def test_blanks_are_summed_out_row_by_row(build, seed, cheap, monkeypatch):
    monkeypatch.setattr(contraction, "CHEAP", cheap)
    rng = np.random.default_rng(seed)
    model = build(rng)
    target, absent = model.nodes[:2]
    rows = model.simulate(25, seed=seed).drop(columns=absent).set_axis(range(50, 0, -2))
    rows = rows.astype(object).mask(rng.random(rows.shape) < 0.3)
    found = model.predict(rows, target, probabilities=True)
    logs, labels = model.log_likelihood(rows, by_row=True), model.predict(rows, target)
    for label, row in rows.iterrows():
        joint = brute(model, [target], row.drop(target).dropna().to_dict())
        assert found.loc[label].to_numpy() == pytest.approx(joint / joint.sum())
        assert labels[label] == model.states[target][joint.argmax()]
        chance = brute(model, [], row.dropna().to_dict()) / brute(model, [])
        assert logs[label] == pytest.approx(np.log(chance))


def test_long_tables_are_answered_in_pieces():
    network = student()
    rows = network.simulate(150_000, seed=0).astype(float)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
    found = network.predict(rows, "G", probabilities=True)
    pd.testing.assert_frame_equal(found[-9:], network.predict(rows[-9:], "G", probabilities=True))


@pytest.mark.parametrize(("model", "do"), [(student(), {}), (student(), {"G": 3}), (friends(), {})])
def test_simulation_follows_the_joint(model, do):
    count = 50_000
    rows = model.simulate(count, seed=1, **({"do": do} if do else {}))
    seen = rows.groupby(list(model.nodes), observed=False).size().to_numpy()

    def fits(joint):
        expected = count * joint.ravel() / joint.sum()
        return (abs(seen - expected) <= 4.5 * np.sqrt(expected) + 2 * (expected > 0)).all()

    assert fits(brute(model, model.nodes, do=do))
    assert not fits(brute(model, model.nodes, evidence=do) ** (1 if do else 1.1))
    assert model.simulate(9, seed=2).equals(model.simulate(9, seed=2))
    assert model.simulate(0).shape == (0, len(model.nodes))


def test_evidence_is_a_label_and_never_a_position():
    network = md.fit("[A][B|A]", pd.DataFrame({"A": [2, 2, 3, 3], "B": ["u", "u", "v", "v"]}))
    for value in (3, 3.0, "3", np.int8(3)):
        assert network.query("B", {"A": value})["v"] == 1
    with pytest.raises(md.InputError, match=r"'A'.*state 1"):
        network.query("B", {"A": 1})
    with pytest.raises(md.InputError, match=r"'A'.*state 7"):
        network.predict(pd.DataFrame({"A": [2, 7]}), "B")


def test_impossible_evidence_is_an_error_wherever_it_lies():
    network, evidence = md.fit(ASIA, asia()), {"lung": "yes", "either": "no"}
    for node in ("smoke", "tub", "xray", "bronc"):
        with pytest.raises(md.InputError, match=r"lung = 'yes', either = 'no'.*probability zero"):
            network.query(node, evidence)
    rows = pd.DataFrame([{"lung": "no"}, evidence])
    with pytest.raises(md.InputError, match="row 2 has probability zero"):
        network.predict(rows, "xray")
    assert network.log_likelihood(rows) == -np.inf
    assert network.query("xray", {"lung": "yes"}, {"either": "no"})["yes"] < 0.1


def test_unlikely_observations_that_pull_both_ways_do_not_underflow():
    tables = [[[1 - 1e-3, 1e-3], [1 - 1e-9, 1e-9]], [[1 - 1e-9, 1e-9], [1 - 1e-3, 1e-3]]]
    children = [md.CPD(f"x{i:03}", BINARY, tables[i // 200], {"c": BINARY}) for i in range(400)]
    network = md.BayesianNetwork([md.CPD("c", BINARY, [0.3, 0.7]), *children])
    evidence = {child.node: 1 for child in children}
    for model in (network, network.to_markov()):
        assert model.query("c", evidence)[1] == pytest.approx(0.7)
        assert model.marginals(evidence)["c"][1] == pytest.approx(0.7)
        assert model.map_query(evidence) == {"c": 1}
        row = pd.DataFrame([evidence])
        assert model.log_likelihood(row) == pytest.approx(200 * np.log(1e-12))


def test_what_would_not_fit_is_refused_with_its_size():
    pairs = itertools.combinations(range(40), 2)
    dense = md.MarkovNetwork(md.Factor(dict.fromkeys(pair, BINARY), [1, 2, 2, 1]) for pair in pairs)
    for ask in (lambda: dense.query(0), dense.marginals, dense.partition_function):
        with pytest.raises(md.InputError, match=r"tables of [\d,]+ entries \(.* GB\)"):
            ask()
    assert dense.query(0, dict.fromkeys(range(5, 40), 1)).sum() == pytest.approx(1)
    apart = md.BayesianNetwork(md.CPD(node, BINARY, [0.4, 0.6]) for node in range(300))
    with pytest.raises(md.InputError, match=r"over 10\^90 entries"):
        apart.query(apart.nodes)
    assert set(apart.map_query().values()) == {1}


def test_a_given_order_is_followed():
    leaves = [md.Factor({"hub": BINARY, leaf: BINARY}, [1, 2, 3, 4]) for leaf in range(40)]
    star = md.MarkovNetwork(leaves)
    assert star.query(0).sum() == pytest.approx(1)
    with pytest.raises(md.InputError, match="entries"):
        star.query(0, order=["hub"])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda n: n.query("g"), "Did you mean 'G'"),
        (lambda n: n.query([]), "at least one"),
        (lambda n: n.query("G", {"G": 1}), "two roles"),
        (lambda n: n.query("G", {"I": 1}, {"I": 0}), "two roles"),
        (lambda n: n.query("G", do={"I": None}), "needs a value"),
        (lambda n: n.query("G", ["I"]), "maps nodes to values"),
        (lambda n: n.query("G", interval=0.9), "posterior"),
        (lambda n: n.predict(pd.DataFrame({"i": [0]}), "G"), "Rename the column"),
        (lambda n: n.predict(pd.DataFrame({"other": [0]}), "G"), "No column"),
        (lambda n: n.simulate(-1), "whole number"),
        (lambda n: n.effect("G", "G"), "twice"),
        (lambda n: float(n.effect("I", "G")), "several contrasts"),
    ],
)
def test_bad_questions_are_named(ask, message):
    with pytest.raises(md.InputError, match=message):
        ask(student())


def test_an_effect_is_a_difference_between_interventions():
    network = student()
    assert network.effect("G", "L").value.to_numpy() == pytest.approx([-0.3, -0.89])
    assert float(network.effect("G", "L", baseline=3, to=2, state=0)) == pytest.approx(-0.59)
    confounded = network.effect("S", "L")
    assert (confounded.value, confounded.probability_of_no_effect) == (0, 1)
    assert "none" in repr(confounded)
