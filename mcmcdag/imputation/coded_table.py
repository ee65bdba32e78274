"""A coded table, whose completions differ only in one short row of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.imputation.model import LEVEL, Completion, RowModel, new_scratch, next_version
from mcmcdag.imputation.scores import fill_scores

# Families are scored a batch at a time, so that Ctrl-C is prompt.
_BATCH_CELLS = 1 << 25


@dataclass(frozen=True, eq=False)
class CodedTable:
    """The model of a table's blanks, and any one completion of it."""

    model: RowModel
    base: Completion

    def fills(self, completion: Completion) -> np.ndarray:
        """Return what the blank cells hold, as one row of numbers."""
        codes, values = self._places
        return np.append(completion.codes.take(codes), completion.values.take(values))

    def completion(self, fills: np.ndarray) -> Completion:
        """Undo `fills`, in a table of the caller's own."""
        completion = Completion(self.base.codes.copy(), self.base.values.copy())
        codes, values = self._places
        completion.codes.put(codes, fills[: len(codes)].astype(np.int32))
        completion.values.put(values, fills[len(codes) :])
        return completion

    def stacked(self, imputations: np.ndarray) -> "CodedTable":
        """Return a table without blanks, whose counts and products are the means over these."""
        model, holed = self.model, np.unique(self.model.blank_rows)
        parts = [self.base]
        for fills in imputations:
            check_time("Preparing the chains")
            parts.append(Completion(*(own[:, holed] for own in self.completion(fills))))
        shares = np.tile(model.row_weights[:, holed] / len(imputations), len(imputations))
        weights = np.hstack([model.row_weights, shares])
        weights[:, holed] = 0
        no_blanks = {"blank_starts": 0 * model.blank_starts, "blank_rows": model.blank_rows[:0]}
        return CodedTable(
            model._replace(row_weights=np.ascontiguousarray(weights), **no_blanks),
            Completion(*(np.ascontiguousarray(np.hstack(own)) for own in zip(*parts, strict=True))),
        )

    def scores(
        self, imputations: np.ndarray, children: np.ndarray, parents: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield, for each imputation, what the model scores these families."""
        scratch = new_scratch(self.model, parents.shape[1])
        step = max(_BATCH_CELLS // self.model.row_weights.size, 1)
        for fills in imputations:
            table, scores = self.completion(fills), np.empty(len(children))
            next_version(scratch)
            for start in range(0, len(children), step):
                check_time("Preparing the chains")
                part = slice(start, start + step)
                fill_scores(self.model, table, scratch, children[part], parents[part], scores[part])
            yield scores

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the blank cells lie in the flattened codes, and in the flattened values."""
        model, rows = self.model, self.base.codes.shape[1]
        codes, values = [model.blank_rows[:0]], [model.blank_rows[:0]]
        for node, own in enumerate(np.split(model.blank_rows, model.blank_starts[1:-1])):
            if model.drawn_as[node] == LEVEL:
                codes.append(node * rows + own)
            columns = range(model.column_starts[node], model.column_starts[node + 1])
            values += [column * rows + own for column in columns]
        return np.concatenate(codes), np.concatenate(values)
