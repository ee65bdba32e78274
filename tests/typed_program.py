"""A user's program, which mypy reads and nothing runs. Each assertion fails on Any.

Those on pandas objects bite only where pandas-stubs is installed.
"""

from typing import assert_type

import pandas as pd

import mcmcdag as md
from mcmcdag.checks.firmness import Stability
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.effect import Effect
from mcmcdag.network.inference.distribution import Distribution
from mcmcdag.network.regression import Regression


def study(data: pd.DataFrame) -> None:
    cache = assert_type(md.score_cache(data), md.ScoreCache)
    post = assert_type(md.sample(cache), md.Posterior)
    assert_type(md.fit(post, data, draws=10), AveragedNetwork)
    assert_type(md.fit(post.best, data, ess=1), md.BayesianNetwork)
    assert_type(post.consensus(), md.DAG)
    assert_type(
        md.load("saved.nc"),
        md.ScoreCache
        | md.Posterior
        | Stability
        | md.BayesianNetwork
        | md.MarkovNetwork
        | AveragedNetwork,
    )


def questions(network: md.BayesianNetwork, average: AveragedNetwork, data: pd.DataFrame) -> None:
    assert_type(network.cpd("a"), md.CPD | Regression)
    assert_type(network.to_markov().to_bayesian(), md.BayesianNetwork)
    assert_type(network.query("a", {"b": "yes"}), pd.Series)
    assert_type(average.query("a", interval=0.9), pd.Series | pd.DataFrame)
    assert_type(network.marginals(), dict[str, pd.Series])
    assert_type(network.predict(data, "a"), pd.Series)
    assert_type(network.log_likelihood(data), float)
    assert_type(network.log_likelihood(data, by_row=True), pd.Series)
    effect = assert_type(average.effect("a", "b"), Effect)
    assert_type(effect.value, float | pd.Series)


def as_engines_see_it(cpd: md.CPD | Regression) -> Distribution:
    return cpd
