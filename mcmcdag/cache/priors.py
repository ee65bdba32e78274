"""Priors over graphs, each a product of one factor a family."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.cache.families import Families
from mcmcdag.data.audit import Audit
from mcmcdag.errors import InputError, check_choice, unknown_name

_NEUTRAL = 0.5


class EdgePrior:
    """A prior from beliefs about single edges (Werhli and Husmeier 2007).

    A graph's log prior is ``-strength * sum(abs(present - belief))`` over ordered pairs of nodes,
    so the prior odds of an edge are ``exp(strength * (2 * belief - 1))``.

    Parameters
    ----------
    beliefs : pandas.DataFrame
        Parents as rows and children as columns, from 0 (absent) to 1 (present). 0.5 is neutral,
        as is any pair that the matrix leaves out. The diagonal is ignored.
    strength : float
        How much the beliefs count.
    """

    _beliefs: pd.DataFrame
    _strength: float

    def __init__(self, beliefs: pd.DataFrame, strength: float = 1.0) -> None:
        if not isinstance(beliefs, pd.DataFrame):
            raise InputError(
                "beliefs must be a DataFrame labelled by node, with parents as rows, "
                f"not {type(beliefs).__name__}."
            )
        if not isinstance(strength, Real) or not 0 <= float(strength) < math.inf:
            raise InputError(f"strength must be a number of at least 0, not {strength!r}.")
        given = beliefs.rename(index=str, columns=str)
        for labels in (given.index, given.columns):
            if len(twice := labels[labels.duplicated()]):
                raise InputError(f"beliefs has the label {twice[0]!r} twice. Keep one.")
        values = given.apply(pd.to_numeric, errors="coerce").astype(float).to_numpy(copy=True)
        values[given.index.to_numpy()[:, None] == given.columns.to_numpy()] = _NEUTRAL
        if len(faults := np.argwhere(~((values >= 0) & (values <= 1)))):
            row, column = faults[0]
            raise InputError(
                f"The belief in {given.index[row]!r} -> {given.columns[column]!r} is "
                f"{given.iat[row, column]}. Give a number from 0 to 1; 0.5 is neutral."
            )
        self._beliefs = pd.DataFrame(values, given.index, given.columns)
        self._strength = float(strength)

    @property
    def beliefs(self) -> pd.DataFrame:
        """A copy of the beliefs, with parents as rows."""
        return self._beliefs.copy()

    @property
    def strength(self) -> float:
        """How much the beliefs count."""
        return self._strength

    def __repr__(self) -> str:
        return f"EdgePrior({self._beliefs.shape} beliefs, strength={self.strength:g})"


Prior = str | EdgePrior


def check_prior(prior: Any, nodes: tuple[str, ...], audit: Audit | None) -> Prior:
    """Return `prior` if it is a prior over `nodes` and the columns that `audit` left out."""
    if isinstance(prior, pd.DataFrame):
        raise InputError("Pass a matrix of beliefs as prior=EdgePrior(beliefs).")
    if not isinstance(prior, EdgePrior):
        return check_choice("prior", prior, ("koivisto", "uniform"))
    beliefs = prior.beliefs
    known = [*nodes, *(audit.left_out if audit else ())]
    if len(unknown := beliefs.index.union(beliefs.columns).difference(known)):
        raise unknown_name(unknown[0], nodes, "node in the prior's beliefs:")
    return prior


def prior_name(prior: Prior) -> str:
    """Name a prior in a few words."""
    return prior if isinstance(prior, str) else f"edge beliefs (strength {prior.strength:g})"


def prior_to_json(prior: Prior) -> Any:
    """Return a prior as values that JSON can carry."""
    if isinstance(prior, str):
        return prior
    return {"beliefs": prior.beliefs.to_dict("split"), "strength": prior.strength}


def prior_from_json(value: Any) -> Prior:
    """Undo `prior_to_json`."""
    if isinstance(value, str):
        return value
    return EdgePrior(pd.DataFrame(**value["beliefs"]), value["strength"])


def prior_terms(prior: Prior, nodes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split a family's log prior into terms: by its size, by (parent, child), and by its child."""
    count = len(nodes)
    by_size, by_edge, by_child = np.zeros(count), np.zeros((count, count)), np.zeros(count)
    if prior == "koivisto":
        by_size[:] = [-math.log(math.comb(count - 1, size)) for size in range(count)]
    elif isinstance(prior, EdgePrior):
        labels = list(nodes)
        beliefs = prior.beliefs.reindex(index=labels, columns=labels).fillna(_NEUTRAL).to_numpy()
        by_edge = prior.strength * (2 * beliefs - 1)
        by_child = prior.strength * (beliefs.diagonal() - beliefs.sum(axis=0))
    return by_size, by_edge, by_child


def log_priors(prior: Prior, nodes: tuple[str, ...], families: Families) -> np.ndarray:
    """Return the log prior of every family."""
    by_size, by_edge, by_child = prior_terms(prior, nodes)
    if not isinstance(prior, EdgePrior):
        return by_size[sum(column >= 0 for column in families.parents.T)]
    children = families.children
    gains = (np.where(column >= 0, by_edge[column, children], 0) for column in families.parents.T)
    return sum(gains, by_child[children])
