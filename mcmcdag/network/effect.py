"""The result of `effect`: what setting one node does to another."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.network.contrast import Scale
from mcmcdag.network.tabular import Tabular

_SCALE_WORDS = {"difference": "", "ratio": ", as a ratio", "odds": ", as an odds ratio"}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Tabular):
    """The change in an outcome's mean, or in its probabilities, when a cause is set.

    `value`, `lower`, `upper` and `mcse` are numbers if there is one contrast, and Series if the
    cause or the outcome has over two states. `to_frame` has them all.

    Attributes
    ----------
    cause, outcome : str
    probability_of_no_effect : float
        The share of graphs with no directed path from the cause to the outcome.
    interval : float or None
        The share of the posterior between `lower` and `upper`. None if the network was not fitted.
    draws : pandas.DataFrame or None
        A row for each posterior draw of graph and parameters, and a column for each contrast.
    caution : str or None
        Why the run behind the figures is not to be trusted, if it is not.
    given, scale : dict, str
        The subgroup, and "difference", "ratio" or "odds".
    notes : tuple of str
        What else a reader must know, such as the open directions on which the effect rests.
    """

    cause: str
    outcome: str
    probability_of_no_effect: float
    interval: float | None
    draws: pd.DataFrame | None
    caution: str | None
    _table: pd.DataFrame
    given: dict[str, Any]
    scale: Scale
    notes: tuple[str, ...]

    @property
    def value(self) -> float | pd.Series:
        """The effect. For an average, it compares the outcome's posterior means."""
        return self._column("effect")

    @property
    def lower(self) -> float | pd.Series:
        """The lower end of the credible interval. NaN if the network was not fitted."""
        return self._column("lower")

    @property
    def upper(self) -> float | pd.Series:
        """The upper end of the credible interval. NaN if the network was not fitted."""
        return self._column("upper")

    @property
    def mcse(self) -> float | pd.Series:
        """The Monte Carlo error of `value`."""
        return self._column("mcse")

    def _column(self, name: str) -> float | pd.Series:
        column = self._table.reindex(columns=[name])[name]
        return float(column.iloc[0]) if len(column) == 1 else column

    def __float__(self) -> float:
        if len(self._table) > 1:
            raise InputError("This effect has several contrasts. Pick one with to= and state=.")
        return float(self._table["effect"].iloc[0])

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each change of the cause and each measure of the outcome."""
        return self._table.copy()

    def _shown(self) -> pd.DataFrame:
        return self._table.map("{:.4g}".format)

    def _title(self) -> str:
        title = f"Effect of {self.cause} on {self.outcome}"
        if self.given:
            title += " given " + ", ".join(f"{node} = {x}" for node, x in self.given.items())
        title += _SCALE_WORDS[self.scale]
        if self.interval is not None:
            title += f", with {100 * self.interval:g}% credible interval"
        return "\n".join(filter(None, [f"{title}.", self.caution, *self.notes]))
