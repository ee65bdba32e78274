"""One pass through every library that the package uses. CI also runs it at their lower bounds."""

import numpy as np
import pytest
from click.testing import CliRunner

import mcmcdag as md
from mcmcdag.cli import main


def test_a_study_from_its_table_to_its_report(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    table = md.datasets.asia(400)[["smoke", "bronc", "dysp"]]
    table["dose"] = (table["smoke"] == "yes") + np.random.default_rng(0).normal(size=400)
    table.to_csv("t.csv", index=False, encoding="utf-16")
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        line = "sample t.csv --out o --seed 1 --checkpoint run.nc --progress --scheduler"
        done = CliRunner().invoke(
            main, [*line.split(), cluster.scheduler_address], catch_exceptions=False
        )
    assert done.exit_code == 0, done.output
    post = md.load("o/posterior.nc")
    assert {"smoke", "dose"} in map(set, post.consensus().edges)
    assert post.to_arviz()["posterior"]["score"].shape == post.scores.shape
    md.fit("[smoke][bronc|smoke]", table, ess=1).save("net.xmlbif")
    assert md.load("net.xmlbif").query("bronc").sum() == pytest.approx(1)
