"""Sample the posterior over Bayesian-network structures."""

import importlib
from typing import TYPE_CHECKING, Any

from mcmcdag import datasets
from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.priors import EdgePrior
from mcmcdag.checks.fit import check_fit
from mcmcdag.checks.stability import stability
from mcmcdag.data.read import read_table
from mcmcdag.errors import ConvergenceWarning, InputError
from mcmcdag.graph.compare import compare
from mcmcdag.graph.dag import DAG
from mcmcdag.loading import load
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import Factor
from mcmcdag.network.fitting import fit
from mcmcdag.network.networks import BayesianNetwork, MarkovNetwork
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.sampling.sample import sample
from mcmcdag.sampling.sweep import parent_limit_sweep
from mcmcdag.search.enumeration import all_dags
from mcmcdag.search.exact import exact_posterior
from mcmcdag.search.hill_climb import hill_climb
from mcmcdag.search.k2 import k2_search
from mcmcdag.search.optimum import best_dag
from mcmcdag.search.pc import pc
from mcmcdag.version import __version__

if TYPE_CHECKING:
    from mcmcdag import plots
    from mcmcdag.reporting.page import report

__all__ = [
    "CPD",
    "DAG",
    "BayesianNetwork",
    "ConvergenceWarning",
    "EdgePrior",
    "Factor",
    "InputError",
    "MarkovNetwork",
    "Posterior",
    "ScoreCache",
    "__version__",
    "all_dags",
    "best_dag",
    "check_fit",
    "compare",
    "datasets",
    "exact_posterior",
    "fit",
    "hill_climb",
    "k2_search",
    "load",
    "parent_limit_sweep",
    "pc",
    "plots",
    "read_table",
    "report",
    "sample",
    "score_cache",
    "stability",
]


def __getattr__(name: str) -> Any:
    # These two need matplotlib, which would double the time that the import takes.
    if name == "plots":
        return importlib.import_module("mcmcdag.plots")
    if name == "report":
        return importlib.import_module("mcmcdag.reporting.page").report
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
