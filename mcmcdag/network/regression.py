"""A node's distribution as a regression on its parents."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.models.encoding import Encoding, Indicators, Linear
from mcmcdag.models.responses import RESPONSES
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.distribution import LinearGaussian
from mcmcdag.network.inference.question import Columns
from mcmcdag.network.states import States, check_interval
from mcmcdag.network.tabular import Tabular

_SAVED_FIGURES = ("dispersion", "rows", "degrees_of_freedom", "mean", "sd")
_SAVED_ARRAYS = ("coefficients", "root")


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Tabular):
    """The main-effects regression of a node on its parents, in the units of the data.

    Attributes
    ----------
    node, kind : str
    states : tuple
        The labels of a categorical node. Empty for others.
    encodings : dict
        How each parent enters the regression.
    coefficients : numpy.ndarray
        Output by term, as `to_frame` labels them.
    dispersion : float or None
        A continuous node's residual precision, or a negative binomial's size.
    root : numpy.ndarray
        ``root @ root.T`` is the covariance of the coefficients and the log of any dispersion.
    rows : int
        The number of rows that were fitted.
    degrees_of_freedom : float
        Of the t distribution that the coefficients follow once a precision is summed out.
    mean, sd : float
        Of a numeric node's column.
    """

    node: str
    kind: str
    states: tuple[Any, ...]
    encodings: dict[str, Encoding]
    coefficients: np.ndarray
    dispersion: float | None
    root: np.ndarray
    rows: int
    degrees_of_freedom: float
    mean: float
    sd: float

    term = None

    @property
    def parents(self) -> tuple[str, ...]:
        """The parents, in the order of the terms."""
        return tuple(self.encodings)

    @property
    def parent_states(self) -> dict[str, tuple[Any, ...]]:
        """The labels of each parent. Empty for a numeric one."""
        return {parent: encoding.levels for parent, encoding in self.encodings.items()}

    @property
    def free_parameters(self) -> int:
        """The number of coefficients, and one more for a dispersion."""
        return len(self.root)

    @property
    def residual_sd(self) -> float | None:
        """The spread of a continuous node around its mean."""
        return self.dispersion**-0.5 if self.kind == CONTINUOUS.name and self.dispersion else None

    def to_frame(self, interval: float = 0.9) -> pd.DataFrame:
        """Return each coefficient's estimate, standard error and credible interval.

        A categorical parent has a term for each state against its first. A categorical node with
        over two states has the terms once for each state, against its first.
        """
        from scipy.special import stdtrit

        terms = ["(intercept)"]
        for parent, encoding in self.encodings.items():
            terms += encoding.labels(parent)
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
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        model = RESPONSES[self.kind].describe(self.states, self.dispersion)
        return f"{self.node}{given}: {model}, with 90% intervals"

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
        node = entry["node"]
        parents = {v: Indicators(states[v]) if states[v] else Linear() for v in entry["parents"]}
        figures = {name: entry[name] for name in _SAVED_FIGURES}
        figures |= {name: arrays.get(entry[name]) for name in _SAVED_ARRAYS}
        return Regression(node, kind, states[node], parents, **figures)

    def _terms(self) -> dict[str, slice]:
        """Return where each parent's terms lie among the coefficients of one output."""
        places, first = {}, 1
        for parent, encoding in self.encodings.items():
            places[parent] = slice(first, first + encoding.width)
            first += encoding.width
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
                outputs[at] = outputs[at] + self.encodings[parent].predictor(values[parent], own)
        return outputs

    def moments(self, values: Columns) -> tuple[Any, Any]:
        """Return a numeric node's mean and variance, given its parents."""
        return RESPONSES[self.kind].moments(self.predictors(values), self.dispersion)

    def log_density(self, values: Columns) -> np.ndarray:
        """Return the log probability, or density, of the node's value given its parents'."""
        own, predictors = values[self.node], self.predictors(values)
        return RESPONSES[self.kind].log_density(own, predictors, self.dispersion)

    def draw(
        self, values: Columns, uniform: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Draw the node given its parents, from `uniform` where a quantile is quick to find."""
        predictors = self.predictors(values)
        return RESPONSES[self.kind].draw(predictors, self.dispersion, uniform, generator)
