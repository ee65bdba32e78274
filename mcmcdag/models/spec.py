"""The one statement of a model, which scoring, fitting and reporting all read."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import KindName
from mcmcdag.data.prepare import MissingRule
from mcmcdag.errors import InputError


@dataclass(frozen=True)
class ModelSpec:
    """How the rows of a table are modelled, given a graph.

    A new field is a new format version: `mcmcdag.formats.migrations` gives old files its value.

    Attributes
    ----------
    score, ess, standardize, missing, interventions
        As in `score_cache`, with the score never "auto".
    kinds : dict
        The name of each variable's kind.
    intervened : tuple of str
        The variables that were set by experiment in some row.
    groups, counts, weights : str or None
        The column that served as each, whether it was given or found.
    drop_copies : bool
        Whether copies that chance cannot explain count once.
    """

    score: str
    ess: float
    standardize: bool
    missing: MissingRule
    interventions: str | None
    kinds: dict[str, KindName]
    intervened: tuple[str, ...]
    groups: str | None = None
    counts: str | None = None
    weights: str | None = None
    drop_copies: bool = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        score: str,
        ess: float,
        standardize: Any,
        missing: MissingRule,
        column: Any,
    ) -> Self:
        """State the model of `data`, whose interventions were named in `column`."""
        if not isinstance(standardize, bool | np.bool_):
            raise InputError(f"standardize must be True or False, not {standardize!r}.")
        interventions = None if column is None else str(column)
        kinds = {name: kind.name for name, kind in zip(data.names, data.kinds, strict=True)}
        intervened = tuple(data.names[v] for v in np.unique(data.intervened) if v >= 0)
        cases = data.audit.cases
        rows = cases.groups, cases.counts, cases.weights, cases.copies is not None
        return cls(score, ess, bool(standardize), missing, interventions, kinds, intervened, *rows)
