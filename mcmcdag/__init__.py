"""Sample the posterior over Bayesian-network structures."""

import importlib
from typing import Any

from mcmcdag.errors import ConvergenceWarning, InputError
from mcmcdag.version import __version__

_HOMES = {
    "DAG": "graph.dag",
    "compare": "graph.compare",
    "read_table": "data.read",
    "score_cache": "scores.build",
    "ScoreCache": "scores.cache",
    "EdgePrior": "scores.priors",
    "best_dag": "search.optimum",
    "exact_posterior": "search.exact",
    "all_dags": "search.enumeration",
    "hill_climb": "search.hill_climb",
    "k2_search": "search.k2",
    "pc": "search.pc",
    "Posterior": "posterior.posterior",
    "sample": "sampling.sample",
    "parent_limit_sweep": "sampling.sweep",
    "fit": "network.fitting",
    "BayesianNetwork": "network.bayesian",
    "MarkovNetwork": "network.markov",
    "CPD": "network.cpd",
    "Factor": "network.factor",
    "load": "loading",
    "report": "reporting.page",
}

__all__ = ["ConvergenceWarning", "InputError", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("mcmcdag.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'mcmcdag' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mcmcdag.{_HOMES[name]}"), name)
