"""A node's distribution as a regression on its parents."""

import functools
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.errors import InputError
from mcmcdag.models.encoding import Curve, Encoding, Indicators, Linear
from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.ordered import Ordered
from mcmcdag.models.responses.response import Predictors, Response
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.models.terms import Terms
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.distribution import LinearGaussian
from mcmcdag.network.inference.question import Columns
from mcmcdag.network.states import States, check_interval
from mcmcdag.network.tabular import Tabular

_SAVED_FIGURES = ("rows", "degrees_of_freedom", "mean", "sd", "group_sd")
_SAVED_ARRAYS = ("coefficients", "root")
_CURVE_ARRAYS = ("knots", "table", "centres", "scales")


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Tabular):
    """The regression of a node on its parents. Print it to see its form.

    Attributes
    ----------
    node, kind : str
    states, parents : tuple
        The labels of a node that has some, and the names of its parents.
    response, terms : Response, Terms
        The form of the node, and that in which its parents enter.
    coefficients : numpy.ndarray
        Output by term, as `to_frame` labels them.
    dispersion : float, numpy.ndarray or None
        A normal node's residual precision, a negative binomial's size, the gaps between an ordinal
        node's thresholds, or the slopes of a skewed node's scale.
    root : numpy.ndarray
        ``root @ root.T`` is the covariance of the coefficients and the log of any dispersion.
    rows : float
        The number of cases that were fitted.
    degrees_of_freedom : float
        Of the t distribution that the coefficients follow once a precision is summed out.
    mean, sd : float
        Of a numeric node's column.
    group_sd : float
        Of the groups' intercepts, or 0. Answers are for a case from a new group.
    draws : numpy.ndarray or None
        Posterior draws of the coefficients, where those are far from normal.
    """

    node: str
    kind: str
    states: tuple[Any, ...]
    parents: tuple[str, ...]
    response: Response
    terms: Terms
    coefficients: np.ndarray
    dispersion: Any
    root: np.ndarray
    rows: float
    degrees_of_freedom: float
    mean: float
    sd: float
    group_sd: float = 0.0
    draws: np.ndarray | None = None

    term = None

    @property
    def parent_states(self) -> dict[str, tuple[Any, ...]]:
        """The labels of each parent. Empty for a numeric one."""
        return {v: own.levels for v, own in zip(self.parents, self.terms.encodings, strict=True)}

    @property
    def free_parameters(self) -> int:
        """The number of coefficients, and of any dispersions."""
        return len(self.root)

    @property
    def residual_sd(self) -> float | None:
        """The spread of a normal node around its mean."""
        return self.dispersion**-0.5 if isinstance(self.response, Gaussian) else None

    def to_frame(self, interval: float = 0.9) -> pd.DataFrame:
        """Return each coefficient's estimate, standard error and credible interval.

        A categorical parent has a term for each state against its first. A categorical node with
        over two states has the terms once for each state, against its first.
        """
        from scipy.special import stdtrit

        terms = self.terms.labels(self.parents)
        index = pd.Index(terms * len(self.coefficients), name="term")
        if len(self.coefficients) > 1:
            index = pd.MultiIndex.from_product([self.states[1:], terms], names=[self.node, "term"])
        estimate, freedom = self.coefficients.ravel(), self.degrees_of_freedom
        error = np.linalg.norm(self.root[: len(estimate)], axis=1)
        if freedom < math.inf:
            error *= math.sqrt(self.rows / freedom)
        half = error * stdtrit(min(freedom, 1e9), (1 + check_interval(interval)) / 2)
        bounds = {"lower": estimate - half, "upper": estimate + half}
        if self.draws is not None:
            ends = np.quantile(self.draws, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
            bounds, error = dict(zip(bounds, ends, strict=True)), self.draws.std(axis=0)
        return pd.DataFrame({"estimate": estimate, "se": error, **bounds}, index)

    def _title(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        model = self.response.describe(self.states, self.dispersion)
        if self.group_sd:
            model += f", sd between groups {self.group_sd:.4g}"
        title = f"{self.node}{given}: {model}, with 90% intervals"
        return f"{title}\n{self.note}" if self.note else title

    @property
    def note(self) -> str | None:
        """What a reader must know where a parent all but settles the node."""
        if self.draws is None:
            return None
        one_sided = abs(np.sign(self.draws).mean(axis=0)) > 0.9
        vague = (
            np.linalg.norm(self.root[: self.coefficients.size], axis=1)
            > abs(self.coefficients.ravel()) / 3
        )
        flagged = (one_sided & vague).reshape(self.coefficients.shape).any(axis=0)
        terms = np.array(self.terms.labels(self.parents))[flagged]
        return (
            f"The data bound {listed(terms) or 'some terms'} on one side at most, as when a parent "
            f"all but settles {self.node} (separation). The far end of such an interval comes from "
            "the prior."
        )

    def with_parameters(self, parameters: np.ndarray) -> "Regression":
        """Return the regression with other coefficients, followed by a log dispersion."""
        coefficients = parameters[: self.coefficients.size].reshape(self.coefficients.shape)
        dispersion = self.dispersion
        if dispersion is not None:
            dispersion = np.exp(parameters[coefficients.size :]).reshape(np.shape(dispersion))[()]
        return replace(self, coefficients=coefficients, dispersion=dispersion, draws=None)

    def _to_stored(self, arrays: FlatArrays) -> dict[str, Any]:
        entry = {name: getattr(self, name) for name in _SAVED_FIGURES}
        entry |= {name: arrays.put(getattr(self, name)) for name in _SAVED_ARRAYS}
        curves = {
            parent: {name: arrays.put(getattr(own, name)) for name in _CURVE_ARRAYS}
            | {"suffixes": own.suffixes}
            for parent, own in zip(self.parents, self.terms.encodings, strict=True)
            if isinstance(own, Curve)
        }
        return entry | {
            "dispersion": np.asarray(self.dispersion).tolist(),
            "draws": None if self.draws is None else arrays.put(self.draws),
            "curves": curves,
            "pairs": self.terms.pairs,
            "places": self.response.places if isinstance(self.response, Ordered) else None,
            "scale": asdict(self.response) if isinstance(self.response, Transformed) else None,
        }

    @staticmethod
    def _from_stored(
        entry: dict[str, Any], kind: str, states: States, arrays: FlatArrays
    ) -> "Regression":
        def encoding(parent: str) -> Encoding:
            if curve := entry["curves"].get(parent):
                numbers = {name: arrays.get(curve[name]) for name in _CURVE_ARRAYS}
                return Curve(tuple(curve["suffixes"]), levels=states[parent], **numbers)
            return Indicators(states[parent]) if states[parent] else Linear()

        node, parents, dispersion = entry["node"], tuple(entry["parents"]), entry["dispersion"]
        response = Ordered(tuple(entry["places"])) if entry["places"] else RESPONSES[kind]
        if scale := entry["scale"]:
            response = Transformed(**scale | {"joins": tuple(scale["joins"])})
        terms = Terms(tuple(map(encoding, parents)), tuple(map(tuple, entry["pairs"])))
        figures = {name: entry[name] for name in _SAVED_FIGURES}
        figures |= {name: arrays.get(entry[name]) for name in _SAVED_ARRAYS}
        figures["dispersion"] = np.array(dispersion) if isinstance(dispersion, list) else dispersion
        figures["draws"] = entry["draws"] and arrays.get(entry["draws"])
        return Regression(node, kind, states[node], parents, response, terms, **figures)

    def slope(self, parent: str) -> float:
        """Return the coefficient of a parent that enters as a line, where there is one output."""
        place = self.terms.places[self.parents.index(parent)]
        if self.coefficients[:, place].size != 1:
            raise InputError(f"{parent!r} has no single slope on {self.node!r}. Use effect().")
        return self.coefficients[0, place].item()

    @functools.cached_property
    def linear_gaussian(self) -> LinearGaussian | None:
        """The precision and slopes of a normal node whose numeric parents all enter as lines."""
        numeric = [parent for parent, states in self.parent_states.items() if not states]
        lines = sum(isinstance(each, Linear) for each in self.terms.encodings)
        if not self.residual_sd or lines < len(numeric):
            return None
        precision = (
            1 / (1 / self.dispersion + self.group_sd**2) if self.group_sd else self.dispersion
        )
        return LinearGaussian(precision, {parent: self.slope(parent) for parent in numeric})

    def predictors(self, values: Columns) -> list[np.ndarray]:
        """Return each output's linear predictor, for parents' values that broadcast together."""
        return self.terms.predictors([values[parent] for parent in self.parents], self.coefficients)

    def _given(self, values: Columns) -> tuple[Response, Predictors, Any]:
        """Return the response, its predictors and its dispersion, with any groups summed out."""
        predictors = self.predictors(values)
        if self.group_sd:
            return self.response.in_new_group(predictors, self.dispersion, self.group_sd)
        return self.response, predictors, self.dispersion

    def moments(self, values: Columns) -> tuple[Any, Any]:
        """Return a numeric node's mean and variance, given its parents."""
        response, predictors, dispersion = self._given(values)
        return response.moments(predictors, dispersion)

    def log_density(self, values: Columns) -> np.ndarray:
        """Return the log probability, or density, of the node's value given its parents'."""
        response, predictors, dispersion = self._given(values)
        return response.log_density(values[self.node], predictors, dispersion)

    def probabilities(self, values: Columns) -> np.ndarray:
        """Return the probability of each of the node's states, state by row of its parents."""
        response, predictors, dispersion = self._given(values)
        return response.probabilities(
            len(self.states), list(map(np.atleast_1d, predictors)), dispersion
        )

    def draw(
        self, values: Columns, uniform: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Draw the node given its parents, from `uniform` where a quantile is quick to find."""
        response, predictors, dispersion = self._given(values)
        return response.draw(predictors, dispersion, uniform, generator)
