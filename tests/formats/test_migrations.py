"""Files of every released format open with what they held, and may be saved again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.formats import migrations, netcdf

SAVED = Path(__file__).parents[1] / "saved"
CHECKPOINTED = {"draws": 60, "thin": 10, "burn_in": 50, "seed": 1}


def study():
    """The table behind the files of version 2: a curve, a rating, herds and blanks."""
    rng, herd = np.random.RandomState(0), np.arange(300) // 20
    dose = rng.normal(size=300)
    response = dose**2 + rng.normal(size=15)[herd] + 0.5 * rng.normal(size=300)
    return pd.DataFrame(
        {
            "herd": [f"H{each}" for each in herd],
            "dose": np.where(rng.rand(300) < 0.05, np.nan, np.exp(dose)),
            "response": response,
            "pain": np.digitize(response + rng.normal(size=300), [-1, 0, 1, 3]) + 1,
            "ill": np.where(response + rng.logistic(size=300) > 1, "yes", "no"),
        }
    )


def test_the_advice_on_candidates_survives(tmp_path):
    cache = md.load(SAVED / "chosen_v1.jkl")
    assert repr(cache).endswith("count as impossible. Widen the choice with candidates=3.")
    assert cache.record.constraints.ban == (("xray", "asia"),)
    assert (cache.record.model.score, cache.audit.rows_used, len(cache)) == ("bdeu", 200, 123)
    for name in ("again.nc", "again.jkl"):
        cache.save(tmp_path / name)
        again = md.load(tmp_path / name)
        assert (again.fingerprint, again.record) == (cache.fingerprint, cache.record)


def test_old_regressions_keep_their_intervals():
    network = md.load(SAVED / "network_v1.nc")
    assert network.cpd("pressure").degrees_of_freedom == 400 - 4 + 2
    assert network.cpd("ill").degrees_of_freedom == np.inf


@pytest.mark.parametrize("name", ["cache_v1.nc", "posterior_v1.nc", "network_v1.nc"])
def test_a_later_version_reads_through_every_step(name, monkeypatch):
    latest, seen = migrations.FORMAT_VERSION, []
    monkeypatch.setitem(migrations._STEPS, latest, lambda kind, _: seen.append(kind))
    monkeypatch.setattr(migrations, "FORMAT_VERSION", latest + 1)
    assert md.load(SAVED / name).nodes
    assert len(seen) == 1


def test_a_file_from_a_later_version_asks_for_an_upgrade(tmp_path, monkeypatch):
    cache = md.load(SAVED / "cache_v1.nc")
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "FORMAT_VERSION", 99)
        patch.setattr("mcmcdag.formats.jkl.FORMAT_VERSION", 99)
        cache.save(tmp_path / "cache.nc")
        cache.save(tmp_path / "cache.jkl")
    for name in ("cache.nc", "cache.jkl"):
        with pytest.raises(md.InputError, match=r"version 99\. Upgrade"):
            md.load(tmp_path / name)


def test_other_kinds_of_file_give_the_answers_of_the_release_that_saved_them():
    average, markov = (md.load(SAVED / f"{name}_v1.nc") for name in ("averaged", "markov"))
    assert average.query("c", {"a": True})["mean"] == pytest.approx(19.95875078)
    assert markov.query("lung")["yes"] == pytest.approx(0.03)
    post = md.load(SAVED / "imported_posterior_v1.nc")
    assert post.edge_probabilities().to_numpy().sum() == pytest.approx(3.325)
    assert post.model is None
    assert "list only some parent sets" in post.run.cache.candidates


def test_files_of_version_2_give_the_answers_of_the_release_that_saved_them():
    cache, text = md.load(SAVED / "cache_v2.nc"), md.load(SAVED / "cache_v2.jkl")
    assert (len(cache), cache.audit.cases.group_count) == (32, 15)
    assert cache.scores.sum() == pytest.approx(2540.31056373)
    assert text.scores.sum() == pytest.approx(698.14506688)
    assert text.record.constraints.ban == (("ill", "dose"),)
    post = md.load(SAVED / "posterior_v2.nc")
    assert post.edge_probabilities().to_numpy().sum() == pytest.approx(3.19)
    assert post.scores.mean() == pytest.approx(298.04693876)
    rows = study().dropna().drop(columns="herd")
    assert md.load(SAVED / "network_v2.nc").log_likelihood(rows) == pytest.approx(-1317.467858)
    assert md.load(SAVED / "averaged_v2.nc").log_likelihood(rows) == pytest.approx(-1320.262150)
    firm = md.load(SAVED / "stability_v2.nc").firm_links
    assert firm == [("response", "ill"), ("response", "dose"), ("response", "pain")]


@pytest.mark.parametrize(
    ("version", "edges", "score"), [(3, 3.14, 298.19956994), (4, 3.08, 298.44305935)]
)
def test_a_later_posterior_gives_the_answers_of_the_release_that_saved_it(version, edges, score):
    post = md.load(SAVED / f"posterior_v{version}.nc")
    assert post.edge_probabilities().to_numpy().sum() == pytest.approx(edges)
    assert post.scores.mean() == pytest.approx(score)


@pytest.mark.filterwarnings("ignore::mcmcdag.ConvergenceWarning")
@pytest.mark.parametrize(("version", "listed"), [(2, "layer_bounds"), (3, "sets"), (4, "sets")])
def test_a_checkpoint_with_blanks_resumes(version, listed, tmp_path):
    path = shutil.copy(SAVED / f"checkpoint_v{version}.nc", tmp_path)
    cache = md.load(SAVED / "cache_v2.nc")
    saved = netcdf.read_netcdf(path).groups["run"]
    graphs = saved["graphs"].to_numpy()
    assert saved["joint_fills"].size
    assert saved[listed].size
    post = md.sample(cache, checkpoint=path, **CHECKPOINTED)
    assert 0 < graphs.shape[1] < post.scores.shape[1] == 60
    np.testing.assert_allclose(post.scores[:, : graphs.shape[1]], cache.log_weights[graphs].sum(2))
