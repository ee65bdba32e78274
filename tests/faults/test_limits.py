"""Requests past a limit are refused before the work that they would take."""

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md


def forbid(monkeypatch, target):
    monkeypatch.setattr(target, lambda *_, **__: pytest.fail("The work began."))


def test_too_many_variables_are_refused_before_any_column_is_studied(monkeypatch):
    forbid(monkeypatch, "mcmcdag.data.prepare.read_cases")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 5001)))
    with pytest.raises(md.InputError, match="5,001 variables"):
        md.score_cache(frame)
    with pytest.raises(md.InputError, match="limit of 20"):
        md.exact_posterior(frame.iloc[:, :100])


def test_columns_that_are_no_variables_do_not_count(table, monkeypatch):
    monkeypatch.setattr("mcmcdag.cache.limits.MOST_VARIABLES", 4)
    extras = {"id": range(400), "same": 1, "name": [f"person {row}" for row in range(400)]}
    assert len(md.score_cache(table.assign(**extras), score="bdeu").nodes) == 4


def test_tables_that_are_too_large_together_are_refused_before_the_first(monkeypatch):
    forbid(monkeypatch, "mcmcdag.network.fitting._fit_family")
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(100, 27))).add_prefix("v")
    dag = md.DAG([(f"v{parent}", f"v{child}") for parent in range(24) for child in (24, 25, 26)])
    with pytest.raises(md.InputError, match="the limit is 67,108,864"):
        md.fit(dag, frame, ess=1)


def test_too_many_draws_are_refused_before_scoring(table, monkeypatch):
    forbid(monkeypatch, "mcmcdag.cache.build.prepare_dataset")
    with pytest.raises(md.InputError, match="limit of 2 GB"):
        md.sample(table, draws=10**9)


def test_too_many_simulated_rows_are_refused():
    coin = md.BayesianNetwork([md.CPD("a", ["no", "yes"], [0.5, 0.5])])
    with pytest.raises(md.InputError, match="1,000,000,000 cells"):
        coin.simulate(10**9)
