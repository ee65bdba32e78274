"""A coded table, whose completions differ only in one short row of numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmcdag.imputation.model import LEVEL, Completion, RowModel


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
