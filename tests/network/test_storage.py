import pickle
from pathlib import Path

import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.network.reading import from_stored
from tests.network.models import CLINIC, COUNTS, clinic, friends
from tests.posterior.made import from_picks

LABELS = ("(0, 10]", "Asy/Patch", "年龄", "3", 3, 0.5, True)


def reopened(network, folder):
    network.save(folder / "network.nc")
    return md.load(folder / "network.nc")


def test_labels_keep_their_types(tmp_path):
    child = md.CPD("0", [False], [[1]] * 7, {"a/b": LABELS}, unseen=[True] + [False] * 6)
    network = md.BayesianNetwork([child, md.CPD("a/b", LABELS, [1 / 7] * 7), md.CPD("", [1], [1])])
    again = reopened(network, tmp_path)
    assert repr(again.states) == repr(network.states) and again.dag == network.dag
    assert list(map(repr, again.cpds)) == list(map(repr, network.cpds))
    assert again.query("a/b").equals(network.query("a/b"))
    with pytest.raises(md.InputError, match="cannot be saved"):
        reopened(md.BayesianNetwork([md.CPD("A", [(0, 1)], [1])]), tmp_path)


def test_a_markov_network(tmp_path):
    assert reopened(friends(), tmp_path).partition_function() == friends().partition_function()


@pytest.mark.parametrize("source", [CLINIC, from_picks([CLINIC], [[0]]), "tables"])
def test_fitted_networks_give_the_same_answers(source, tmp_path):
    if source == "tables":
        source = from_picks([md.DAG([("site", "ill")]), md.DAG(nodes=["site", "ill"])], [[0, 1]])
    network = md.fit(source, clinic(), kinds=COUNTS, draws=20)
    for again in (reopened(network, tmp_path), pickle.loads(pickle.dumps(network))):
        assert repr(again) == repr(network) and again.audit == network.audit
        assert repr(again.effect("site", "ill")) == repr(network.effect("site", "ill"))
        pd.testing.assert_frame_equal(again.simulate(9, seed=1), network.simulate(9, seed=1))


def test_the_first_format_still_opens():
    path = Path(__file__).parents[1] / "saved" / "network_v1.nc"
    saved, fresh = (
        md.load(path),
        md.fit(CLINIC, clinic(), kinds=COUNTS),
    )
    assert (saved.dag, saved.kinds, saved.states) == (fresh.dag, fresh.kinds, fresh.states)
    assert saved.log_likelihood(clinic()) == pytest.approx(fresh.log_likelihood(clinic()), abs=0.1)


def test_an_incomplete_file_is_refused():
    stored = friends()._to_stored()
    with pytest.raises(md.InputError, match="whole network"):
        from_stored(stored._replace(groups={}))
