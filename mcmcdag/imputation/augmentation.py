"""What the chains need in order to draw a table's blanks along with the graph."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.imputation.coded_table import CodedTable
from mcmcdag.imputation.coding import TABLE_SCORES, UNSEEN, Coder, choose_codings, for_chains
from mcmcdag.imputation.model import Completion, RowModel, row_model
from mcmcdag.imputation.traits import blank_traits
from mcmcdag.models.counting import table_sizes
from mcmcdag.models.scores.flexible import FlexibleScorer
from mcmcdag.models.spec import ModelSpec

# The scores that are those of the model under which blanks are drawn.
EXACT_SCORES = (*TABLE_SCORES, "bge")


@dataclass(frozen=True, eq=False)
class Augmentation:
    """A coded table, with the imputations that a cache's scores were pooled over.

    Attributes
    ----------
    table : CodedTable
    imputations : numpy.ndarray
        A row for each imputation, as `CodedTable.fills` gives it.
    exact : bool
        Whether the table's model scores a completed table just as the cache's score does.
    power : float
        What a row counts for in the cache's score.
    may_overstate : bool
        Whether the table's model is normal where the score is logistic or of counts.
    """

    table: CodedTable
    imputations: np.ndarray
    exact: bool
    power: float
    may_overstate: bool

    @classmethod
    def of(cls, data: Dataset, spec: ModelSpec) -> Self | None:
        """Code a table that has its imputations. One without blanks to draw needs nothing."""
        if data.blank is None:
            return None
        # The chains see only what varies within groups, and so nothing of a trait.
        skipped = blank_traits(data)
        if data.absent is not None:
            skipped |= data.absent.any(axis=1)
        if not data.blank[~skipped].any():
            return None
        exact, tables = spec.score in EXACT_SCORES, list(data.completions())
        power = FlexibleScorer(tables[0], spec).row_weight if data.forms else 1.0
        # Tables know of no groups, and see interactions that the regression scores do not.
        tabled = exact or (bool(data.forms) and data.groups is None)
        chosen = choose_codings(data, spec.score, spec.standardize)
        codings = [
            UNSEEN if hidden else for_chains(coding, tabled)
            for coding, hidden in zip(chosen, skipped, strict=True)
        ]
        drawn = replace(data, blank=data.blank & ~skipped[:, None])
        coder = Coder(drawn, codings, spec.score, spec.ess)
        coded = CodedTable(coder.model, coder.encode(data.columns))
        imputations = np.array([coded.fills(coder.encode(each.columns)) for each in tables])
        return cls(coded, imputations, exact, power, not exact and not data.forms)

    def baselines(
        self, children: np.ndarray, parents: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """Return the mean over the imputations of what the table's model scores each family.

        `scores` are the cache's, which are just that where the model is exact.
        """
        model, rows = self.table.model, np.arange(len(scores))
        if self.exact:
            cells = table_sizes(model.levels, parents) * model.levels[children]
            rows = rows[cells > model.most_cells]
        baselines = scores.copy()
        if len(rows):
            sums = sum(self.table.scores(self.imputations, children[rows], parents[rows]))
            baselines[rows] = sums / len(self.imputations)
        return baselines

    def to_group(self) -> Any:
        """Return every field in an xarray dataset, for saving."""
        import xarray as xr

        own: dict[str, Any] = {"imputations": self.imputations, "power": self.power}
        own |= {"exact": int(self.exact), "may_overstate": int(self.may_overstate)}
        fields = self.table.model._asdict() | self.table.base._asdict() | own
        del fields["patterns"]
        return xr.Dataset(
            {
                name: ([f"{name}_{axis}" for axis in range(np.ndim(value))], value)
                for name, value in fields.items()
            }
        )

    @classmethod
    def from_group(cls, group: Any) -> Self:
        """Undo `to_group`."""
        saved = {name: own.to_numpy() if own.ndim else own.item() for name, own in group.items()}
        model = row_model(**{name: saved[name] for name in RowModel._fields if name != "patterns"})
        table = CodedTable(model, Completion(saved["codes"], saved["values"]))
        exact, may_overstate = bool(saved["exact"]), bool(saved["may_overstate"])
        return cls(table, saved["imputations"], exact, saved["power"], may_overstate)
