"""A node's distribution as a regression on its parents."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.network.cpd import pick_state
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.distribution import LinearGaussian
from mcmcdag.network.inference.question import Columns
from mcmcdag.network.states import States, check_interval
from mcmcdag.network.tabular import Tabular

# numpy cannot draw a count with a mean much above this.
LARGEST_RATE = 1e18
_SAVED_FIGURES = ("dispersion", "rows", "mean", "sd")
_SAVED_ARRAYS = ("coefficients", "root")
_MODELS = {
    "categorical": "log odds",
    "continuous": "mean",
    "poisson": "log mean (Poisson)",
    "negbinomial": "log mean (negative binomial)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Tabular):
    """The main-effects regression of a node on its parents, in the units of the data.

    Attributes
    ----------
    node, kind : str
    states : tuple
        The labels of a categorical node. Empty for others.
    parent_states : dict
        The same for each parent.
    coefficients : numpy.ndarray
        Output by term, as `to_frame` labels them.
    dispersion : float or None
        A continuous node's residual precision, or a negative binomial's size.
    root : numpy.ndarray
        ``root @ root.T`` is the covariance of the coefficients and the log of any dispersion.
    rows : int
        The number of rows that were fitted.
    mean, sd : float
        Of a numeric node's column.
    """

    node: str
    kind: str
    states: tuple[Any, ...]
    parent_states: dict[str, tuple[Any, ...]]
    coefficients: np.ndarray
    dispersion: float | None
    root: np.ndarray
    rows: int
    mean: float
    sd: float

    term = None

    @property
    def parents(self) -> tuple[str, ...]:
        """The parents, in the order of the terms."""
        return tuple(self.parent_states)

    @property
    def free_parameters(self) -> int:
        """The number of coefficients, and one more for a dispersion."""
        return len(self.root)

    @property
    def residual_sd(self) -> float | None:
        """The spread of a continuous node around its mean."""
        return self.dispersion**-0.5 if self.kind == "continuous" and self.dispersion else None

    @property
    def degrees_of_freedom(self) -> float:
        """Of the t distribution that the coefficients follow once the precision is summed out."""
        spare = max(self.rows - self.coefficients.size, 0)
        return spare + 2 if self.kind == "continuous" else math.inf

    def to_frame(self, interval: float = 0.9) -> pd.DataFrame:
        """Return each coefficient's estimate, standard error and credible interval.

        A categorical parent has a term for each state against its first. A categorical node with
        over two states has the terms once for each state, against its first.
        """
        from scipy.special import stdtrit

        terms = ["(intercept)"]
        for parent, states in self.parent_states.items():
            terms += [f"{parent} = {state}" for state in states[1:]] if states else [parent]
        index = pd.Index(terms * len(self.coefficients), name="term")
        if len(self.states) > 2:
            index = pd.MultiIndex.from_product([self.states[1:], terms], names=[self.node, "term"])
        estimate, freedom = self.coefficients.ravel(), self.degrees_of_freedom
        error = np.linalg.norm(self.root[: len(estimate)], axis=1)
        if freedom < math.inf:
            error *= math.sqrt(self.rows / freedom)
        half = error * stdtrit(min(freedom, 1e9), (1 + check_interval(interval)) / 2)
        bounds = {"lower": estimate - half, "upper": estimate + half}
        return pd.DataFrame({"estimate": estimate, "se": error, **bounds}, index)

    def _title(self) -> str:
        title = f"{self.node}{' | ' * bool(self.parents)}{', '.join(self.parents)}: "
        title += _MODELS[self.kind]
        if self.states:
            title += (
                f"{f' of {self.states[-1]}' * (len(self.states) == 2)} against {self.states[0]}"
            )
        if self.dispersion:
            spread = self.residual_sd
            title += f", residual sd {spread:.4g}" if spread else f", size {self.dispersion:.4g}"
        return f"{title}, with 90% intervals"

    def with_parameters(self, parameters: np.ndarray) -> "Regression":
        """Return the regression with other coefficients, followed by a log dispersion."""
        coefficients = parameters[: self.coefficients.size].reshape(self.coefficients.shape)
        dispersion = self.dispersion and math.exp(parameters[-1])
        return replace(self, coefficients=coefficients, dispersion=dispersion)

    def _to_stored(self, arrays: FlatArrays) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in _SAVED_FIGURES}
        return figures | {name: arrays.put(getattr(self, name)) for name in _SAVED_ARRAYS}

    @staticmethod
    def _from_stored(
        entry: dict[str, Any], kind: str, states: States, arrays: FlatArrays
    ) -> "Regression":
        node, parents = entry["node"], {parent: states[parent] for parent in entry["parents"]}
        figures = {name: entry[name] for name in _SAVED_FIGURES}
        figures |= {name: arrays.get(entry[name]) for name in _SAVED_ARRAYS}
        return Regression(node, kind, states[node], parents, **figures)

    def _terms(self) -> dict[str, slice]:
        """Return where each parent's terms lie among the coefficients of one output."""
        places, first = {}, 1
        for parent, states in self.parent_states.items():
            places[parent] = slice(first, first := first + (len(states) - 1 if states else 1))
        return places

    def slope(self, parent: str) -> float:
        """Return the coefficient of a numeric parent of a numeric or binary node."""
        return self.coefficients[0, self._terms()[parent]].item()

    @functools.cached_property
    def linear_gaussian(self) -> LinearGaussian | None:
        """The precision and slopes of a continuous node."""
        if not (self.residual_sd and self.dispersion):
            return None
        numeric = [parent for parent, states in self.parent_states.items() if not states]
        return LinearGaussian(self.dispersion, {parent: self.slope(parent) for parent in numeric})

    def predictors(self, values: Columns) -> list[np.ndarray]:
        """Return each output's linear predictor, for parents' values that broadcast together."""
        outputs = list(self.coefficients[:, 0])
        for parent, place in self._terms().items():
            for at, own in enumerate(self.coefficients[:, place]):
                coded = self.parent_states[parent]
                part = np.append(0, own)[values[parent]] if coded else own * values[parent]
                outputs[at] = outputs[at] + part
        return outputs

    def moments(self, values: Columns) -> tuple[Any, Any]:
        """Return a numeric node's mean and variance, given its parents."""
        if self.residual_sd:
            return self.predictors(values)[0], self.residual_sd**2
        rate = np.exp(np.minimum(self.predictors(values)[0], math.log(LARGEST_RATE)))
        return rate, rate + rate**2 / (self.dispersion or math.inf)

    def log_density(self, values: Columns) -> np.ndarray:
        """Return the log probability, or density, of the node's value given its parents'."""
        own = values[self.node]
        if self.states:
            odds = self.predictors(values)
            chosen = sum(np.where(own == code, each, 0) for code, each in enumerate(odds, 1))
            return chosen - functools.reduce(np.logaddexp, odds, 0 * own)
        return self.numeric_density(own, self.predictors(values)[0])

    def numeric_density(self, own: np.ndarray, predictor: np.ndarray) -> np.ndarray:
        """Return the log density of a numeric node at these values of the linear predictor."""
        from scipy.special import betaln, gammaln

        if (size := self.dispersion) is None:
            return own * predictor - np.exp(np.minimum(predictor, 600)) - gammaln(own + 1)
        if self.kind == "continuous":
            return (math.log(size / math.tau) - size * (own - predictor) ** 2) / 2
        odds = predictor - math.log(size)
        ways = -betaln(size, own + 1) - np.log(size + own)
        return ways + own * odds - (own + size) * np.logaddexp(0, odds)

    def draw(self, values: Columns, uniform: np.ndarray, generator: np.random.Generator) -> Any:
        """Draw the node given its parents, from `uniform` where a quantile is quick to find."""
        from scipy.special import ndtri

        if self.states:
            odds = [np.zeros(1), *self.predictors(values)]
            top = functools.reduce(np.maximum, odds)
            return pick_state([np.exp(each - top) for each in odds], uniform)
        mean = self.moments(values)[0]
        if self.residual_sd:
            return mean + self.residual_sd * ndtri(np.clip(uniform, 1e-17, 1 - 1e-16))
        rate = mean + np.zeros(uniform.shape)
        if self.dispersion:
            rate *= generator.gamma(self.dispersion, 1 / self.dispersion, uniform.shape)
        return generator.poisson(np.minimum(rate, LARGEST_RATE)).astype(float)
