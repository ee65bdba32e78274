import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from tests.formats.samples import GARDEN, SUFFIXES, assert_same, rows

AWKWARD = [
    *["(0, 10]", "(0; 10]", "0_10", "Asy/Patch", "<5", ">=7.5", "年龄", "é", " a", "a ", "a", "A"],
    *["", " ", "a\nb", "a\r", "\t", "\0", '"a"', "it's", "\\", "a|b", "{", "}", "&amp;", "]]>"],
    *["//", "/* a */", "-->", "--", "-", "*", "null", "identity", "table", "property", "1", "x_0"],
    *["a_next", "_action", "\ufeff", "\xa0", "\u2028", "\ud800", "// mcmcdag labels {}"],
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=4)
labels = texts | st.integers(-3, 3) | st.booleans() | st.floats(allow_nan=False)


@st.composite
def networks(draw):
    names = draw(st.lists(texts, min_size=1, max_size=6, unique=True))
    states = {name: draw(st.lists(labels, min_size=1, max_size=4, unique=True)) for name in names}
    generator, cpds = np.random.default_rng(draw(st.integers(0, 999))), []
    for place, name in enumerate(names):
        parents = {names[at]: states[names[at]] for at in generator.permutation(place)[::2]}
        parents = parents if generator.random() < 0.7 else {}
        shape = [len(own) for own in parents.values()]
        values = generator.dirichlet([0.05] * len(states[name]), shape)
        cpds.append(md.CPD(name, states[name], values, parents))
    return md.BayesianNetwork(draw(st.permutations(cpds)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
@given(network=networks())
def test_any_network_comes_back_unchanged(tmp_path_factory, suffix, network):
    path = tmp_path_factory.getbasetemp() / f"network.{suffix}"
    network.save(path)
    assert_same(md.load(path), network)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "nc"])
def test_every_awkward_label_comes_back_on_nodes_without_edges(tmp_path, suffix):
    even = np.full(len(AWKWARD), 1 / len(AWKWARD))
    network = md.BayesianNetwork([md.CPD(name, AWKWARD, even) for name in AWKWARD])
    network.save(tmp_path / f"n.{suffix}")
    assert_same(md.load(tmp_path / f"n.{suffix}"), network)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fitted_labels_keep_their_types(tmp_path, suffix):
    age = pd.cut(np.arange(1, 21), [0, 10, 20])
    data = pd.DataFrame({"年龄": age, "ill": [True, False] * 10, "grade": [2, 3, 3, 2] * 5})
    network = md.fit(md.DAG([("年龄", "ill"), ("ill", "grade")]), data)
    network.save(tmp_path / f"n.{suffix}")
    loaded = md.load(tmp_path / f"n.{suffix}")
    assert_same(loaded, network)
    assert loaded.log_likelihood(data) == network.log_likelihood(data)


@pytest.mark.parametrize(
    ("name", "format", "start"),
    [
        ("n.BIF", None, b"network"),
        ("n.xml", None, b"<BIF"),
        ("n.bif", "XMLBIF", b"<BIF"),
        ("n.txt", "pgmx", b"<ProbModelXML"),
        ("n", None, b"HDF"),
    ],
)
def test_the_format_follows_the_suffix_unless_it_is_given(tmp_path, name, format, start):
    GARDEN.save(tmp_path / name, format=format)
    assert start in (tmp_path / name).read_bytes()[:60]
    assert_same(md.load(tmp_path / name), GARDEN)


def test_what_a_format_cannot_hold_is_refused_by_name(tmp_path, monkeypatch):
    data = pd.DataFrame({"g": ["a", "b"] * 20, "dose": np.random.default_rng(0).normal(size=40)})
    mixed = md.fit(md.DAG([("dose", "g")]), data)
    path = tmp_path / "n.bif"
    path.write_text("kept")
    for network, format, message in [
        (mixed, None, r"BIF cannot hold .* continuous node 'dose'.* \.nc"),
        (GARDEN.to_markov(), "xbn", r"XBN cannot hold a Markov network.* \.nc"),
        (md.BayesianNetwork([md.CPD("a", [(1, 2)], [1])]), None, r"state \(1, 2\) of 'a'"),
        (GARDEN, "xmlbf", "Did you mean 'xmlbif'"),
    ]:
        with pytest.raises(md.InputError, match=message):
            network.save(path, format=format)
    monkeypatch.setattr("mcmcdag.formats.interchange.MAX_ENTRIES", 16)
    with pytest.raises(md.InputError, match=r"17 probabilities.* \.nc"):
        GARDEN.save(path)
    with pytest.raises(md.InputError, match="names no format"):
        GARDEN.save(tmp_path / "n.json")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["kept"]
    mixed.save(tmp_path / "n.nc")
    assert md.load(tmp_path / "n.nc").log_likelihood(data) == mixed.log_likelihood(data)


@pytest.fixture(params=["garden", "typed", "alarm"])
def ordinary(request):
    if request.param == "alarm":
        return md.load(request.getfixturevalue("shared") / "networks/alarm.bif")
    child = md.CPD("b", [2, 3, 5], [[1e-9, 0.25, 0.75], [0.5, 0.5, 0]], {"a": [False, True]})
    typed = [md.CPD("a", [False, True], [0.1, 0.9]), child, md.CPD("alone", ["u", "v"], [1, 0])]
    return GARDEN if request.param == "garden" else md.BayesianNetwork(typed)


@pytest.mark.parametrize("reader", ["BIF", "XMLBIF", "XBN"])
def test_pgmpy_reads_the_same_tables(tmp_path, ordinary, reader):
    readwrite = pytest.importorskip("pgmpy.readwrite")
    ordinary.save(tmp_path / "n", format=reader)
    model = getattr(readwrite, f"{reader}Reader")(str(tmp_path / "n")).get_model()
    assert set(model.edges) == set(ordinary.dag.edges)
    for cpd in ordinary.cpds:
        theirs = model.get_cpds(cpd.node)
        assert theirs.variables == [cpd.node, *cpd.parents]
        assert np.moveaxis(theirs.values, 0, -1) == pytest.approx(cpd.values, abs=1e-15)
        states = model.nodes[cpd.node].get("STATES") or theirs.state_names[cpd.node]
        assert states == [str(state) for state in cpd.states]


@pytest.mark.parametrize("suffix", ["bif", "bifxml"])
def test_pyagrum_reads_the_same_tables_and_writes_them_back(tmp_path, ordinary, suffix):
    agrum = pytest.importorskip("pyagrum")
    ordinary.save(tmp_path / f"ours.{suffix}")
    model = agrum.loadBN(str(tmp_path / f"ours.{suffix}"))
    agrum.saveBN(model, str(tmp_path / f"theirs.{suffix}"))
    back = md.load(tmp_path / f"theirs.{suffix}")
    for cpd in ordinary.cpds:
        for states, value in rows(cpd):
            given = {node: str(state) for node, state in states.items()}
            # pyAgrum reads BIF in single precision, and writes XMLBIF to six places.
            assert model.cpt(cpd.node)[given] == pytest.approx(value, abs=1e-7)
            found = back.cpd(cpd.node).probability(given.pop(cpd.node), given)
            assert found == pytest.approx(value, abs=2e-6)
