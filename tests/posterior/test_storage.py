import dataclasses
from pathlib import Path

import arviz
import numpy as np
import pytest
import xarray as xr

from mcmcdag import InputError, Posterior, load, score_cache
from mcmcdag.datasets import asia
from mcmcdag.formats.netcdf import Group, Stored, read_netcdf, write_netcdf
from mcmcdag.posterior.record import Verdict
from tests.posterior.made import from_shares, sparse

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["$x$", "a/b", "年龄", "0", " =1+1 ", "chain", "NaN"]


def doubted():
    post = sparse(NAMES)
    return Posterior(post.draws, post.run, Verdict(False, "In doubt.", (("$x$", "年龄"),)))


@pytest.mark.parametrize(
    "make",
    [
        doubted,
        lambda: sparse(NAMES, heating=0.5),
        lambda: sparse(NAMES, heating=0.5).reweighted(),
        lambda: from_shares("ab", {"": 1}, rungs=1, burn_in=0, proven=False),
    ],
)
def test_everything_survives_saving(make, tmp_path):
    post = make()
    post.save(tmp_path / "run.nc")
    again = load(tmp_path / "run.nc")
    assert again.verdict == post.verdict
    assert str(again.summary()) == str(post.summary())
    for before, after in [(post.draws, again.draws), (post.run, again.run)]:
        np.testing.assert_equal(dataclasses.asdict(after), dataclasses.asdict(before))
    assert again.draws.choices.dtype == post.draws.choices.dtype


def test_xarray_and_arviz_open_the_file(tmp_path):
    post = sparse(NAMES)
    post.save(tmp_path / "run.nc")
    with xr.open_dataset(tmp_path / "run.nc", group="posterior") as group:
        assert np.array_equal(group["score"], post.scores)
        edge = group["present"].isel(edge=0)
        assert np.array_equal(edge, post.edge(*edge["edge"].item().split(" -> ")))
    opened = arviz.from_netcdf(tmp_path / "run.nc")
    assert np.array_equal(opened["posterior"]["score"], post.scores)


def test_other_and_altered_files_are_refused(tmp_path):
    sparse(NAMES).save(tmp_path / "run.nc")
    stored = read_netcdf(tmp_path / "run.nc")
    graphs = stored.groups["graphs"]
    for change, message in [
        ({"kind": "checkpoint"}, "holds a checkpoint"),
        ({"groups": {"graphs": graphs}}, "lacks 'run'"),
        ({"groups": stored.groups | {"graphs": graphs.isel(draw=slice(5))}}, "altered"),
        ({"groups": stored.groups | {"graphs": graphs.isel(node=slice(3))}}, "altered"),
    ]:
        with pytest.raises(InputError, match=message):
            Posterior.from_stored(stored._replace(**change))


def test_a_file_of_the_first_format_still_opens():
    post = load(Path(__file__).parents[1] / "saved" / "posterior_v1.nc")
    cache = score_cache(asia(rows=500)[["smoke", "lung", "bronc", "dysp"]], score="bdeu")
    assert post.nodes == cache.nodes
    assert post.settings["seed"] == 1
    assert post.scores.shape == (4, 100)
    assert post.scores.max() == pytest.approx(cache.score(post.best) + cache.log_prior(post.best))
    assert "500 of 500 rows" in str(post.summary())


def test_plain_arrays_are_read_as_xarray_would_have_written_them(tmp_path):
    arrays = {
        "name": (("name",), np.array(NAMES, object)),
        "flag": (("name",), np.arange(len(NAMES)) % 2 == 0),
        "words": (("name", "slot"), np.full((len(NAMES), 2), 2**63 + 1, np.uint64)),
        "none": (("name", "empty"), np.zeros((len(NAMES), 0))),
        "lone": ((), np.array(np.nan)),
    }
    wanted = xr.Dataset(arrays, attrs={"note": "年龄"})
    wanted.to_netcdf(tmp_path / "theirs.nc", engine="h5netcdf")
    theirs = xr.load_dataset(tmp_path / "theirs.nc", engine="h5netcdf")
    groups = {"plain": Group(arrays, wanted.attrs), "dataset": wanted}
    write_netcdf(tmp_path / "ours.nc", Stored("test", {}, groups))
    for ours in read_netcdf(tmp_path / "ours.nc").groups.values():
        xr.testing.assert_identical(ours, theirs)
        assert ours.dtypes == theirs.dtypes
